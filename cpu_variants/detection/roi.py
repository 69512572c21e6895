"""Pooling over the bins of boxes. A work item is one row of bins of one box. Channels are last."""

import functools
from collections.abc import Callable
from typing import NamedTuple

from numpy import float32

from ..nn.epilogue import FeatureMap
from ..simd.math import INFINITY
from ..simd.ops import Buffer, Pointer, Vector, load_first, maximum, muladd, splat, store_first

WINDOW_MARGIN = 16  # samples that a window has beyond the map's side


class RoiParams(NamedTuple):
    images: Buffer  # each box's image, which is clamped
    batch: int
    channels: int
    takes_max: int


class Bins(NamedTuple):
    """Along one axis, for each box and bin. They are clamped to the map."""

    starts: Buffer
    ends: Buffer
    stride: int  # through the source from bin to bin, if each has channels of its own


def _image_of(src: FeatureMap, r: RoiParams, box: int) -> Pointer:
    return src.data + min(max(r.images[box], 0), r.batch - 1) * src.batch_stride


@functools.cache
def roi_pool_kernel(LANES: int) -> Callable[..., None]:
    def pool(begin: int, end: int, src: FeatureMap, out: FeatureMap, r: RoiParams, down: Bins, across: Bins) -> None:
        for item in range(begin, end):
            box, i = item // out.height, item % out.height
            top, bottom = max(down.starts[item], 0), min(down.ends[item], src.height)
            for j in range(out.width):
                left, right = (
                    max(across.starts[box * out.width + j], 0),
                    min(across.ends[box * out.width + j], src.width),
                )
                own, area = (
                    _image_of(src, r, box) + (i * down.stride + j * across.stride),
                    max(bottom - top, 0) * max(right - left, 0),
                )
                for c in range(0, r.channels, LANES):
                    total = splat(-INFINITY if r.takes_max and area else 0.0, float32, LANES)
                    for y in range(top, bottom):
                        for x in range(left, right):
                            v = load_first(own, y * src.y_stride + x * src.x_stride + c, r.channels - c, LANES)
                            total = maximum(v, total) if r.takes_max else total + v
                    at = box * out.batch_stride + i * out.y_stride + j * out.x_stride + c
                    store_first(out.data, at, r.channels - c, total if r.takes_max else total / max(area, 1))

    return pool


class Samples(NamedTuple):
    """Along one axis, for each box: where it starts, a bin's size, and how many samples a bin has."""

    starts: Buffer
    sizes: Buffer
    counts: Buffer
    window: int  # the most samples of a bin that are visited. Any others are outside the map


def _first_sample(s: Samples, box: int, index: int) -> int:
    """A bin with more samples than the window has one for each pixel, so the window starts just before the map."""
    before = -(s.starts[box] + float32(index) * s.sizes[box]) - float32(WINDOW_MARGIN // 2)
    return int(min(before, float32(max(s.counts[box] - s.window, 0)))) if before > 0 else 0


def _position(s: Samples, box: int, index: int, sample: int) -> float:
    within = (float32(sample) + float32(0.5)) * s.sizes[box] / float32(s.counts[box])
    return s.starts[box] + float32(index) * s.sizes[box] + within


@functools.cache
def roi_align_kernel(LANES: int) -> Callable[..., None]:
    def add(to: Pointer, image: Pointer, src: FeatureMap, r: RoiParams, y: float, x: float) -> None:
        y, x = min(max(y, float32(0)), float32(src.height - 1)), min(max(x, float32(0)), float32(src.width - 1))  # type: ignore
        row, column = min(int(y), src.height - 1), min(int(x), src.width - 1)
        down, across = y - row, x - column
        a = image + (row * src.y_stride + column * src.x_stride)
        below, beside = src.y_stride * (row < src.height - 1), src.x_stride * (column < src.width - 1)
        for c in range(0, r.channels, LANES):
            left = r.channels - c
            p = load_first(a, c, left, LANES) * ((1 - down) * (1 - across))
            q = load_first(a, c + beside, left, LANES) * ((1 - down) * across)
            u = load_first(a, c + below, left, LANES) * (down * (1 - across))
            v = load_first(a, c + below + beside, left, LANES) * (down * across)
            total: Vector = load_first(to, c, left, LANES)
            total = maximum(maximum(maximum(p, q), maximum(u, v)), total) if r.takes_max else p + q + u + v + total
            store_first(to, c, left, total)

    def align(
        begin: int, end: int, src: FeatureMap, out: FeatureMap, r: RoiParams, down: Samples, across: Samples
    ) -> None:
        for item in range(begin, end):
            box, i = item // out.height, item % out.height
            count = down.counts[box] * across.counts[box]
            rows, columns = min(down.counts[box], down.window), min(across.counts[box], across.window)
            for j in range(out.width):
                to, missed = out.data + (box * out.batch_stride + i * out.y_stride + j * out.x_stride), count == 0
                for c in range(0, r.channels, LANES):
                    store_first(to, c, r.channels - c, splat(-INFINITY if r.takes_max else 0.0, float32, LANES))
                top, left = _first_sample(down, box, i), _first_sample(across, box, j)
                for sample in range(rows * columns):
                    y = _position(down, box, i, top + sample // columns)
                    x = _position(across, box, j, left + sample % columns)
                    if -1 <= y <= src.height and -1 <= x <= src.width:
                        add(to, _image_of(src, r, box), src, r, y, x)
                    else:
                        missed = True
                for c in range(0, r.channels, LANES):
                    v = load_first(to, c, r.channels - c, LANES)
                    v = maximum(v, 0.0 if missed else -INFINITY) if r.takes_max else muladd(v, 1 / max(count, 1), 0.0)
                    store_first(to, c, r.channels - c, v)

    return align
