"""`remap`: the sampler, fed from two maps. A work item is one segment of one output row."""

import functools
from collections.abc import Callable
from typing import NamedTuple

from .edges import BorderRule, Staging
from .locating import Inside, Located, locator
from .pixels import Image
from .sampler import sampler, shifter
from .smooth import window_locator
from .vector import Buffer, Pointer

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


def _segment(item: int, map_x: Map, map_y: Map, height: int, width: int) -> tuple[int, int, int, Pointer, Pointer]:
    """The image, row and first column, and the maps from there."""
    per_row = (width + SEGMENT - 1) // SEGMENT
    n, y, x = item // per_row // height, item // per_row % height, item % per_row * SEGMENT
    xs = map_x.data + (n * map_x.batch_stride + y * map_x.stride + x)
    return n, y, x, xs, map_y.data + (n * map_y.batch_stride + y * map_y.stride + x)


@functools.cache
def remap_kernel(lanes: int, dtype: str, channels: int, interpolation: str, smooth: bool) -> Callable[..., None]:
    VECTOR, sample, shifted = 2 * lanes, sampler(lanes, dtype, channels, interpolation, smooth), shifter(smooth)

    def remap(
        begin: int,
        end: int,
        src: Image,
        map_x: Map,
        map_y: Map,
        dst: Image,
        box: Inside,
        border: BorderRule,
        scratch: Located,
        staging: Staging,
        prepared: Prepared,
    ) -> None:
        for item in range(begin, end):
            n, y, x, xs, ys = _segment(item, map_x, map_y, dst.height, dst.width)
            image, to = (
                src.data + n * src.batch_stride,
                dst.data + (n * dst.batch_stride + y * dst.stride + x * dst.channels),
            )
            at = item % prepared.segments * prepared.pitch
            runs, known = prepared.runs + at // VECTOR, shifted(prepared.located, at)
            sample(src, image, xs, ys, to, min(dst.width - x, SEGMENT), box, border, scratch, staging, runs, known)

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
            _, _, x, xs, ys = _segment(item, map_x, map_y, height, width)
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
