"""Copies between arrays of any strides.

The destination has rows of `width` units, where a unit is a run of bytes that is dense in both arrays. A work item is a
band of rows. `layout` is as `find_rows` takes it, with the destination first.
"""

import functools
from collections.abc import Callable

from numpy import int32, uint8

from ..simd.memory import make_prefetching_copy
from ..simd.ops import (
    Pattern,
    Pointer,
    concat,
    load,
    load_strided,
    prefetch,
    registers,
    shuffle,
    splat,
    store,
    store_at,
    view,
)
from .strides import find_rows

BAND_ROWS = 64  # rows to a work item: a transpose then uses the whole of each cache line that it fetches
ANY_SIZE = 0
_NEAR_BYTES = 16  # The hardware prefetches units that are at most this far apart.
_PREFETCH_BYTES, _PREFETCH_ROWS = 2048, 8
_ONE_STORE = Pattern((0,))  # `store_at` keeps LLVM from storing the units one by one


@functools.cache
def make_block_transpose(lanes: int, unit_bytes: int) -> Callable[[Pointer, int, Pointer, int], None]:
    """Returns a transpose of the square of units in each 16 bytes of a register, by interleaving its rows."""
    SIDE, HALF, BYTES, SQUARES = 16 // unit_bytes, 8 // unit_bytes, 4 * lanes, lanes // 4
    ROUNDS = SIDE.bit_length() - 1
    LOW = Pattern(
        (at & -16) + at % 16 // (2 * unit_bytes) * unit_bytes + at % unit_bytes + at // unit_bytes % 2 * BYTES
        for at in range(BYTES)
    )
    HIGH = Pattern(at + 8 for at in LOW)

    def transpose(src: Pointer, step: int, dst: Pointer, stride: int) -> None:
        rows, mixed = registers(splat(0, uint8, BYTES), SIDE), registers(splat(0, uint8, BYTES), SIDE)
        for k in range(SIDE):
            rows[k] = load_strided(src + k * step, SIDE * step, SQUARES, 16)
        for _ in range(ROUNDS):
            for k in range(HALF):
                both = concat(rows[k], rows[k + HALF])
                mixed[2 * k], mixed[2 * k + 1] = shuffle(both, LOW), shuffle(both, HIGH)
            for k in range(SIDE):
                rows[k] = mixed[k]
        for k in range(SIDE):
            prefetch(dst, k * stride + 128)
            store(dst, k * stride, rows[k])

    return transpose


@functools.cache
def strided_copy_kernel(lanes: int, UNIT_BYTES: int) -> Callable[..., None]:
    """Returns the kernel for units of `UNIT_BYTES` bytes. With `ANY_SIZE`, their `size` is a run-time value."""
    BYTES, copy = UNIT_BYTES or 1, make_prefetching_copy(lanes)
    TRIPLES = UNIT_BYTES == 3
    COUNT = lanes if TRIPLES else -(-4 * lanes // BYTES)  # units to a step
    THREE_OF_FOUR = Pattern(byte for byte in range(4 * COUNT) if byte % 4 < 3)
    SINGLES, THREE_STEPS = UNIT_BYTES == 1, 3 * COUNT
    EVERY_THIRD = Pattern(range(0, THREE_STEPS, 3))
    STEP_BYTES = COUNT * BYTES
    BLOCKS = UNIT_BYTES in (1, 2, 4)
    SIDE, transpose = 16 // BYTES, make_block_transpose(lanes, UNIT_BYTES if BLOCKS else 1)

    def strided_copy(
        begin: int,
        end: int,
        src: Pointer,
        dst: Pointer,
        layout: Pointer,
        axes: int,
        height: int,
        width: int,
        size: int,
        stride: int,
        step: int,
        pitch: int,
    ) -> None:
        rows, bands = registers(0, 2), (height + BAND_ROWS - 1) // BAND_ROWS
        ahead = _PREFETCH_BYTES if width > 1 or size > _PREFETCH_BYTES else _PREFETCH_ROWS * pitch
        for item in range(begin, end):
            find_rows(item // bands, layout, axes, 2, rows)
            top = item % bands * BAND_ROWS
            for start in range(0, width, COUNT):
                x = max(min(start, width - COUNT), 0)
                first, last = top, min(top + BAND_ROWS, height)
                if abs(step) > _NEAR_BYTES:
                    for i in range(COUNT):
                        for line in range(0, BAND_ROWS * BYTES if BYTES < 4 else 1, 64):
                            prefetch(src, rows[1] + top * stride + (x + COUNT + i) * step + line)
                if SINGLES:  # One channel of three. The load ends before the row's next unit, which must exist.
                    while step == 3 and x + COUNT < width and first < last:
                        pixels = load(src, rows[1] + first * stride + 3 * x, THREE_STEPS)
                        store(dst, rows[0] + first * pitch + x, shuffle(pixels, EVERY_THIRD))
                        first += 1
                if BLOCKS:
                    while stride == BYTES and width >= COUNT and first + SIDE <= last:
                        corner = dst + (rows[0] + first * pitch + x * size)
                        transpose(src + (rows[1] + first * stride + x * step), step, corner, pitch)
                        first += SIDE
                if TRIPLES:  # a word is quicker to load, and its fourth byte is the next row's first
                    while stride == 3 and width >= COUNT and first < min(last, height - 1):
                        source, to = src + (rows[1] + first * 3 + x * step), dst + (rows[0] + first * pitch + x * 3)
                        prefetch(to, 128)
                        store(to, 0, shuffle(load_strided(source, step, COUNT, 4), THREE_OF_FOUR))
                        first += 1
                for y in range(first, last):
                    source, to = src + (rows[1] + y * stride + x * step), dst + (rows[0] + y * pitch + x * size)
                    if UNIT_BYTES and width >= COUNT:
                        store_at(to, _ONE_STORE, load_strided(source, step, COUNT, BYTES), STEP_BYTES)
                        continue
                    for i in range(min(width, COUNT)):
                        if UNIT_BYTES:
                            store(to, i * BYTES, load(source, i * step, BYTES))
                        else:
                            copy(to + i * size, source + i * step, size, ahead)

    return strided_copy


@functools.cache
def interleave_kernel(LANES: int, PLANES: int) -> Callable[..., None]:
    """Returns a kernel that interleaves a few dense runs of 4-byte elements, each at least a vector long.

    A work item is one set of runs.
    """
    INTERLEAVED = Pattern(lane // PLANES + lane % PLANES * LANES for lane in range(PLANES * LANES))

    def interleave(
        begin: int, end: int, src: Pointer, dst: Pointer, layout: Pointer, axes: int, length: int, step: int
    ) -> None:
        rows = registers(0, 2)
        for item in range(begin, end):
            find_rows(item, layout, axes, 2, rows)
            source, to = view(src + rows[1], int32), view(dst + rows[0], int32)
            for start in range(0, length, LANES):
                x = min(start, length - LANES)
                store(to, x * PLANES, shuffle(load_strided(source + x, step, PLANES, LANES), INTERLEAVED))

    return interleave
