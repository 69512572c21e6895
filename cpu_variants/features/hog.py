"""Histograms of oriented gradients: cells, on `sliding`; blocks of cells; and the scores of windows of blocks.

Between kernels each bin or feature has a row of its own, `[row, feature, column]`, so vectors run across columns and
every sum keeps one order. Magnitudes are whole 1/4096ths, so the order in which a cell adds them does not matter.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy import float32, int32

from ..common.image import Image, row_of
from ..common.line_buffer import Ring, Spot, line, sliding
from ..filters.tap_arithmetic import caster
from ..simd.ops import (
    Buffer,
    Pointer,
    Vector,
    cast,
    load,
    load_first,
    minimum,
    nearest,
    splat,
    store,
    store_first,
    where,
)

UNIT = 4096
FLOOR = float(float32(1e-10))  # under a block's squared length


class Cells(NamedTuple):
    dst: Image  # a row holds `channels` rows of `width`
    side: int
    boundaries: Buffer  # the cosine and sine of the angle at which each bin starts
    places: Buffer  # scratch, for a row of pixels
    magnitudes: Buffer


@functools.cache
def cells_kernel(lanes: int) -> Callable[..., None]:
    VECTOR = 2 * lanes

    def compute(ring: Ring, spot: Spot, work: Cells) -> None:
        bins, pitch, side = work.dst.channels, work.dst.width, work.side
        dst = row_of(work.dst, spot.n, spot.y) + spot.x
        for k in range(bins):
            for x in range(0, spot.pixels, VECTOR):
                store_first(dst, k * pitch + x, spot.pixels - x, splat(0, int32, VECTOR))
        for r in range(side):
            above, here, below = line(ring, r), line(ring, r + 1), line(ring, r + 2)
            for x in range(0, spot.pixels * side, VECTOR):
                dx = cast(load(here, x + 2, VECTOR) - load(here, x, VECTOR), float32)
                dy = cast(load(below, x + 1, VECTOR) - load(above, x + 1, VECTOR), float32)
                store(work.magnitudes, x, nearest(np.sqrt(dx * dx + dy * dy) * UNIT))
                dx, dy = where(dy > 0.0, dx, where(dy < 0.0, 0.0 - dx, 1.0)), abs(dy)
                place = splat(0, int32, VECTOR)
                for k in range(2, 2 * bins, 2):
                    place = place + cast(dy * work.boundaries[k] >= dx * work.boundaries[k + 1], int32)
                store(work.places, x, place)
            for k in range(side):  # neighbours often share a bin, so the cells take turns
                for x in range(spot.pixels):
                    dst[work.places[x * side + k] * pitch + x] += work.magnitudes[x * side + k]

    return sliding(2 * VECTOR, caster("int16"), compute)


@functools.cache
def blocks_kernel(lanes: int) -> Callable[..., None]:
    """A work item is one row of blocks. `values` is scratch for a vector of each feature."""
    VECTOR = 2 * lanes

    def shortened(values: Pointer, count: int) -> Vector:
        total = splat(FLOOR, float32, VECTOR)
        for f in range(count):
            total = total + load(values, f * VECTOR, VECTOR) * load(values, f * VECTOR, VECTOR)
        return 1.0 / np.sqrt(total)

    def normalise(
        begin: int, end: int, cells: Image, dst: Image, block: int, scale: float, clip: float, values: Pointer
    ) -> None:
        bins, features, columns = cells.channels, dst.channels, dst.width
        for item in range(begin, end):
            n, y = item // dst.height, item % dst.height
            for x in range(0, columns, VECTOR):
                for cell in range(block * block):
                    source = row_of(cells, n, y + cell // block) + (x + cell % block)
                    for k in range(bins):
                        sums = load_first(source, k * cells.width, columns - x, VECTOR)
                        store(values, (cell * bins + k) * VECTOR, cast(sums, float32) * scale)
                factor = shortened(values, features)
                for f in range(features):
                    store(values, f * VECTOR, minimum(load(values, f * VECTOR, VECTOR) * factor, clip))
                factor = shortened(values, features)
                for f in range(features):
                    to = row_of(dst, n, y) + f * dst.width
                    store_first(to, x, dst.width - x, load(values, f * VECTOR, VECTOR) * factor)

    return normalise


def window_vector(lanes: int) -> int:
    return 8 * lanes


@functools.cache
def windows_kernel(lanes: int) -> Callable[..., None]:
    """A work item is one row of windows. Loads may run a vector past the last block."""
    VECTOR = window_vector(lanes)

    def score(
        begin: int, end: int, blocks: Image, dst: Image, weights: Pointer, tall: int, wide: int, bias: float
    ) -> None:
        features = blocks.channels
        for item in range(begin, end):
            n, y = item // dst.height, item % dst.height
            for x in range(0, dst.width, VECTOR):
                total = splat(bias, float32, VECTOR)
                for place in range(tall * wide):
                    source = row_of(blocks, n, y + place // wide) + (x + place % wide)
                    for f in range(features):
                        total = total + load(source, f * blocks.width, VECTOR) * weights[place * features + f]
                store_first(row_of(dst, n, y), x, dst.width - x, total)

    return score
