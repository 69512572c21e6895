"""Histograms and histogram equalisation.

Each band of rows counts every possible value in tables of its own, and a second kernel sums those into bins.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

from numpy import float32, int32, uint8

from ..common.expression import make_byte_lookup
from ..common.image import Image, band_rows, row_of
from ..simd.ops import Pointer, load, load_first, nearest, prefetch, saturate, splat, store, store_first

# Neighbouring pixels are often equal, and one counter cannot be incremented every cycle. So 12 consecutive bytes count
# in 12 separate tables, which also keeps 1, 2, 3, 4 or 6 channels apart.
TABLES = 12
TABLE_GAP = 16  # This padding keeps the tables out of each other's cache sets.


class Bins(NamedTuple):
    """Equal bins. Value `first_value + k` is in bin `first_bin + ((start + k * step) >> shift)`, below `stop_value`."""

    number: int
    first_value: int
    stop_value: int
    first_bin: int
    start: int
    step: int
    shift: int


def equal_bins(number: int, low: int, high: int, min_value: int, max_value: int) -> Bins:
    """Returns the bins from `low` to `high`, for a type of up to 16 bits that has these limits.

    Rounding up errs by less than `1 / (high - low)` over 2**16 values, so the fixed point gives every bin exactly.
    """
    span = high - low
    shift = 16 + span.bit_length()
    first_value = max(low, min_value)
    first_bin, remainder = divmod((first_value - low) * number, span)
    start, step = -(-(remainder << shift) // span), -(-(number << shift) // span)
    return Bins(number, first_value, min(high, max_value + 1), first_bin, start, step, shift)


@functools.cache
def count_kernel(lanes: int, VALUES: int, UNROLLED: int, MASKED: bool) -> Callable[..., None]:
    """Counts the values in one band of one image for each work item, into that item's `table_count` tables.

    `UNROLLED` is the number of tables if it is compiled in, and otherwise 0. A mask has a byte for each element.
    """
    PITCH = VALUES + TABLE_GAP

    def count(begin: int, end: int, src: Image, mask: Image, bands: int, table_count: int, counts: Pointer) -> None:
        tables = UNROLLED or table_count
        length = src.width * src.channels
        for item in range(begin, end):
            item_counts = counts + item * tables * PITCH
            for offset in range(0, tables * PITCH, lanes):
                store(item_counts, offset, splat(0, int32, lanes))
            first, last = band_rows(item % bands, bands, src.height)
            for y in range(first, last):
                row, mask_row = row_of(src, item // bands, y), row_of(mask, item // bands, y)
                for x in range(0, length - tables + 1, tables):
                    prefetch(row, x + 1024)
                    for k in range(tables):
                        item_counts[k * PITCH + row[x + k]] += min(mask_row[x + k], 1) if MASKED else 1
                x = length - length % tables
                for k in range(length % tables):
                    item_counts[k * PITCH + row[x + k]] += min(mask_row[x + k], 1) if MASKED else 1

    return count


@functools.cache
def bin_kernel(lanes: int, VALUES: int) -> Callable[..., None]:
    """Sums the tables into bins. A work item is one channel of one image.

    Each image has `tables` tables in all. They are indexed by bit pattern.
    """
    PITCH = VALUES + TABLE_GAP

    def sum_into_bins(
        begin: int,
        end: int,
        counts: Pointer,
        tables: int,
        channels: int,
        bins: Bins,
        sums: Pointer,
        dst: Pointer,
    ) -> None:
        for item in range(begin, end):
            item_counts = counts + item // channels * tables * PITCH
            out = dst + item * bins.number
            for offset in range(0, bins.number, lanes):
                store_first(out, offset, bins.number - offset, splat(0, int32, lanes))
            for offset in range(0, VALUES, lanes):
                total = splat(0, int32, lanes)
                for table in range(item % channels, tables, channels):
                    total = total + load(item_counts, table * PITCH + offset, lanes)
                store(sums, offset, total)
            position = bins.start
            for value in range(bins.first_value, bins.stop_value):
                out[bins.first_bin + (position >> bins.shift)] += sums[value & (VALUES - 1)]
                position += bins.step

    return sum_into_bins


def _fill_equalization_table(counts: Pointer, pixels: int, table: Pointer) -> None:
    """Writes the scaled cumulative histogram, from the darkest value that occurs. A flat image keeps its value."""
    darkest = 0
    while not counts[darkest]:
        darkest += 1
    scale = 255.0 / splat(max(pixels - counts[darkest], 1), float32, 1)
    total = 0
    for value in range(darkest + 1, 256):
        total += counts[value]
        store(table, value, saturate(nearest(splat(total, float32, 1) * scale), uint8))
    table[darkest] = darkest if total == 0 else 0


@functools.cache
def equalize_kernel(lanes: int) -> Callable[..., None]:
    """Maps pixels through the equalisation table. A work item is one row, and each thread builds its own table."""
    VECTOR = 4 * lanes
    lookup = make_byte_lookup(VECTOR)

    def equalize(begin: int, end: int, src: Image, dst: Image, counts: Pointer, table: Pointer) -> None:
        for item in range(begin, end):
            n, y = item // src.height, item % src.height
            if item == begin or y == 0:
                _fill_equalization_table(counts + 256 * n, src.height * src.width, table)
            source, out = row_of(src, n, y), row_of(dst, n, y)
            for x in range(0, src.width, VECTOR):
                prefetch(out, x + 1024)
                store_first(out, x, src.width - x, lookup(table, load_first(source, x, src.width - x, VECTOR)))

    return equalize
