"""Coordinates that come from a formula: the warps, which feed them to the sampler, and a lens's maps."""

import functools
from collections.abc import Callable
from typing import NamedTuple

from numpy import float32, int32

from ..simd.ops import Buffer, Pattern, cast, constant, splat, store
from .homography import dot_row, project
from .remap import SEGMENT, segment
from .sampler import Sampler, sampler
from .sampler_coordinates import BLOCK

RUN = 2 * BLOCK  # coordinates that are made at once


class Warp(NamedTuple):
    matrix: Buffer  # 3 by 3, from the result to the source
    perspective: int  # 0 if its last row is (0, 0, 1)
    top: int  # where the window starts
    left: int
    xs: Buffer  # scratch
    ys: Buffer
    unprepared: Buffer  # -1


@functools.cache
def warp_kernel(lanes: int, dtype: str, channels: int, interpolation: str, smooth: bool) -> Callable[..., None]:
    """A work item is one segment of one output row."""
    VECTOR, sample = 2 * lanes, sampler(lanes, dtype, channels, interpolation, smooth)
    LANE = Pattern(range(VECTOR))

    def warp(begin: int, end: int, given: Sampler, how: Warp) -> None:
        for item in range(begin, end):
            n, y, first = segment(item, given.dst.height, given.dst.width)
            row, last = splat(y + how.top, float32, VECTOR), min(first + SEGMENT, given.dst.width)
            for x in range(first, last, RUN):
                count = min(last - x, RUN)
                for i in range(0, count, VECTOR):
                    column = cast(constant(LANE, int32) + (how.left + x + i), float32)
                    if how.perspective:
                        xs, ys = project(how.matrix, column, row)
                    else:
                        xs, ys = dot_row(how.matrix, column, row), dot_row(how.matrix + 3, column, row)
                    store(how.xs, i, xs)
                    store(how.ys, i, ys)
                sample(given, n, y, x, how.xs, how.ys, count, how.unprepared, given.scratch)

    return warp
