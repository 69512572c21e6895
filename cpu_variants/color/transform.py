"""The per-pixel formula that multiplies the channels by a matrix."""

import functools
from typing import NamedTuple

from ..simd.ops import Vector
from .per_pixel import Formula, Pixels


class MatrixRow(NamedTuple):
    """The weights of the source's channels in one channel of the result."""

    w0: float
    w1: float
    w2: float
    w3: float
    offset: float


class Matrix(NamedTuple):
    row0: MatrixRow
    row1: MatrixRow
    row2: MatrixRow
    row3: MatrixRow


@functools.cache
def make_transform(CHANNELS: int) -> Formula:
    """Returns the formula for a source with so many channels. It adds in their order, and the offset last."""

    def weigh(pixels: Pixels, row: MatrixRow) -> Vector:
        a, b, c, d = pixels
        total = a * row.w0
        if CHANNELS > 1:
            total = total + b * row.w1
        if CHANNELS > 2:
            total = total + c * row.w2
        if CHANNELS > 3:
            total = total + d * row.w3
        return total + row.offset

    def transform(pixels: Pixels, matrix: Matrix) -> Pixels:
        row0, row1, row2, row3 = matrix
        return weigh(pixels, row0), weigh(pixels, row1), weigh(pixels, row2), weigh(pixels, row3)

    return transform
