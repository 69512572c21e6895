"""The summed-area table. Each row's prefix sum is computed in registers, and added to the row above.

A work item is a band of rows. With several bands, a first pass finds each one's own last row, a second adds those up,
and a third fills the rows between them.
"""

import functools
from collections.abc import Callable

import numpy as np

from ..common.image import MANY_CHANNELS, Image, row_of
from ..simd.memory import make_prefetch
from ..simd.ops import Pattern, Pointer, cast, load_first, shuffle, splat, store_first
from ..simd.scan import make_prefix_sum

WHOLE, LAST_ROWS, CARRY, OTHER_ROWS = range(4)  # the passes


@functools.cache
def integral_kernel(lanes: int, source: str, result: str, CHANNELS: int) -> Callable[..., None]:
    narrow = "uint16" if source == "uint8" else "int32"
    ELEMENTS = 2 * lanes
    RESULT = np.dtype(result).type
    NARROW = np.dtype(narrow).type
    prefix_sum = make_prefix_sum(ELEMENTS, CHANNELS or ELEMENTS, narrow)
    prefetch = make_prefetch(ELEMENTS, np.dtype(result).itemsize)
    GROUP = 4 if CHANNELS else lanes
    prefetch_group = make_prefetch(1, 4)
    LAST_PIXEL = Pattern(ELEMENTS - (CHANNELS or 1) + lane % (CHANNELS or 1) for lane in range(ELEMENTS))

    def clear(dst_row: Pointer, count: int) -> None:
        for x in range(0, count, ELEMENTS):
            store_first(dst_row, x, count - x, splat(0, RESULT, ELEMENTS))

    def scan_pixels(row: Pointer, above: Pointer, dst_row: Pointer, count: int, channels: int) -> None:
        """Scans a row whose vectors hold whole pixels, as they do for 1, 2 or 4 channels."""
        carry = splat(0, RESULT, ELEMENTS)
        for x in range(0, count, ELEMENTS):
            prefetch(dst_row, x + 512)
            sums = cast(prefix_sum(cast(load_first(row, x, count - x, ELEMENTS), NARROW)), RESULT)
            store_first(dst_row, x, count - x, sums + carry + load_first(above, x, count - x, ELEMENTS))
            carry = carry + shuffle(sums, LAST_PIXEL)

    def scan_channels(row: Pointer, above: Pointer, dst_row: Pointer, count: int, channels: int) -> None:
        """Scans a row one pixel at a time. Three channels go as four, and the next pixel overwrites the spare lane."""
        for c in range(0, channels, GROUP):
            carry = splat(0, RESULT, GROUP)
            for x in range(c, count, channels):
                remaining = count - x if CHANNELS else channels - c
                prefetch_group(dst_row, x + 512)
                carry = carry + cast(load_first(row, x, remaining, GROUP), RESULT)
                store_first(dst_row, x, remaining, carry + load_first(above, x, remaining, GROUP))

    scan_row = scan_channels if CHANNELS in (MANY_CHANNELS, 3) else scan_pixels

    def carry_down(dst: Image, n: int, rows: int, bands: int) -> None:
        count = dst.width * dst.channels
        for band in range(2, bands):
            above, row = row_of(dst, n, (band - 1) * rows), row_of(dst, n, band * rows)
            for x in range(0, count, ELEMENTS):
                total = load_first(row, x, count - x, ELEMENTS) + load_first(above, x, count - x, ELEMENTS)
                store_first(row, x, count - x, total)

    def integral(begin: int, end: int, src: Image, dst: Image, rows: int, bands: int, which: int) -> None:
        """Every band but the last has `rows` rows of the source, which is an even number."""
        channels = CHANNELS or src.channels
        for item in range(begin, end):
            if which == CARRY:
                carry_down(dst, item, rows, bands)
                continue
            n, top = item // bands, item % bands * rows
            is_last = item % bands == bands - 1
            stop = src.height if is_last else top + rows - (which == OTHER_ROWS)
            if which == LAST_ROWS and is_last:
                continue
            if which == LAST_ROWS or not top:
                clear(row_of(dst, n, stop if which == LAST_ROWS else 0), dst.width * channels)
            for y in range(top, stop):
                above, below = y, y + 1
                if which == LAST_ROWS:  # The band's last two rows take turns.
                    above, below = stop - (y & 1), stop - 1 + (y & 1)
                dst_row = row_of(dst, n, below)
                clear(dst_row, channels)
                scan_row(
                    row_of(src, n, y),
                    row_of(dst, n, above) + channels,
                    dst_row + channels,
                    src.width * channels,
                    channels,
                )

    return integral
