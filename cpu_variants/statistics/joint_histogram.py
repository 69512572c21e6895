"""Histograms over several channels, in two kernels.

Each band of rows finds the bins of a run of pixels, and then counts them in tables of its own. A second kernel
sums those. Every table has one more bin at its end, for the pixels that do not count.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy import float32, int32, uint32

from ..color.per_pixel import OVERRUN_PIXELS, Pixels, PixelType, make_pixel_load
from ..common.image import Image, band_rows, row_of
from ..simd.memory import make_copy, make_prefetch
from ..simd.ops import (
    Buffer,
    Pattern,
    Pointer,
    Vector,
    bitcast,
    cast,
    constant,
    load,
    load_first,
    minimum,
    prefetch,
    splat,
    store,
    store_first,
    truncate,
    where,
)

RUN = 256
COPIES = 8  # Neighbouring pixels often share a bin, so they count in separate tables, if those are small.


class BinAxis(NamedTuple):
    """How one channel is divided into bins."""

    low: float
    high: float
    extent: float  # `high - low`
    bins: int
    stride: int  # from one bin to the next in the histogram, or 0 if the channel takes no part


class BinAxes(NamedTuple):
    first: BinAxis
    second: BinAxis
    third: BinAxis
    fourth: BinAxis


class Tables(NamedTuple):
    """The tables of all the bands, `pitch` apart."""

    counts: Buffer
    bins: int  # without the last
    pitch: int
    copies: int  # for each band: 1 or `COPIES`
    bands: int  # of each image


def add_axis(index: Vector, values: Vector, axis: BinAxis) -> Vector:
    """Moves each index along one axis, or makes it negative for good if its value is out of range.

    The reference runs this on NumPy's arrays.
    """
    if not axis.stride:
        return index
    steps = minimum(truncate((values - axis.low) * axis.bins / axis.extent), axis.bins - 1)
    return where((values >= axis.low) & (values < axis.high), index + steps * axis.stride, -(2**30))


def _axis(axes: BinAxes, channel: int) -> BinAxis:
    return axes.first if channel == 0 else axes.second if channel == 1 else axes.third if channel == 2 else axes.fourth


def _make_compute_bins(lanes: int, source: PixelType) -> tuple[Callable[..., None], Callable[..., None]]:
    """Returns `prepare` and `find_run` for any type. The end of a row goes through their scratch."""
    PIXELS, CHANNELS, ITEM_BYTES = 2 * lanes, source.channels, np.dtype(source.dtype).itemsize
    LANE = Pattern(range(PIXELS))
    read, copy, fetch = make_pixel_load(lanes, source), make_copy(lanes), make_prefetch(PIXELS * CHANNELS, ITEM_BYTES)

    def prepare(axes: BinAxes, tables: Tables, row_end: Pointer) -> None:
        pass

    def find_bins(pixels: Pixels, axes: BinAxes) -> Vector:
        a, b, c, d = pixels
        index = add_axis(splat(0, int32, PIXELS), a, axes.first)
        if CHANNELS > 1:
            index = add_axis(index, b, axes.second)
        if CHANNELS > 2:
            index = add_axis(index, c, axes.third)
        return add_axis(index, d, axes.fourth) if CHANNELS > 3 else index

    def find_run(
        src: Image,
        mask: Image,
        n: int,
        y: int,
        left: int,
        axes: BinAxes,
        tables: Tables,
        row_end: Pointer,
        found: Pointer,
    ) -> None:
        """Writes where in its band's tables each pixel of a run counts."""
        row, mask_row = row_of(src, n, y), row_of(mask, n, y)
        offsets = (constant(LANE, int32) & tables.copies - 1) * tables.pitch
        for x in range(left, min(left + RUN, src.width), PIXELS):
            pixels, remaining = row + x * CHANNELS, src.width - x
            fetch(pixels, RUN * CHANNELS)
            if remaining < PIXELS + OVERRUN_PIXELS:
                copy(row_end, pixels, min(remaining, PIXELS) * CHANNELS * ITEM_BYTES)
                pixels = row_end
            index = find_bins(read(pixels), axes)
            if mask.width:
                index = where(load_first(mask_row, x, remaining, PIXELS) != 0, index, -1)
            # Unsigned, a negative index is above the last bin.
            store(found, x - left, bitcast(minimum(bitcast(index, uint32), tables.bins), int32) + offsets)

    return prepare, find_run


