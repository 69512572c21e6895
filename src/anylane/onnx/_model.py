"""Reads a model's nodes, inputs and outputs, and checks all that can be known without the shapes of its inputs."""

import functools
import inspect
import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._base.errors import ValidationError
from .._core import registry
from .._core.checks import short_repr
from .._runtimes.spec import Spec
from ._custom_nodes import CustomNode, custom_handler
from ._importer import Handler, OnnxNode
from ._loader import DTYPES, ModelFile, embedded_constant, type_name
from ._ops import detection, elementwise, linalg, nn, tensors
from ._proto import AttributeProto, Message, is_fixed_dimension, used_names

OLDEST_OPSET = 9
NEWEST_OPSET = 29
HANDLERS: dict[str, Handler] = {
    **elementwise.HANDLERS,
    **tensors.HANDLERS,
    **linalg.HANDLERS,
    **nn.HANDLERS,
    **detection.HANDLERS,
}
_STANDARD_DOMAINS = ("", "ai.onnx")
_signature = functools.cache(inspect.signature)


@dataclass
class NodeArg:
    """An input or an output of a model. A dimension that is not fixed is a name, or None."""

    __module__ = "anylane.onnx"

    name: str
    type: str  # as in "tensor(float)"
    shape: list[int | str | None]


class ValueInfo(NamedTuple):
    """What a model declares about one of its inputs or outputs."""

    arg: NodeArg
    dtype: np.dtype | None  # None if it is not declared, or not supported
    has_shape: bool  # Without a shape, `arg.shape` is empty, as a scalar's is.


def _is_unchanged_in_opset(op_type: str, opset: int) -> bool:
    """Returns whether an operator means in this opset what it does in the nearest one that is supported."""
    nearest = min(max(opset, OLDEST_OPSET), NEWEST_OPSET)
    if opset == nearest:
        return True
    import onnx

    try:
        version, nearest_version = (onnx.defs.get_schema(op_type, each).since_version for each in (opset, nearest))
    except (onnx.defs.SchemaError, TypeError):
        return False
    return version == nearest_version and opset <= onnx.defs.onnx_opset_version()


