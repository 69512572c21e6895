"""Feeds the coordinates in two maps to the sampler. A work item is one segment of one output row."""

import functools
from collections.abc import Callable
from typing import NamedTuple

from ..simd.ops import Buffer, Pattern, Pointer, load_first, prefetch, shuffle, store
from .sampler import Sampler, make_advance, make_sample
from .sampler_coordinates import Interior, Locations, make_locate
from .sampler_shuffle import make_locate_windows

SEGMENT = 8192  # pixels. With segments, even one long row can be shared between threads.
RUN = 512  # the pairs of an interleaved map that are split at once


class Map(NamedTuple):
    """A float32 map with dense rows. Strides count elements."""

    data: Buffer
    batch_stride: int
    stride: int


class PreparedMaps(NamedTuple):
    """The locations for constant maps, computed when the plan is made.

    They hold `pitch` pixels for each of `segments` work items, and repeat for the other images of a batch.
    """

    pitch: int
    segments: int
    runs: Buffer  # for each vector, the number of pixels from there on that have locations
    locations: Locations


class Interleaving(NamedTuple):
    """Whether one map holds x, y pairs, and the scratch for `2 * RUN` of each into which they are then split."""

    is_interleaved: int
    xs: Buffer
    ys: Buffer


def segment_origin(item: int, height: int, width: int) -> tuple[int, int, int]:
    """Returns the image, the row and the first column of a work item."""
    per_row = (width + SEGMENT - 1) // SEGMENT
    return item // per_row // height, item // per_row % height, item % per_row * SEGMENT


def _map_pointer(coordinates: Map, n: int, y: int, x: int) -> Pointer:
    return coordinates.data + (n * coordinates.batch_stride + y * coordinates.stride + x)


@functools.cache
def remap_kernel(lanes: int, dtype: str, channels: int, interpolation: str, windowed: bool) -> Callable[..., None]:
    VECTOR, PAIRS = 2 * lanes, 4 * lanes
    EVEN, ODD = Pattern(range(0, PAIRS, 2)), Pattern(range(1, PAIRS, 2))
    sample = make_sample(lanes, dtype, channels, interpolation, windowed)
    advance = make_advance(windowed)

    def split(pairs: Pointer, count: int, to: Interleaving) -> None:
        for i in range(0, count, VECTOR):
            prefetch(pairs, 2 * (i + RUN))
            prefetch(pairs, 2 * (i + RUN) + VECTOR)
            v = load_first(pairs, 2 * i, 2 * (count - i), PAIRS)
            store(to.xs, i, shuffle(v, EVEN))
            store(to.ys, i, shuffle(v, ODD))

    def remap(
        begin: int, end: int, sampler: Sampler, map_x: Map, map_y: Map, prepared: PreparedMaps, pairs: Interleaving
    ) -> None:
        dst = sampler.dst
        for item in range(begin, end):
            n, y, x = segment_origin(item, dst.height, dst.width)
            at = item % prepared.segments * prepared.pitch
            runs = prepared.runs + at // VECTOR
            prepared_row = advance(prepared.locations, at)
            last = min(x + SEGMENT, dst.width)
            while x < last:
                xs, ys, count = _map_pointer(map_x, n, y, x), _map_pointer(map_y, n, y, x), last - x
                if pairs.is_interleaved:
                    count = count if count < RUN + VECTOR else RUN  # No run is shorter than a vector.
                    split(xs + x, count, pairs)
                    xs, ys = pairs.xs, pairs.ys
                sample(sampler, n, y, x, xs, ys, count, runs, prepared_row)
                x += count

    return remap


@functools.cache
def prepare_kernel(lanes: int, channels: int, windowed: bool) -> Callable[..., None]:
    """Returns the kernel that fills a `PreparedMaps`, for 8-bit bilinear sampling."""
    VECTOR = 2 * lanes
    advance = make_advance(windowed)
    locate = make_locate_windows(lanes) if windowed else make_locate(lanes, 2, True, channels)

    def prepare(
        begin: int,
        end: int,
        map_x: Map,
        map_y: Map,
        height: int,
        width: int,
        interior: Interior,
        stride: int,
        channels: int,
        pitch: int,
        runs: Pointer,
        offsets: Pointer,
        fx: Pointer,
        fy: Pointer,
        masks: Pointer,
    ) -> None:
        for item in range(begin, end):
            n, y, x = segment_origin(item, height, width)
            xs, ys = _map_pointer(map_x, n, y, x), _map_pointer(map_y, n, y, x)
            count = min(width - x, SEGMENT)
            i = 0
            while i < count:
                at = item * pitch + i
                locations = advance(Locations(offsets, fx, fy, masks), at)
                run = locate(xs + i, ys + i, (count - i) & -VECTOR, interior, stride, channels, locations)
                for skipped in range(0, max(run, VECTOR), VECTOR):
                    runs[(at + skipped) // VECTOR] = run - skipped
                i += max(run, VECTOR)

    return prepare
