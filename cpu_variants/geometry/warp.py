"""Coordinates that come from a formula: the warps, which feed them to the sampler, and a lens's maps."""

import functools
from collections.abc import Callable
from typing import NamedTuple

from numpy import float32, int32

from ..common.image import Image
from ..simd.ops import Buffer, Pattern, Pointer, Vector, cast, constant, splat, store, store_first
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


def _applied(row: Pointer, x: Vector, y: Vector) -> Vector:
    return x * row[0] + (y * row[1] + row[2])


def _projected(matrix: Pointer, x: Vector, y: Vector) -> tuple[Vector, Vector]:
    scale = 1.0 / _applied(matrix + 6, x, y)
    return _applied(matrix, x, y) * scale, _applied(matrix + 3, x, y) * scale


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
                        xs, ys = _projected(how.matrix, column, row)
                    else:
                        xs, ys = _applied(how.matrix, column, row), _applied(how.matrix + 3, column, row)
                    store(how.xs, i, xs)
                    store(how.ys, i, ys)
                sample(given, n, y, x, how.xs, how.ys, count, how.unprepared, given.scratch)

    return warp


def distorted(k: Pointer, x: Vector, y: Vector) -> tuple[Vector, Vector]:
    """OpenCV's lens model, in its order: k1 k2 p1 p2 k3 k4 k5 k6 s1 s2 s3 s4. It is also the definition."""
    r2, twice = x * x + y * y, x * y * 2.0
    radial = (((r2 * k[4] + k[1]) * r2 + k[0]) * r2 + 1.0) / (((r2 * k[7] + k[6]) * r2 + k[5]) * r2 + 1.0)
    return (
        x * radial + (twice * k[2] + (r2 + x * x * 2.0) * k[3] + (r2 * k[9] + k[8]) * r2),
        y * radial + (twice * k[3] + (r2 + y * y * 2.0) * k[2] + (r2 * k[11] + k[10]) * r2),
    )


@functools.cache
def lens_kernel(lanes: int) -> Callable[..., None]:
    """`model` is a matrix from pixels to rays, 12 coefficients, and a matrix back. A work item is one row."""
    VECTOR = 2 * lanes
    LANE = Pattern(range(VECTOR))

    def lens(begin: int, end: int, map_x: Image, map_y: Image, top: int, left: int, model: Pointer) -> None:
        for y in range(begin, end):
            for i in range(0, map_x.width, VECTOR):
                column = cast(constant(LANE, int32) + (left + i), float32)
                u, v = _projected(model, column, splat(top + y, float32, VECTOR))
                u, v = distorted(model + 9, u, v)
                u, v = _projected(model + 21, u, v)
                store_first(map_x.data, y * map_x.stride + i, map_x.width - i, u)
                store_first(map_y.data, y * map_y.stride + i, map_x.width - i, v)

    return lens
