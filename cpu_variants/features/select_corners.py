"""The strongest peaks of a response that keep their distance. A work item is one image.

A peak is one int64 in a heap: its score's bits, and below them its number counted backwards, so that of two equal ones
the first in raster order wins. Those that are taken hang in a chain from their cell of a grid.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

from numpy import int32

from ..common.compact import Lists, append
from ..common.image import Image, row_of
from ..simd.ops import Buffer, Pointer, Vector, bits_of, load_first, lowest_bit, maximum, splat, store_first, view

LAST = 2**31 - 1


class Spacing(NamedTuple):
    squared: int  # two peaks are at least the root of this apart
    cell: int
    columns: int
    rows: int
    heads: Buffer  # scratch: each cell's latest peak, or -1
    earlier: Buffer  # scratch: the one before each peak in its cell


def _sink(heap: Pointer, count: int, at: int, key: int) -> None:
    while 2 * at + 1 < count:
        child = 2 * at + 1
        child += heap[min(child + 1, count - 1)] > heap[child]
        if heap[child] <= key:
            break
        heap[at], at = heap[child], child
    heap[at] = key


def _is_crowded(spacing: Spacing, entries: Pointer, x: int, y: int) -> bool:
    for row in range(max(y // spacing.cell - 1, 0), min(y // spacing.cell + 2, spacing.rows)):
        for column in range(max(x // spacing.cell - 1, 0), min(x // spacing.cell + 2, spacing.columns)):
            other = spacing.heads[row * spacing.columns + column]
            while other >= 0:
                across, down = int(entries[3 * other]) - x, int(entries[3 * other + 1]) - y
                if across * across + down * down < spacing.squared:
                    return True
                other = spacing.earlier[other]
    return False


@functools.cache
def strongest_kernel(lanes: int) -> Callable[..., None]:
    VECTOR = 2 * lanes

    def greatest(row: Pointer, count: int) -> Vector:
        ends = maximum(load_first(row, -1, count, VECTOR), load_first(row, 1, count, VECTOR))
        return maximum(ends, load_first(row, 0, count, VECTOR))

    def find_peaks(response: Image, n: int, level: float, heap: Pointer) -> int:
        count = 0
        for y in range(1, response.height - 1):
            row = row_of(response, n, y)
            for start in range(1, response.width - 1, VECTOR):
                here, left = row + start, response.width - 1 - start
                own = load_first(here, 0, left, VECTOR)
                found = bits_of(own > level)
                if not found:
                    continue
                before = maximum(greatest(here + -response.stride, left), load_first(here, -1, left, VECTOR))
                after = maximum(greatest(here + response.stride, left), load_first(here, 1, left, VECTOR))
                found &= bits_of((own >= before) & (own > after))
                while found:
                    x = start + lowest_bit(found)
                    heap[count] = view(row, int32)[x] << 32 | LAST - (y * response.width + x)
                    found, count = found & (found - 1), count + 1
        return count

    def choose(
        begin: int,
        end: int,
        response: Image,
        highest: Pointer,
        quality: float,
        least: float,
        heap: Pointer,
        spacing: Spacing,
        lists: Lists,
    ) -> None:
        cells = spacing.rows * spacing.columns
        for n in range(begin, end):
            peaks, count = find_peaks(response, n, max(highest[n] * quality, least), heap), 0
            for at in range(0, cells, lanes):
                store_first(spacing.heads, at, cells - at, splat(-1, int32, lanes))
            for at in range((peaks >> 1) - 1, -1, -1):
                _sink(heap, peaks, at, heap[at])
            while peaks and count < lists.capacity:
                place, peaks = LAST - (heap[0] & LAST), peaks - 1
                _sink(heap, peaks, 0, heap[peaks])
                y, x = place // response.width, place % response.width
                if not _is_crowded(spacing, lists.entries + 3 * n * lists.capacity, x, y):
                    cell = y // spacing.cell * spacing.columns + x // spacing.cell
                    spacing.earlier[count], spacing.heads[cell] = spacing.heads[cell], count
                    count = append(lists, n, count, x, y, row_of(response, n, y)[x])
            lists.counts[n] = count

    return choose
