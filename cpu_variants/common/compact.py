"""Stream compaction into lists of points in raster order.

Each band of rows appends to its own list, and a second kernel concatenates the lists of each image.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

from numpy import float32, nan

from ..simd.ops import Buffer, Pointer, bits_of, load_first, lowest_bit, splat, store_first
from .image import Image, row_of


class BandLists(NamedTuple):
    """One list for each band of each image.

    `entries` holds x, y and a score for up to `capacity` points of each band. A count may exceed the capacity.
    """

    entries: Buffer
    counts: Buffer
    bands: int
    capacity: int


class PointList(NamedTuple):
    """A detector's results, with space for `capacity` points in each image."""

    points: Buffer
    scores: Buffer
    counts: Buffer
    capacity: int


def append_point(lists: BandLists, band: int, count: int, x: int, y: int, score: float) -> int:
    """Stores a point if the band's list is not full, and returns the new count either way."""
    if count < lists.capacity:
        entry = lists.entries + 3 * (band * lists.capacity + count)
        entry[0], entry[1], entry[2] = x, y, score
    return count + 1


@functools.cache
def select_kernel(lanes: int) -> Callable[..., None]:
    """Lists the pixels whose score exceeds `threshold`, with their coordinates multiplied by `scale`.

    A work item is one image, which is a single band.
    """

    def select(begin: int, end: int, scores: Image, threshold: float, scale: int, lists: BandLists) -> None:
        for n in range(begin, end):
            count = 0
            for y in range(scores.height):
                row = row_of(scores, n, y)
                for start in range(0, scores.width, lanes):
                    remaining = min(scores.width - start, lanes)
                    found = bits_of(load_first(row, start, remaining, lanes) > threshold) & ((1 << remaining) - 1)
                    while found:
                        x = start + lowest_bit(found)
                        found &= found - 1
                        count = append_point(lists, n, count, x * scale, y * scale, row[x])
            lists.counts[n] = count

    return select


@functools.cache
def join_kernel(lanes: int) -> Callable[..., None]:
    """Concatenates the band lists of each image, and pads the result with NaN. A work item is one image.

    A band's capacity must either equal the result's or hold every point that the band can find.
    """

    def fill(dst: Pointer, first: int, last: int, value: float) -> None:
        for i in range(first, last, lanes):
            store_first(dst, i, last - i, splat(value, float32, lanes))

    def join(begin: int, end: int, lists: BandLists, result: PointList, padded_length: int) -> None:
        for n in range(begin, end):
            points = result.points + 2 * n * result.capacity
            scores = result.scores + n * result.capacity
            count = 0
            for band in range(n * lists.bands, (n + 1) * lists.bands):
                for k in range(min(lists.counts[band], result.capacity - count)):
                    entry = lists.entries + 3 * (band * lists.capacity + k)
                    i = count + k
                    points[2 * i], points[2 * i + 1], scores[i] = entry[0], entry[1], entry[2]
                count += lists.counts[band]
            result.counts[n] = count
            fill(points, 2 * count, 2 * padded_length, nan)
            fill(scores, count, padded_length, nan)

    return join
