"""Rewrites an element-wise kernel as an expression tree, which graphs fuse with their other element-wise nodes."""

from collections.abc import Sequence
from typing import Any

from .._base import symbolic
from .._operators.common.expression import Expression, number
from .ir import Access, Const, Grid, Host, If, Op, Statement, Value
from .lowering import Call, host_values

_DTYPES = {"bool": "uint8"} | {name: name for name in ("uint8", "int8", "uint16", "int16", "int32", "int64", "float32")}
_SAME_NAMES = "add subtract multiply and or xor shift_right less less_equal equal not_equal select abs sqrt cast"
_PRIMITIVES = {name: name for name in _SAME_NAMES.split()}
_PRIMITIVES |= {"divide": "exact_divide", "min": "minimum", "max": "maximum"}
_MAX_NODES = 48  # A tree repeats what is used twice, so a long formula is quicker as the kernel that it is.


@symbolic.per_call
def _host_number(value: Host, numbers: Sequence[Any]) -> Any:
    result = host_values(numbers)[value]
    return int(result) if isinstance(result, bool) else result


class _TreeBuilder:
    """Raises `LookupError` for whatever an expression cannot say."""

    def __init__(self, grid: Grid, numbers: Sequence[Any]) -> None:
        self._grid, self._numbers = grid, numbers
        self._trees: dict[Value, tuple[Expression, int]] = {}  # each with its number of nodes

    def _tree(self, value: Value) -> tuple[Expression, int]:
        if isinstance(value, Const | Host):
            amount = value.value if isinstance(value, Const) else _host_number(value, self._numbers)
            return number(amount, _DTYPES[value.dtype]), 1
        return self._trees[value]

    def _apply(self, primitive: str, result: Value, args: Sequence[Value]) -> None:
        children, sizes = zip(*map(self._tree, args))
        if sum(sizes) >= _MAX_NODES:
            raise LookupError
        self._trees[result] = Expression(primitive, _DTYPES[result.dtype], children), sum(sizes) + 1

    def _is_own_element(self, access: Access) -> bool:
        indices = tuple(index.value for index in access.indices)
        return access.is_flat or (indices == self._grid.indices and access.array.shape == self._grid.extents)

    def stored(self, body: Sequence[Statement], element: Value) -> Value:
        """Returns the result's element after some statements, given what it was before."""
        for statement in body:
            if isinstance(statement, Op):
                self._apply(_PRIMITIVES[statement.name], statement.result, statement.args)
            elif isinstance(statement, If) and statement.then.yields is not None:
                arms = [
                    (self.stored(arm.body, element), *(arm.yields or ()))
                    for arm in (statement.then, statement.otherwise)
                ]
                if statement.otherwise.yields is None:
                    raise LookupError
                joined = [Value(element.dtype), *statement.results]
                for result, first, second in zip(joined, *arms):
                    self._apply("select", result, (statement.condition, first, second))
                element = element if arms[0][0] is arms[1][0] else joined[0]
            elif not isinstance(statement, Access) or not self._is_own_element(statement):
                raise LookupError
            elif statement.action == "store":
                element = statement.value
            elif statement.action == "load" and statement.array.kind == "input":
                self._trees[statement.value] = (
                    Expression("array", _DTYPES[statement.array.dtype], value=statement.array.position),
                    1,
                )
            else:
                raise LookupError
        return element

    def result(self, dtype: str) -> Expression:
        return self._tree(self.stored(self._grid.body, Const(dtype)))[0]


def as_expression(call: Call) -> Expression | None:
    """Returns the formula of a kernel with one result, or None if it is not element-wise, is long, or can fail."""
    translation = call.translation
    if len(translation.phases) != 1 or translation.temporaries or translation.preconditions:
        return None
    (phase,) = translation.phases
    results = [array for array in phase.arrays if array.kind == "output"]
    if len(results) != 1 or phase.may_fail or not phase.grid.indices:
        return None
    try:
        expression = _TreeBuilder(phase.grid, call.numbers).result(results[0].dtype)
    except LookupError:
        return None
    return expression if expression.array_indices() else None
