"""What a handler uses to turn one ONNX node into nodes of a graph.

Shapes are known by now. So whatever depends only on them and on constants is worked out here, by the operators'
references, and never becomes a node.
"""

from collections.abc import Callable, Mapping, MutableMapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from .._base.errors import Error, ValidationError
from .._core.checks import BadArgument
from .._core.declaration import Declaration
from .._core.lowering import lower
from .._core.operator import Operator
from .._graphs.ir import GraphIR, Value
from .._operators.tensors.reshape import reshape
from .._runtimes.operand import Constant, LazyConstant
from .._runtimes.spec import Spec
from ._loader import SMALL_CONSTANT_BYTES, check_fits_memory

_MAX_DERIVATION_STEPS = (
    8  # after more, a constant is kept: a long chain would overflow the stack, and repeat its branches
)
_Handler = TypeVar("_Handler", bound=Callable[..., Any])


class Handlers(dict[str, Callable[..., Any]]):
    """A handler takes the translation, then a node's inputs, then its attributes by name. It returns its outputs."""

    def __call__(self, *operators: str) -> Callable[[_Handler], _Handler]:
        def register(handler: _Handler) -> _Handler:
            self.update(dict.fromkeys(operators, handler))
            return handler

        return register


class OnnxNode(NamedTuple):
    label: str
    handler: Callable[..., Any]
    inputs: list[str]  # "" for one that is left out
    outputs: list[str]
    attributes: dict[str, Any]


class NeedsData(Exception):
    """A shape, or an option, is the result of nodes that have yet to run."""


class BoundedValue(NamedTuple):
    """A result of which only the first `length` rows are real. A `length` beyond `rows` says that they overflowed."""

    rows: Value
    length: Value


class _DerivedConstant(LazyConstant):
    """A large constant that is worked out whenever it is needed, by so many operators."""

    def __init__(self, spec: Spec, load: Callable[[], np.ndarray], steps: int) -> None:
        super().__init__(spec, load)
        self.steps = steps


class ImportContext:
    def __init__(
        self, graph: GraphIR, opset: int, folded: MutableMapping[Any, Constant], data: Mapping[Value, Any]
    ) -> None:
        """Through `folded`, plans share large constants. `data` has those of the graph's inputs that are at hand."""
        self.graph, self.opset, self._folded, self._data = graph, opset, folded, data
        self.specialized_inputs: dict[Value, np.ndarray] = {}  # the inputs for whose very values the graph is made
        self.output_count = 0  # of the node at hand
        self._calls: dict[Value, tuple[Operator, dict[str, Any]]] = {}

    def import_node(self, step: OnnxNode, inputs: Sequence[Value | None]) -> dict[str, Any]:
        self.output_count, earlier = len(step.outputs), len(self.graph.nodes)
        try:
            made = step.handler(self, *inputs, **step.attributes)
            results = list(made) if type(made) in (list, tuple) else [made]
            if any(step.outputs[len(results) :]):
                raise ValidationError(f"expected at most {len(results)} outputs, got {len(step.outputs)}")
        except Error as error:
            kind = ValidationError if isinstance(error, ValidationError) else type(error)
            raise kind(f"{step.label}: {error}") from None
        except (TypeError, ValueError, LookupError, AttributeError, ArithmeticError) as error:
            raise ValidationError(
                f"{step.label}: its inputs or attributes are not as ONNX defines them ({error})"
            ) from error
        names = {each.node: name for each, name in [*zip(results, step.outputs)][::-1] if isinstance(each, Value)}
        for index, node in enumerate(self.graph.nodes[earlier:]):
            node.source, name = step.label, names.get(node) or f"{''.join(step.outputs[:1])}:{index}"
            if self.graph.is_name_free(name):  # a graph may hold a model twice
                node.outputs[0].named(name)
        return {name: result for name, result in zip(step.outputs, results) if name}

    def op(self, operator: Operator, /, *args: Any, **options: Any) -> Any:
        return self.add_operator(operator, args, options, folds=True)

    def add_operator(
        self, operator: Operator, args: tuple[Any, ...], options: dict[str, Any], folds: bool = False
    ) -> Any:
        given = operator.schema.bind(args, options)
        try:
            declaration = operator.schema.declare(given)
        except BadArgument as error:
            raise operator.schema.error(error) from None
        for spec in declaration.outputs:
            check_fits_memory("the result", spec)
        inputs = [
            self.constant(each) if isinstance(each, np.ndarray) else each for each in operator.schema.inputs(given)
        ]
        if folds and len(declaration.outputs) == 1 and all(each is None or each.constant for each in inputs):
            return self.graph.add_constant(
                self._fold(declaration, tuple(None if each is None else each.constant for each in inputs))
            )
        result = self.graph.add_node(declaration, inputs).result
        if isinstance(result, Value):
            self._calls[result] = operator, given
        return result

    def _fold(self, declaration: Declaration, inputs: tuple[Constant | None, ...]) -> Constant:
        def evaluate() -> np.ndarray:
            result: np.ndarray = lower(declaration, "reference", inputs, [], None).run([], None)[0]
            return result

        if declaration.output.nbytes <= SMALL_CONSTANT_BYTES:
            return Constant(evaluate())
        key = repr(declaration.call_recipe), inputs
        if (constant := self._folded.get(key)) is None:
            steps = 1 + sum(each.steps for each in inputs if isinstance(each, _DerivedConstant))
            constant = (
                _DerivedConstant(declaration.output, evaluate, steps)
                if steps <= _MAX_DERIVATION_STEPS
                else Constant(evaluate())
            )
            self._folded[key] = constant
        return constant

    def constant(self, array: Any, dtype: Any = None) -> Value:
        return self.graph.add_array(np.asarray(array, dtype))

    def data_of(self, value: Value) -> np.ndarray:
        """The data of an input that decides a shape or an option."""
        if value.constant:
            return value.constant.array
        if value not in self._data:
            raise NeedsData
        return self.specialized_inputs.setdefault(value, np.array(self._data[value]))

    def as_list(self, value: Value | None, otherwise: Any = None) -> Any:
        return otherwise if value is None else self.data_of(value).ravel().tolist()

    def as_scalar(self, value: Value | None, otherwise: Any = None) -> Any:
        return otherwise if value is None or not value.spec.size else self.data_of(value).item()

    def reshape(self, value: Value, shape: Sequence[int]) -> Value:
        return value if value.shape == tuple(shape) else self.op(reshape, value, list(shape))

    def match(self, value: Any, operator: Operator) -> dict[str, Any]:
        """The arguments of the call that made a value, if that was of this operator. Otherwise nothing."""
        maker, given = self._calls.get(value, (None, {})) if isinstance(value, Value) else (None, {})
        return given if maker is operator else {}


def scalar_if_constant(value: Value, beside: Value) -> Any:
    """A constant of one element as a number, which operators can fuse, if that changes no shape or type."""
    is_number = value.constant and value.spec.size == 1 and value.spec.ndim <= beside.spec.ndim
    return value.constant.array.item() if value.constant and is_number and value.dtype == beside.dtype else value
