"""The per-pixel formula that multiplies the channels by a matrix, and a quicker kernel for uint8."""

import functools
from collections.abc import Callable
from typing import NamedTuple

from numpy import int16, int32

from ..simd.ops import Pointer, Vector, bitcast, load_at, multiply_pairs, shuffle, splat
from .per_pixel import Formula, Pixels, PixelType, make_byte_store, make_row_kernel, piece_offsets, word_pattern

FRACTION_BITS = 12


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


class FixedRow(NamedTuple):
    """A `MatrixRow` with `FRACTION_BITS` of fraction. Each two weights are the halves of an int32."""

    first_pair: int
    second_pair: int
    offset: int  # with the half that rounds


class FixedMatrix(NamedTuple):
    row0: FixedRow
    row1: FixedRow
    row2: FixedRow
    row3: FixedRow


@functools.cache
def fixed_point_kernel(lanes: int, source: PixelType, result: PixelType) -> Callable[..., None]:
    """Returns the kernel from uint8 to uint8, for 2 to 4 channels of each. It multiplies two channels at a time."""
    PIXELS = 2 * lanes
    PIECES = piece_offsets(lanes, source.channels)
    FIRST, SECOND = (word_pattern(lanes, source.channels, picks) for picks in ((0, 0, 1, 1), (2, 2, 3, 3)))
    write = make_byte_store(lanes, result.channels)

    def weigh_pair(pairs: Vector, weights: int) -> Vector:
        return multiply_pairs(bitcast(pairs, int16) & 255, bitcast(splat(weights, int32, PIXELS), int16))

    def weigh(first: Vector, second: Vector, row: FixedRow) -> Vector:
        return (weigh_pair(first, row.first_pair) + weigh_pair(second, row.second_pair) + row.offset) >> FRACTION_BITS

    def step(src: Pointer, dst: Pointer, plane_stride: int, matrix: FixedMatrix) -> None:
        v = load_at(src, PIECES, 16)
        a, b = shuffle(v, FIRST), shuffle(v, SECOND)
        row0, row1, row2, row3 = matrix
        write(dst, (weigh(a, b, row0), weigh(a, b, row1), weigh(a, b, row2), weigh(a, b, row3)))

    return make_row_kernel(lanes, source, result, step)
