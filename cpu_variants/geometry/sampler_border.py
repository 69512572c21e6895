"""Samples the pixels whose taps may lie outside the image.

Each pixel's neighbourhood is copied, border applied, into a small patch, which is then interpolated like an image. So
there is one formula everywhere, and no coordinate becomes an address before it has been folded into the image.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

from numpy import int32

from ..common.border import REFLECT, REFLECT101, REPLICATE, WRAP
from ..common.image import Image
from ..simd.memory import make_copy
from ..simd.ops import Buffer, Pointer, Vector, all_of, cast, load, maximum, minimum, store, where
from .bilinear_q15 import BITS, ONE
from .sampler_coordinates import Locations, fixed_fraction, split_nearest, split_towards_zero

FAR = float(2**30)  # Coordinates are clamped to this distance, and NaN becomes its negative.


class BorderRule(NamedTuple):
    """A border mode, and its constant, which may differ for each pixel of the result."""

    mode: int
    pixels: Buffer  # a background image; or the constant, repeated for a vector of pixels, with strides of 0
    batch_stride: int = 0
    stride: int = 0
    step: int = 0


def border_at(border: BorderRule, n: int, y: int, x: int) -> BorderRule:
    """Returns the rule for the pixels of a result's row from column x on."""
    mode, pixels, batch_stride, stride, step = border
    return BorderRule(mode, pixels + (n * batch_stride + y * stride + x * step), batch_stride, stride, step)


class Staging(NamedTuple):
    """Scratch for one vector of pixels."""

    coordinates: Buffer  # x, then y
    indices: Buffer  # of each tap's column, then of each tap's row; -1 for the constant
    patch: Buffer  # `taps` rows, in which pixel i has columns i * taps onwards
    result: Buffer


def _split_fixed(x: Vector) -> tuple[Vector, Vector]:
    """Splits coordinates into their floor, and a fraction that counts 1/32768."""
    whole, rest = split_towards_zero(x)
    position = cast(rest * ONE, int32)
    return whole + (position >> BITS), fixed_fraction(position)


def _split_float(x: Vector) -> tuple[Vector, Vector]:
    """Splits coordinates into their floor and their fraction."""
    whole, rest = split_towards_zero(x)
    step_back = rest + 1.0 < 1.0  # A fraction that would round to 1 counts as the next whole number.
    return where(step_back, whole - 1, whole), where(step_back, rest + 1.0, maximum(rest, 0.0))


@functools.cache
def _make_fold(lanes: int, TAPS: int) -> Callable[[Vector, int, int, Pointer], None]:
    """Returns `fold(first, size, mode, indices)`, which stores the index that stands in for each tap."""
    VECTOR = 2 * lanes

    def fold(first: Vector, size: int, mode: int, indices: Pointer) -> None:
        if mode <= REPLICATE:
            for k in range(TAPS):
                clamped = maximum(minimum(first + k, size - 1), 0)
                # For CONSTANT, `mode - REPLICATE` is -1, which marks the taps outside.
                store(indices, k * VECTOR, where(clamped == first + k, clamped, clamped | (mode - REPLICATE)))
            return
        period = size if mode == WRAP else max(2 * size - 2 * (mode - REFLECT), 1)
        phase = where(first < 0, first + period, where(first >= period, first - period, first))
        if not all_of((phase >= 0) & (phase < period)):
            store(indices, 0, phase)
            for i in range(VECTOR):
                indices[i] %= period
            phase = load(indices, 0, VECTOR)
        for k in range(TAPS):
            store(indices, k * VECTOR, where(phase < size, phase, period - (REFLECT101 - mode) - phase))
            phase = where(phase + 1 < period, phase + 1, 0)

    return fold


