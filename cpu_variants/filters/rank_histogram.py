"""Ranks in a large rectangle of bytes, in a time that does not depend on its size (after Perreault and Hébert).

Each column keeps histograms of its pixels in the rectangle's rows: a coarse one of their high four bits, and for each
of those a fine one of the low four. The rectangle's own are sums of columns, and a fine one is brought up to date only
when the answer falls in it. All are cumulative, so searching one is a comparison. As in `box_kernel`, the ring has one
line more than the rectangle.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

from numpy import int16, uint8

from ..common.image import Image
from ..common.line_buffer import Ring, Spot, destination, line, sliding
from ..simd.math import identity
from ..simd.ops import Buffer, Pointer, Vector, bits_of, cast, load, lowest_bit, registers, splat, store

COLUMN = 17 * 16  # bytes: the fine histograms, and then the coarse
MOST_TAPS = 2**15 - 1


class Histograms(NamedTuple):
    dst: Image
    width: int  # of the rectangle
    rank: int
    steps: Buffer  # 16 by 16: what each value adds to a cumulative histogram
    columns: Buffer  # scratch: a COLUMN for each element of a line
    sums: Buffer  # scratch: 17 by 16, for the rectangle


def _count(work: Histograms, row: Pointer, length: int, adding: bool) -> None:
    for x in range(length):
        own, high, low = work.columns + x * COLUMN, row[x] & 0xF0, (row[x] & 15) * 16
        coarse, fine = load(work.steps, high, 16), load(work.steps, low, 16)
        store(own, 256, load(own, 256, 16) + coarse if adding else load(own, 256, 16) - coarse)
        store(own, high, load(own, high, 16) + fine if adding else load(own, high, 16) - fine)


def _widened(p: Pointer, index: int) -> Vector:
    return cast(load(p, index, 16), int16)


def _moved(sums: Vector, first: Pointer, step: int, width: int, start: int, x: int) -> Vector:
    """From the rectangle that starts at column `start` to the one at `x`."""
    if 2 * (x - start) > width:
        sums = splat(0, int16, 16)
        for k in range(x, x + width):
            sums = sums + _widened(first, k * step)
        return sums
    for k in range(start, x):
        sums = sums + (_widened(first, (k + width) * step) - _widened(first, k * step))
    return sums


@functools.cache
def histogram_rank_kernel(lanes: int) -> Callable[..., None]:
    VECTOR = 4 * lanes

    def compute(ring: Ring, spot: Spot, work: Histograms) -> None:
        if spot.fresh:
            for at in range(0, spot.length * COLUMN, VECTOR):
                store(work.columns, at, splat(0, uint8, VECTOR))
        else:
            _count(work, line(ring, 0), spot.length, False)
        for k in range(1 if spot.fresh else ring.depth - 1, ring.depth):
            _count(work, line(ring, k), spot.length, True)
        dst, step = destination(work.dst, spot), spot.channels * COLUMN
        for c in range(spot.channels):
            first, starts, coarse = work.columns + c * COLUMN, registers(-work.width, 16), splat(0, int16, 16)
            for x in range(spot.pixels):
                coarse = _moved(coarse, first + 256, step, work.width, x - 1 if x else -work.width, x)
                high = lowest_bit(bits_of(coarse > work.rank) | 1 << 15)
                store(work.sums, 256, coarse)
                rest = work.rank - (work.sums[255 + high] if high else 0)
                fine = _moved(load(work.sums, 16 * high, 16), first + 16 * high, step, work.width, starts[high], x)
                store(work.sums, 16 * high, fine)
                starts[high] = x
                dst[x * spot.channels + c] = 16 * high + lowest_bit(bits_of(fine > rest) | 1 << 15)

    return sliding(VECTOR, identity, compute)
