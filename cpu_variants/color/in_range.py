"""The per-pixel formula of `in_range`, and a quicker kernel for uint8."""

import functools
from collections.abc import Callable
from typing import NamedTuple

from numpy import float32, int32, uint8

from ..simd.ops import Pointer, Vector, bitcast, cast, load_at, maximum, minimum, shuffle, splat, store, where
from .per_pixel import Formula, Pixels, PixelType, make_row_kernel, piece_offsets, word_pattern


class Interval(NamedTuple):
    low: float
    high: float


class Intervals(NamedTuple):
    """The bounds of each channel."""

    first: Interval
    second: Interval
    third: Interval
    fourth: Interval


def _is_within(v: Vector, interval: Interval) -> Vector:
    return (v >= interval.low) & (v <= interval.high)


@functools.cache
def make_in_range(CHANNELS: int) -> Formula:
    """Returns the formula for a source with 2 to 4 channels."""

    def in_range(pixels: Pixels, intervals: Intervals) -> Pixels:
        a, b, c, d = pixels
        inside = _is_within(a, intervals.first) & _is_within(b, intervals.second)
        if CHANNELS > 2:
            inside = inside & _is_within(c, intervals.third)
        if CHANNELS > 3:
            inside = inside & _is_within(d, intervals.fourth)
        level = cast(inside, float32) * 255.0
        return level, level, level, level

    return in_range


class ByteBounds(NamedTuple):
    """The bounds of uint8 pixels, each with a byte for every channel. The channels repeat, to make four."""

    low: int
    high: int
    inside: int  # 255, or 0 if an interval is empty


@functools.cache
def byte_kernel(lanes: int, source: PixelType, result: PixelType) -> Callable[..., None]:
    """Returns the kernel for 2 to 4 channels of uint8. A pixel is inside if clamping leaves its whole word as it is."""
    PIXELS = 2 * lanes
    PIECES, WORDS = piece_offsets(lanes, source.channels), word_pattern(lanes, source.channels, range(4))

    def step(src: Pointer, dst: Pointer, plane_stride: int, bounds: ByteBounds) -> None:
        v = shuffle(load_at(src, PIECES, 16), WORDS)
        low, high = bitcast(splat(bounds.low, int32, PIXELS), uint8), bitcast(splat(bounds.high, int32, PIXELS), uint8)
        is_inside = bitcast(minimum(maximum(v, low), high), int32) == bitcast(v, int32)
        store(dst, 0, where(is_inside, splat(bounds.inside, uint8, PIXELS), 0))

    return make_row_kernel(lanes, source, result, step)
