"""Sums an image's moments. A work item is one image.

In a band of rows, four running sums of each column give its pixels weighted by the binomial coefficients of their row,
without multiplying. Those become the column's moments in y, in float64, and the columns are then weighted by x. The
order of the additions does not depend on the vector width.
"""

import functools
from collections.abc import Callable

import numpy as np
from numpy import float64

from ..common.image import Image, row_of
from ..simd.ops import (
    Pattern,
    Pointer,
    Vector,
    cast,
    constant,
    load,
    load_first,
    load_strided,
    prefetch,
    shuffle,
    splat,
    store,
    where,
)

BAND = 32  # The running sums of this many rows of uint8 fit an int32.

_POWER_OF_X = Pattern(index // 4 for index in range(16))
_POWER_OF_Y = Pattern(index % 4 for index in range(16))


def _weigh_columns(columns: Pointer, pitch: int, width: int) -> Vector:
    total, one = splat(0, float64, 16), splat(1, float64, 16)
    for x in range(width):
        powers = one
        for power in range(3):
            powers = powers * where(constant(_POWER_OF_X, float64) > power, splat(x, float64, 16), one)
        total += shuffle(load_strided(columns + x, pitch, 4, 1), _POWER_OF_Y) * powers
    return total


@functools.cache
def moments_kernel(lanes: int, dtype: str) -> Callable[..., None]:
    """`columns` is scratch: four rows of `pitch` sums, which is the width rounded up to whole vectors."""
    SUM = np.dtype("int32" if dtype == "uint8" else "float64").type
    VECTOR = 2 * lanes if dtype == "uint8" else lanes

    def accumulate(totals: Pointer, values: Vector) -> None:
        store(totals, 0, load(totals, 0, VECTOR) + values)

    def add_band(src: Image, n: int, top: int, x: int, binary: int, columns: Pointer, pitch: int) -> None:
        zero = splat(0, SUM, VECTOR)
        sum0, sum1, sum2, sum3 = zero, zero, zero, zero
        for y in range(min(top + BAND, src.height) - 1, top - 1, -1):
            row = row_of(src, n, y)
            prefetch(row, x + BAND * src.stride)
            pixels = cast(load_first(row, x, src.width - x, VECTOR), SUM)
            if binary:
                pixels = where(pixels != 0, zero + 1, zero)
            sum0, sum1, sum2, sum3 = sum0 + pixels, sum1 + sum0, sum2 + sum1, sum3 + sum2
        # These are the moments about the band's first row.
        m0, m1 = cast(sum0, float64), cast(sum1, float64)
        m2, m3 = cast(2 * sum2 + sum1, float64), cast(6 * (sum3 + sum2) + sum1, float64)
        shift = float(top)
        accumulate(columns + x, m0)
        accumulate(columns + (pitch + x), m0 * shift + m1)
        accumulate(columns + (2 * pitch + x), (m0 * shift + 2 * m1) * shift + m2)
        accumulate(columns + (3 * pitch + x), ((m0 * shift + 3 * m1) * shift + 3 * m2) * shift + m3)

    def moments(begin: int, end: int, src: Image, binary: int, columns: Pointer, pitch: int, dst: Pointer) -> None:
        for n in range(begin, end):
            for index in range(0, 4 * pitch, VECTOR):
                store(columns, index, splat(0, float64, VECTOR))
            for top in range(0, src.height, BAND):
                for x in range(0, src.width, VECTOR):
                    add_band(src, n, top, x, binary, columns, pitch)
            store(dst, 16 * n, _weigh_columns(columns, pitch, src.width))

    return moments
