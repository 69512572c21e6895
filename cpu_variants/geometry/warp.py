"""Computes the coordinates of an affine or perspective warp into scratch, and feeds them to the sampler.

A work item is one segment of one output row.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

from numpy import float32, int32

from ..simd.ops import Buffer, Pattern, cast, constant, splat, store
from .homography import project
from .remap import SEGMENT, segment_origin
from .sampler import Sampler, make_sample
from .sampler_coordinates import BLOCK

RUN = 2 * BLOCK  # the number of coordinates that are computed at once


class WarpParams(NamedTuple):
    matrix: Buffer  # 3 by 3, from the result to the source
    perspective: int  # 0 if its last row is (0, 0, 1)
    top: int  # where the window starts
    left: int
    xs: Buffer  # scratch
    ys: Buffer
    unprepared: Buffer  # the sampler's `runs`, which hold only -1


@functools.cache
def warp_kernel(lanes: int, dtype: str, channels: int, interpolation: str, windowed: bool) -> Callable[..., None]:
    """Returns the kernel for one type, channel class and interpolation."""
    VECTOR = 2 * lanes
    sample = make_sample(lanes, dtype, channels, interpolation, windowed)
    LANE = Pattern(range(VECTOR))

    def fill_coordinates(params: WarpParams, y: int, left: int, count: int) -> None:
        matrix, row = params.matrix, splat(y, float32, VECTOR)
        if params.perspective:
            for i in range(0, count, VECTOR):
                xs, ys = project(matrix, cast(constant(LANE, int32) + (left + i), float32), row)
                store(params.xs, i, xs)
                store(params.ys, i, ys)
            return
        # This is `dot_row`, with what the row shares kept in registers. The stores could alias the matrix.
        x_slope, x_start = matrix[0], row * matrix[1] + matrix[2]
        y_slope, y_start = matrix[3], row * matrix[4] + matrix[5]
        columns = constant(LANE, int32) + left
        for i in range(0, count, VECTOR):
            store(params.xs, i, cast(columns, float32) * x_slope + x_start)
            store(params.ys, i, cast(columns, float32) * y_slope + y_start)
            columns += VECTOR

    def warp(begin: int, end: int, sampler: Sampler, params: WarpParams) -> None:
        for item in range(begin, end):
            n, y, first = segment_origin(item, sampler.dst.height, sampler.dst.width)
            last = min(first + SEGMENT, sampler.dst.width)
            for x in range(first, last, RUN):
                count = min(last - x, RUN)
                fill_coordinates(params, params.top + y, params.left + x, count)
                sample(sampler, n, y, x, params.xs, params.ys, count, params.unprepared, sampler.scratch)

    return warp
