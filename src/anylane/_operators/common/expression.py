"""Expression trees over an operator's arrays."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._base import symbolic
from ..._base.halves import HALVES, is_half
from ..._core.broadcasting import coalesce_axes
from ..._runtimes.operand import Operand


class Expression(NamedTuple):
    """A node of an element-wise formula. `primitive` is one of those in cpu_variants/common/expression.py, or a leaf.

    The `value` of an "array" or a "table" leaf is its index among the operator's arrays, and that of a "number" is
    itself.
    """

    primitive: str
    dtype: str
    children: tuple["Expression", ...] = ()
    value: Any = None

    def nodes(self) -> Iterator["Expression"]:
        yield self
        for child in self.children:
            yield from child.nodes()

    def array_indices(self) -> list[int]:
        """Returns the indices of the arrays that are read element by element, which leaves out tables."""
        return sorted({node.value for node in self.nodes() if node.primitive == "array"})

    def substituted(self, arrays: Sequence["Expression | int | None"]) -> "Expression":
        """Returns the expression with each array replaced by an expression, or given a new index."""
        if self.primitive in ("array", "table"):
            new = arrays[self.value]
            return new if isinstance(new, Expression) else self._replace(value=new)
        return self._replace(children=tuple(child.substituted(arrays) for child in self.children))


def storage_dtype(dtype: Any) -> str:
    """Returns the type that kernels see, in which a bool is a byte."""
    return "uint8" if np.dtype(dtype) == bool else np.dtype(dtype).name


def is_float(dtype: Any) -> bool:
    return np.dtype(dtype).kind == "f"


def number(value: Any, dtype: str) -> Expression:
    return Expression("number", dtype, value=symbolic.to_float(value) if is_float(dtype) else symbolic.to_int(value))


def kernel_argument(leaf: Expression) -> Any:
    """Returns a number as kernels take it. An int64 argument carries the bits of a float64 or a uint64."""
    return _bits_as_int64(leaf.value, leaf.dtype) if leaf.dtype in ("float64", "uint64") else leaf.value


@symbolic.per_call
def _bits_as_int64(value: Any, dtype: str) -> int:
    return int(np.array(value, dtype).view(np.int64))


def apply(primitive: str, *children: Expression) -> Expression:
    """Applies a primitive whose result has the type of its last operand."""
    return Expression(primitive, children[-1].dtype, children)


def compare(primitive: str, a: Expression, b: Expression) -> Expression:
    return Expression(primitive, "uint8", (a, b))


def cast(x: Expression, dtype: str) -> Expression:
    if x.dtype == dtype:
        return x
    if x.primitive == "number" and (dtype == "float32" or np.can_cast(x.dtype, dtype)):
        return number(symbolic.per_call(np.dtype(dtype).type)(x.value), dtype)
    return Expression("cast", dtype, (x,))


def convert(x: Expression, dtype: str, overflow: str = "saturate") -> Expression:
    """Converts to another type, saturating or wrapping. Floats first round to int32, ties to even, with NaN as 0."""
    if is_float(dtype):
        return cast(x, dtype)
    if x.dtype == "float64":
        bounded = apply("minimum", apply("maximum", x, number(-(2**31), x.dtype)), number(2**31 - 1, x.dtype))
        x = cast(apply("select", compare("equal", x, x), apply("rint", bounded), number(0, x.dtype)), "int32")
    if x.dtype == "float32":
        x = Expression("round", "int32", (x,))
    if overflow == "wrap" or np.can_cast(x.dtype, dtype):
        return cast(x, dtype)
    if x.dtype == "uint64":
        return cast(apply("minimum", x, number(np.iinfo(dtype).max, x.dtype)), dtype)
    if np.dtype(x.dtype).kind == "u" or np.dtype(x.dtype).itemsize <= np.dtype(dtype).itemsize:
        x = cast(x, "int32")
    return Expression("saturate", dtype, (x,))


def with_half_storage(expression: Expression, result: np.dtype, dtypes: Sequence[np.dtype | None]) -> Expression:
    """Returns a float32 formula for a result and arrays of these types. It takes those that are halves as bits."""

    def widened(node: Expression) -> Expression:
        dtype = dtypes[node.value] if node.primitive == "array" and node.dtype == "float32" else None
        if dtype is not None and is_half(dtype):
            return Expression(HALVES[dtype.name].widen, "float32", (node._replace(dtype="uint16"),))
        return node._replace(children=tuple(map(widened, node.children)))

    if is_half(result) and expression.dtype == "float32":
        return Expression(HALVES[result.name].narrow, "uint16", (widened(expression),))
    return widened(expression)


def as_bits(operand: Operand) -> Operand:
    """Returns halves as uint16, which is how kernels take them, and any other operand as it is."""
    return operand.viewed_as("uint16") if is_half(operand.dtype) else operand


def align_operands(expression: Expression, out: Operand, arrays: Sequence[Any]) -> list[Operand]:
    """Returns the output and then the expression's arrays, in the output's memory order, on as few axes as possible."""
    operands = [out, *(arrays[index] for index in expression.array_indices())]
    return coalesce_axes([operand.permuted(out.order) for operand in operands])
