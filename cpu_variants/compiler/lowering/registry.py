"""The tables from ops and Python operators to their lowerings."""

from collections.abc import Callable
from typing import Any, TypeVar

from ...runtime.abi import INT
from ..emitter import I64, Value

Lowering = Callable[..., Value | None]
_F = TypeVar("_F", bound=Lowering)
OPS: dict[Callable[..., Any], Lowering] = {}
OPERATORS: dict[Callable[..., Any], Lowering] = {}
PER_VARIANT: set[Lowering] = set()  # those that consult the variant. The others are emitted once for all variants


def lowers(
    *functions: Callable[..., Any], table: dict[Any, Lowering] = OPS, per_variant: bool = False
) -> Callable[[_F], _F]:
    def register(lowering: _F) -> _F:
        table.update(dict.fromkeys(functions, lowering))
        if per_variant:
            PER_VARIANT.add(lowering)
        return lowering

    return register


def require_vector(value: Value, dtype: str) -> None:
    if value.kind.dtype != dtype or not value.kind.lanes:
        raise TypeError(f"expected a vector of {dtype}, got {value.kind}")


def int_constant(number: int) -> Value:
    return Value(I64(number), INT)