def _make_look_up_bins(LANES: int, CHANNELS: int) -> tuple[Callable[..., None], Callable[..., None]]:
    """Returns `prepare` and `find_run` for uint8. Their scratch holds each channel's step to a bin, for each level."""
    LANE = Pattern(range(LANES))

    def prepare(axes: BinAxes, tables: Tables, steps: Pointer) -> None:
        for c in range(CHANNELS):
            for level in range(0, 256, LANES):
                step = add_axis(splat(0, int32, LANES), cast(constant(LANE, int32) + level, float32), _axis(axes, c))
                store(steps, 256 * c + level, where(step < 0, tables.bins, step))

    def find_run(
        src: Image,
        mask: Image,
        n: int,
        y: int,
        left: int,
        axes: BinAxes,
        tables: Tables,
        steps: Pointer,
        found: Pointer,
    ) -> None:
        pixels, length = row_of(src, n, y) + left * CHANNELS, min(src.width - left, RUN)
        for x in range(length):
            total = 0
            for c in range(CHANNELS):
                total += steps[256 * c + pixels[x * CHANNELS + c]]
            found[x] = total
        for x in range(0, length, LANES):
            prefetch(pixels, (x + RUN) * CHANNELS)
            index = load(found, x, LANES)
            if mask.width:
                index = where(load_first(row_of(mask, n, y), left + x, length - x, LANES) != 0, index, tables.bins)
            store(found, x, minimum(index, tables.bins) + (constant(LANE, int32) & tables.copies - 1) * tables.pitch)

    return prepare, find_run


@functools.cache
def count_kernel(lanes: int, source: PixelType, looks_up: bool) -> Callable[..., None]:
    """Returns the first kernel. A work item is one band of one image. A mask of width 0 stands for none."""
    prepare, find_run = _make_look_up_bins(lanes, source.channels) if looks_up else _make_compute_bins(lanes, source)

    def count(
        begin: int, end: int, src: Image, mask: Image, axes: BinAxes, tables: Tables, scratch: Pointer, found: Pointer
    ) -> None:
        prepare(axes, tables, scratch)
        for item in range(begin, end):
            counts = tables.counts + item * tables.copies * tables.pitch
            for at in range(0, tables.copies * tables.pitch, lanes):
                store(counts, at, splat(0, int32, lanes))
            first, last = band_rows(item % tables.bands, tables.bands, src.height)
            for y in range(first, last):
                for left in range(0, src.width, RUN):
                    find_run(src, mask, item // tables.bands, y, left, axes, tables, scratch, found)
                    length = min(src.width - left, RUN)
                    for i in range(0, length - COPIES + 1, COPIES):
                        for k in range(COPIES):
                            counts[found[i + k]] += 1
                    for i in range(length & -COPIES, length):
                        counts[found[i]] += 1

    return count


@functools.cache
def sum_kernel(lanes: int) -> Callable[..., None]:
    """Returns the second kernel. A work item is one image."""

    def sum_tables(begin: int, end: int, tables: Tables, dst: Pointer) -> None:
        each = tables.bands * tables.copies
        for n in range(begin, end):
            for at in range(0, tables.bins, lanes):
                total = splat(0, int32, lanes)
                for table in range(n * each, (n + 1) * each):
                    total = total + load(tables.counts, table * tables.pitch + at, lanes)
                store_first(dst, n * tables.bins + at, tables.bins - at, total)

    return sum_tables
