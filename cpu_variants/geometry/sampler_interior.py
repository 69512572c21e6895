"""Interpolates pixels whose neighbourhoods lie wholly inside a buffer.

    interpolate(base, stride, channels, offsets, fx, fy, dst, count)

`base + offsets[i]` is the top left tap of pixel i, and `fx[i]`, `fy[i]` are its fractions. `count` is a multiple of
twice the variant's lanes. Taps are blended along x first, then along y. No multiply is fused, so all targets agree.
"""

import functools
from collections.abc import Callable

import numpy as np
from numpy import uint8

from ..common.image import (
    MANY_CHANNELS,
    group_start,
    make_pixel_store,
    make_round,
    make_tap_load,
    pixel_broadcast_pattern,
    pixel_lanes,
    real_type,
)
from ..simd.ops import (
    Pattern,
    Pointer,
    Vector,
    cast,
    concat,
    gather,
    load,
    prefetch,
    registers,
    saturate,
    shuffle,
    splat,
    store,
    view,
    where,
)
from .bilinear_q15 import lerp_x, lerp_y
from .lanczos import lanczos_weights

TAPS = {"nearest": 1, "bilinear": 2, "bicubic": 4, "lanczos": 8}

Interpolate = Callable[[Pointer, int, int, Pointer, Pointer, Pointer, Pointer, int], None]


def is_fixed_point(dtype: str, interpolation: str) -> bool:
    """Returns whether fractions are int16 counts of 1/32768, instead of float32."""
    return dtype == "uint8" and interpolation == "bilinear"


def overread_pixels(channels: int) -> int:
    """Returns how many pixels to the right of the last tap a load may touch."""
    return int(channels == 3)


@functools.cache
def make_interpolate(lanes: int, dtype: str, channels: int, interpolation: str) -> Interpolate:
    if interpolation == "nearest":
        return _make_nearest(lanes, channels)
    if is_fixed_point(dtype, interpolation):
        return _make_fixed_point(lanes, channels)
    if interpolation == "lanczos":
        return _make_lanczos(lanes, dtype, channels)
    return _make_floating(lanes, dtype, channels, TAPS[interpolation])


def _prefetch_ahead(below: Pointer, dst: Pointer) -> None:
    """Prefetches the result, and the source pixels that a later output row will need if the map is smooth."""
    prefetch(below, 0)
    prefetch(dst, 512)


def _make_nearest(lanes: int, CHANNELS: int) -> Interpolate:
    PIXELS = lanes
    read, _ = make_tap_load(CHANNELS, PIXELS, 1)
    write = make_pixel_store(CHANNELS, PIXELS)

    def interpolate(
        base: Pointer,
        stride: int,
        src_channels: int,
        offsets: Pointer,
        fx: Pointer,
        fy: Pointer,
        dst: Pointer,
        count: int,
    ) -> None:
        channels = CHANNELS or src_channels
        for i in range(0, count, PIXELS):
            _prefetch_ahead(base + 2 * stride + offsets[i], dst + i * channels)
            for first in range(0, channels, 4):
                c = group_start(first, channels)
                write(dst + (i * channels + c), channels, read(base + c, offsets + i, channels))

    return interpolate


