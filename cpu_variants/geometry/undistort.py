"""Computes the maps that undo a lens's distortion. A work item is one row of both maps."""

import functools
from collections.abc import Callable

from numpy import float32, int32

from ..common.image import Image
from ..simd.ops import Pattern, Pointer, Vector, cast, constant, splat, store_first
from .homography import project


def distort(k: Pointer, x: Vector, y: Vector) -> tuple[Vector, Vector]:
    """Applies OpenCV's lens model, whose coefficients `k` are k1 k2 p1 p2 k3 k4 k5 k6 s1 s2 s3 s4.

    The reference calls this on NumPy arrays, so it is also the definition.
    """
    r2 = x * x + y * y
    xy2 = x * y * 2.0
    radial = (((r2 * k[4] + k[1]) * r2 + k[0]) * r2 + 1.0) / (((r2 * k[7] + k[6]) * r2 + k[5]) * r2 + 1.0)
    return (
        x * radial + (xy2 * k[2] + (r2 + x * x * 2.0) * k[3] + (r2 * k[9] + k[8]) * r2),
        y * radial + (xy2 * k[3] + (r2 + y * y * 2.0) * k[2] + (r2 * k[11] + k[10]) * r2),
    )


@functools.cache
def undistort_kernel(lanes: int) -> Callable[..., None]:
    """Returns the kernel, whose `model` is a matrix from pixels to rays, 12 coefficients, and a matrix back."""
    VECTOR = 2 * lanes
    LANE = Pattern(range(VECTOR))

    def lens(begin: int, end: int, map_x: Image, map_y: Image, top: int, left: int, model: Pointer) -> None:
        for y in range(begin, end):
            for i in range(0, map_x.width, VECTOR):
                column = cast(constant(LANE, int32) + (left + i), float32)
                u, v = project(model, column, splat(top + y, float32, VECTOR))
                u, v = distort(model + 9, u, v)
                u, v = project(model + 21, u, v)
                store_first(map_x.data, y * map_x.stride + i, map_x.width - i, u)
                store_first(map_y.data, y * map_y.stride + i, map_x.width - i, v)

    return lens
