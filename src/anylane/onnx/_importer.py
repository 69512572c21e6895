"""The context in which a handler turns one ONNX node into nodes of a graph.

Shapes are known by this time. So whatever depends only on them and on constants is evaluated here, by the operators'
references, and never becomes a node. Shapes may be symbolic, and so may the small constants made from them.
"""

import functools
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .._base import symbolic
from .._base.errors import Error, ValidationError
from .._core.checks import BadArgument
from .._core.declaration import Declaration
from .._core.operator import Operator
from .._graphs.ir import GraphIR, Node, Value
from .._graphs.passes.fold_constants import depends_on_sizes
from .._operators.tensors.reshape import reshape
from .._runtimes.operand import Constant, LazyConstant, table_of
from .._runtimes.spec import Spec
from ._loader import SMALL_CONSTANT_BYTES, check_fits_memory
from ._shape_folding import ShapeFolder, evaluate

# A constant that takes more steps to derive is stored: a long chain would overflow the stack, and repeat its branches.
_MAX_DERIVATION_STEPS = 8

# It takes the context, then a node's inputs, then its attributes by name, and returns the node's output or outputs.
Handler = Callable[..., Any]
_H = TypeVar("_H", bound=Handler)


class Handlers(dict[str, Handler]):
    """The handlers for some of ONNX's operators, by their names."""

    def register(self, *op_types: str) -> Callable[[_H], _H]:
        """Returns a decorator that makes a function the handler for these operators."""

        def decorate(handler: _H) -> _H:
            self.update(dict.fromkeys(op_types, handler))
            return handler

        return decorate


class OnnxNode(NamedTuple):
    """A node of a model, with its handler found and its attributes decoded."""

    label: str  # what error messages call it
    handler: Handler
    inputs: list[str]  # with "" for one that is left out
    outputs: list[str]
    attributes: dict[str, Any]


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


class _DerivedConstant(LazyConstant):
    """A large constant that is computed again whenever it is needed, which takes `steps` operator calls."""

    def __init__(self, spec: Spec, load: Callable[[], np.ndarray], steps: int) -> None:
        super().__init__(spec, load)
        self.steps = steps


class ImportContext:
    """The state of one import of a model's nodes into a graph. Every handler gets it as `ctx`."""

    def __init__(
        self, graph: GraphIR, opset: int, folded: MutableMapping[Any, Constant], input_data: Mapping[Value, Constant]
    ) -> None:
        """Plans share large constants through `folded`. `input_data` has the inputs that are shapes or options."""
        self.graph = graph
        self.opset = opset
        self.output_count = 0  # of the node that is being imported
        self._folded = folded
        self._shapes = ShapeFolder()
        self._input_data = input_data
        self._calls: dict[Value, tuple[Operator, dict[str, Any]]] = {}  # the call that made each value

    def import_node(self, node: OnnxNode, inputs: Sequence[Value | None]) -> dict[str, Value | BoundedValue]:
        """Calls a node's handler, and returns its results by their names in the model."""
        self.output_count = len(node.outputs)
        first_new = len(self.graph.nodes)
        try:
            returned = node.handler(self, *inputs, **node.attributes)
            # The test is of the exact type, since a BoundedValue is a tuple too.
            results = list(returned) if type(returned) in (list, tuple) else [returned]
            if any(node.outputs[len(results) :]):
                raise ValidationError(f"expected at most {len(results)} outputs, got {len(node.outputs)}")
        except Error as error:
            kind = ValidationError if isinstance(error, ValidationError) else type(error)
            raise kind(f"{node.label}: {error}") from error.__cause__
        except (TypeError, ValueError, LookupError, AttributeError, ArithmeticError) as error:
            raise ValidationError(
                f"{node.label}: its inputs or attributes are not as ONNX defines them ({error})"
            ) from error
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
        try:
            declaration = operator.schema.declare(arguments)
        except BadArgument as error:
            raise operator.schema.error(error) from None
        for spec in declaration.outputs:
            check_fits_memory("the result", spec)
        inputs = [
            self.constant(each) if isinstance(each, np.ndarray) else each for each in operator.schema.inputs(arguments)
        ]
        if fold and len(declaration.outputs) == 1 and all(each is None or each.constant for each in inputs):
            constants = tuple(None if each is None else each.constant for each in inputs)
            fold_call = self._shapes.fold if depends_on_sizes(declaration, constants) else self._fold
            if folded := fold_call(declaration, constants):
                return self.graph.add_constant(folded)
        result = self.graph.add_node(declaration, inputs).result
        if isinstance(result, Value):
            self._calls[result] = operator, arguments
        return result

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
        if constant := value.constant or self._input_data.get(value):
            return constant.elements()
        raise NeedsData if value.node else NeedsInput(value.name)

    def as_scalar(self, value: Value | None, default: Any = None) -> Any:
        """Returns a value's one element, or `default` for an input that is left out or empty."""
        if value is None or not value.spec.size:
            return default
        (element,) = self.as_list(value)
        return element

    def reshape(self, value: Value, shape: Sequence[int]) -> Value:
        """Reshapes a value, without a node if it has that shape already."""
        return value if value.shape == tuple(shape) else self.op(reshape, value, list(shape))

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
