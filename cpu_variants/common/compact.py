"""Lists of points in raster order. Each band of rows makes its own, and they are then joined."""

import functools
from collections.abc import Callable
from typing import NamedTuple

from numpy import float32, nan

from ..simd.ops import Buffer, Pointer, bits_of, load_first, lowest_bit, splat, store_first
from .image import Image, row_of


class BandLists(NamedTuple):
    """`entries` has x, y and a score for up to `capacity` points of each band. `counts` may exceed that."""

    entries: Buffer
    counts: Buffer
    bands: int
    capacity: int


class PointList(NamedTuple):
    """What an operator returns."""

    points: Buffer
    scores: Buffer
    counts: Buffer
    capacity: int


def append_point(lists: BandLists, band: int, count: int, x: int, y: int, score: float) -> int:
    if count < lists.capacity:
        entry = lists.entries + 3 * (band * lists.capacity + count)
        entry[0], entry[1], entry[2] = x, y, score
    return count + 1


@functools.cache
def select_kernel(lanes: int) -> Callable[..., None]:
    """Lists the places where a score exceeds `level`, times `scale`. A work item, and a band, is one image."""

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
                        found, count = found & (found - 1), append_point(lists, n, count, x * scale, y * scale, row[x])
            lists.counts[n] = count

    return select


@functools.cache
def join_kernel(lanes: int) -> Callable[..., None]:
    """A work item is one image. A band's capacity is that of the result, or holds all that the band can find."""

    def fill(dst: Pointer, first: int, last: int, value: float) -> None:
        for i in range(first, last, lanes):
            store_first(dst, i, last - i, splat(value, float32, lanes))

    def join(begin: int, end: int, lists: BandLists, result: PointList) -> None:
        for n in range(begin, end):
            points, scores, count = result.points + 2 * n * result.capacity, result.scores + n * result.capacity, 0
            for band in range(n * lists.bands, (n + 1) * lists.bands):
                for k in range(min(lists.counts[band], result.capacity - count)):
                    entry, i = lists.entries + 3 * (band * lists.capacity + k), count + k
                    points[2 * i], points[2 * i + 1], scores[i] = entry[0], entry[1], entry[2]
                count += lists.counts[band]
            result.counts[n] = count
            fill(points, 2 * count, 2 * result.capacity, nan)
            fill(scores, count, result.capacity, nan)

    return join
