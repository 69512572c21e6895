"""Resizes with a separable filter in float32, for any type and number of taps. A work item is one output row.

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
)
from ..simd.memory import make_copy
from ..simd.ops import Buffer, Pointer, Vector, cast, load, prefetch, shuffle, splat, store, where


class LineBuffer(NamedTuple):
    """A buffer for one source row with its left and right borders, and the copies that fill it."""

    spans: Buffer  # triples of a source offset (negative for the constant), an offset in the line, and a length
    span_count: Buffer  # one number
    constant: Buffer  # the border value, repeated for as long as a line
    data: Buffer  # scratch


class Taps(NamedTuple):
    """The taps of a resize along one axis.

    For rows, they are `indices[y, k]`, with -1 for the constant, and `weights[y, k]`. For columns, `indices[x]` is the
    first tap's offset in the line, and `weights[k, x]` has rows of `pitch`.
    """

    indices: Buffer
    weights: Buffer
    taps: int
    pitch: int


@functools.cache
def _make_blend_rows(LANES: int, ITEM_BYTES: int) -> Callable[..., None]:
    """Returns a function that blends `count` elements of the vertical taps into a line. `count` is at least `LANES`."""

    def blend(image: Pointer, stride: int, constant: Pointer, rows: Taps, y: int, line: Pointer, count: int) -> None:
        for start in range(0, count, LANES):
            x = min(start, count - LANES)
            total = splat(0, float32, LANES)
            for k in range(y * rows.taps, (y + 1) * rows.taps):
                row = image + rows.indices[k] * stride if rows.indices[k] >= 0 else constant
                for cache_line in range(0, LANES, 64 // ITEM_BYTES):
                    prefetch(row, x + cache_line + rows.taps * stride)
                if rows.weights[k] != 0:  # A NaN of weight 0 must not spread.
                    total = total + cast(load(row, x, LANES), float32) * rows.weights[k]
            store(line, x, total)

    return blend


@functools.cache
def filter_kernel(lanes: int, dtype: str, CHANNELS: int) -> Callable[..., None]:
    """Returns the kernel, which needs an even number of column taps, in tables padded to `2 * lanes` pixels."""
    WIDE = 4 * lanes
    ITEM_BYTES = np.dtype(dtype).itemsize
    FLOATING = dtype == "float32"
    LANES = 2 * lanes
    PIXELS = LANES // pixel_lanes(CHANNELS)
    blend_wide = _make_blend_rows(WIDE, ITEM_BYTES)
    blend_narrow = _make_blend_rows(1, ITEM_BYTES)
    copy = make_copy(lanes)
    read, (EVEN, ODD) = make_tap_load(CHANNELS, PIXELS, 2)
    BROADCAST = pixel_broadcast_pattern(CHANNELS, PIXELS)
    write = make_pixel_store(CHANNELS, PIXELS)
    round_result = make_round(dtype)

    def add(total: Vector, values: Vector, weights: Pointer) -> Vector:
        weight = shuffle(load(weights, 0, PIXELS), BROADCAST)
        if FLOATING:
            values = where(weight == 0.0, 0.0, values)
        return total + values * weight

    def blend_columns(line: Pointer, columns: Taps, x: int, channels: int, dst: Pointer) -> None:
        for first in range(0, channels, 4):
            c = group_start(first, channels)
            total = splat(0, float32, LANES)
            for k in range(0, columns.taps, 2):
                pair = read(line + (k * channels + c), columns.indices + x, channels)
                weights = columns.weights + x
                total = add(total, shuffle(pair, EVEN), weights + k * columns.pitch)
                total = add(total, shuffle(pair, ODD), weights + (k + 1) * columns.pitch)
            write(dst + c, channels, round_result(total))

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
