"""The context in which a handler turns one ONNX node into nodes of a graph.

Shapes are known by this time. So whatever depends only on them and on constants is evaluated here, by the operators'
references, and never becomes a node. Shapes may be symbolic, and so may the small constants made from them.
"""

import functools
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, MutableMapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .._base import symbolic
from .._core.checks import BadArgument
from .._core.declaration import Declaration
from .._core.operator import Operator
from .._graphs.ir import GraphIR, Node, Value
from .._graphs.passes.fold_constants import depends_on_sizes
from .._operators.tensors.reshape import reshape
from .._runtimes.operand import Constant, LazyConstant, table_of
from .._runtimes.spec import Spec
from ._halves import Halves
from ._loader import SMALL_CONSTANT_BYTES, check_fits_memory
from ._nodes import OnnxNode, Subgraph, call_handler
from ._shape_folding import ShapeFolder, evaluate

# A constant that takes more steps to derive is stored: a long chain would overflow the stack, and repeat its branches.
_MAX_DERIVATION_STEPS = 8

# A shape or an option is followed back to the inputs through at most so many nodes, with results up to this size.
_MAX_SHAPE_STEPS = 32
_MAX_SHAPE_ELEMENTS = 64


class NeedsData(Exception):
    """Raised when a shape or an option is the result of nodes that have yet to run."""


