"""A model's nodes and constants, checked for all that can be known without the shapes of its inputs."""

import functools
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._base.errors import ValidationError
from .._core import registry
from .._core.checks import short_repr
from .._core.operator import Operator
from .._runtimes.operand import Constant
from .._runtimes.spec import Spec
from ._importer import ImportContext, OnnxNode
from ._loader import DTYPES, ModelFile, embedded_constant, type_name
from ._ops import detection, elementwise, linalg, nn, tensors
from ._proto import AttributeProto

OLDEST_OPSET, NEWEST_OPSET = 9, 29
HANDLERS: dict[str, Callable[..., Any]] = {
    **elementwise.HANDLERS,
    **tensors.HANDLERS,
    **linalg.HANDLERS,
    **nn.HANDLERS,
    **detection.HANDLERS,
}
_STANDARD = ("", "ai.onnx")
_signature = functools.cache(inspect.signature)


@dataclass
class NodeArg:
    """An input or an output of a model. A side that is not fixed is a name, or None."""

    __module__ = "anylane.onnx"

    name: str
    type: str  # as in "tensor(float)"
    shape: list[int | str | None]


class ValueInfo(NamedTuple):
    arg: NodeArg
    dtype: np.dtype | None
    has_shape: bool


def _is_unchanged_in_opset(operator: str, opset: int) -> bool:
    """Whether the operator means in this opset what it does in the nearest one that is supported."""
    nearest = min(max(opset, OLDEST_OPSET), NEWEST_OPSET)
    if opset == nearest:
        return True
    import onnx

    try:
        first, second = (onnx.defs.get_schema(operator, each).since_version for each in (opset, nearest))
    except (onnx.defs.SchemaError, TypeError):
        return False
    return first == second and opset <= onnx.defs.onnx_opset_version()


def _extension_handler(operator: Operator) -> Callable[..., Any]:
    def call(ctx: ImportContext, /, *inputs: Any, **attributes: Any) -> Any:
        options = {name: value.array if isinstance(value, Constant) else value for name, value in attributes.items()}
        takes_list = any(map(operator.schema.takes_list, operator.schema.array_names[:1]))
        return ctx.add_operator(operator, (list(inputs),) if takes_list else inputs, options)

    return call


