"""Sums, products and extremes along the middle axis of a dense (outer, length, inner) array.

The axis is cut into chunks, each with a result of its own, so that a long one is reduced in rounds: shared among
threads, and with little rounding. A work item is one chunk, of one vector's worth of the inner axis.
"""

import functools
from collections.abc import Callable

import numpy as np
from numpy import float32, int32, int64

from ..common.expression import PRIMITIVES
from ..simd.ops import (
    Pattern,
    Pointer,
    Vector,
    cast,
    constant,
    load_first,
    minimum,
    shuffle,
    splat,
    store,
    store_first,
    where,
)

Combine = Callable[[Vector, Vector], Vector]
_PRIMITIVE_NAMES = {"sum": "add", "product": "multiply", "min": "minimum", "max": "maximum"}
COMBINE: dict[str, Combine] = {operation: PRIMITIVES[step] for operation, step in _PRIMITIVE_NAMES.items()}
_FIRST_LANE = Pattern((0,))
_INT64_MIN = -(2**63)
_SURELY_TOO_LARGE = 1.5 * 2.0**63


def _multiply_magnitudes(a: Vector, b: Vector) -> Vector:
    """Multiplies int64 magnitudes, saturating at 2**63. They are stored negated, so that 2**63 fits."""
    product = a * b
    overflows = (cast(a, float32) * cast(b, float32) > _SURELY_TOO_LARGE) | (product < 0)
    return where(overflows, _INT64_MIN, product * -1)


_KERNEL_COMBINE = COMBINE | {"magnitude_product": _multiply_magnitudes}


@functools.cache
def make_reduce_lanes(combine: Combine, lanes: int, distance: int = 1) -> Callable[[Vector], Vector]:
    """Returns a function that reduces the lanes of a vector, by a butterfly, and leaves the result in every lane."""
    if distance == lanes:
        return lambda v: v
    PARTNERS = Pattern(lane ^ distance for lane in range(lanes))
    rest = make_reduce_lanes(combine, lanes, 2 * distance)
    return lambda v: rest(combine(v, shuffle(v, PARTNERS)))


@functools.cache
def make_load_filled(LANES: int) -> Callable[..., Vector]:
    """Returns a `load_first` that puts a given filler in the lanes past `count`."""
    LANE_INDICES = Pattern(range(LANES))

    def load_filled(p: Pointer, index: int, count: int, filler: Vector) -> Vector:
        v = load_first(p, index, count, LANES)
        return v if count >= LANES else where(constant(LANE_INDICES, int32) < count, v, filler)

    return load_filled


@functools.cache
def reduce_kernel(operation: str, dtype: str, LANES: int) -> Callable[..., None]:
    """Returns the kernel whose results are of `dtype`. The source may be narrower, and is widened as it is loaded."""
    combine = _KERNEL_COMBINE[operation]
    ELEMENT = np.dtype(dtype).type
    LANE_INDICES = Pattern(range(LANES))
    reduce_lanes = make_reduce_lanes(combine, LANES)

    def reduce(
        begin: int, end: int, src: Pointer, out: Pointer, length: int, inner: int, chunk: int, identity: float
    ) -> None:
        chunks, vectors, identities = -(-length // chunk), -(-inner // LANES), splat(identity, ELEMENT, LANES)
        for item in range(begin, end):
            row, x, total = item // vectors, item % vectors * LANES, identities
            first = row % chunks * chunk
            chunk_src, count = src + ((row // chunks * length + first) * inner + x), min(length - first, chunk)
            if inner == 1:
                for i in range(0, count, LANES):
                    values = cast(load_first(chunk_src, i, count - i, LANES), ELEMENT)
                    if count - i < LANES:
                        values = where(constant(LANE_INDICES, int32) < count - i, values, identities)
                    total = combine(total, values)
                store(out, row, shuffle(reduce_lanes(total), _FIRST_LANE))
            else:
                for i in range(count):
                    total = combine(total, cast(load_first(chunk_src, i * inner, inner - x, LANES), ELEMENT))
                store_first(out, row * inner + x, inner - x, total)

    return reduce


@functools.cache
def integer_root_kernel(LANES: int) -> Callable[..., None]:
    """Returns the kernel for rounded-down square roots of numbers of up to 128 bits. A work item is one vector.

    `digits` is (rows, size): each number is the sum of its rows' values times 65536**row, before any carries.
    A root is found bit by bit, by comparing its square with the number in two 64-bit words.
    """

    def integer_root(begin: int, end: int, digits: Pointer, out: Pointer, rows: int, size: int, bits: int) -> None:
        zero = splat(0, int64, LANES)
        for item in range(begin, end):
            x, low, high, carry, root = item * LANES, zero, zero, zero, zero
            for row in range(7):
                if row < rows:
                    carry = carry + load_first(digits, row * size + x, size - x, LANES)
                if row < 4:
                    low = low | ((carry & 0xFFFF) << (16 * row))
                elif row < 6:
                    high = high | ((carry & 0xFFFF) << (16 * (row - 4)))
                else:  # From 2**126 on, the root saturates.
                    high = high | (minimum(carry, 2**30) << 32)
                carry = carry >> 16
            for bit in range(bits - 1, -1, -1):
                trial = root | (1 << bit)
                upper, lower = trial >> 32, trial & 0xFFFFFFFF
                square_high = upper * upper + ((upper * lower + (((lower * lower) >> 33) & 0x7FFFFFFF)) >> 31)
                low_fits = ((trial * trial) ^ _INT64_MIN) <= (low ^ _INT64_MIN)  # an unsigned comparison
                root = where((square_high < high) | ((square_high == high) & low_fits), trial, root)
            store_first(out, x, size - x, root)

    return integer_root
