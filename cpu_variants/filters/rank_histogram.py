"""Rank filters over large uint8 windows, in a time that does not depend on their size (after Perreault and Hébert).

Each column keeps histograms of its pixels in the window's rows: a coarse one of the high four bits, and for each coarse
bin a fine one of the low four. The window's histograms are sums of its columns', and a fine one is updated only when
the answer falls in it. All are cumulative, so searching one takes a single vector comparison. As in `box_kernel`, the
line buffer has one line more than the window.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

from numpy import int16, uint8

from ..common.image import Image
from ..common.line_buffer import LineBuffer, WorkItem, line, line_buffer_kernel, output_pointer
from ..simd.math import identity
from ..simd.ops import Buffer, Pointer, Vector, bits_of, cast, load, lowest_bit, registers, splat, store

COLUMN_BYTES = 17 * 16  # A column has 16 fine histograms and then the coarse one.
MAX_TAPS = 2**15 - 1  # The window's counts are int16.


class HistogramRankParams(NamedTuple):
    dst: Image
    width: int  # The window's.
    rank: int
    increments: Buffer  # A 16×16 table of what each value adds to a cumulative histogram.
    columns: Buffer  # Scratch: COLUMN_BYTES for each element of a line.
    sums: Buffer  # Scratch: the window's 17 histograms.


def _update_columns(params: HistogramRankParams, row: Pointer, length: int, adding: bool) -> None:
    """Adds a row to the column histograms, or removes it."""
    for x in range(length):
        column = params.columns + x * COLUMN_BYTES
        high = row[x] & 0xF0
        low = (row[x] & 15) * 16
        coarse, fine = load(params.increments, high, 16), load(params.increments, low, 16)
        store(column, 256, load(column, 256, 16) + coarse if adding else load(column, 256, 16) - coarse)
        store(column, high, load(column, high, 16) + fine if adding else load(column, high, 16) - fine)


def _load_histogram(p: Pointer, index: int) -> Vector:
    return cast(load(p, index, 16), int16)


def _slide_window(sums: Vector, first: Pointer, step: int, width: int, start: int, x: int) -> Vector:
    """Updates the histogram of the window at column `start` to that at `x`. After a long gap it sums afresh."""
    if 2 * (x - start) > width:
        sums = splat(0, int16, 16)
        for k in range(x, x + width):
            sums = sums + _load_histogram(first, k * step)
        return sums
    for k in range(start, x):
        sums = sums + (_load_histogram(first, (k + width) * step) - _load_histogram(first, k * step))
    return sums


@functools.cache
def histogram_rank_kernel(lanes: int) -> Callable[..., None]:
    VECTOR = 4 * lanes

    def compute_row(lines: LineBuffer, item: WorkItem, params: HistogramRankParams) -> None:
        if item.is_first_row:
            for offset in range(0, item.line_length * COLUMN_BYTES, VECTOR):
                store(params.columns, offset, splat(0, uint8, VECTOR))
        else:
            _update_columns(params, line(lines, 0), item.line_length, False)
        for k in range(1 if item.is_first_row else lines.height - 1, lines.height):
            _update_columns(params, line(lines, k), item.line_length, True)
        dst = output_pointer(params.dst, item)
        step = item.channels * COLUMN_BYTES
        for c in range(item.channels):
            first = params.columns + c * COLUMN_BYTES
            starts = registers(-params.width, 16)
            coarse = splat(0, int16, 16)
            for x in range(item.pixels):
                coarse = _slide_window(coarse, first + 256, step, params.width, x - 1 if x else -params.width, x)
                high = lowest_bit(bits_of(coarse > params.rank) | 1 << 15)
                store(params.sums, 256, coarse)
                fine_rank = params.rank - (params.sums[255 + high] if high else 0)
                fine = _slide_window(
                    load(params.sums, 16 * high, 16), first + 16 * high, step, params.width, starts[high], x
                )
                store(params.sums, 16 * high, fine)
                starts[high] = x
                dst[x * item.channels + c] = 16 * high + lowest_bit(bits_of(fine > fine_rank) | 1 << 15)

    return line_buffer_kernel(VECTOR, identity, compute_row)
