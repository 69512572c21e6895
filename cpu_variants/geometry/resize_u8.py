"""Resizes with byte shuffles: nearest for any type, and 8-bit bilinear. A work item is one output row.

A table splits the output row into windows, each made from 16 neighbouring source bytes by one shuffle. A window yields
as many whole pixels as fit, and the next one overwrites whatever is left over, so one kernel serves every scale and
channel count. Rows are resized horizontally into scratch, where they are kept for as long as output rows need them.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

from numpy import int16, uint8

from ..common.image import Image
from ..simd.memory import make_copy
from ..simd.ops import (
    Buffer,
    Pattern,
    Pointer,
    Vector,
    bitcast,
    dot_pairs,
    gather,
    load,
    lookup,
    multiply_q15,
    prefetch,
    saturate,
    scatter,
    shuffle,
    splat,
    store,
)
from .bilinear_q15 import ONE, lerp_x, lerp_y
from .resize import LineBuffer, Taps


class Windows(NamedTuple):
    """The tables that split an output row into windows."""

    total: int  # a multiple of the windows in a register
    sources: Buffer  # where each starts in the source row. If split, where each of its halves does
    targets: Buffer  # where its results go
    masks: Buffer  # 16 shuffle indices each
    fractions: Buffer  # 8 each


@functools.cache
def _make_find_row(lanes: int) -> Callable[[Pointer, int, int, LineBuffer], Pointer]:
    """Returns a function that gives a source row with its borders.

    If the line has no spans, that is the row itself, which saves a copy for most border modes.
    """
    copy = make_copy(lanes)

    def find_row(image: Pointer, stride: int, index: int, line: LineBuffer) -> Pointer:
        if index < 0:
            return line.constant
        row = image + index * stride
        for span in range(0, 3 * line.span_count[0], 3):
            source = row + line.spans[span] if line.spans[span] >= 0 else line.constant
            copy(line.data + line.spans[span + 1], source, line.spans[span + 2])
        return line.data if line.span_count[0] else row

    return find_row


@functools.cache
def nearest_kernel(lanes: int) -> Callable[..., None]:
    """Returns the nearest-neighbour kernel, for images that are described in bytes."""
    STEP = lanes // 4
    BYTES = 4 * lanes
    find_row = _make_find_row(lanes)
    copy = make_copy(lanes)

    def resize(
        begin: int, end: int, src: Image, dst: Image, line: LineBuffer, rows: Taps, windows: Windows, result: Pointer
    ) -> None:
        held = -1  # the source row that `result` was made from
        for item in range(begin, end):
            n, y = item // dst.height, item % dst.height
            if held != n * src.height + rows.indices[y]:
                held = n * src.height + rows.indices[y]
                row = find_row(src.data + n * src.batch_stride, src.stride, rows.indices[y], line)
                ahead = (rows.indices[min(y + 2, dst.height - 1)] - rows.indices[y]) * src.stride
                for w in range(0, windows.total, STEP):
                    prefetch(row + ahead, windows.sources[w])
                    picked = lookup(gather(row, windows.sources + w, STEP, 16), load(windows.masks, 16 * w, BYTES))
                    scatter(result, windows.targets + w, picked, 16)
            copy(dst.data + (n * dst.batch_stride + y * dst.stride), result, dst.width * dst.channels)

    return resize


@functools.cache
def _make_blend_window(lanes: int, split: bool) -> Callable[[Pointer, int, Windows, int], Vector]:
    """Returns a function that interpolates one register of windows horizontally.

    `split` windows are two runs of 8 bytes, for pixels that are too long to have their neighbour within 16.
    """
    BYTES = 4 * lanes
    WORDS = 2 * lanes
    PARTS = 1 + split
    PIECES = lanes // 4 * PARTS
    PIECE = 16 // PARTS

    def blend(row: Pointer, ahead: int, windows: Windows, w: int) -> Vector:
        prefetch(row + ahead, windows.sources[w * PARTS])
        pairs = lookup(gather(row, windows.sources + w * PARTS, PIECES, PIECE), load(windows.masks, 16 * w, BYTES))
        return lerp_x(pairs, load(windows.fractions, 8 * w, WORDS))

    return blend


@functools.cache
def shrink_kernel(lanes: int) -> Callable[..., None]:
    """Returns the bilinear kernel for output rows that share few source rows.

    Both steps happen in registers. It cannot use a line buffer.
    """
    STEP = lanes // 4
    WORDS = 2 * lanes
    blend = _make_blend_window(lanes, False)
    copy = make_copy(lanes)
    LOW_BYTES = Pattern(byte & -16 | 2 * byte & 15 for byte in range(4 * lanes))  # twice in each window

    def resize(begin: int, end: int, src: Image, dst: Image, rows: Taps, windows: Windows, result: Pointer) -> None:
        for item in range(begin, end):
            n, y = item // dst.height, item % dst.height
            image = src.data + n * src.batch_stride
            out = dst.data + (n * dst.batch_stride + y * dst.stride)
            top, bottom = image + rows.indices[2 * y] * src.stride, image + rows.indices[2 * y + 1] * src.stride
            ahead = (rows.indices[2 * min(y + 1, dst.height - 1)] - rows.indices[2 * y]) * src.stride
            t = splat(rows.weights[y], int16, WORDS)
            for w in range(0, windows.total, STEP):
                levels = lerp_y(blend(top, ahead, windows, w), blend(bottom, ahead, windows, w), t)
                prefetch(out, windows.targets[w])
                scatter(result, windows.targets + w, shuffle(bitcast(levels, uint8), LOW_BYTES), 16)
            copy(out, result, dst.width * dst.channels)

    return resize


@functools.cache
def halve_kernel(lanes: int) -> Callable[..., None]:
    """Returns the bilinear kernel for grey at exactly half size, where a pixel is the rounded mean of four.

    Output rows must be at least a register long.
    """
    BYTES = 4 * lanes
    SOURCE = 8 * lanes
    SUM = Pattern((1, 1))

    def resize(begin: int, end: int, src: Image, dst: Image, rows: Taps) -> None:
        for item in range(begin, end):
            n, y = item // dst.height, item % dst.height
            top = src.data + (n * src.batch_stride + rows.indices[2 * y] * src.stride)
            out = dst.data + (n * dst.batch_stride + y * dst.stride)
            for start in range(0, dst.width, BYTES):
                x = min(start, dst.width - BYTES)
                for cache_line in range(0, SOURCE, 64):
                    prefetch(top, 2 * (x + src.stride) + cache_line)
                    prefetch(top, 2 * x + 3 * src.stride + cache_line)
                prefetch(out, x + dst.stride)
                total = dot_pairs(load(top, 2 * x, SOURCE), SUM) + dot_pairs(load(top, 2 * x + src.stride, SOURCE), SUM)
                store(out, x, saturate(multiply_q15(total, ONE // 4), uint8))

    return resize


@functools.cache
def bilinear_kernel(lanes: int, split: bool) -> Callable[..., None]:
    """Returns the general bilinear kernel, which keeps two horizontally resized rows in `top` and `bottom`."""
    STEP = lanes // 4
    BYTES = 4 * lanes
    find_row = _make_find_row(lanes)
    copy = make_copy(lanes)
    blend = _make_blend_window(lanes, split)

    def resize_x(row: Pointer, ahead: int, windows: Windows, result: Pointer) -> None:
        for w in range(0, windows.total, STEP):
            scatter(result, windows.targets + w, blend(row, ahead, windows, w), 8)

    def resize_y(top: Pointer, bottom: Pointer, fraction: int, dst: Pointer, count: int) -> None:
        t = splat(fraction, int16, BYTES)
        for start in range(0, count, BYTES):
            x = min(start, count - BYTES)
            prefetch(dst, x + 1024)
            store(dst, x, saturate(lerp_y(load(top, x, BYTES), load(bottom, x, BYTES), t), uint8))

    def resize(
        begin: int,
        end: int,
        src: Image,
        dst: Image,
        line: LineBuffer,
        rows: Taps,
        windows: Windows,
        top: Pointer,
        bottom: Pointer,
        short: Pointer,
    ) -> None:
        count = dst.width * dst.channels
        in_top = in_bottom = -2  # the source rows in the buffers. -1 is the constant, so -2 is none.
        for item in range(begin, end):
            n, y = item // dst.height, item % dst.height
            if y == 0:
                in_top = in_bottom = -2
            ahead = (rows.indices[2 * min(y + 1, dst.height - 1)] - rows.indices[2 * y]) * src.stride
            for k in range(2):
                # The two buffers are swapped twice, so the row that was at the bottom is often found again on top.
                index = rows.indices[2 * y + k]
                if in_top != index and in_bottom == index and k == 0:
                    top, bottom, in_top, in_bottom = bottom, top, in_bottom, in_top
                if in_top != index:
                    row = find_row(src.data + n * src.batch_stride, src.stride, index, line)
                    resize_x(row, ahead or src.stride, windows, top)
                    in_top = index
                top, bottom, in_top, in_bottom = bottom, top, in_bottom, in_top
            out = dst.data + (n * dst.batch_stride + y * dst.stride)
            resize_y(top, bottom, rows.weights[y], out if count >= BYTES else short, max(count, BYTES))
            if count < BYTES:
                copy(out, short, count)

    return resize
