"""`pyramid_up`, on `sliding`. A work item makes two rows from one. Even and odd pixels are made apart, then woven."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy import uint8

from ..common.channel_shuffle import MAX_PIXEL_BYTES, ChannelShuffle, make_row_shuffle
from ..common.image import Image, row_of
from ..common.line_buffer import Ring, Spot, elements_per_step, sliding
from ..filters.linear import fixed_taps
from ..filters.tap_arithmetic import Arithmetic, caster
from ..simd.memory import make_copy
from ..simd.ops import Buffer, Pointer, Vector, saturate, store, view

EVEN, ODD = (1, 6, 1), (4, 4)  # eighths


class Doubling(NamedTuple):
    dst: Image
    line: Buffer  # scratch
    halves: Buffer  # scratch: two lines of the result's type


def line_type(dtype: str) -> str:
    return {"uint8": "int16", "float32": "float32"}.get(dtype, "int32")


@functools.cache
def doubling_kernel(lanes: int, dtype: str, CHANNELS: int) -> Callable[..., None]:
    line, ELEMENT, SIZE = line_type(dtype), np.dtype(dtype).type, CHANNELS * np.dtype(dtype).itemsize
    VECTOR, arithmetic, copy = (
        elements_per_step(lanes, line, 2),
        Arithmetic("integer", line, line, line),
        make_copy(lanes),
    )
    (even_down, even_across), (odd_down, odd_across) = (fixed_taps(VECTOR, arithmetic, each) for each in (EVEN, ODD))

    def scaled(total: Vector) -> Vector:
        return total * (1 / 64)

    def rounded(total: Vector) -> Vector:
        return saturate((total + 32) >> 6, ELEMENT)

    def copy_each(even: Pointer, odd: Pointer, c: Pointer, d: Pointer, dst: Pointer, pairs: int) -> None:
        for x in range(2 * pairs):
            copy(dst + x * SIZE, (odd if x & 1 else even) + (x >> 1) * SIZE, SIZE)

    leave = scaled if dtype == "float32" else rounded
    weave = (
        make_row_shuffle(lanes, ChannelShuffle(2, SIZE, tuple(range(2 * SIZE))))
        if 2 * SIZE <= MAX_PIXEL_BYTES
        else copy_each
    )

    def compute(ring: Ring, spot: Spot, work: Doubling) -> None:
        even, odd, pixels = work.halves, work.halves + ring.pitch, min(2 * spot.pixels, work.dst.width - 2 * spot.x)
        for y in range(2 * spot.y, min(2 * spot.y + 2, work.dst.height)):
            for x in range(0, spot.length, VECTOR):
                store(work.line, x, odd_down(ring, 1, x) if y & 1 else even_down(ring, 0, x))
            for x in range(0, spot.pixels * CHANNELS, VECTOR):
                on, between = even_across(work.line, x, CHANNELS), odd_across(work.line, x + CHANNELS, CHANNELS)
                store(even, x, leave(on))
                store(odd, x, leave(between))
            dst = row_of(work.dst, spot.n, y) + 2 * spot.x * CHANNELS
            a, b = view(even, uint8), view(odd, uint8)
            weave(a, b, a, b, view(dst, uint8), pixels >> 1)
            if pixels & 1:
                copy(dst + (pixels - 1) * CHANNELS, even + (pixels >> 1) * CHANNELS, SIZE)

    return sliding(VECTOR, caster(line), compute)
