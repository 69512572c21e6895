"""Slides a neighbourhood down an image. The engine of every local operator.

A work item is one output row of one strip of columns. The source rows that it needs are kept as a ring of lines, in
which the border is written out and the elements are already of the type to compute in. So the next item fetches only
one new row, and the computing never meets an edge. Lines have room to spare: a vector may run past their end.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..simd.ops import Buffer, Pointer, Vector, load, load_first, store
from .image import Image


class LineSource(NamedTuple):
    """Where the lines come from."""

    rows: Buffer  # the source row of each line, or -1 for the constant
    border_columns: Buffer  # likewise for the columns beyond the image: `before` on its left, then those on its right
    left_border: int
    constant: Buffer  # the border value, repeated for a line
    left: int  # the source column at which the first output's neighbourhood starts
    window_height: int  # the neighbourhood's rows
    window_width: int  # and its columns
    step: int  # source pixels from one output to the next
    height: int  # of the output
    width: int
    strip_width: int
    pitch: int
    lines: Buffer  # scratch


class LineBuffer(NamedTuple):
    data: Pointer
    pitch: int
    height: int
    top: int


class WorkItem(NamedTuple):
    """What a work item makes: `pixels` from `x` on, in row `y` of image `n`."""

    n: int
    y: int
    x: int
    pixels: int
    channels: int
    line_length: int  # of a line, in elements
    is_first_row: bool  # whether all the lines are new
    next_source_row: Pointer  # the source row that the next item will fetch


RowFunction = Callable[[LineBuffer, WorkItem, Any], None]


def line_offset(lines: LineBuffer, k: int) -> int:
    slot = lines.top + k
    return (slot - lines.height * (slot >= lines.height)) * lines.pitch


def line(lines: LineBuffer, k: int) -> Pointer:
    """The `k`th from the top."""
    return lines.data + line_offset(lines, k)


def output_pointer(dst: Image, item: WorkItem) -> Pointer:
    return dst.data + (item.n * dst.batch_stride + item.y * dst.stride + item.x * dst.channels)


@functools.cache
def _make_fill_line(VECTOR: int, convert: Callable[[Vector], Vector]) -> Callable[..., None]:
    def fill_line(dst: Pointer, src: Image, image: Pointer, y: int, left: int, pixels: int, source: LineSource) -> None:
        channels, row = src.channels, image + y * src.stride
        low = min(max(-left, 0), pixels) if y >= 0 else 0
        high = min(max(src.width - left, low), pixels) if y >= 0 else pixels
        first_inside = row + (left + low) * channels if y >= 0 else source.constant
        inside, count = dst + low * channels, (high - low) * channels
        if count >= VECTOR:
            for x in range(-low * channels & VECTOR - 1, count - VECTOR, VECTOR):  # so that the stores are aligned
                store(inside, x, convert(load(first_inside, x, VECTOR)))
            store(inside, 0, convert(load(first_inside, 0, VECTOR)))
            store(inside, count - VECTOR, convert(load(first_inside, count - VECTOR, VECTOR)))
        elif count:
            store(inside, 0, convert(load_first(first_inside, 0, count, VECTOR)))
        for k in range(pixels - (high - low)):
            x_outside = k if k < low else k + high - low
            column = source.border_columns[source.left_border + left + x_outside - (src.width if k >= low else 0)]
            pixel = row + column * channels if column >= 0 else source.constant
            for c in range(channels):
                store(dst, x_outside * channels + c, convert(load(pixel, c, 1)))

    return fill_line


@functools.cache
def line_buffer_kernel(
    vector: int, convert: Callable[[Vector], Vector], compute_row: RowFunction
) -> Callable[..., None]:
    """A kernel that calls `compute(ring, spot, work)` for each item. `enter` converts `vector` elements at a time."""
    fill_line = _make_fill_line(vector, convert)

    def run_rows(begin: int, end: int, src: Image, source: LineSource, params: Any) -> None:
        strips = (source.width + source.strip_width - 1) // source.strip_width
        while begin < end:
            n, x = begin // source.height // strips, begin // source.height % strips * source.strip_width
            first = begin % source.height
            last, pixels = min(first + end - begin, source.height), min(source.width - x, source.strip_width)
            image, left = src.data + n * src.batch_stride, source.left + x * source.step
            span, top = (pixels - 1) * source.step + source.window_width, 0
            for y in range(first, last):
                lines, rows = (
                    LineBuffer(source.lines, source.pitch, source.window_height, top),
                    source.rows + y * source.step,
                )
                for k in range(0 if y == first else source.window_height - source.step, source.window_height):
                    fill_line(line(lines, k), src, image, rows[k], left, span, source)
                next_source_row = image + (rows[source.window_height] * src.stride + left * src.channels)
                compute_row(
                    lines,
                    WorkItem(n, y, x, pixels, src.channels, span * src.channels, y == first, next_source_row),
                    params,
                )
                top += source.step - source.window_height * (top + source.step >= source.window_height)
            begin += last - first

    return run_rows


def elements_per_step(lanes: int, dtype: str, registers: int = 4) -> int:
    return 4 * lanes * registers // np.dtype(dtype).itemsize
