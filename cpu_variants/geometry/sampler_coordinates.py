"""Turns coordinates into the offsets and fractions that interpolation takes, for pixels that need no border.

    run = locate(xs, ys, count, interior, stride, channels, locations)

goes through `count` pixels in vectors of `2 * lanes`. It stops at the first vector that is not wholly in the interior,
and returns the number of pixels before that.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy import float32, int16, int32

from ..simd.ops import (
    Buffer,
    Pointer,
    Vector,
    all_of,
    any_bits,
    cast,
    load,
    minimum,
    nearest,
    prefetch,
    saturate,
    store,
    truncate,
)
from .bilinear_q15 import BITS, ONE
from .sampler_interior import overread_pixels

BLOCK = 256  # the longest run that is located at once
SIGN_BIT = -(2**31)
_TAP_TO_COORDINATE = {1: -0.5, 2: 0.0, 4: 1.0, 8: 3.0}  # from the first tap, by the number of taps


class Interior(NamedTuple):
    """The part of an image that may be read without a border, and whose offsets fit int32."""

    columns: int
    rows: int
    low: float  # coordinates from `low` up to, but not including, `right` and `bottom` have all their taps there
    right: float
    bottom: float


class Locations(NamedTuple):
    """The offset of each pixel's top left tap, and its horizontal and vertical fractions."""

    offsets: Buffer
    fx: Buffer
    fy: Buffer
    masks: Buffer  # only for `sampler_shuffle`


Locate = Callable[[Pointer, Pointer, int, Interior, int, int, Locations], int]


def _round_down(limit: float) -> float:
    """Rounds a multiple of one half down to float32."""
    if limit < 2**23:
        return limit
    rounded = np.float32(limit)
    return float(rounded if float(rounded) <= limit else np.nextafter(rounded, np.float32(-np.inf)))


def find_interior(taps: int, height: int, width: int, channels: int, stride: int) -> Interior:
    """Returns the coordinates at which an interpolation with so many taps reads only inside an image."""
    columns = width - overread_pixels(channels)
    rows = min(height, (2**31 - width * channels) // (abs(stride) or 1))
    shift = _TAP_TO_COORDINATE[taps]
    return Interior(columns, rows, shift, _round_down(columns - taps + 1 + shift), _round_down(rows - taps + 1 + shift))


def split_nearest(x: Vector) -> tuple[Vector, Vector]:
    """Returns the nearest whole numbers, and a fraction that is never used."""
    return nearest(x), x


def split_towards_zero(x: Vector) -> tuple[Vector, Vector]:
    whole = cast(x, int32)
    return whole, x - cast(whole, float32)


def prefetch_maps(xs: Pointer, ys: Pointer, i: int) -> None:
    """Prefetches the next block of coordinates. Locating reads in bursts, which hardware prefetchers follow poorly."""
    prefetch(xs, i + BLOCK)
    prefetch(ys, i + BLOCK)


def fixed_fraction(position: Vector) -> Vector:
    return saturate(position & (ONE - 1), int16)


@functools.cache
def make_locate(lanes: int, taps: int, fixed_point: bool, CHANNELS: int) -> Locate:
    VECTOR = 2 * lanes
    LEAD = (taps - 1) // 2
    FRACTIONS = taps > 1
    split = split_towards_zero if FRACTIONS else split_nearest

    def locate(
        xs: Pointer, ys: Pointer, count: int, interior: Interior, stride: int, src_channels: int, locations: Locations
    ) -> int:
        for i in range(0, count, VECTOR):
            prefetch_maps(xs, ys, i)
            x, y = load(xs, i, VECTOR), load(ys, i, VECTOR)
            if not all_of((minimum(x, y) >= interior.low) & (x < interior.right) & (y < interior.bottom)):
                return i
            (column, tx), (row, ty) = split(x), split(y)
            store(locations.offsets, i, (row - LEAD) * stride + (column - LEAD) * (CHANNELS or src_channels))
            if FRACTIONS:
                store(locations.fx, i, tx)
                store(locations.fy, i, ty)
        return count

    def locate_fixed(
        xs: Pointer, ys: Pointer, count: int, interior: Interior, stride: int, src_channels: int, locations: Locations
    ) -> int:
        """Gets both parts of a position from one conversion.

        From 65536 on that overflows, and the vector then counts as outside.
        """
        for i in range(0, count, VECTOR):
            prefetch_maps(xs, ys, i)
            x, y = truncate(load(xs, i, VECTOR) * ONE), truncate(load(ys, i, VECTOR) * ONE)
            column, row = x >> BITS, y >> BITS
            if any_bits(x | y | (interior.columns - 2 - column) | (interior.rows - 2 - row), SIGN_BIT):
                return i
            store(locations.offsets, i, row * stride + column * (CHANNELS or src_channels))
            store(locations.fx, i, fixed_fraction(x))
            store(locations.fy, i, fixed_fraction(y))
        return count

    return locate_fixed if fixed_point else locate
