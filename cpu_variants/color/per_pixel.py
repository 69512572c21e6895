"""Applies a formula to the channels of each pixel, in float32. A work item is one row.

A formula is `formula(pixels, params)`. It takes and returns four vectors, one for each channel; those beyond an image's
own channels mean nothing. Formulas use only ops that NumPy can run too, so each is also its own reference.

A row goes through in vectors of `2 * lanes` pixels, the last overlapping the one before.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy import float32, int32, uint8

from ..common.image import Image, row_of
from ..simd.math import identity
from ..simd.memory import make_prefetch
from ..simd.ops import (
    Pattern,
    Pointer,
    Vector,
    bitcast,
    cast,
    concat,
    load,
    load_at,
    load_first,
    maximum,
    minimum,
    nearest,
    saturate,
    shuffle,
    store,
    store_first,
)

Pixels = tuple[Vector, Vector, Vector, Vector]
Formula = Callable[[Pixels, Any], Pixels]

_PREFETCH_PIXELS = 256


class PixelType(NamedTuple):
    """How an image holds a pixel."""

    dtype: str
    channels: int  # 1 to 4
    is_planar: bool = False  # whether each channel has a plane of its own, which only a result may


@functools.cache
def make_pixel_load(PIXELS: int, source: PixelType) -> Callable[[Pointer], Pixels]:
    """Returns a function that loads interleaved pixels as a vector of floats for each channel."""
    channels = source.channels
    ELEMENTS = PIXELS * channels
    A, B, C, D = (Pattern(range(min(c, channels - 1), ELEMENTS, channels)) for c in range(4))

    def load_elements(row: Pointer) -> Pixels:
        v = cast(load(row, 0, ELEMENTS), float32)
        return shuffle(v, A), shuffle(v, B), shuffle(v, C), shuffle(v, D)

    if source.dtype != "uint8" or channels == 1:
        return load_elements

    # Each 16 bytes that are loaded give four pixels, so that no shuffle crosses between them.
    starts = [min(4 * channels * piece, ELEMENTS - 16) for piece in range(PIXELS // 4)]
    PIECES = Pattern(starts)
    WIDENED = Pattern(
        16 * piece + (4 * piece + byte // 4) * channels + min(byte % 4, channels - 1) - start
        for piece, start in enumerate(starts)
        for byte in range(16)
    )

    def byte_of(words: Vector, shift: int) -> Vector:
        return cast(words >> shift & 255, float32)

    def load_bytes(row: Pointer) -> Pixels:
        words = bitcast(shuffle(load_at(row, PIECES, 16), WIDENED), int32)
        return byte_of(words, 0), byte_of(words, 8), byte_of(words, 16), byte_of(words, 24)

    return load_bytes


@functools.cache
def make_row_staging(PIXELS: int, CHANNELS: int) -> Callable[[Pointer, int, Pointer], Pointer]:
    """Returns a function that gives a row from which a whole vector can be loaded. A shorter one goes to scratch."""
    ELEMENTS = PIXELS * CHANNELS

    def stage(row: Pointer, width: int, scratch: Pointer) -> Pointer:
        if width >= PIXELS:
            return row
        store(scratch, 0, load_first(row, 0, width * CHANNELS, ELEMENTS))
        return scratch

    return stage


def _make_pixel_store(PIXELS: int, result: PixelType) -> Callable[[Pointer, int, int, int, Pixels], None]:
    """Returns `write(row, plane_stride, x, count, pixels)`, which rounds, saturates and stores up to `count` pixels."""
    dtype, CHANNELS, is_planar = result
    ELEMENT = np.dtype(dtype).type
    limits = np.iinfo("int16" if dtype == "float32" else dtype)
    LOW, HIGH = limits.min - 0.25, float(limits.max)  # At exactly 0, LLVM would compare and mask instead.
    INTERLEAVED = Pattern(c * PIXELS + pixel for pixel in range(PIXELS) for c in range(CHANNELS))
    USED_BYTES = Pattern(byte for byte in range(4 * PIXELS) if byte % 4 < CHANNELS)
    fetch = make_prefetch(PIXELS * (1 if is_planar else CHANNELS), np.dtype(dtype).itemsize)

    def to_level(v: Vector) -> Vector:
        return nearest(minimum(maximum(v, LOW), HIGH))

    narrow = identity if dtype == "float32" else lambda v: saturate(to_level(v), ELEMENT)

    def write_planes(row: Pointer, plane_stride: int, x: int, count: int, pixels: Pixels) -> None:
        a, b, c, d = pixels
        for k in range(CHANNELS):
            fetch(row, k * plane_stride + x + _PREFETCH_PIXELS)
            store_first(row, k * plane_stride + x, count, narrow(a if k == 0 else b if k == 1 else c if k == 2 else d))

    def write_elements(row: Pointer, plane_stride: int, x: int, count: int, pixels: Pixels) -> None:
        a, b, c, d = pixels
        fetch(row, (x + _PREFETCH_PIXELS) * CHANNELS)
        planes = concat(concat(narrow(a), narrow(b)), concat(narrow(c), narrow(d)))
        store_first(row, x * CHANNELS, count * CHANNELS, shuffle(planes, INTERLEAVED))

    def write_bytes(row: Pointer, plane_stride: int, x: int, count: int, pixels: Pixels) -> None:
        a, b, c, d = pixels
        fetch(row, (x + _PREFETCH_PIXELS) * CHANNELS)
        words = to_level(a) | to_level(b) << 8 | to_level(c) << 16 | to_level(d) << 24
        store_first(row, x * CHANNELS, count * CHANNELS, shuffle(bitcast(words, uint8), USED_BYTES))

    if is_planar or CHANNELS == 1:
        return write_planes
    return write_bytes if dtype == "uint8" else write_elements


@functools.cache
def per_pixel_kernel(lanes: int, source: PixelType, result: PixelType, formula: Formula) -> Callable[..., None]:
    """Returns the kernel of a formula. Its `scratch` holds one vector of the source's pixels."""
    PIXELS = 2 * lanes
    CHANNELS = source.channels
    read, write = make_pixel_load(PIXELS, source), _make_pixel_store(PIXELS, result)
    stage = make_row_staging(PIXELS, CHANNELS)
    fetch = make_prefetch(PIXELS * CHANNELS, np.dtype(source.dtype).itemsize)

    def map_pixels(
        begin: int, end: int, src: Image, dst: Image, plane_stride: int, params: Any, scratch: Pointer
    ) -> None:
        for item in range(begin, end):
            n, y = item // src.height, item % src.height
            row, out = stage(row_of(src, n, y), src.width, scratch), row_of(dst, n, y)
            for start in range(0, src.width, PIXELS):
                x = max(min(start, src.width - PIXELS), 0)
                fetch(row, (x + _PREFETCH_PIXELS) * CHANNELS)
                write(out, plane_stride, x, src.width, formula(read(row + x * CHANNELS), params))

    return map_pixels
