"""ONNX Runtime's session and run options. Whatever could change a result is honoured or refused."""

import enum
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
from .._runtimes.threads import MAX_THREADS
from ._binding import unwrapped
from ._loader import ModelFile
from ._proto import is_fixed_dimension


class GraphOptimizationLevel(enum.IntEnum):
    """ONNX Runtime's levels. anylane always optimises."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    """ONNX Runtime's modes. anylane runs one node at a time, on all its threads."""

    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    """ONNX Runtime's orders. anylane keeps the model's own."""

    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


# These tune ONNX Runtime's own speed, memory and logging, so they are accepted and have no effect.
_TUNING_DEFAULTS: dict[str, Any] = {
    "enable_cpu_mem_arena": True,
    "enable_mem_pattern": True,
    "enable_mem_reuse": True,
    "execution_mode": ExecutionMode.ORT_SEQUENTIAL,
    "execution_order": ExecutionOrder.DEFAULT,
    "graph_optimization_level": GraphOptimizationLevel.ORT_ENABLE_ALL,
    "inter_op_num_threads": 0,
    "log_severity_level": -1,
    "log_verbosity_level": 0,
    "logid": "",
    "profile_file_prefix": "onnxruntime_profile_",
    "use_deterministic_compute": False,
    "use_per_session_threads": True,
}
# These ask for files that anylane does not write, so they take only their defaults.
_FIXED_DEFAULTS = {"enable_profiling": False, "optimized_model_filepath": ""}
_TUNING_RUN_ENTRIES = (
    "disable_synchronize_execution_providers",
    "gpu_graph_id",
    "memory.enable_memory_arena_shrinkage",
)
_TUNING_ENTRIES = (
    "optimization.disable_specified_optimizers",
    "session.use_device_allocator_for_initializers",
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

    `intra_op_num_threads`, initializers and dimension overrides are honoured. ONNX Runtime's settings for memory,
    optimisation and logging are accepted and have no effect. Any other setting is refused.
    """

    __module__ = "anylane.onnx"

    def __init__(self) -> None:
        self._initializers: dict[str, np.ndarray] = {}
        self._dimensions_by_name: dict[str, int] = {}
        self._dimensions_by_denotation: dict[str, int] = {}
        self._entries: dict[str, str] = {}
        self.intra_op_num_threads = 0  # which leaves the count to `anylane.set_num_threads`
        vars(self).update(_TUNING_DEFAULTS | _FIXED_DEFAULTS)

    def __setattr__(self, name: str, value: Any) -> None:
        is_harmless = name in _TUNING_DEFAULTS or (name in _FIXED_DEFAULTS and not value)
        if not (is_harmless or name == "intra_op_num_threads" or name.startswith("_")):
            raise ValidationError(f"SessionOptions: {name} is not supported")
        super().__setattr__(name, value)

    def add_initializer(self, name: str, value: Any) -> None:
        """Replaces the model's initializer of this name with a copy of an array or an `OrtValue`."""
        if not isinstance(name, str) or name in self._initializers:
            raise BadArgument("add_initializer: name", "a string that has not been added yet", short_repr(name))
        self._initializers[name] = host_copy("add_initializer: value", unwrapped(value)).array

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
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return _look_up_entry("SessionOptions", self._entries, key)


class RunOptions:
    """Options for a run, in place of ONNX Runtime's class of this name.

    Setting `terminate`, from any thread, ends the run before its next stage or turn of a loop.
    """

    __module__ = "anylane.onnx"

    def __init__(self) -> None:
        self.terminate = self.only_execute_path_to_fetches = False
        self.log_severity_level, self.log_verbosity_level, self.logid = -1, 0, ""
        self._entries: dict[str, str] = {}

    def add_run_config_entry(self, key: str, value: str) -> None:
        """Accepts the entries that only tune ONNX Runtime's memory and devices, and refuses the others."""
        if key not in _TUNING_RUN_ENTRIES:
            raise ValidationError(f"RunOptions: the entry {short_repr(key)} is not supported")
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return _look_up_entry("RunOptions", self._entries, key)


def _look_up_entry(owner: str, entries: dict[str, str], key: str) -> str:
    if key not in entries:
        raise ValidationError(f"{owner}: there is no entry {short_repr(key)}")
    return entries[key]


def thread_count(options: Any) -> int:
    """Returns the threads that a session's options ask for, or 0 if they leave that open."""
    count = checks.integer("sess_options: intra_op_num_threads", getattr(options, "intra_op_num_threads", 0), -1, 2**31)
    return min(max(count, 0), MAX_THREADS)


def options_with_threads(count: int) -> SessionOptions:
    options = SessionOptions()
    options.intra_op_num_threads = count
    return options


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
    model = source if isinstance(source, ModelFile) else ModelFile(source, options._initializers)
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