class NeedsInput(NeedsData):
    """Raised when a shape or an option is an input of the graph, whose data was not given."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.name = name


class BoundedValue(NamedTuple):
    """A result with a dynamic length, in a buffer of fixed capacity.

    Only the first `length` rows are real. A `length` beyond the capacity says that the buffer overflowed.
    """

    rows: Value
    length: Value


def _is_small(value: Value) -> bool:
    return not symbolic.is_symbolic(value.shape) and value.spec.size <= _MAX_SHAPE_ELEMENTS


def is_like_a_shape(value: Value) -> bool:
    """Whether a value has a few integers or flags, as shapes and conditions do."""
    return _is_small(value) and value.dtype.kind in "biu"


class _DerivedConstant(LazyConstant):
    """A large constant that is computed again whenever it is needed, which takes `steps` operator calls."""

    def __init__(self, spec: Spec, load: Callable[[], np.ndarray], steps: int) -> None:
        super().__init__(spec, load)
        self.steps = steps


class ImportContext:
    """The state of one import of a model's nodes into a graph. Every handler gets it as `ctx`."""

    def __init__(
        self,
        graph: GraphIR,
        folded: MutableMapping[Any, Constant],
        input_data: Mapping[Value, Constant],
        precision: str,
    ) -> None:
        """Plans share large constants through `folded`. `input_data` has the inputs that are shapes or options."""
        self.graph = graph
        self.opset = self.output_count = 0  # of the node that is being imported
        self._name_readers: Counter[str] = Counter()
        self._value_readers: Counter[Value] = Counter()
        self._folded = folded
        self._shapes = ShapeFolder()
        self._input_data = dict(input_data)
        self._calls: dict[Value, tuple[Operator, dict[str, Any]]] = {}  # the call that made each value
        self._folded_calls: dict[Value, tuple[Operator, dict[str, Any]]] = {}  # likewise for constants
        self._halves = Halves(self.op)
        self._session_precision = self._precision = precision  # The second is that of the node that is being imported.
        self.blocked_weights: dict[Value, tuple[Any, ...]] = {}  # what blocked DequantizeLinear made each constant from

    def count_readers(self, nodes: Iterable[OnnxNode], outputs: Iterable[str] = ()) -> None:
        """Takes note of nodes that are to be imported, for `reader_count`."""
        self._name_readers.update([*(name for node in nodes for name in node.reads), *outputs])

    def reader_count(self, value: Value) -> int:
        """Returns how many of the model's nodes and outputs read the result of one of its nodes."""
        return self._value_readers[value]

    def import_node(self, node: OnnxNode, inputs: Sequence[Any]) -> dict[str, Any] | Subgraph:
        """Calls a node's handler, and returns its results by their names in the model, or the nodes that replace it."""
        self.opset, self.output_count = node.opset, len(node.outputs)
        first_new = len(self.graph.nodes)
        given, (inputs, half) = inputs, self._halves.inputs_for(node, inputs)
        self._precision = self._session_precision if half is None else half.name
        if (body_for := node.function_body) and inputs is not given:  # A function's nodes read the halves themselves.
            node = node._replace(function_body=lambda _: body_for(given))
        results = call_handler(self, node, inputs)
        if isinstance(results, Subgraph):
            return results
        for name, result in zip(node.outputs, results):
            if isinstance(result, Value):  # A node that only passes its input on is no reader of it.
                self._value_readers[result] += self._name_readers[name] - any(result is each for each in inputs)
        results = results if half is None else self._halves.narrow(node, results, half)
        self._name_nodes(self.graph.nodes[first_new:], node, results)
        return {name: result for name, result in zip(node.outputs, results) if name}

    def _name_nodes(self, added: Sequence[Node], origin: OnnxNode, results: Sequence[object]) -> None:
        """Names each new node after the first ONNX output that it makes, or else as a numbered step towards one."""
        names: dict[Node | None, str] = {}
        for result, name in zip(results, origin.outputs):
            if isinstance(result, Value):
                names.setdefault(result.node, name)
        stem = origin.outputs[0] if origin.outputs else ""
        for index, node in enumerate(added):
            node.source = origin.label
            name = names.get(node) or f"{stem}:{index}"
            if self.graph.is_name_free(name):  # A graph may hold a model twice.
                self.graph.rename_node(node, name)

    def op(self, operator: Operator, /, *args: Any, **options: Any) -> Any:
        """Calls a built-in operator on values, and returns a constant if all of them are constants."""
        return self.add_operator(operator, args, options, fold=True)

    def add_operator(self, operator: Operator, args: tuple[Any, ...], options: dict[str, Any], fold: bool) -> Any:
        """Adds a call of an operator, and returns its value or values. With `fold`, it may return a constant."""
        arguments = operator.schema.bind(args, options)
        rounds = self._precision != "float32" and operator.schema.is_built_in and "precision" in operator.schema.roles
        try:
            declaration = operator.schema.declare({"precision": self._precision} | arguments if rounds else arguments)
        except BadArgument as error:
            raise operator.schema.error(error) from None
        for spec in declaration.outputs:
            check_fits_memory("the result", spec)
        inputs = [
            self.constant(each) if isinstance(each, np.ndarray) else each for each in operator.schema.inputs(arguments)
        ]
        if fold and len(declaration.outputs) == 1 and all(each is None or each.constant for each in inputs):
            constants = tuple(None if each is None else each.constant for each in inputs)
            if folded := self._fold_any(declaration, constants):
                self._folded_calls[constant := self.graph.add_constant(folded)] = operator, arguments
                return constant
        result = self.graph.add_node(declaration, inputs).result
        if isinstance(result, Value):
            self._calls[result] = operator, arguments
        return result

    def _fold_any(self, declaration: Declaration, inputs: tuple[Constant | None, ...]) -> Constant | None:
        fold = self._shapes.fold if depends_on_sizes(declaration, inputs) else self._fold
        return fold(declaration, inputs)

    def _fold(self, declaration: Declaration, inputs: tuple[Constant | None, ...]) -> Constant:
        if declaration.output.nbytes <= SMALL_CONSTANT_BYTES:
            return Constant(evaluate(declaration, inputs))
        key = repr(declaration.call_recipe), inputs
        constant = self._folded.get(key)
        if constant is None:
            steps = 1 + sum(each.steps for each in inputs if isinstance(each, _DerivedConstant))
            if steps <= _MAX_DERIVATION_STEPS:
                constant = _DerivedConstant(declaration.output, functools.partial(evaluate, declaration, inputs), steps)
            else:
                constant = Constant(evaluate(declaration, inputs))
            self._folded[key] = constant
        return constant

    def constant(self, array: ArrayLike, dtype: DTypeLike | None = None) -> Value:
        if symbolic.is_symbolic(array):
            return self.graph.add_constant(table_of(array, dtype))
        return self.graph.add_array(np.asarray(array, dtype))

    def as_list(self, value: Value | None, default: Any = None) -> Any:
        """Returns the data of a shape or an option as a flat list, or `default` for an input that is left out."""
        if value is None:
            return default
        value = self._halves.stored_forms.get(value, value)
        if value.node and not self._follows_from_shapes(value, _MAX_SHAPE_STEPS, {}):
            raise NeedsData
        return self._data_of(value).elements()

    def _follows_from_shapes(self, value: Value, steps: int, known: dict[Value, bool]) -> bool:
        """Whether a value is a little arithmetic on inputs that are like shapes, and so need not end the stage."""
        if value.constant or not value.node:
            return _is_small(value) if value.constant else is_like_a_shape(value)
        if value not in known:
            is_simple = value in self._calls and self._calls[value][0].schema.is_built_in and _is_small(value)
            is_simple = is_simple and steps > 0 and not symbolic.is_symbolic(value.node.declaration.call_recipe)
            known[value] = is_simple and all(
                self._follows_from_shapes(each, steps - 1, known) for each in value.node.arrays
            )
        return known[value]

    def _data_of(self, value: Value) -> Constant:
        if constant := value.constant or self._input_data.get(value):
            return constant
        if not value.node:
            raise NeedsInput(value.name)
        inputs = tuple(None if each is None else self._data_of(each) for each in value.node.inputs)
        if not (folded := self._fold_any(value.node.declaration, inputs)):
            raise NeedsData
        self._input_data[value] = folded
        return folded

    def as_scalar(self, value: Value | None, default: Any = None) -> Any:
        """Returns a value's one element, or `default` for an input that is left out or empty."""
        if value is None or not value.spec.size:
            return default
        (element,) = self.as_list(value)
        return element

    def reshape(self, value: Value, shape: Sequence[int]) -> Value:
        """Reshapes a value, without a node if it has that shape already."""
        return value if value.shape == tuple(shape) else self.op(reshape, value, list(shape))

    def origin(self, value: object) -> tuple[Any, dict[str, Any]]:
        """Returns the operator and the arguments of the call that made a value or a constant, or None and {}."""
        call = isinstance(value, Value) and (self._calls.get(value) or self._folded_calls.get(value))
        return call or (None, {})

    def match(self, value: object, operator: Operator) -> dict[str, Any]:
        """Returns the arguments of the call that made a value if it was a call of `operator`, and otherwise {}."""
        if not isinstance(value, Value) or value not in self._calls:
            return {}
        producer, arguments = self._calls[value]
        return arguments if producer is operator else {}


def scalar_if_constant(value: Value, other: Value) -> Value | float:
    """Returns a constant of one element as a number, which operators can fuse, and any other value as it is.

    A constant stays a value if it decides the rank of a result with the operand `other`, or differs from it in type.
    """
    if value.constant and value.spec.size == 1 and value.spec.ndim <= other.spec.ndim and value.dtype == other.dtype:
        return value.constant.elements()[0]
    return value


def optional_inputs(inputs: Sequence[Value | None], count: int) -> list[Value | None]:
    """Returns `count` inputs, with None for those that a node leaves out at the end."""
    return [inputs[index] if index < len(inputs) else None for index in range(count)]