class Model:
    def __init__(self, file: ModelFile, operators: Mapping[str, Operator] | None) -> None:
        self._operators = dict(operators or {})
        for name, operator in self._operators.items():
            if not isinstance(operator, Operator):
                raise ValidationError(f"operators[{name!r}]: expected an anylane operator, got {short_repr(operator)}")
        self.file, self._unsupported = file, dict[str, None]()
        graph = self.file.proto.graph
        self.opset = max((each.version for each in self.file.proto.opset_import if each.domain in _STANDARD), default=0)
        if graph.sparse_initializer:
            self._unsupported["sparse initializers"] = None
        self.nodes = [step for index, node in enumerate(graph.node) if (step := self._read_node(index, node))]
        self.inputs = {each.name: self._read_value_info(each) for each in graph.input}
        self.outputs = [self._read_value_info(each) for each in graph.output]
        used = {name for node in graph.node for name in node.input} | {each.name for each in graph.output}
        for name in used.intersection(self.file.initializer_types):
            self._check_type(self.file.initializer_types[name])
        self.constants, self.defaults = self.file.weights, set(self.file.initializer_types)
        if self._unsupported:
            raise ValidationError(
                f"the model needs what anylane does not support: {', '.join(sorted(self._unsupported))}"
            )
        self._check_wiring()
        self.required_inputs = [name for name in self.inputs if name not in self.defaults]

    def fixed_input_specs(self) -> dict[str, Spec]:
        """Returns the specs of the required inputs that have no open dimension."""
        specs = {}
        for name in self.required_inputs:
            info = self.inputs[name]
            shape = [size for size in info.arg.shape if isinstance(size, int)]
            if info.has_shape and shape == info.arg.shape:
                specs[name] = Spec(shape, info.dtype)
        return specs

    def _check_type(self, number: Any) -> bool:
        if not (known := isinstance(number, int) and number in DTYPES):
            self._unsupported[f"the type {type_name(number) if isinstance(number, int) else number}"] = None
        return known

    def _read_value_info(self, info: Any) -> ValueInfo:
        kind, tensor = info.type.WhichOneof("value"), info.type.tensor_type
        if kind not in ("tensor_type", None):
            self._unsupported[f"values of {kind.replace('_', ' ')}"] = None
        dtype = DTYPES[tensor.elem_type] if tensor.elem_type and self._check_type(tensor.elem_type) else None
        shape = [
            d.dim_value if d.HasField("dim_value") and d.dim_value >= 0 else d.dim_param or None
            for d in tensor.shape.dim
        ]
        return ValueInfo(
            NodeArg(info.name, f"tensor({type_name(tensor.elem_type)})", shape), dtype, tensor.HasField("shape")
        )

    def _read_attribute(self, attribute: Any) -> Any:
        kinds = AttributeProto
        if attribute.type == kinds.TENSOR:
            return embedded_constant(attribute.t) if self._check_type(attribute.t.data_type) else None
        if attribute.type == kinds.STRING:
            return attribute.s.decode(errors="replace")
        if attribute.type == kinds.STRINGS:
            return [each.decode(errors="replace") for each in attribute.strings]
        if attribute.type in (kinds.INT, kinds.FLOAT):
            return attribute.i if attribute.type == kinds.INT else attribute.f
        if attribute.type in (kinds.INTS, kinds.FLOATS):
            return [*attribute.ints, *attribute.floats]
        self._unsupported[f"the attribute {attribute.name}"] = None
        return None

    def _find_handler(self, domain: str, kind: str) -> Callable[..., Any] | None:
        if domain in _STANDARD and kind in HANDLERS:
            if _is_unchanged_in_opset(kind, self.opset):
                return HANDLERS[kind]
            kind += f" of opset {self.opset}"
        name = kind if domain in _STANDARD else f"{domain}.{kind}"
        if name in self._operators:
            return _extension_handler(self._operators[name])
        if domain not in _STANDARD and (operator := registry.find_by_origin(kind, built_in=domain == "anylane")):
            return _extension_handler(operator)
        self._unsupported[name] = None
        return None

    def _read_node(self, index: int, node: Any) -> OnnxNode | None:
        if not (handler := self._find_handler(str(node.domain), str(node.op_type))):
            return None
        label, attributes = (
            f"node {node.name or index!r} ({node.op_type})",
            {a.name: self._read_attribute(a) for a in node.attribute},
        )
        inputs = list(node.input)
        while inputs and not inputs[-1]:
            inputs.pop()
        if HANDLERS.get(node.op_type) is handler:
            if node.op_type == "Cast":
                self._check_type(attributes.get("to"))
            known = (name for name, p in _signature(handler).parameters.items() if p.kind == p.KEYWORD_ONLY)
            unknown = set(attributes).difference(known)
            self._unsupported |= {f"{node.op_type} with {name}": None for name in unknown}
            try:
                _signature(handler).bind(None, *inputs, **{n: v for n, v in attributes.items() if n not in unknown})
            except TypeError as error:
                raise ValidationError(f"{label}: {error}") from None
        return OnnxNode(label, handler, inputs, list(node.output), attributes)

    def _check_wiring(self) -> None:
        known = {"", *self.inputs, *self.constants}
        for step in self.nodes:
            if missing := [name for name in step.inputs if name not in known]:
                raise ValidationError(f"{step.label} reads {missing[0]!r}, which no earlier node writes")
            if repeated := [name for name in step.outputs if name and name in known]:
                raise ValidationError(f"{step.label} writes {repeated[0]!r}, which is already there")
            known.update(step.outputs)
        if missing := [info.arg.name for info in self.outputs if info.arg.name not in known - {""}]:
            raise ValidationError(f"no node writes the model's output {missing[0]!r}")
        if not self.outputs:
            raise ValidationError("the model has no output")
        if untyped := [name for name, info in self.inputs.items() if info.dtype is None or not name]:
            raise ValidationError(f"the model's input {untyped[0]!r} needs a name and a type")
