"""Helpers for composite operators, whose work is other operators with element-wise formulas in between."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..._base import symbolic
from ..._core.broadcasting import broadcast_shapes
from ..._core.declaration import Declaration
from ..._core.lowering import lower_into
from ..._core.operator import Operator
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from .elementwise import Fused
from .expression import Expression, apply, cast, compare, number, storage_dtype
from .layout import LayoutAgnostic


def _binary(combine: Callable[..., Expression], primitive: str, swapped: bool = False) -> Callable[..., "Term"]:
    def method(a: "Term", b: Any) -> "Term":
        own, other = a.expression, a.to_expression(b)
        return Term(combine(primitive, other, own) if swapped else combine(primitive, own, other))

    return method


class Term:
    """An operand, or a formula of operands. Arithmetic wraps, and a comparison gives 0 or 1 as uint8."""

    def __init__(self, source: Operand | Expression) -> None:
        self.expression = (
            Expression("array", storage_dtype(source.dtype), value=source) if isinstance(source, Operand) else source
        )

    def to_expression(self, other: Any) -> Expression:
        """Returns the expression of a term, an operand, or a number, which takes this term's type."""
        if isinstance(other, Term | Operand):
            return (other if isinstance(other, Term) else Term(other)).expression
        return number(other, self.expression.dtype)

    __add__ = __radd__ = _binary(apply, "add")
    __mul__ = __rmul__ = _binary(apply, "multiply")
    __sub__, __rsub__ = _binary(apply, "subtract"), _binary(apply, "subtract", swapped=True)
    __truediv__, __rtruediv__ = _binary(apply, "divide"), _binary(apply, "divide", swapped=True)
    __and__, __or__ = _binary(apply, "and"), _binary(apply, "or")
    __lt__, __gt__ = _binary(compare, "less"), _binary(compare, "less", swapped=True)
    __le__, __ge__ = _binary(compare, "less_equal"), _binary(compare, "less_equal", swapped=True)
    equals, differs = _binary(compare, "equal"), _binary(compare, "not_equal")

    def apply(self, primitive: str, *others: Any) -> "Term":
        return Term(apply(primitive, self.expression, *map(self.to_expression, others)))

    def to(self, dtype: Any) -> "Term":
        return Term(cast(self.expression, storage_dtype(dtype)))

    def where(self, mask: "Term", otherwise: Any) -> "Term":
        """Returns this term where `mask` is true, and `otherwise` elsewhere."""
        return Term(apply("select", mask.expression, self.expression, self.to_expression(otherwise)))

    def clipped(self, low: Any, high: Any) -> "Term":
        return self.apply("maximum", low).apply("minimum", high)


def _lower_step(build: Builder, declaration: Declaration, operands: Sequence[Any], out: Operand | None) -> Operand:
    if out is None:
        order = declaration.preferred_order(*operands) if isinstance(declaration, LayoutAgnostic) else None
        out = build.temporary(declaration.output).with_order(order or range(declaration.output.ndim))
    lower_into(build, declaration, [out], operands)
    return out


def _common_shape(operands: Sequence[Operand]) -> tuple[int, ...]:
    shape: tuple[int, ...] = ()
    for operand in operands:
        common = broadcast_shapes(shape, operand.shape)
        assert common is not None, "a term's operands do not broadcast together"
        shape = common
    return shape


def lower_term(build: Builder, term: Term, out: Operand | None = None) -> Operand:
    """Adds one kernel that computes a term. Its operands are broadcast together, or to `out`."""
    operands: list[Operand] = []

    def number_arrays(node: Expression) -> Expression:
        if node.primitive != "array":
            return node._replace(children=tuple(map(number_arrays, node.children)))
        if node.value not in operands:
            operands.append(node.value)
        return node._replace(value=operands.index(node.value))

    expression = number_arrays(term.expression)
    spec = out.spec if out else Spec(_common_shape(operands), expression.dtype)
    return _lower_step(build, Fused("formula", expression, spec), operands, out)


def call_operator(
    build: Builder, operator: Operator, *args: Any, out: Operand | None = None, **options: Any
) -> Operand:
    """Adds a call of an operator that has one result, with operands for its arrays. Returns `out`, or a temporary."""
    given = operator.schema.bind(args, options)
    declaration = operator.schema.declare({name: v.spec if isinstance(v, Operand) else v for name, v in given.items()})
    return _lower_step(build, declaration, operator.schema.inputs(given), out)


def lower_chain(build: Builder, steps: Sequence[Declaration], out: Operand, src: Operand) -> None:
    """Adds declarations of one array and one result, each of which takes what the one before has made."""
    for step in steps[:-1]:
        src = _lower_step(build, step, [src], None)
    _lower_step(build, steps[-1], [src], out)


def index_table(build: Builder, shape: Sequence[int], axis: int, dtype: str = "int32") -> Operand:
    """Returns the index along one axis, as a table that broadcasts over the others."""
    table: Operand = build.table(symbolic.per_call(np.arange)(shape[axis]), dtype)
    return table.reshaped([size if each == axis % len(shape) else 1 for each, size in enumerate(shape)])


def constant_table(build: Builder, size: int, value: float, dtype: str) -> Operand:
    """Returns a table that holds one value `size` times."""
    table: Operand = build.table(symbolic.per_call(np.full)(size, value, dtype))
    return table
