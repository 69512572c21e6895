"""8-bit grey bilinear sampling without a gather, where the map is smooth.

Eight neighbouring pixels of a lens map fall within a window of 16 columns by 3 rows. So three loads and three byte
shuffles replace sixteen loads. `located.offsets` has one entry per window, `picks` has each pixel's two byte numbers,
and the sign bit of `fy` says that a pixel lies between the lower two rows.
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
from .bilinear_q15 import BITS, ONE, across, down
from .sampler_coordinates import Inside, Locate, Located, fixed_fraction, prefetch_maps

GROUP = 8  # pixels to a window
_LAST_ORIGIN = 32751  # positions saturate at the ends of int16, and no window may reach those


def applies(variant: Variant, fixed_point: bool, channels: int) -> bool:
    return fixed_point and channels == 1 and "lookup" in variant.instructions


@functools.cache
def window_locator(lanes: int) -> Locate:
    VECTOR = 2 * lanes
    FIRST = Pattern(lane & -GROUP for lane in range(VECTOR))
    LAST = Pattern(lane + GROUP - 1 for lane in FIRST)
    ONE_EACH = Pattern(range(0, VECTOR, GROUP))

    def origin(position: Vector, last: int) -> Vector:
        return maximum(minimum(minimum(shuffle(position, FIRST), shuffle(position, LAST)), min(last, _LAST_ORIGIN)), 0)

    def locate(xs: Pointer, ys: Pointer, count: int, box: Inside, stride: int, many: int, located: Located) -> int:
        if box.columns < 16 or box.rows < 3:
            return 0
        for i in range(0, count, VECTOR):
            prefetch_maps(xs, ys, i)
            x, y = truncate(load(xs, i, VECTOR) * ONE), truncate(load(ys, i, VECTOR) * ONE)
            column, row = saturate(x >> BITS, int16), saturate(y >> BITS, int16)
            left, top = origin(column, box.columns - 16), origin(row, box.rows - 3)
            picks, lower = (column - left) * 257 + 256, row - top
            # The windows are inside the image, so pixels that are inside their windows need no other check.
            if any_bits((column - left) | (column - left + 1), -16) | any_bits(lower, -2):
                return i
            offsets = cast(shuffle(top, ONE_EACH), int32) * stride + cast(shuffle(left, ONE_EACH), int32)
            store(located.offsets, i >> 3, offsets)
            store(located.picks, i, picks)
            store(located.fx, i, fixed_fraction(x))
            store(located.fy, i, fixed_fraction(y) | lower << BITS)
        return count

    return locate


@functools.cache
def window_interpolator(lanes: int) -> Callable[[Pointer, int, Located, Pointer, int], None]:
    VECTOR, WINDOWS = 2 * lanes, 2 * lanes // GROUP

    def pairs(row: Pointer, offsets: Pointer, picks: Vector) -> Vector:
        return bitcast(lookup(gather(row, offsets, WINDOWS, 16), bitcast(picks, uint8)), int16)

    def interpolate(image: Pointer, stride: int, located: Located, dst: Pointer, count: int) -> None:
        for i in range(0, count, VECTOR):
            at, picks = located.offsets + (i >> 3), load(located.picks, i, VECTOR)
            tx, ty = load(located.fx, i, VECTOR), load(located.fy, i, VECTOR)
            prefetch(image + 4 * stride, at[0])
            prefetch(located.picks, i + 512)  # for a plan, which streams these from memory
            prefetch(located.fy if i & VECTOR else located.fx, i + 512)
            a, b, c = pairs(image, at, picks), pairs(image + stride, at, picks), pairs(image + 2 * stride, at, picks)
            top, bottom = bitcast(where(ty < 0, b, a), uint8), bitcast(where(ty < 0, c, b), uint8)
            store(dst, i, saturate(down(across(top, tx), across(bottom, tx), ty & (ONE - 1)), uint8))

    return interpolate