@functools.cache
def make_locate_border(lanes: int, TAPS: int, fixed_point: bool) -> Callable[..., None]:
    """Returns a function that fills one vector of the fractions in `locations`, and `staging.indices`."""
    VECTOR = 2 * lanes
    LEAD = (TAPS - 1) // 2  # the taps before the one that a coordinate falls in
    ROWS = 2 * lanes * TAPS
    FRACTIONS = TAPS > 1
    if fixed_point:
        split = _split_fixed
    elif FRACTIONS:
        split = _split_float
    else:
        split = split_nearest
    fold = _make_fold(lanes, TAPS)
    WEIGHTS_INEXACT = TAPS > 1 and not fixed_point

    def all_constant(indices: Pointer) -> Vector:
        highest = load(indices, 0, VECTOR)
        for k in range(1, TAPS):
            highest = maximum(highest, load(indices, k * VECTOR, VECTOR))
        return highest < 0

    def locate_border(
        xs: Pointer, ys: Pointer, count: int, src: Image, mode: int, locations: Locations, staging: Staging
    ) -> None:
        if count < VECTOR:
            short = staging.coordinates
            for i in range(VECTOR):
                short[i], short[VECTOR + i] = xs[min(i, count - 1)], ys[min(i, count - 1)]
            xs, ys = short, short + VECTOR
        for axis in range(2):
            first, t = split(minimum(maximum(load(ys if axis else xs, 0, VECTOR), -FAR), FAR))
            fold(first - LEAD, src.height if axis else src.width, mode, staging.indices + axis * ROWS)
            store(locations.fy if axis else locations.fx, 0, t)
        if WEIGHTS_INEXACT:  # A pixel with no tap in the image must be the constant itself, even an infinite one.
            outside = all_constant(staging.indices) | all_constant(staging.indices + ROWS)
            store(locations.fx, 0, where(outside, 0.0, load(locations.fx, 0, VECTOR)))
            store(locations.fy, 0, where(outside, 0.0, load(locations.fy, 0, VECTOR)))

    return locate_border


@functools.cache
def make_stage_patch(lanes: int, TAPS: int, CHANNELS: int, ITEM_BYTES: int) -> Callable[..., None]:
    """Returns a function that copies the taps of one vector into the patch, and points `offsets` into it."""
    VECTOR = 2 * lanes
    ROWS = 2 * lanes * TAPS
    copy = make_copy(lanes)

    def stage(src: Image, image: Pointer, count: int, border: BorderRule, offsets: Pointer, staging: Staging) -> None:
        channels = CHANNELS or src.channels
        for i in range(VECTOR):
            offsets[i] = min(i, count - 1) * TAPS * channels
        for r in range(TAPS):
            for i in range(count):
                row, constant = staging.indices[ROWS + r * VECTOR + i], border.pixels + i * border.step
                for k in range(TAPS):
                    column = staging.indices[k * VECTOR + i]
                    pixel = image + (row * src.stride + column * channels) if row | column >= 0 else constant
                    copy(staging.patch + ((r * VECTOR + i) * TAPS + k) * channels, pixel, channels * ITEM_BYTES)

    return stage


@functools.cache
def make_fill_outside(lanes: int, TAPS: int, CHANNELS: int, ITEM_BYTES: int) -> Callable[..., int]:
    """Returns a function that writes the constant up to the first vector that may touch the image.

    That function returns the number of pixels that it wrote.
    """
    VECTOR = 2 * lanes
    RADIUS = float(TAPS // 2 + 1)
    copy = make_copy(lanes)

    def fill(xs: Pointer, ys: Pointer, count: int, src: Image, border: BorderRule, dst: Pointer) -> int:
        channels = CHANNELS or src.channels
        for i in range(0, count, VECTOR):
            x, y = load(xs, i, VECTOR), load(ys, i, VECTOR)
            if not all_of((minimum(x, y) < -RADIUS) | (x > src.width + RADIUS) | (y > src.height + RADIUS)):
                return i
            copy(dst + i * channels, border.pixels + i * border.step, VECTOR * channels * ITEM_BYTES)
        return count

    return fill
