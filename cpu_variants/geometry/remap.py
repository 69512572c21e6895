"""`remap`: the sampler, fed from two maps. A work item is one segment of one output row."""

import functools
from collections.abc import Callable
from typing import NamedTuple

from ..simd.ops import Buffer, Pointer
from .sampler import Sampler, sampler, shifter
from .sampler_coordinates import Inside, Located, locator
from .sampler_shuffle import window_locator

SEGMENT = 8192  # so that even one long row can be shared between threads


class Map(NamedTuple):
    data: Buffer
    batch_stride: int
    stride: int


class Prepared(NamedTuple):
    """Constant maps, located beforehand: `pitch` pixels for each of `segments` work items, which then repeat."""

    pitch: int
    segments: int
    runs: Buffer
    located: Located


def segment(item: int, height: int, width: int) -> tuple[int, int, int]:
    """The image, the row and the first column."""
    per_row = (width + SEGMENT - 1) // SEGMENT
    return item // per_row // height, item // per_row % height, item % per_row * SEGMENT


def _from(coordinates: Map, n: int, y: int, x: int) -> Pointer:
    return coordinates.data + (n * coordinates.batch_stride + y * coordinates.stride + x)


@functools.cache
def remap_kernel(lanes: int, dtype: str, channels: int, interpolation: str, smooth: bool) -> Callable[..., None]:
    VECTOR, sample, shifted = 2 * lanes, sampler(lanes, dtype, channels, interpolation, smooth), shifter(smooth)

    def remap(begin: int, end: int, sampler: Sampler, map_x: Map, map_y: Map, prepared: Prepared) -> None:
        dst = sampler.dst
        for item in range(begin, end):
            n, y, x = segment(item, dst.height, dst.width)
            at = item % prepared.segments * prepared.pitch
            runs, known = prepared.runs + at // VECTOR, shifted(prepared.located, at)
            xs, ys = _from(map_x, n, y, x), _from(map_y, n, y, x)
            sample(sampler, n, y, x, xs, ys, min(dst.width - x, SEGMENT), runs, known)

    return remap


@functools.cache
def prepare_kernel(lanes: int, channels: int, smooth: bool) -> Callable[..., None]:
    """Fills a `Prepared` for 8-bit bilinear sampling."""
    VECTOR, shifted = 2 * lanes, shifter(smooth)
    locate = window_locator(lanes) if smooth else locator(lanes, 2, True, channels)

    def prepare(
        begin: int,
        end: int,
        map_x: Map,
        map_y: Map,
        height: int,
        width: int,
        box: Inside,
        stride: int,
        channels: int,
        pitch: int,
        runs: Pointer,
        offsets: Pointer,
        fx: Pointer,
        fy: Pointer,
        picks: Pointer,
    ) -> None:
        for item in range(begin, end):
            n, y, x = segment(item, height, width)
            xs, ys = _from(map_x, n, y, x), _from(map_y, n, y, x)
            count = min(width - x, SEGMENT)
            i = 0
            while i < count:
                at = item * pitch + i
                located = shifted(Located(offsets, fx, fy, picks), at)
                run = locate(xs + i, ys + i, (count - i) & -VECTOR, box, stride, channels, located)
                for skipped in range(0, max(run, VECTOR), VECTOR):
                    runs[(at + skipped) // VECTOR] = run - skipped
                i += max(run, VECTOR)

    return prepare
