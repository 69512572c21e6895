"""Samples 8-bit grey images bilinearly without a gather, where the map is smooth.

Eight neighbouring pixels of a lens map fall within a window of 16 columns by 3 rows. So three loads and three byte
shuffles replace sixteen loads. `locations.offsets` has one entry for each window, `masks` has each pixel's two shuffle
indices, and the sign bit of `fy` says that a pixel lies between the lower two rows.
"""

import functools
from collections.abc import Callable

from numpy import int16, int32, uint8

from ..simd.ops import (
    Pattern,
    Pointer,
    Vector,
    any_bits,
    bitcast,
    cast,
    gather,
    load,
    lookup,
    maximum,
    minimum,
    prefetch,
    saturate,
    shuffle,
    store,
    truncate,
    where,
)
from ..variants import Variant
from .bilinear_q15 import BITS, ONE, lerp_x, lerp_y
from .sampler_coordinates import Interior, Locate, Locations, fixed_fraction, prefetch_maps

WINDOW_PIXELS = 8
MAX_SLOPE = 2 / (WINDOW_PIXELS - 1)  # in source rows for each output pixel. No steeper line fits a window.
_LAST_ORIGIN = 32751  # Positions saturate at the ends of int16, and no window may reach those.


def is_applicable(variant: Variant, fixed_point: bool, channels: int) -> bool:
    return fixed_point and channels == 1 and "lookup" in variant.instructions


@functools.cache
def make_locate_windows(lanes: int) -> Locate:
    """Returns a `Locate` that stops at the first vector whose pixels do not all fit their windows."""
    VECTOR = 2 * lanes
    FIRST = Pattern(lane & -WINDOW_PIXELS for lane in range(VECTOR))
    LAST = Pattern(lane + WINDOW_PIXELS - 1 for lane in FIRST)
    ONE_EACH = Pattern(range(0, VECTOR, WINDOW_PIXELS))

    def origin(position: Vector, last: int) -> Vector:
        """Returns each window's first row or column, from its first and last pixel, clamped to between 0 and `last`."""
        return maximum(minimum(minimum(shuffle(position, FIRST), shuffle(position, LAST)), min(last, _LAST_ORIGIN)), 0)

    def locate(
        xs: Pointer, ys: Pointer, count: int, interior: Interior, stride: int, src_channels: int, locations: Locations
    ) -> int:
        if interior.columns < 16 or interior.rows < 3:
            return 0
        for i in range(0, count, VECTOR):
            prefetch_maps(xs, ys, i)
            x, y = truncate(load(xs, i, VECTOR) * ONE), truncate(load(ys, i, VECTOR) * ONE)
            column, row = saturate(x >> BITS, int16), saturate(y >> BITS, int16)
            left, top = origin(column, interior.columns - 16), origin(row, interior.rows - 3)
            masks = (column - left) * 257 + 256
            lower = row - top
            # The windows are inside the image, so pixels that are inside their windows need no other check.
            if any_bits((column - left) | (column - left + 1), -16) | any_bits(lower, -2):
                return i
            offsets = cast(shuffle(top, ONE_EACH), int32) * stride + cast(shuffle(left, ONE_EACH), int32)
            store(locations.offsets, i >> 3, offsets)
            store(locations.masks, i, masks)
            store(locations.fx, i, fixed_fraction(x))
            store(locations.fy, i, fixed_fraction(y) | lower << BITS)
        return count

    return locate


@functools.cache
def make_interpolate_windows(lanes: int) -> Callable[[Pointer, int, Locations, Pointer, int], None]:
    VECTOR = 2 * lanes
    WINDOWS = 2 * lanes // WINDOW_PIXELS

    def pairs(row: Pointer, offsets: Pointer, masks: Vector) -> Vector:
        return bitcast(lookup(gather(row, offsets, WINDOWS, 16), bitcast(masks, uint8)), int16)

    def interpolate(image: Pointer, stride: int, locations: Locations, dst: Pointer, count: int) -> None:
        for i in range(0, count, VECTOR):
            at = locations.offsets + (i >> 3)
            masks = load(locations.masks, i, VECTOR)
            tx, ty = load(locations.fx, i, VECTOR), load(locations.fy, i, VECTOR)
            prefetch(image + 4 * stride, at[0])
            prefetch(locations.masks, i + 512)  # A plan streams these from memory.
            prefetch(locations.fy if i & VECTOR else locations.fx, i + 512)
            a, b, c = pairs(image, at, masks), pairs(image + stride, at, masks), pairs(image + 2 * stride, at, masks)
            top, bottom = bitcast(where(ty < 0, b, a), uint8), bitcast(where(ty < 0, c, b), uint8)
            store(dst, i, saturate(lerp_y(lerp_x(top, tx), lerp_x(bottom, tx), ty & (ONE - 1)), uint8))

    return interpolate
