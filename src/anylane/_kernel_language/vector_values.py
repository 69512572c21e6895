"""Writes a kernel's values and ops as Python over the vector layer, with a lane for each iteration.

A uniform value is a scalar. So is one that rises evenly across the lanes: the scalar is its first lane.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

from .._base.dtypes import DTYPES
from ..cpu_variants.common import lanes as helpers
from .ir import Access, Block, Const, Grid, Op, Statement, Value
from .uniformity import Uniformity
from .writer import OPERATORS, Writer, scaled

Mask = str | None  # the name of the active lanes, or None if all are
ALL = "all_lanes"


def type_name(dtype: str) -> str:
    return "bool_" if dtype == "bool" else dtype


def literal(number: Any, dtype: str) -> str:
    if dtype == "bool":
        return str(bool(number))
    if not DTYPES[dtype].is_float:
        whole = number - 2**64 if number >= 2**63 else number
        return f"({whole})" if dtype in ("int32", "int64") else f"cast({whole}, {dtype})"
    text = repr(number) if math.isfinite(number) else "NAN" if number != number else f"{math.copysign(1, number)} * INF"
    return f"cast({text}, {dtype})"


class VectorValues(Writer):
    def __init__(self, grid: Grid, lanes: int) -> None:
        super().__init__()
        self.grid, self.lanes = grid, lanes
        self.namespace: dict[str, Any] = {}  # the helpers that the code calls
        self.notes: dict[Access, str] = {}  # how each access is made
        self.is_interior = False
        self._blocks: list[Block] = []
        self._body: Sequence[Statement] = ()
        self._uniformity = Uniformity((), None)

    def _helper(self, function: Callable[..., Any]) -> str:
        for name, known in self.namespace.items():
            if known is function:
                return name
        self.namespace[name := self.fresh(function.__name__.strip("_<>"))] = function
        return name

    def _is_varying(self, value: Value) -> bool:
        return self._uniformity.stride(value) is None

    def _is_uniform(self, value: Value) -> bool:
        return self._uniformity.stride(value) == 0

    def scalar(self, value: Value) -> str:
        return literal(value.value, value.dtype) if isinstance(value, Const) else self.name(value)

    def _splat(self, text: str, dtype: str) -> str:
        return f"splat({text}, {type_name(dtype)}, {self.lanes})"

    def _zeros(self, dtype: str) -> str:
        return self._splat("False" if dtype == "bool" else "0", dtype)

    def vector(self, value: Value) -> str:
        stride = self._uniformity.stride(value)
        if stride is None:
            return self.name(value)
        if not stride:
            return self._splat(self.scalar(value), value.dtype)
        return f"({scaled(f'constant(LANES, {value.dtype})', stride)} + {self.scalar(value)})"

    def _like(self, variable: Value, value: Value) -> str:
        return self.vector(value) if self._is_varying(variable) else self.scalar(value)

    def _typed(self, value: Value) -> str:
        """Returns a scalar in its own type. numba holds an int32 that cannot wrap in 64 bits."""
        return f"cast({self.scalar(value)}, int32)" if value.dtype == "int32" else self.scalar(value)

    def _scalar_op(self, op: Op) -> str:
        args, dtype = [self.scalar(arg) for arg in op.args], op.result.dtype
        if op.name == "select":
            return f"{args[1]} if {args[0]} else {args[2]}"
        if op.name in ("min", "max"):
            return f"{args[0]} if {args[0]} {'<' if op.name == 'min' else '>'} {args[1]} else {args[1]}"
        if op.name == "cast":
            return (
                f"{args[0]} != 0" if dtype == "bool" else f"cast({args[0]}, {'int64' if op.result.is_exact else dtype})"
            )
        if op.name == "bitcast":
            return f"bitcast({self._typed(op.args[0])}, {dtype})"
        if op.name == "quotient":
            return f"divide_integers({', '.join(map(self._typed, op.args))})"
        if op.name == "muladd":
            return f"{args[0]} * {args[1]} + {args[2]}"
        if op.name in ("abs", "sqrt"):
            return f"{op.name}({args[0]})"
        text = f" {OPERATORS[op.name]} ".join(args)
        return f"cast({text}, {dtype})" if DTYPES[dtype].kind in "iu" and not op.result.is_exact else text

    def _vector_cast(self, text: str, source: str, dtype: str) -> str:
        if dtype == "bool":
            return f"{text} != 0"
        if dtype == "int64" and DTYPES[source].is_float:
            return f"{self._helper(helpers.float_to_int64)}({text})"
        if source == "int64" and DTYPES[dtype].is_float:
            return f"{self._helper(helpers.make_int64_to_float(dtype))}({text})"
        return f"cast({text}, {dtype})"

    def _vector_op(self, op: Op) -> str:
        args, dtype = [self.vector(arg) for arg in op.args], op.result.dtype
        if op.name == "cast":
            return self._vector_cast(args[0], op.args[0].dtype, dtype)
        if op.name == "bitcast":
            return f"bitcast({args[0]}, {dtype})"
        if op.name in OPERATORS:
            return f" {OPERATORS[op.name]} ".join(args)
        function = {"select": "where", "min": "minimum", "max": "maximum", "quotient": "divide_integers"}.get(op.name)
        if op.name == "quotient" and dtype in ("int8", "int16", "int32") and not isinstance(op.args[1], Const):
            function = "whole_quotient"
        return f"{function or op.name}({', '.join(args)})"
