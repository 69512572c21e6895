"""Samples a tensor at the points of a grid. A work item is one vector of points of one image.

The taps of each axis are worked out once, and then every channel gathers through each combination of them.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

from numpy import float32, int64

from ..simd.math import floor
from ..simd.ops import (
    Buffer,
    Pattern,
    Pointer,
    Vector,
    cast,
    constant,
    maximum,
    minimum,
    muladd,
    nearest,
    quotient,
    registers,
    splat,
    store_first,
    take,
    where,
)

ZEROS, BORDER, REFLECTION = range(3)
MAX_COORDINATE = 2.0**23
_MAX_TAPS = 4**3  # cubic, on three axes


class GridParams(NamedTuple):
    points: int
    channels: int
    batch_stride: int
    channel_stride: int
    axes: int
    layout: Buffer  # each axis's size and stride, in the order of a point's coordinates
    taps: int  # on one axis: 1, 2 or 4
    border: int
    align_corners: int


def _weight(distance: Vector, taps: int) -> Vector:
    if taps == 2:
        return 1.0 - distance
    near = (distance * 1.25 - 2.25) * distance * distance + 1.0
    far = (distance * -0.75 + 3.75) * distance - 6.0
    return where(distance <= 1.0, near, far * distance + 3.0)


def _apply_border(index: Vector, size: int, grid: GridParams) -> Vector:
    if grid.border == REFLECTION:
        period, mirror = max(2 * (size - grid.align_corners), 2), grid.align_corners - 1
        index = where(index < 0, mirror - index, index)
        index = index - quotient(index, period) * period
        index = where(index < size, index, period + mirror - index)
    return minimum(maximum(index, 0), size - 1)


@functools.cache
def grid_sample_kernel(LANES: int) -> Callable[..., None]:
    LANE_INDICES = Pattern(range(LANES))

    def grid_sample(begin: int, end: int, src: Pointer, coordinates: Pointer, out: Pointer, grid: GridParams) -> None:
        offsets = registers(splat(0, int64, LANES), _MAX_TAPS)
        weights = registers(splat(0, float32, LANES), _MAX_TAPS)
        vectors = -(-grid.points // LANES)
        for item in range(begin, end):
            n, first, combinations = item // vectors, item % vectors * LANES, 1
            points = (minimum(constant(LANE_INDICES, int64) + first, grid.points - 1) + n * grid.points) * grid.axes
            offsets[0], weights[0] = splat(0, int64, LANES), splat(1, float32, LANES)
            for axis in range(grid.axes):
                size = grid.layout[2 * axis]
                normalized = take(coordinates + axis, points)
                x = ((normalized + 1.0) * (size - grid.align_corners) + (grid.align_corners - 1)) * 0.5
                x = minimum(maximum(x, -MAX_COORDINATE), MAX_COORDINATE)
                first_tap = nearest(x) if grid.taps == 1 else nearest(floor(x)) - (grid.taps >> 2)
                # Each tap extends all the combinations so far. Tap 0 overwrites them, so it goes last.
                for tap in range(grid.taps - 1, -1, -1):
                    index = first_tap + tap
                    if grid.taps == 1:
                        weight = splat(1, float32, LANES)
                    else:
                        weight = _weight(abs(x - cast(index, float32)), grid.taps)
                    if grid.border == ZEROS:
                        weight = where((index >= 0) & (index < size), weight, 0.0)
                    offset = cast(_apply_border(index, size, grid), int64) * grid.layout[2 * axis + 1]
                    for k in range(combinations):
                        offsets[tap * combinations + k], weights[tap * combinations + k] = (
                            offsets[k] + offset,
                            weights[k] * weight,
                        )
                combinations *= grid.taps
            for c in range(grid.channels):
                plane, total = src + (n * grid.batch_stride + c * grid.channel_stride), splat(0, float32, LANES)
                for k in range(combinations):
                    total = where(weights[k] == 0.0, total, muladd(take(plane, offsets[k]), weights[k], total))
                store_first(out, (n * grid.channels + c) * grid.points + first, grid.points - first, total)

    return grid_sample
