"""Reads a model's inputs, outputs and nodes, and checks all that can be known without the shapes of its inputs."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._base.errors import ValidationError
from .._core.checks import short_repr
from .._runtimes.spec import Spec
from ._custom_nodes import CustomNode
from ._graph_reader import GraphReader
from ._loader import DTYPES, NIBBLE_DTYPES, ModelFile, type_name
from ._nodes import Handler
from ._ops import (
    attention,
    block_weights,
    control_flow,
    detection,
    elementwise,
    indexing,
    linalg,
    microsoft,
    nn,
    qlinear,
    quantization,
    random,
    recurrent,
    selection,
    sequences,
    signal,
    tensors,
)
from ._proto import Message, is_fixed_dimension, used_names

HANDLERS: dict[str, Handler] = {
    **elementwise.HANDLERS,
    **tensors.HANDLERS,
    **indexing.HANDLERS,
    **selection.HANDLERS,
    **linalg.HANDLERS,
    **signal.HANDLERS,
    **random.HANDLERS,
    **nn.HANDLERS,
    **recurrent.HANDLERS,
    **attention.HANDLERS,
    **detection.HANDLERS,
    **sequences.HANDLERS,
    **control_flow.HANDLERS,
    **microsoft.HANDLERS,
    **quantization.HANDLERS,
    **qlinear.HANDLERS,
    **block_weights.HANDLERS,
}
# The exceptions to what _halves.py does for a handler. Some take halves as they are, or do so if those are in memory.
for _name in (
    "Identity",
    "Shape",
    "Size",
    "Cast",
    "CastLike",
    "BitCast",
    "OneHot",
    *sequences.HANDLERS,
    *control_flow.HANDLERS,
):
    vars(HANDLERS[_name])["takes_halves"] = "always"
for _name in ("Gather", "Concat"):
    vars(HANDLERS[_name])["takes_halves"] = "stored"
vars(HANDLERS["LayerNormalization"])["float32_outputs"] = (1, 2)


@dataclass
class NodeArg:
    """An input or an output of a model. A dimension that is not fixed is a name, or None."""

    __module__ = "anylane.onnx"

    name: str
    type: str  # as in "tensor(float)"
    shape: list[int | str | None]


@dataclass
class ModelMetadata:
    """What a model says about itself."""

    __module__ = "anylane.onnx"

    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


class ValueInfo(NamedTuple):
    """What a model declares about one of its inputs or outputs."""

    arg: NodeArg
    dtype: np.dtype | None  # None if it is not declared, or not supported
    has_shape: bool  # Without a shape, `arg.shape` is empty, as a scalar's is.
    is_sequence: bool = False
    is_optional: bool = False


def _read_value_info(proto: Message, reader: GraphReader) -> ValueInfo:
    declared = proto.type
    if is_optional := declared.HasField("optional_type"):
        declared = declared.optional_type.elem_type
    if is_sequence := declared.HasField("sequence_type"):
        declared = declared.sequence_type.elem_type
    if (kind := declared.WhichOneof("value")) not in ("tensor_type", None):
        reader.lacks(f"{'sequences' if is_sequence else 'values'} of {kind.replace('_', ' ')}")
    tensor = declared.tensor_type
    dtype = DTYPES[tensor.elem_type] if tensor.elem_type and reader.check_type(tensor.elem_type) else None
    has_shape = tensor.HasField("shape") and not is_sequence
    shape = [dim.dim_value if is_fixed_dimension(dim) else dim.dim_param or None for dim in tensor.shape.dim]
    text = f"tensor({type_name(tensor.elem_type)})"
    text = f"seq({text})" if is_sequence else text
    arg = NodeArg(proto.name, f"optional({text})" if is_optional else text, shape if has_shape else [])
    return ValueInfo(arg, dtype, has_shape, is_sequence, is_optional)


class Model:
    """A model that anylane can run. Making one raises a single error that lists all that is not supported."""

    def __init__(self, file: ModelFile, operators: Mapping[str, CustomNode] | None) -> None:
        for name, operator in (operators or {}).items():
            if not callable(operator) or isinstance(operator, type):
                expected = "an anylane operator, or a function of operators"
                raise ValidationError(f"operators[{name!r}]: expected {expected}, got {short_repr(operator)}")
        self.file = file
        self.constants = file.weights
        graph, reader = file.proto.graph, GraphReader(file.proto, HANDLERS, dict(operators or {}))
        self.inputs = {each.name: _read_value_info(each, reader) for each in graph.input}
        self.outputs = [_read_value_info(each, reader) for each in graph.output]
        self.output_names = [info.arg.name for info in self.outputs]
        # An input that is also an initializer has that as its default.
        self.required_inputs = [name for name in self.inputs if name not in file.initializer_types]
        for name in used_names(graph).intersection(file.initializer_types):
            if file.initializer_types[name] not in NIBBLE_DTYPES:
                reader.check_type(file.initializer_types[name])
        self.nodes = reader.read_model([*self.inputs, *file.initializer_types])
        # 4-bit weights are held as bytes, which only dequantising does not tell apart.
        other_readers = (node for node in self.nodes if node.handler is not quantization.dequantize_linear)
        for name in {*self.output_names, *(name for node in other_readers for name in node.reads)}:
            if file.initializer_types.get(name) in NIBBLE_DTYPES:
                reader.check_type(file.initializer_types[name])
        reader.raise_if_unsupported()
        if not self.outputs or not all(self.output_names):
            raise ValidationError("the model has no output, or one without a name")
        if untyped := [name for name, info in self.inputs.items() if info.dtype is None or not name]:
            raise ValidationError(f"the model's input {untyped[0]!r} needs a name and a type")

    def fixed_input_specs(self) -> dict[str, Spec]:
        """Returns the specs of the required inputs that are tensors and have no open dimension."""
        specs = {}
        for name in self.required_inputs:
            info = self.inputs[name]
            shape = [size for size in info.arg.shape if isinstance(size, int)]
            if info.has_shape and shape == info.arg.shape and not info.is_optional:
                specs[name] = Spec(shape, info.dtype)
        return specs

    def metadata(self) -> ModelMetadata:
        proto = self.file.proto
        return ModelMetadata(
            producer_name=proto.producer_name,
            graph_name=proto.graph.name,
            domain=proto.domain,
            description=proto.doc_string,
            graph_description=proto.graph.doc_string,
            version=proto.model_version,
            custom_metadata_map={each.key: each.value for each in proto.metadata_props},
        )