class Model:
    """A model that anylane can run. Making one raises a single error that lists all that is not supported."""

    def __init__(self, file: ModelFile, operators: Mapping[str, CustomNode] | None) -> None:
        self._operators = dict(operators or {})
        for name, operator in self._operators.items():
            if not callable(operator) or isinstance(operator, type):
                expected = "an anylane operator, or a function of operators"
                raise ValidationError(f"operators[{name!r}]: expected {expected}, got {short_repr(operator)}")
        self._unsupported: set[str] = set()
        self.file = file
        self.constants = file.weights
        versions = [each.version for each in file.proto.opset_import if each.domain in _STANDARD_DOMAINS]
        self.opset = max(versions, default=0)

        graph = file.proto.graph
        if graph.sparse_initializer:
            self._unsupported.add("sparse initializers")
        self.nodes = [node for node in itertools.starmap(self._read_node, enumerate(graph.node)) if node]
        self.inputs = {each.name: self._read_value_info(each) for each in graph.input}
        self.outputs = [self._read_value_info(each) for each in graph.output]
        self.output_names = [info.arg.name for info in self.outputs]
        # An input that is also an initializer has that as its default.
        self.required_inputs = [name for name in self.inputs if name not in file.initializer_types]
        for name in used_names(graph).intersection(file.initializer_types):
            self._check_type(file.initializer_types[name])
        if self._unsupported:
            raise ValidationError(
                f"the model needs what anylane does not support: {', '.join(sorted(self._unsupported))}"
            )
        self._check_wiring()

    def fixed_input_specs(self) -> dict[str, Spec]:
        """Returns the specs of the required inputs that have no open dimension."""
        specs = {}
        for name in self.required_inputs:
            info = self.inputs[name]
            shape = [size for size in info.arg.shape if isinstance(size, int)]
            if info.has_shape and shape == info.arg.shape:
                specs[name] = Spec(shape, info.dtype)
        return specs

    def _check_type(self, data_type: object) -> bool:
        """Returns whether an ONNX element type is supported, and records it if not."""
        if isinstance(data_type, int) and data_type in DTYPES:
            return True
        self._unsupported.add(f"the type {type_name(data_type) if isinstance(data_type, int) else data_type}")
        return False

    def _read_value_info(self, proto: Message) -> ValueInfo:
        kind = proto.type.WhichOneof("value")
        if kind not in ("tensor_type", None):
            self._unsupported.add(f"values of {kind.replace('_', ' ')}")
        tensor = proto.type.tensor_type
        dtype = DTYPES[tensor.elem_type] if tensor.elem_type and self._check_type(tensor.elem_type) else None
        shape = [dim.dim_value if is_fixed_dimension(dim) else dim.dim_param or None for dim in tensor.shape.dim]
        arg = NodeArg(proto.name, f"tensor({type_name(tensor.elem_type)})", shape)
        return ValueInfo(arg, dtype, tensor.HasField("shape"))

    def _read_attribute(self, attribute: Message) -> Any:
        match attribute.type:
            case AttributeProto.TENSOR:
                return embedded_constant(attribute.t) if self._check_type(attribute.t.data_type) else None
            case AttributeProto.STRING:
                return attribute.s.decode(errors="replace")
            case AttributeProto.STRINGS:
                return [each.decode(errors="replace") for each in attribute.strings]
            case AttributeProto.INT:
                return attribute.i
            case AttributeProto.FLOAT:
                return attribute.f
            case AttributeProto.INTS | AttributeProto.FLOATS:
                return [*attribute.ints, *attribute.floats]
        self._unsupported.add(f"the attribute {attribute.name}")
        return None

    def _find_handler(self, domain: str, op_type: str) -> Handler | None:
        """Looks among the built-in handlers, then the session's `operators`, and then the registered extensions."""
        is_standard = domain in _STANDARD_DOMAINS
        name = op_type if is_standard else f"{domain}.{op_type}"
        if is_standard and op_type in HANDLERS:
            if _is_unchanged_in_opset(op_type, self.opset):
                return HANDLERS[op_type]
            name += f" of opset {self.opset}"
        if name in self._operators:
            return custom_handler(self._operators[name])
        if not is_standard and (operator := registry.find_by_origin(op_type, built_in=domain == "anylane")):
            return custom_handler(operator)
        self._unsupported.add(name)
        return None

    def _read_node(self, index: int, proto: Message) -> OnnxNode | None:
        handler = self._find_handler(str(proto.domain), str(proto.op_type))
        if handler is None:
            return None
        label = f"node {proto.name or index!r} ({proto.op_type})"
        attributes = {each.name: self._read_attribute(each) for each in proto.attribute}
        inputs = list(proto.input)
        while inputs and not inputs[-1]:
            inputs.pop()
        node = OnnxNode(label, handler, inputs, list(proto.output), attributes)
        if HANDLERS.get(proto.op_type) is handler:
            self._check_signature(node, proto.op_type)
        return node

    def _check_signature(self, node: OnnxNode, op_type: str) -> None:
        """Checks a node against its built-in handler, whose keyword-only parameters are the attributes it supports."""
        if op_type == "Cast":
            self._check_type(node.attributes.get("to"))
        signature = _signature(node.handler)
        keywords = {name for name, each in signature.parameters.items() if each.kind == each.KEYWORD_ONLY}
        self._unsupported.update(f"{op_type} with {name}" for name in node.attributes if name not in keywords)
        supported = {name: value for name, value in node.attributes.items() if name in keywords}
        try:
            signature.bind(None, *node.inputs, **supported)
        except TypeError as error:
            raise ValidationError(f"{node.label}: {error}") from None

    def _check_wiring(self) -> None:
        """Checks that every name is written once, before it is read."""
        defined = {"", *self.inputs, *self.constants}
        for node in self.nodes:
            if missing := [name for name in node.inputs if name not in defined]:
                raise ValidationError(f"{node.label} reads {missing[0]!r}, which no earlier node writes")
            if repeated := [name for name in node.outputs if name and name in defined]:
                raise ValidationError(f"{node.label} writes {repeated[0]!r}, which is already there")
            defined.update(node.outputs)
        if missing := [name for name in self.output_names if not name or name not in defined]:
            raise ValidationError(f"no node writes the model's output {missing[0]!r}")
        if not self.outputs:
            raise ValidationError("the model has no output")
        if untyped := [name for name, info in self.inputs.items() if info.dtype is None or not name]:
            raise ValidationError(f"the model's input {untyped[0]!r} needs a name and a type")
