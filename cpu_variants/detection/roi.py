"""Region-of-interest pooling on NHWC maps. A work item is one row of bins of one box. Vectors run along channels."""

import functools
from collections.abc import Callable
from typing import NamedTuple

from numpy import float32

from ..nn.epilogue import FeatureMap
from ..simd.math import INFINITY
from ..simd.ops import Buffer, Pointer, Vector, load_first, maximum, muladd, splat, store_first

WINDOW_MARGIN = 16  # samples that a window has beyond the map's size


class RoiParams(NamedTuple):
    images: Buffer  # each box's image, which is clamped
    batch: int
    channels: int
    takes_max: int


class Bins(NamedTuple):
    """The pixels of each bin of each box, along one axis. The kernel clamps them to the map."""

    starts: Buffer
    ends: Buffer
    stride: int  # through the source from bin to bin, if each has channels of its own


def _image_of(src: FeatureMap, params: RoiParams, box: int) -> Pointer:
    return src.data + min(max(params.images[box], 0), params.batch - 1) * src.batch_stride


@functools.cache
def roi_pool_kernel(LANES: int) -> Callable[..., None]:
    def roi_pool(
        begin: int, end: int, src: FeatureMap, out: FeatureMap, params: RoiParams, y_axis: Bins, x_axis: Bins
    ) -> None:
        for item in range(begin, end):
            box, i = item // out.height, item % out.height
            top, bottom = max(y_axis.starts[item], 0), min(y_axis.ends[item], src.height)
            for j in range(out.width):
                left = max(x_axis.starts[box * out.width + j], 0)
                right = min(x_axis.ends[box * out.width + j], src.width)
                image = _image_of(src, params, box) + (i * y_axis.stride + j * x_axis.stride)
                area = max(bottom - top, 0) * max(right - left, 0)
                for c in range(0, params.channels, LANES):
                    total = splat(-INFINITY if params.takes_max and area else 0.0, float32, LANES)
                    for y in range(top, bottom):
                        for x in range(left, right):
                            v = load_first(image, y * src.y_stride + x * src.x_stride + c, params.channels - c, LANES)
                            total = maximum(v, total) if params.takes_max else total + v
                    offset = box * out.batch_stride + i * out.y_stride + j * out.x_stride + c
                    store_first(
                        out.data, offset, params.channels - c, total if params.takes_max else total / max(area, 1)
                    )

    return roi_pool


class Samples(NamedTuple):
    """Each box's start, its size of bin and its number of samples in a bin, along one axis."""

    starts: Buffer
    sizes: Buffer
    counts: Buffer
    window: int  # the most samples of a bin that are visited. Any others are outside the map


def _first_sample(axis: Samples, box: int, index: int) -> int:
    """Returns the first sample of a bin to visit.

    A bin with more samples than the window has one for each pixel, so the window starts just before the map.
    """
    before = -(axis.starts[box] + float32(index) * axis.sizes[box]) - float32(WINDOW_MARGIN // 2)
    return int(min(before, float32(max(axis.counts[box] - axis.window, 0)))) if before > 0 else 0


def _position(axis: Samples, box: int, index: int, sample: int) -> float:
    within = (float32(sample) + float32(0.5)) * axis.sizes[box] / float32(axis.counts[box])
    return axis.starts[box] + float32(index) * axis.sizes[box] + within


@functools.cache
def roi_align_kernel(LANES: int) -> Callable[..., None]:
    def add_sample(dst: Pointer, image: Pointer, src: FeatureMap, params: RoiParams, y: float, x: float) -> None:
        y, x = min(max(y, float32(0)), float32(src.height - 1)), min(max(x, float32(0)), float32(src.width - 1))  # type: ignore
        row, column = min(int(y), src.height - 1), min(int(x), src.width - 1)
        fy, fx = y - row, x - column
        corner = image + (row * src.y_stride + column * src.x_stride)
        below, beside = src.y_stride * (row < src.height - 1), src.x_stride * (column < src.width - 1)
        for c in range(0, params.channels, LANES):
            remaining = params.channels - c
            v00 = load_first(corner, c, remaining, LANES) * ((1 - fy) * (1 - fx))
            v01 = load_first(corner, c + beside, remaining, LANES) * ((1 - fy) * fx)
            v10 = load_first(corner, c + below, remaining, LANES) * (fy * (1 - fx))
            v11 = load_first(corner, c + below + beside, remaining, LANES) * (fy * fx)
            total: Vector = load_first(dst, c, remaining, LANES)
            total = (
                maximum(maximum(maximum(v00, v01), maximum(v10, v11)), total)
                if params.takes_max
                else v00 + v01 + v10 + v11 + total
            )
            store_first(dst, c, remaining, total)

    def roi_align(
        begin: int, end: int, src: FeatureMap, out: FeatureMap, params: RoiParams, y_axis: Samples, x_axis: Samples
    ) -> None:
        for item in range(begin, end):
            box, i = item // out.height, item % out.height
            count = y_axis.counts[box] * x_axis.counts[box]
            rows, columns = min(y_axis.counts[box], y_axis.window), min(x_axis.counts[box], x_axis.window)
            for j in range(out.width):
                dst = out.data + (box * out.batch_stride + i * out.y_stride + j * out.x_stride)
                missed = count == 0  # A sample outside the map counts as 0.
                for c in range(0, params.channels, LANES):
                    store_first(
                        dst, c, params.channels - c, splat(-INFINITY if params.takes_max else 0.0, float32, LANES)
                    )
                top, left = _first_sample(y_axis, box, i), _first_sample(x_axis, box, j)
                for sample in range(rows * columns):
                    y = _position(y_axis, box, i, top + sample // columns)
                    x = _position(x_axis, box, j, left + sample % columns)
                    if -1 <= y <= src.height and -1 <= x <= src.width:
                        add_sample(dst, _image_of(src, params, box), src, params, y, x)
                    else:
                        missed = True
                for c in range(0, params.channels, LANES):
                    v = load_first(dst, c, params.channels - c, LANES)
                    v = (
                        maximum(v, 0.0 if missed else -INFINITY)
                        if params.takes_max
                        else muladd(v, 1 / max(count, 1), 0.0)
                    )
                    store_first(dst, c, params.channels - c, v)

    return roi_align
