"""Selects the strongest peaks of a response that are a minimum distance apart. A work item is one image.

A peak is one int64 in a max-heap: its score's bits, and below them `INDEX_MASK` minus its pixel's index, so that the
first in raster order wins a tie. Each cell of a grid has a linked list of the peaks selected in it. A mask of no
width allows every pixel.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

from numpy import int32

from ..common.compact import BandLists, append_point
from ..common.image import Image, row_of
from ..simd.ops import Buffer, Pointer, Vector, bits_of, load_first, lowest_bit, maximum, splat, store_first, view

INDEX_MASK = 2**31 - 1


class SpacingGrid(NamedTuple):
    """A grid whose cells are at least the minimum distance wide, so that only 3×3 of them need searching."""

    min_distance_squared: int
    cell_size: int
    columns: int
    rows: int
    heads: Buffer  # Scratch: each cell's latest peak, or -1.
    previous: Buffer  # Scratch: for each peak, the one before it in its cell.


def _sift_down(heap: Pointer, count: int, i: int, key: int) -> None:
    """Puts `key` in the max-heap, starting from node `i` and moving larger children up."""
    while 2 * i + 1 < count:
        child = 2 * i + 1
        child += heap[min(child + 1, count - 1)] > heap[child]
        if heap[child] <= key:
            break
        heap[i] = heap[child]
        i = child
    heap[i] = key


def make_heap(keys: Pointer, count: int) -> None:
    for i in range((count >> 1) - 1, -1, -1):
        _sift_down(keys, count, i, keys[i])


def pop_largest(heap: Pointer, count: int) -> int:
    """Returns the largest of a heap's `count` keys, and leaves a heap of the others."""
    largest: int = heap[0]
    _sift_down(heap, count - 1, 0, heap[count - 1])
    return largest


def _is_crowded(grid: SpacingGrid, entries: Pointer, x: int, y: int) -> bool:
    """Returns whether a peak that is already selected is too close to this point."""
    for row in range(max(y // grid.cell_size - 1, 0), min(y // grid.cell_size + 2, grid.rows)):
        for column in range(max(x // grid.cell_size - 1, 0), min(x // grid.cell_size + 2, grid.columns)):
            other = grid.heads[row * grid.columns + column]
            while other >= 0:
                dx = int(entries[3 * other]) - x
                dy = int(entries[3 * other + 1]) - y
                if dx * dx + dy * dy < grid.min_distance_squared:
                    return True
                other = grid.previous[other]
    return False


@functools.cache
def select_corners_kernel(lanes: int) -> Callable[..., None]:
    VECTOR = 2 * lanes

    def max_of_three(row: Pointer, count: int) -> Vector:
        ends = maximum(load_first(row, -1, count, VECTOR), load_first(row, 1, count, VECTOR))
        return maximum(ends, load_first(row, 0, count, VECTOR))

    def find_peaks(response: Image, mask: Image, n: int, threshold: float, heap: Pointer) -> int:
        """Writes the local maxima above `threshold` to `heap`, in raster order, and returns their count."""
        count = 0
        for y in range(1, response.height - 1):
            row = row_of(response, n, y)
            for start in range(1, response.width - 1, VECTOR):
                here = row + start
                remaining = response.width - 1 - start
                value = load_first(here, 0, remaining, VECTOR)
                found = bits_of(value > threshold)
                if not found:
                    continue
                before = maximum(
                    max_of_three(here + -response.stride, remaining), load_first(here, -1, remaining, VECTOR)
                )
                after = maximum(max_of_three(here + response.stride, remaining), load_first(here, 1, remaining, VECTOR))
                found &= bits_of((value >= before) & (value > after))
                while found:
                    x = start + lowest_bit(found)
                    found &= found - 1
                    if not mask.width or row_of(mask, n, y)[x]:
                        heap[count] = view(row, int32)[x] << 32 | INDEX_MASK - (y * response.width + x)
                        count += 1
        return count

    def select(
        begin: int,
        end: int,
        response: Image,
        mask: Image,
        maxima: Pointer,
        quality: float,
        threshold: float,
        heap: Pointer,
        grid: SpacingGrid,
        lists: BandLists,
    ) -> None:
        cells = grid.rows * grid.columns
        for n in range(begin, end):
            peaks = find_peaks(response, mask, n, max(maxima[n] * quality, threshold), heap)
            count = 0
            for i in range(0, cells, lanes):
                store_first(grid.heads, i, cells - i, splat(-1, int32, lanes))
            make_heap(heap, peaks)
            while peaks and count < lists.capacity:
                index = INDEX_MASK - (pop_largest(heap, peaks) & INDEX_MASK)
                peaks -= 1
                y, x = index // response.width, index % response.width
                if not _is_crowded(grid, lists.entries + 3 * n * lists.capacity, x, y):
                    cell = y // grid.cell_size * grid.columns + x // grid.cell_size
                    grid.previous[count] = grid.heads[cell]
                    grid.heads[cell] = count
                    count = append_point(lists, n, count, x, y, row_of(response, n, y)[x])
            lists.counts[n] = count

    return select
