"""Applies a formula to the channels of each pixel, in float32. A work item is one row.

A formula is `formula(pixels, params)`. It takes and returns four vectors, one for each channel; those beyond an image's
own channels mean nothing. Formulas use only ops that NumPy can run too, so each is also its own reference.

A row goes through in vectors of `2 * lanes` pixels. No shuffle crosses between the 16-byte pieces of a register, which
would be slow on x86. For that, loads and stores may run a few pixels too far, so the end of a row goes through scratch.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy import float32, int16, int32, uint8

from ..common.channel_shuffle import group_offsets, make_group_shuffle
from ..common.image import Image, row_of
from ..simd.math import identity
from ..simd.memory import make_copy, make_prefetch
from ..simd.ops import (
    Pattern,
    Pointer,
    Vector,
    bitcast,
    cast,
    concat,
    load,
    load_at,
    minimum,
    nearest,
    prefetch,
    saturate,
    shuffle,
    store,
    store_at,
    view,
)

Pixels = tuple[Vector, Vector, Vector, Vector]
Formula = Callable[[Pixels, Any], Pixels]

OVERRUN_PIXELS = 4
_PREFETCH_PIXELS = 256


class PixelType(NamedTuple):
    """How an image holds a pixel."""

    dtype: str
    channels: int  # 1 to 4
    is_planar: bool = False  # whether each channel has a plane of its own, which only a result may


def scratch_elements(lanes: int) -> int:
    """Returns the size of the scratch through which the end of a row goes, for any number of channels."""
    return 4 * (2 * lanes + OVERRUN_PIXELS)


def piece_offsets(lanes: int, channels: int) -> Pattern:
    """Returns the offsets for `load_at` and `store_at` with which each piece holds four uint8 pixels."""
    return Pattern(range(0, 2 * lanes * channels, 4 * channels))


def word_pattern(lanes: int, channels: int, picks: Sequence[int]) -> Pattern:
    """Returns the shuffle that gives each pixel of those pieces four bytes, from the channels in `picks`."""
    return Pattern(byte & -16 | byte % 16 // 4 * channels + picks[byte % 4] % channels for byte in range(8 * lanes))


def _make_byte_load(lanes: int, channels: int) -> Callable[[Pointer], Pixels]:
    PIECES = piece_offsets(lanes, channels)
    A, B, C, D = (word_pattern(lanes, channels, [c] * 4) for c in range(4))

    def widen(spread: Vector) -> Vector:
        return cast(bitcast(spread, int32) & 255, float32)

    def load_bytes(row: Pointer) -> Pixels:
        v = load_at(row, PIECES, 16)
        return widen(shuffle(v, A)), widen(shuffle(v, B)), widen(shuffle(v, C)), widen(shuffle(v, D))

    return load_bytes


@functools.cache
def make_pixel_load(lanes: int, source: PixelType) -> Callable[[Pointer], Pixels]:
    """Returns a function that loads `2 * lanes` interleaved pixels, as a vector of floats for each channel."""
    dtype, channels, _ = source
    PIXELS, ELEMENT, size = 2 * lanes, np.dtype(dtype).type, np.dtype(dtype).itemsize

    def load_gray(row: Pointer) -> Pixels:
        v = cast(load(row, 0, PIXELS), float32)
        return v, v, v, v

    if channels == 1:
        return load_gray
    if dtype == "uint8":
        return _make_byte_load(lanes, channels)

    words = PIXELS * size // 4  # in one channel of a vector
    PIECES = group_offsets(words, channels)
    picks = [
        at * channels + c * size + byte for c in range(channels) for at in range(0, 16, size) for byte in range(size)
    ]
    deinterleave = make_group_shuffle(words, picks)
    A, B, C, D = (Pattern(range(c % channels * PIXELS, (c % channels + 1) * PIXELS)) for c in range(4))

    def plane(v: Vector) -> Vector:
        return cast(v, float32)

    def load_elements(row: Pointer) -> Pixels:
        v = bitcast(deinterleave(load_at(view(row, uint8), PIECES, 16)), ELEMENT)
        return plane(shuffle(v, A)), plane(shuffle(v, B)), plane(shuffle(v, C)), plane(shuffle(v, D))

    return load_elements


def _pack_order(lanes: int, itemsize: int, count: int) -> Pattern:
    """Returns the shuffle that puts narrowed elements where x86's packs leave them, and so costs nothing there.

    Those fill each piece with 8 bytes from the matching piece of each of two registers.
    """
    run, register = 8 // itemsize, 4 * lanes // itemsize
    return Pattern(
        at & -register | at // run % 2 * register // 2 + at % register // (2 * run) * run + at % run
        for at in range(count)
    )


@functools.cache
def make_byte_store(lanes: int, CHANNELS: int) -> Callable[[Pointer, Pixels], None]:
    """Returns a function that saturates int32 channels, and stores them as uint8 pixels.

    Each piece overwrites what the one before has left over.
    """
    size = 8 * lanes
    BY_REGISTER = Pattern((2 * c + half) * lanes + at for half in range(2) for c in range(4) for at in range(lanes))
    AS_WORDS, AS_BYTES = _pack_order(lanes, 2, size), _pack_order(lanes, 1, size)
    INTERLEAVED = Pattern(byte & -16 | byte % 16 % CHANNELS * 4 + byte % 16 // CHANNELS % 4 for byte in range(size))
    PIECES = piece_offsets(lanes, CHANNELS)

    def store_bytes(dst: Pointer, levels: Pixels) -> None:
        a, b, c, d = levels
        planes = concat(concat(a, b), concat(c if CHANNELS > 2 else a, d if CHANNELS > 3 else a))
        words = shuffle(saturate(shuffle(planes, BY_REGISTER), int16), AS_WORDS)
        store_at(dst, PIECES, shuffle(shuffle(saturate(words, uint8), AS_BYTES), INTERLEAVED), 16)

    return store_bytes


def _to_level(v: Vector) -> Vector:
    """Rounds floats that are not NaN. Only large ones need a bound: far below int32, they become its least."""
    return nearest(minimum(v, 65535.0))


def _make_pixel_store(lanes: int, result: PixelType) -> Callable[[Pointer, int, Pixels], None]:
    """Returns `write(dst, plane_stride, pixels)`, which rounds and saturates. No integer result is ever NaN."""
    dtype, CHANNELS, is_planar = result
    ELEMENT, size = np.dtype(dtype).type, np.dtype(dtype).itemsize
    narrow = identity if dtype == "float32" else lambda v: saturate(_to_level(v), ELEMENT)
    store_levels = make_byte_store(lanes, CHANNELS)

    def store_bytes(dst: Pointer, plane_stride: int, pixels: Pixels) -> None:
        a, b, c, d = pixels
        store_levels(dst, (_to_level(a), _to_level(b), _to_level(c), _to_level(d)))

    def store_planes(dst: Pointer, plane_stride: int, pixels: Pixels) -> None:
        a, b, c, d = pixels
        for k in range(CHANNELS):
            prefetch(dst, k * plane_stride + _PREFETCH_PIXELS)
            store(dst, k * plane_stride, narrow(a if k == 0 else b if k == 1 else c if k == 2 else d))

    if is_planar or CHANNELS == 1:
        return store_planes
    if dtype == "uint8":
        return store_bytes

    words = 2 * lanes * size // 4  # in one channel of a vector
    PIECES = group_offsets(words, CHANNELS)
    picks = [16 * c + at + byte for at in range(0, 16, size) for c in range(CHANNELS) for byte in range(size)]
    interleave = make_group_shuffle(words, picks)

    def store_elements(dst: Pointer, plane_stride: int, pixels: Pixels) -> None:
        a, b, c, d = pixels
        planes = concat(concat(narrow(a), narrow(b)), concat(narrow(c), narrow(d)))
        store_at(view(dst, uint8), PIECES, interleave(bitcast(planes, uint8)), 16)

    return store_elements


@functools.cache
def formula_kernel(formula: Formula, lanes: int, source: PixelType, result: PixelType) -> Callable[..., None]:
    read, write = make_pixel_load(lanes, source), _make_pixel_store(lanes, result)

    def step(src: Pointer, dst: Pointer, plane_stride: int, params: Any) -> None:
        write(dst, plane_stride, formula(read(src), params))

    return make_row_kernel(lanes, source, result, step)


def make_row_kernel(lanes: int, source: PixelType, result: PixelType, step: Callable[..., None]) -> Callable[..., None]:
    """Returns a kernel that calls `step(src, dst, plane_stride, params)` for each vector of pixels.

    Its `src_end` and `dst_end` are scratch of `scratch_elements`.
    """
    PIXELS = 2 * lanes
    SRC_STEP, SRC_BYTES = source.channels, np.dtype(source.dtype).itemsize
    PLANES, DST_STEP = (result.channels, 1) if result.is_planar else (1, result.channels)
    DST_BYTES = np.dtype(result.dtype).itemsize
    copy = make_copy(lanes)
    fetch_source, fetch_result = (
        make_prefetch(PIXELS * SRC_STEP, SRC_BYTES),
        make_prefetch(PIXELS * DST_STEP, DST_BYTES),
    )

    def map_pixels(
        begin: int, end: int, src: Image, dst: Image, plane_stride: int, params: Any, src_end: Pointer, dst_end: Pointer
    ) -> None:
        for item in range(begin, end):
            n, y = item // src.height, item % src.height
            x = 0
            while x < src.width:
                row, out = row_of(src, n, y) + x * SRC_STEP, row_of(dst, n, y) + x * DST_STEP
                count = (src.width - x - OVERRUN_PIXELS) & -PIXELS
                is_end = count <= 0
                if is_end:
                    count = min(src.width - x, PIXELS)
                    copy(src_end, row, count * SRC_STEP * SRC_BYTES)
                pixels, to, stride = (src_end, dst_end, PIXELS) if is_end else (row, out, plane_stride)
                for i in range(0, count, PIXELS):
                    fetch_source(pixels, (i + _PREFETCH_PIXELS) * SRC_STEP)
                    fetch_result(to, (i + _PREFETCH_PIXELS) * DST_STEP)
                    step(pixels + i * SRC_STEP, to + i * DST_STEP, stride, params)
                for plane in range(PLANES if is_end else 0):
                    copy(out + plane * plane_stride, dst_end + plane * PIXELS, count * DST_STEP * DST_BYTES)
                x += count

    return map_pixels
