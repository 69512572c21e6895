"""ONNX Runtime's session and run options. Whatever could change a result is honoured or refused."""

import gc
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._base.errors import ValidationError
from .._core import checks
from .._core.arguments import host_copy
from .._core.checks import BadArgument, short_repr
from .._runtimes.spec import MAX_ELEMENTS
from ._loader import ModelFile
from ._proto import is_fixed_dimension

# These tune ONNX Runtime's own speed, memory and logging, so they are accepted and have no effect.
_TUNING_DEFAULTS: dict[str, Any] = {
    "enable_cpu_mem_arena": True,
    "enable_mem_pattern": True,
    "enable_mem_reuse": True,
    "execution_mode": None,
    "execution_order": None,
    "graph_optimization_level": None,
    "inter_op_num_threads": 0,
    "intra_op_num_threads": 0,
    "log_severity_level": -1,
    "log_verbosity_level": 0,
    "logid": "",
    "use_deterministic_compute": False,
    "use_per_session_threads": True,
}
_TUNING_ENTRIES = (
    "session.disable_prepacking",
    "session.dynamic_block_base",
    "session.force_spinning_stop",
    "session.inter_op.allow_spinning",
    "session.intra_op.allow_spinning",
    "session.intra_op_thread_affinities",
    "session.use_env_allocators",
)


class SessionOptions:
    """Options for an `InferenceSession`, in place of ONNX Runtime's class of this name.

    Initializers and dimension overrides are honoured. ONNX Runtime's settings for threads, memory, optimisation and
    logging are accepted and have no effect. Any other setting is refused.
    """

    __module__ = "anylane.onnx"

    def __init__(self) -> None:
        self._initializers: dict[str, np.ndarray] = {}
        self._dimensions_by_name: dict[str, int] = {}
        self._dimensions_by_denotation: dict[str, int] = {}
        vars(self).update(_TUNING_DEFAULTS)

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in _TUNING_DEFAULTS and not name.startswith("_"):
            raise ValidationError(f"SessionOptions: {name} is not supported")
        super().__setattr__(name, value)

    def add_initializer(self, name: str, value: Any) -> None:
        """Replaces the model's initializer of this name with a copy of an array or an `OrtValue`."""
        if not isinstance(name, str) or name in self._initializers:
            raise BadArgument("add_initializer: name", "a string that has not been added yet", short_repr(name))
        array = value.numpy() if type(value).__name__ == "OrtValue" else value
        self._initializers[name] = host_copy("add_initializer: value", array).array

    def add_external_initializers(self, names: Sequence[str], values: Sequence[Any]) -> None:
        """Calls `add_initializer` for each name and value."""
        if len(names) != len(values):
            raise BadArgument("add_external_initializers: values", f"{len(names)}, one for each name", str(len(values)))
        for name, value in zip(names, values):
            self.add_initializer(name, value)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        """Fixes the size of the inputs' dimensions that have this name."""
        self._dimensions_by_name[name] = checks.integer("size", size, 0, MAX_ELEMENTS)

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        """Fixes the size of the inputs' open dimensions that have this denotation, such as "DATA_BATCH"."""
        self._dimensions_by_denotation[denotation.lower()] = checks.integer("size", size, 0, MAX_ELEMENTS)

    def add_session_config_entry(self, key: str, value: str) -> None:
        """Accepts the entries that only tune ONNX Runtime's threads and memory, and refuses the others."""
        if key not in _TUNING_ENTRIES:
            raise ValidationError(f"SessionOptions: the entry {short_repr(key)} is not supported")


def load_model(source: Any, options: Any) -> ModelFile:
    """Reads a model, and applies a session's options to it."""
    if isinstance(options, SessionOptions):
        return _load_with_options(source, options)
    if options is not None and type(options).__name__ != "SessionOptions":
        raise BadArgument("sess_options", "None or an anylane.onnx.SessionOptions", short_repr(options))
    model = source if isinstance(source, ModelFile) else ModelFile(source)
    if options is not None and _may_replace_weights(model):
        raise ValidationError(
            "sess_options: ONNX Runtime's SessionOptions may replace one of the model's weights with an OrtValue, and "
            "does not tell whether it does. Make the same calls on an anylane.onnx.SessionOptions, or leave it out"
        )
    return model


def _may_replace_weights(model: ModelFile) -> bool:
    """Returns whether an `OrtValue` exists that could stand in for one of the model's weights.

    ONNX Runtime's options only point at an added initializer, so its user has to keep the value alive.
    """
    value_type = getattr(sys.modules.get("onnxruntime"), "OrtValue", None)
    if not isinstance(value_type, type) or not model.weights:
        return False
    if gc.get_freeze_count():  # Frozen objects cannot be listed.
        return True
    values: list[Any] = [each for each in gc.get_referrers(value_type) if type(each) is value_type]
    shapes = {weight.spec.shape for weight in model.weights.values()}
    return any(value.has_value() and value.is_tensor() and tuple(value.shape()) in shapes for value in values)


def _load_with_options(source: Any, options: SessionOptions) -> ModelFile:
    model = ModelFile(source, options._initializers)
    if unknown := [name for name in options._initializers if name not in model.initializer_types]:
        raise ValidationError(f"sess_options: the model has no initializer called {unknown[0]!r}")
    for value in model.proto.graph.input:
        for dimension in value.type.tensor_type.shape.dim:
            by_denotation = options._dimensions_by_denotation.get(str(dimension.denotation).lower())
            size = options._dimensions_by_name.get(dimension.dim_param, by_denotation)
            if size is not None and not is_fixed_dimension(dimension):
                dimension.dim_value = size
    return model


def check_run_options(options: Any, has_optional_inputs: bool) -> None:
    """Refuses an ONNX Runtime `RunOptions` that could change a run's result."""
    if getattr(options, "terminate", False):
        raise ValidationError("run_options: terminate is set, so the model was not run")
    if has_optional_inputs and hasattr(options, "add_active_adapter"):
        raise ValidationError(
            "run_options: ONNX Runtime's RunOptions may hold an adapter for this model's optional inputs, and does not "
            "tell whether it does. Leave it out, and put an adapter's arrays in input_feed"
        )