def _make_fixed_point(lanes: int, CHANNELS: int) -> Interpolate:
    LANES = pixel_lanes(CHANNELS)
    PIXELS = min(2 * lanes, 4 * lanes // LANES)  # two registers of int16, to pack into one of bytes
    BROADCAST = pixel_broadcast_pattern(CHANNELS, PIXELS)
    write = make_pixel_store(CHANNELS, PIXELS)
    if CHANNELS == MANY_CHANNELS:
        read, (left, right) = make_tap_load(MANY_CHANNELS, PIXELS, 2)
    else:
        RUN = 2 * LANES
        left = Pattern(pixel * RUN + lane for pixel in range(PIXELS) for lane in range(LANES))
        right = Pattern(lane + CHANNELS for lane in left)

        def read(row: Pointer, offsets: Pointer, channels: int) -> Vector:
            return gather(row, offsets, PIXELS, RUN)

    PAIRS = Pattern(lane for pair in zip(left, right) for lane in pair)

    def interpolate(
        base: Pointer,
        stride: int,
        src_channels: int,
        offsets: Pointer,
        fx: Pointer,
        fy: Pointer,
        dst: Pointer,
        count: int,
    ) -> None:
        channels = CHANNELS or src_channels
        for i in range(0, count, PIXELS):
            _prefetch_ahead(base + 3 * stride + offsets[i], dst + i * channels)
            prefetch(offsets, i + 256)  # A plan streams these from memory.
            prefetch(fy if i & PIXELS else fx, i + 512)
            tx, ty = shuffle(load(fx, i, PIXELS), BROADCAST), shuffle(load(fy, i, PIXELS), BROADCAST)
            for first in range(0, channels, 4):
                c = group_start(first, channels)
                top = lerp_x(shuffle(read(base + c, offsets + i, channels), PAIRS), tx)
                bottom = lerp_x(shuffle(read(base + stride + c, offsets + i, channels), PAIRS), tx)
                write(dst + (i * channels + c), channels, saturate(lerp_y(top, bottom, ty), uint8))

    return interpolate


def _cubic_weights(t: Vector) -> tuple[Vector, Vector, Vector, Vector]:
    """Returns the weights of Keys' kernel with a = -0.75."""
    s = 1.0 - t
    return t * s * s * -0.75, (t * 1.25 - 2.25) * t * t + 1.0, (s * 1.25 - 2.25) * s * s + 1.0, s * t * t * -0.75


def _linear(a: Vector, b: Vector, c: Vector, d: Vector, t: Vector) -> Vector:
    return a + (b - a) * t


def _cubic(a: Vector, b: Vector, c: Vector, d: Vector, t: Vector) -> Vector:
    w0, w1, w2, w3 = _cubic_weights(t)
    return a * w0 + b * w1 + c * w2 + d * w3


def _make_floating(lanes: int, dtype: str, CHANNELS: int, TAPS: int) -> Interpolate:
    PIXELS = lanes // pixel_lanes(CHANNELS)
    BROADCAST = pixel_broadcast_pattern(CHANNELS, PIXELS)
    write = make_pixel_store(CHANNELS, PIXELS)
    round_result = make_round(dtype)
    read, patterns = make_tap_load(CHANNELS, PIXELS, TAPS)
    TAP0, TAP1, TAP2, TAP3 = (patterns * 2)[:4]
    CUBIC, REAL = TAPS == 4, np.dtype(real_type(dtype)).type
    combine = _cubic if CUBIC else _linear  # `_linear` ignores two of the four taps.

    def combine_floats(a: Vector, b: Vector, c: Vector, d: Vector, t: Vector) -> Vector:
        return where(t == 0.0, b if CUBIC else a, combine(a, b, c, d, t))  # A NaN of weight 0 must not spread.

    blend = combine_floats if np.dtype(dtype).kind == "f" else combine

    def blend_row(v: Vector, t: Vector) -> Vector:
        a, b = cast(shuffle(v, TAP0), REAL), cast(shuffle(v, TAP1), REAL)
        return blend(a, b, cast(shuffle(v, TAP2), REAL), cast(shuffle(v, TAP3), REAL), t)

    def interpolate(
        base: Pointer,
        stride: int,
        src_channels: int,
        offsets: Pointer,
        fx: Pointer,
        fy: Pointer,
        dst: Pointer,
        count: int,
    ) -> None:
        channels = CHANNELS or src_channels
        for i in range(0, count, PIXELS):
            _prefetch_ahead(base + (TAPS + 1) * stride + offsets[i], dst + i * channels)
            tx = shuffle(cast(load(fx, i, PIXELS), REAL), BROADCAST)
            ty = shuffle(cast(load(fy, i, PIXELS), REAL), BROADCAST)
            for first in range(0, channels, 4):
                c = group_start(first, channels)
                rows = registers(splat(0, REAL, lanes), 4)
                for r in range(TAPS):
                    rows[r] = blend_row(read(base + (r * stride + c), offsets + i, channels), tx)
                write(dst + (i * channels + c), channels, round_result(blend(rows[0], rows[1], rows[2], rows[3], ty)))

    return interpolate


def _make_lanczos(lanes: int, dtype: str, CHANNELS: int) -> Interpolate:
    """Returns the interpolation of 8 by 8 taps, which computes the weights of a whole register of pixels at once."""
    PIXELS = lanes // pixel_lanes(CHANNELS)
    BROADCAST = pixel_broadcast_pattern(CHANNELS, PIXELS)
    REAL, FLOATING = np.dtype(real_type(dtype)).type, np.dtype(dtype).kind == "f"
    write = make_pixel_store(CHANNELS, PIXELS)
    round_result = make_round(dtype)
    read, (TAP0, TAP1, TAP2, TAP3) = make_tap_load(CHANNELS, PIXELS, 4)

    def fill_weights(table: Pointer, t: Vector) -> None:
        """Stores a register for each tap's weight, and then the fractions themselves."""
        w0, w1, w2, w3, w4, w5, w6, w7 = lanczos_weights(t)
        store(table, 0, concat(concat(concat(w0, w1), concat(w2, w3)), concat(concat(w4, w5), concat(w6, w7))))
        store(table, 8 * lanes, t)

    def weight(table: Pointer, tap: int) -> Vector:
        return shuffle(load(table, tap * lanes, PIXELS), BROADCAST)

    def blend_row(row: Pointer, offsets: Pointer, channels: int, table: Pointer) -> Vector:
        left, right = cast(read(row, offsets, channels), REAL), cast(read(row + 4 * channels, offsets, channels), REAL)
        total = shuffle(left, TAP0) * weight(table, 0) + shuffle(left, TAP1) * weight(table, 1)
        total = total + shuffle(left, TAP2) * weight(table, 2) + shuffle(left, TAP3) * weight(table, 3)
        total = total + shuffle(right, TAP0) * weight(table, 4) + shuffle(right, TAP1) * weight(table, 5)
        total = total + shuffle(right, TAP2) * weight(table, 6) + shuffle(right, TAP3) * weight(table, 7)
        return where(weight(table, 8) == 0.0, shuffle(left, TAP3), total) if FLOATING else total

    def blend(corner: Pointer, stride: int, offsets: Pointer, channels: int, across: Pointer, down: Pointer) -> Vector:
        total = center = splat(0, REAL, lanes)
        for r in range(8):
            row = blend_row(corner + r * stride, offsets, channels, across)
            total = total + row * weight(down, r)
            center = row if r == 3 else center
        return where(weight(down, 8) == 0.0, center, total) if FLOATING else total  # A NaN must not spread.

    def interpolate(
        base: Pointer,
        stride: int,
        src_channels: int,
        offsets: Pointer,
        fx: Pointer,
        fy: Pointer,
        dst: Pointer,
        count: int,
    ) -> None:
        channels = CHANNELS or src_channels
        across = view(registers(splat(0, REAL, lanes), 18), REAL)
        down = across + 9 * lanes
        for start in range(0, count, lanes):
            fill_weights(across, cast(load(fx, start, lanes), REAL))
            fill_weights(down, cast(load(fy, start, lanes), REAL))
            for i in range(0, lanes, PIXELS):
                at, to = offsets + (start + i), dst + (start + i) * channels
                _prefetch_ahead(base + 9 * stride + at[0], to)
                for first in range(0, channels, 4):
                    c = group_start(first, channels)
                    write(to + c, channels, round_result(blend(base + c, stride, at, channels, across + i, down + i)))

    return interpolate
