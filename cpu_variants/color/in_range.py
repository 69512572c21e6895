"""The per-pixel formula of `in_range`."""

import functools
from typing import NamedTuple

from numpy import float32

from ..simd.ops import Vector, cast
from .per_pixel import Formula, Pixels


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
