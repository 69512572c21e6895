"""Upsamples by 2 through the line buffer.

A work item makes two output rows from one source row. Even and odd pixels are computed separately and then interleaved.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy import uint8

from ..common.channel_shuffle import MAX_PIXEL_BYTES, ChannelShuffle, make_row_shuffle
from ..common.image import Image, row_of
from ..common.line_buffer import LineBuffer, WorkItem, elements_per_step, line_buffer_kernel
from ..filters.linear import make_fixed_passes
from ..filters.tap_arithmetic import Arithmetic, make_cast
from ..simd.memory import make_copy
from ..simd.ops import Buffer, Pointer, Vector, saturate, store, view

EVEN = 1, 6, 1
ODD = 4, 4  # These are the weights, in eighths, for even and odd outputs.


class UpsampleParams(NamedTuple):
    dst: Image
    line: Buffer  # Scratch for the vertical pass.
    phases: Buffer  # Scratch: a line of even pixels and one of odd pixels, in the result's type.


def line_type(dtype: str) -> str:
    return {"uint8": "int16", "float32": "float32"}.get(dtype, "int32")


@functools.cache
def upsample_kernel(lanes: int, dtype: str, CHANNELS: int) -> Callable[..., None]:
    line = line_type(dtype)
    ELEMENT = np.dtype(dtype).type
    PIXEL_BYTES = CHANNELS * np.dtype(dtype).itemsize
    VECTOR = elements_per_step(lanes, line, 2)
    arithmetic = Arithmetic("integer", line, line, line)
    copy = make_copy(lanes)
    (even_y, even_x), (odd_y, odd_x) = (make_fixed_passes(VECTOR, arithmetic, each) for each in (EVEN, ODD))

    def scale(total: Vector) -> Vector:
        return total * (1 / 64)

    def round_and_scale(total: Vector) -> Vector:
        return saturate((total + 32) >> 6, ELEMENT)

    def copy_each(even: Pointer, odd: Pointer, c: Pointer, d: Pointer, dst: Pointer, pairs: int) -> None:
        """Interleaves pixels that are too large to shuffle. The unused sources match the signature of a row shuffle."""
        for x in range(2 * pairs):
            copy(dst + x * PIXEL_BYTES, (odd if x & 1 else even) + (x >> 1) * PIXEL_BYTES, PIXEL_BYTES)

    finalize = scale if dtype == "float32" else round_and_scale
    interleave: Callable[..., None] = copy_each
    if 2 * PIXEL_BYTES <= MAX_PIXEL_BYTES:
        interleave = make_row_shuffle(lanes, ChannelShuffle(2, PIXEL_BYTES, tuple(range(2 * PIXEL_BYTES))))

    def compute_row(lines: LineBuffer, item: WorkItem, params: UpsampleParams) -> None:
        even = params.phases
        odd = params.phases + lines.pitch
        pixels = min(2 * item.pixels, params.dst.width - 2 * item.x)
        for y in range(2 * item.y, min(2 * item.y + 2, params.dst.height)):
            for x in range(0, item.line_length, VECTOR):
                store(params.line, x, odd_y(lines, 1, x) if y & 1 else even_y(lines, 0, x))
            for x in range(0, item.pixels * CHANNELS, VECTOR):
                even_total = even_x(params.line, x, CHANNELS)
                odd_total = odd_x(params.line, x + CHANNELS, CHANNELS)
                store(even, x, finalize(even_total))
                store(odd, x, finalize(odd_total))
            dst = row_of(params.dst, item.n, y) + 2 * item.x * CHANNELS
            a, b = view(even, uint8), view(odd, uint8)
            interleave(a, b, a, b, view(dst, uint8), pixels >> 1)
            if pixels & 1:
                copy(dst + (pixels - 1) * CHANNELS, even + (pixels >> 1) * CHANNELS, PIXEL_BYTES)

    return line_buffer_kernel(VECTOR, make_cast(line), compute_row)
