"""Computes the coordinates of an affine or perspective warp into scratch, and feeds them to the sampler.

A work item is one segment of one output row.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

from numpy import float32, int32

from ..simd.ops import Buffer, Pattern, cast, constant, splat, store
from .homography import dot_row, project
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

    def warp(begin: int, end: int, sampler: Sampler, params: WarpParams) -> None:
        for item in range(begin, end):
            n, y, first = segment_origin(item, sampler.dst.height, sampler.dst.width)
            row = splat(y + params.top, float32, VECTOR)
            last = min(first + SEGMENT, sampler.dst.width)
            for x in range(first, last, RUN):
                count = min(last - x, RUN)
                for i in range(0, count, VECTOR):
                    column = cast(constant(LANE, int32) + (params.left + x + i), float32)
                    if params.perspective:
                        xs, ys = project(params.matrix, column, row)
                    else:
                        xs, ys = dot_row(params.matrix, column, row), dot_row(params.matrix + 3, column, row)
                    store(params.xs, i, xs)
                    store(params.ys, i, ys)
                sample(sampler, n, y, x, params.xs, params.ys, count, params.unprepared, sampler.scratch)

    return warp
