"""The host's side of kernels/common/prelude.cl: which offsets fit an int, and which loads are aligned."""

from typing import NamedTuple

from ..._base import symbolic
from ..operand import Operand

_MAX_INT32_OFFSET = 2**31 - 2**20  # leaves a margin for the work-items that round a grid up


class Divisor(NamedTuple):
    """The argument for a `DIVISOR` parameter: `n * magic >> shift` is the quotient of any n below 2**31."""

    value: int
    magic: int
    shift: int

    @classmethod
    @symbolic.per_call
    def of(cls, value: int) -> "Divisor":
        value = max(value, 1)
        shift = 31 + (value - 1).bit_length()
        return cls(value, -(-(1 << shift) // value), shift)


def fits_int32(*operands: Operand) -> bool:
    """Whether every offset into these operands fits an `int`, as the define `SMALL` promises."""
    extents = (
        each.offset + sum(abs(stride) * size for size, stride in zip(each.shape, each.strides)) for each in operands
    )
    return all(extent < _MAX_INT32_OFFSET for extent in (*extents, *(each.size for each in operands)))


def is_aligned(operand: Operand, span: int, axis: int = -1) -> bool:
    """Whether runs of `span` elements along a dense axis can move in the widest words that divide such a run."""
    unit, axis = min(span & -span, 16 // operand.dtype.itemsize), axis % len(operand.shape)
    others = (stride for each, stride in enumerate(operand.strides) if each != axis and operand.shape[each] > 1)
    return operand.strides[axis] == 1 and not any(n % unit for n in (operand.offset, *others))


def is_vec4_aligned(axis: int, *operands: Operand) -> bool:
    """Whether floats can move as `float4` along this axis."""
    return all(each.shape[axis] % 4 == 0 and is_aligned(each, 4, axis) for each in operands)
