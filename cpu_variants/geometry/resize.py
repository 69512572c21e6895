"""Resizes with a separable filter in floating point, for any type and number of taps. A work item is one output row.

Source rows are first blended vertically into one line of floats, in which the left and right borders are written out.
Each output pixel is then a weighted sum of neighbours in that line. Sums run in tap order and are not fused.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy import float32

from ..common.image import (
    Image,
    group_start,
    make_pixel_store,
    make_round,
    make_tap_load,
    pixel_broadcast_pattern,
    pixel_lanes,
    real_type,
)
from ..simd.memory import make_copy
from ..simd.ops import (
    Buffer,
    Pattern,
    Pointer,
    Vector,
    cast,
    concat,
    gather,
    load,
    prefetch,
    shuffle,
    splat,
    store,
    where,
)


class LineBuffer(NamedTuple):
    """A buffer for one source row with its left and right borders, and the copies that fill it."""

    spans: Buffer  # triples of a source offset (negative for the constant), an offset in the line, and a length
    span_count: Buffer  # one number
    constant: Buffer  # the border value, repeated for as long as a line
    data: Buffer  # scratch


class Taps(NamedTuple):
    """The taps of a resize along one axis.

    For rows, they are `indices[y, k]`, with -1 for the constant, and `weights[y, k]`. For columns, `indices[x]` is the
    first tap's offset in the line, and `weights[k, x]` has rows of `pitch`. The bicubic kernel has `weights[x, k]`.
    """

    indices: Buffer
    weights: Buffer
    taps: int
    pitch: int


def _find_row(image: Pointer, stride: int, constant: Pointer, index: int) -> Pointer:
    return image + index * stride if index >= 0 else constant


@functools.cache
def _make_blend_rows(LANES: int, dtype: str) -> Callable[..., None]:
    """Returns a function that blends `count` elements of the vertical taps into a line. `count` is at least `LANES`."""
    ITEM_BYTES, REAL = np.dtype(dtype).itemsize, np.dtype(real_type(dtype)).type

    def blend(image: Pointer, stride: int, constant: Pointer, rows: Taps, y: int, line: Pointer, count: int) -> None:
        for start in range(0, count, LANES):
            x = min(start, count - LANES)
            total = splat(0, REAL, LANES)
            for k in range(y * rows.taps, (y + 1) * rows.taps):
                row = _find_row(image, stride, constant, rows.indices[k])
                for cache_line in range(0, LANES, 64 // ITEM_BYTES):
                    prefetch(row, x + cache_line + rows.taps * stride)
                if rows.weights[k] != 0:  # A NaN of weight 0 must not spread.
                    total = total + cast(load(row, x, LANES), REAL) * rows.weights[k]
            store(line, x, total)

    return blend


@functools.cache
def _make_blend_two_rows(LANES: int) -> Callable[..., None]:
    """Returns what `_make_blend_rows` does, for two taps of float32. Their rows and weights stay in registers."""

    def weigh(row: Pointer, x: int, weight: float) -> Vector:
        return load(row, x, LANES) * weight if weight != 0 else splat(0, float32, LANES)

    def blend(image: Pointer, stride: int, constant: Pointer, rows: Taps, y: int, line: Pointer, count: int) -> None:
        indices, weights = rows.indices + 2 * y, rows.weights + 2 * y
        a, b = _find_row(image, stride, constant, indices[0]), _find_row(image, stride, constant, indices[1])
        w0, w1 = weights[0], weights[1]
        for start in range(0, count, LANES):
            x = min(start, count - LANES)
            store(line, x, weigh(a, x, w0) + weigh(b, x, w1))

    return blend


@functools.cache
def _make_blend_four_rows(LANES: int) -> Callable[..., None]:
    """Returns what `_make_blend_rows` does, for four taps of uint8. Their rows and weights stay in registers."""

    def weigh(row: Pointer, x: int, weight: float) -> Vector:
        return cast(load(row, x, LANES), float32) * weight

    def blend(image: Pointer, stride: int, constant: Pointer, rows: Taps, y: int, line: Pointer, count: int) -> None:
        indices, weights = rows.indices + 4 * y, rows.weights + 4 * y
        a, b = _find_row(image, stride, constant, indices[0]), _find_row(image, stride, constant, indices[1])
        c, d = _find_row(image, stride, constant, indices[2]), _find_row(image, stride, constant, indices[3])
        w0, w1, w2, w3 = weights[0], weights[1], weights[2], weights[3]
        for start in range(0, count, LANES):
            x = min(start, count - LANES)
            prefetch(d, x + stride)
            prefetch(d, x + 2 * stride)
            store(line, x, weigh(a, x, w0) + weigh(b, x, w1) + weigh(c, x, w2) + weigh(d, x, w3))

    return blend


@functools.cache
def filter_kernel(lanes: int, dtype: str, CHANNELS: int, TWO_TAPS: bool) -> Callable[..., None]:
    """Returns the kernel, which needs an even number of column taps, in tables padded to `2 * lanes` pixels.

    `TWO_TAPS` is for float32 with that many on each axis.
    """
    FLOATING, REAL = np.dtype(dtype).kind == "f", np.dtype(real_type(dtype)).type
    LANES = 2 * lanes
    PIXELS = LANES // pixel_lanes(CHANNELS)
    read, (EVEN, ODD) = make_tap_load(CHANNELS, PIXELS, 2)
    BROADCAST = pixel_broadcast_pattern(CHANNELS, PIXELS)
    write = make_pixel_store(CHANNELS, PIXELS)
    round_result = make_round(dtype)

    def add(total: Vector, values: Vector, weights: Pointer) -> Vector:
        weight = shuffle(cast(load(weights, 0, PIXELS), REAL), BROADCAST)
        if FLOATING:
            values = where(weight == 0.0, 0.0, values)
        return total + values * weight

    def blend_columns(line: Pointer, columns: Taps, x: int, channels: int, dst: Pointer) -> None:
        for first in range(0, channels, 4):
            c = group_start(first, channels)
            total = splat(0, REAL, LANES)
            for k in range(0, 2 if TWO_TAPS else columns.taps, 2):
                pair = read(line + (k * channels + c), columns.indices + x, channels)
                weights = columns.weights + x
                total = add(total, shuffle(pair, EVEN), weights + k * columns.pitch)
                total = add(total, shuffle(pair, ODD), weights + (k + 1) * columns.pitch)
            write(dst + c, channels, round_result(total))

    item_bytes = np.dtype(dtype).itemsize
    if TWO_TAPS:
        blend_rows = _make_blend_two_rows(4 * lanes), _make_blend_two_rows(1)
    else:
        blend_rows = _make_blend_rows(4 * lanes, dtype), _make_blend_rows(1, dtype)
    return _make_kernel(lanes, item_bytes, CHANNELS, PIXELS, *blend_rows, blend_columns)


@functools.cache
def bicubic_kernel(lanes: int, CHANNELS: int) -> Callable[..., None]:
    """Returns the kernel for four taps of uint8, with 1, 3 or 4 channels. Its tables are padded to `2 * lanes` pixels.

    Each four lanes hold one pixel's taps, or its channels. So no shuffle of floats crosses between groups of four,
    which would be slow on x86.
    """
    LANES = lanes
    GROUPS = lanes // 4  # in a register
    PIXELS = 2 * lanes if CHANNELS == 1 else lanes
    write = make_pixel_store(CHANNELS, PIXELS)
    round_result = make_round("uint8")

    def in_groups(*picks: int) -> Pattern:
        """Returns a shuffle of two registers that acts on each group. Picks from 4 on are from the second."""
        return Pattern(pick // 4 * lanes + 4 * group + pick % 4 for group in range(GROUPS) for pick in picks)

    TAP0, TAP1, TAP2, TAP3 = (in_groups(k, k, k, k) for k in range(4))
    LOW, HIGH = in_groups(0, 4, 1, 5), in_groups(2, 6, 3, 7)
    LOW_PAIRS, HIGH_PAIRS = in_groups(0, 1, 4, 5), in_groups(2, 3, 6, 7)
    IN_ORDER = Pattern(x & -lanes | x % GROUPS * 4 + x % lanes // GROUPS for x in range(2 * lanes))

    def products(line: Pointer, starts: Pointer, weights: Pointer, x: int) -> Vector:
        return gather(line, starts + x, GROUPS, 4) * load(weights, 4 * x, LANES)

    def sum_gray(line: Pointer, starts: Pointer, weights: Pointer) -> Vector:
        """Returns a register of pixels, out of order, since it transposes their products within each group."""
        ab = concat(products(line, starts, weights, 0), products(line, starts, weights, GROUPS))
        cd = concat(products(line, starts, weights, 2 * GROUPS), products(line, starts, weights, 3 * GROUPS))
        low, high = concat(shuffle(ab, LOW), shuffle(cd, LOW)), concat(shuffle(ab, HIGH), shuffle(cd, HIGH))
        return shuffle(low, LOW_PAIRS) + shuffle(low, HIGH_PAIRS) + shuffle(high, LOW_PAIRS) + shuffle(high, HIGH_PAIRS)

    def blend_gray(line: Pointer, columns: Taps, x: int, channels: int, dst: Pointer) -> None:
        starts, weights = columns.indices + x, columns.weights + 4 * x
        totals = concat(sum_gray(line, starts, weights), sum_gray(line, starts + LANES, weights + 4 * LANES))
        write(dst, channels, shuffle(round_result(totals), IN_ORDER))

    def sum_color(line: Pointer, starts: Pointer, weights: Pointer, x: int) -> Vector:
        four = load(weights, 4 * x, LANES)
        total = gather(line, starts + x, GROUPS, 4) * shuffle(four, TAP0)
        total += gather(line + CHANNELS, starts + x, GROUPS, 4) * shuffle(four, TAP1)
        total += gather(line + 2 * CHANNELS, starts + x, GROUPS, 4) * shuffle(four, TAP2)
        return total + gather(line + 3 * CHANNELS, starts + x, GROUPS, 4) * shuffle(four, TAP3)

    def blend_color(line: Pointer, columns: Taps, x: int, channels: int, dst: Pointer) -> None:
        starts, weights = columns.indices + x, columns.weights + 4 * x
        ab = concat(sum_color(line, starts, weights, 0), sum_color(line, starts, weights, GROUPS))
        cd = concat(sum_color(line, starts, weights, 2 * GROUPS), sum_color(line, starts, weights, 3 * GROUPS))
        write(dst, channels, round_result(concat(ab, cd)))

    blend_rows = _make_blend_four_rows(4 * lanes), _make_blend_four_rows(1)
    return _make_kernel(lanes, 1, CHANNELS, PIXELS, *blend_rows, blend_gray if CHANNELS == 1 else blend_color)


def _make_kernel(
    lanes: int,
    ITEM_BYTES: int,
    CHANNELS: int,
    PIXELS: int,
    blend_wide: Callable[..., None],
    blend_narrow: Callable[..., None],
    blend_columns: Callable[..., None],
) -> Callable[..., None]:
    """Joins the steps. They blend rows by `4 * lanes` elements or by one, and then make `PIXELS` output pixels."""
    WIDE = 4 * lanes
    copy = make_copy(lanes)

    def resize(
        begin: int, end: int, src: Image, dst: Image, line: LineBuffer, rows: Taps, columns: Taps, tail: Pointer
    ) -> None:
        channels = CHANNELS or src.channels
        for item in range(begin, end):
            n, y = item // dst.height, item % dst.height
            for span in range(0, 3 * line.span_count[0], 3):
                source = line.spans[span]
                to = line.data + line.spans[span + 1]
                count = line.spans[span + 2]
                image = src.data + (n * src.batch_stride + source) if source >= 0 else line.constant
                if count >= WIDE:
                    blend_wide(image, src.stride * (source >= 0), line.constant, rows, y, to, count)
                else:
                    blend_narrow(image, src.stride * (source >= 0), line.constant, rows, y, to, count)
            for x in range(0, dst.width, PIXELS):
                out = dst.data + (n * dst.batch_stride + y * dst.stride + x * channels)
                prefetch(out, 512)
                blend_columns(line.data, columns, x, channels, out if x + PIXELS <= dst.width else tail)
                if x + PIXELS > dst.width:
                    copy(out, tail, (dst.width - x) * channels * ITEM_BYTES)

    return resize
