"""The line buffer that every stencil operator runs on.

A work item is one output row of one vertical strip of the image. The source rows that it needs are kept in a circular
buffer of lines, with the border filled in and the elements already converted to the compute type. The next item then
loads only one new row, and the arithmetic never has to handle an edge. Lines are padded, so a vector may run past their
end. For floats the padding is cleared, since what an earlier kernel left there may look like denormals, which are slow.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy import uint8

from ..simd.ops import Buffer, Pointer, Vector, load, load_first, splat, store, view
from .border import fold_index
from .image import Image

_CACHE_LINE = 64


class LineSource(NamedTuple):
    """Describes how to fill the line buffer from the source image."""

    border_mode: int
    constant: Buffer  # The border value, repeated to fill a line.
    top: int  # This and `left` are where the first output's window starts in the source.
    left: int
    window_height: int
    window_width: int
    step: int  # The number of source pixels from one output to the next.
    height: int  # This and `width` are the output's.
    width: int
    strip_width: int  # In output pixels.
    pitch: int  # The number of elements from one line to the next.
    cleared_bytes: int  # After the end of each line.
    lines: Buffer  # Scratch for the line buffer.
    border_columns: Buffer  # Scratch for the source column, or -1, of each pixel of a line that is outside the image.


class LineBuffer(NamedTuple):
    """A circular buffer of `height` lines, `pitch` elements apart. The topmost line is in slot `top`."""

    data: Pointer
    pitch: int
    height: int
    top: int


class WorkItem(NamedTuple):
    """The `pixels` outputs that start at column `x` of row `y` of image `n`."""

    n: int
    y: int
    x: int
    pixels: int
    channels: int
    line_length: int  # In elements.
    is_first_row: bool  # Whether every line is new, so that nothing is left from the previous row.
    next_source_row: Pointer  # What the next item will load, for prefetching.


RowFunction = Callable[[LineBuffer, WorkItem, Any], None]


def line_offset(lines: LineBuffer, k: int) -> int:
    """Returns the offset in `lines.data` of the `k`th line from the top."""
    slot = lines.top + k
    return (slot - lines.height * (slot >= lines.height)) * lines.pitch


def line(lines: LineBuffer, k: int) -> Pointer:
    """Returns the `k`th line from the top."""
    return lines.data + line_offset(lines, k)


def output_pointer(dst: Image, item: WorkItem) -> Pointer:
    return dst.data + (item.n * dst.batch_stride + item.y * dst.stride + item.x * dst.channels)


def _inside_part(left: int, pixels: int, width: int) -> tuple[int, int]:
    """Returns the start and the end of the pixels that lie inside the image, of a line that starts at column `left`."""
    low = min(max(-left, 0), pixels)
    return low, min(max(width - left, low), pixels)


def _fold_border_columns(left: int, pixels: int, width: int, source: LineSource) -> None:
    low, high = _inside_part(left, pixels, width)
    for k in range(pixels - (high - low)):
        source.border_columns[k] = fold_index(left + (k if k < low else k + high - low), width, source.border_mode)


def _clear_padding(source: LineSource, length: int) -> None:
    for k in range(source.window_height):
        padding = view(source.lines + (k * source.pitch + length), uint8)
        for i in range(0, source.cleared_bytes, _CACHE_LINE):
            store(padding, i, splat(0, uint8, _CACHE_LINE))


@functools.cache
def _make_fill_line(VECTOR: int, convert: Callable[[Vector], Vector]) -> Callable[..., None]:
    def fill_line(dst: Pointer, src: Image, image: Pointer, y: int, left: int, pixels: int, source: LineSource) -> None:
        """Fills a line with `pixels` pixels of source row `y`, from column `left`. Row -1 is the constant."""
        channels = src.channels
        row = image + y * src.stride
        low, high = _inside_part(left, pixels, src.width) if y >= 0 else (0, pixels)
        first_inside = row + (left + low) * channels if y >= 0 else source.constant
        inside = dst + low * channels
        count = (high - low) * channels
        if count >= VECTOR:
            # The loop starts where its stores are aligned. Two overlapping stores cover the ends.
            for x in range(-low * channels & VECTOR - 1, count - VECTOR, VECTOR):
                store(inside, x, convert(load(first_inside, x, VECTOR)))
            store(inside, 0, convert(load(first_inside, 0, VECTOR)))
            store(inside, count - VECTOR, convert(load(first_inside, count - VECTOR, VECTOR)))
        elif count:
            store(inside, 0, convert(load_first(first_inside, 0, count, VECTOR)))
        for k in range(pixels - (high - low)):
            x_outside = k if k < low else k + high - low
            column = source.border_columns[k]
            pixel = row + column * channels if column >= 0 else source.constant
            for c in range(channels):
                store(dst, x_outside * channels + c, convert(load(pixel, c, 1)))

    return fill_line


@functools.cache
def line_buffer_kernel(
    vector: int, convert: Callable[[Vector], Vector], compute_row: RowFunction
) -> Callable[..., None]:
    """Returns a kernel that updates the line buffer and calls `compute_row(lines, item, params)` for each work item.

    `convert` turns `vector` source elements at a time into the lines' type.
    """
    fill_line = _make_fill_line(vector, convert)

    def run_rows(begin: int, end: int, src: Image, source: LineSource, params: Any) -> None:
        strips = (source.width + source.strip_width - 1) // source.strip_width
        while begin < end:
            n = begin // source.height // strips
            x = begin // source.height % strips * source.strip_width
            first = begin % source.height
            last = min(first + end - begin, source.height)
            pixels = min(source.width - x, source.strip_width)
            image, left = src.data + n * src.batch_stride, source.left + x * source.step
            span = (pixels - 1) * source.step + source.window_width
            _fold_border_columns(left, span, src.width, source)
            _clear_padding(source, span * src.channels)
            top = 0
            for y in range(first, last):
                lines = LineBuffer(source.lines, source.pitch, source.window_height, top)
                row = source.top + y * source.step
                for k in range(0 if y == first else source.window_height - source.step, source.window_height):
                    source_row = fold_index(row + k, src.height, source.border_mode)
                    fill_line(line(lines, k), src, image, source_row, left, span, source)
                next_source_row = image + ((row + source.window_height) * src.stride + left * src.channels)
                compute_row(
                    lines,
                    WorkItem(n, y, x, pixels, src.channels, span * src.channels, y == first, next_source_row),
                    params,
                )
                top += source.step - source.window_height * (top + source.step >= source.window_height)
            begin += last - first

    return run_rows


def elements_per_step(lanes: int, dtype: str, registers: int = 4) -> int:
    """Returns how many elements of `dtype` fill this many registers, each of `lanes` 32-bit lanes."""
    return 4 * lanes * registers // np.dtype(dtype).itemsize
