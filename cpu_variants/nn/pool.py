"""Pooling, and the general case of depthwise convolution, on NHWC maps: each channel is reduced over a window.

A work item is one output row. A tile is `PIXELS` of it by `WIDTH` channels, and the map has at least that many
channels. Taps outside the source are skipped, so there is no padded copy.
"""

import functools
from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from ..runtime.atomics import flush_denormals, keep_denormals
from ..simd.math import INFINITY
from ..simd.ops import Buffer, Pointer, Vector, load, maximum, muladd, prefetch, registers, splat, store, where
from .epilogue import Epilogue, FeatureMap, activate

PoolKind = Literal["weighted", "mean", "max"]  # "weighted" is depthwise convolution

PIXELS = 7  # the maps of most networks are a multiple of 7 wide


class AxisParams(NamedTuple):
    size: int
    stride: int
    dilation: int
    before: int  # padding
    factors: Buffer  # for a mean: what each position's sum is multiplied by


class WindowParams(NamedTuple):
    y: AxisParams
    x: AxisParams
    channels: int
    tap_stride: int  # of the weights


def _max_or_nan(total: Vector, v: Vector, weight: Vector) -> Vector:
    return where(v != v, v, maximum(v, total))


COMBINE: dict[PoolKind, Callable[[Vector, Vector, Vector], Vector]] = {
    "weighted": lambda total, v, weight: muladd(v, weight, total),
    "mean": lambda total, v, weight: total + v,
    "max": _max_or_nan,
}


@functools.cache
def pool_kernel(kind: PoolKind, WIDTH: int, dtype: str = "float32") -> Callable[..., None]:
    """A maximum may also be of uint8 or int8."""
    combine = COMBINE[kind]
    WEIGHTED, MEAN = kind == "weighted", kind == "mean"
    ELEMENT, least = np.dtype(dtype).type, -INFINITY if dtype == "float32" else int(np.iinfo(dtype).min)
    START = least if kind == "max" else 0.0

    def pool(
        begin: int,
        end: int,
        src: FeatureMap,
        weights: Pointer,
        residual: FeatureMap,
        out: FeatureMap,
        w: WindowParams,
        epilogue: Epilogue,
    ) -> None:
        start, step = splat(START, ELEMENT, WIDTH), w.x.stride * src.x_stride
        accumulators, sums = registers(start, PIXELS), registers(start, PIXELS)
        if WEIGHTED:
            flush_denormals()
        for item in range(begin, end):
            n, y = item // out.height, item % out.height
            top = y * w.y.stride - w.y.before
            first = max(-(top // w.y.dilation), 0)
            last = min(-((top - src.height) // w.y.dilation), w.y.size)
            dst = out.data + (n * out.batch_stride + y * out.y_stride)
            addend = residual.data + (n * residual.batch_stride + y * residual.y_stride)
            for x in range(0, out.width, PIXELS):
                left = x * w.x.stride - w.x.before
                corner = src.data + (n * src.batch_stride + top * src.y_stride + left * src.x_stride)
                for channel in range(0, w.channels, WIDTH):
                    c = min(channel, w.channels - WIDTH)
                    for i in range(PIXELS):
                        accumulators[i] = start
                    for row in range(first, last):
                        for tap in range(w.x.size):
                            column = left + tap * w.x.dilation
                            pixel = corner + (row * w.y.dilation * src.y_stride + tap * w.x.dilation * src.x_stride + c)
                            weight = (
                                load(weights, (row * w.x.size + tap) * w.tap_stride + c, WIDTH) if WEIGHTED else start
                            )
                            if column >= 0 and column + (PIXELS - 1) * w.x.stride < src.width:
                                for i in range(PIXELS):
                                    accumulators[i] = combine(accumulators[i], load(pixel, i * step, WIDTH), weight)
                                continue
                            for i in range(PIXELS):
                                if 0 <= column + i * w.x.stride < src.width:
                                    accumulators[i] = combine(accumulators[i], load(pixel, i * step, WIDTH), weight)
                    # The next loop indexes at run time, which would keep the accumulators out of registers.
                    for i in range(PIXELS):
                        sums[i] = accumulators[i]
                    for i in range(x, min(x + PIXELS, out.width)):
                        v = sums[i - x]
                        if MEAN:
                            v = v * (w.y.factors[y] * w.x.factors[i])
                        if WEIGHTED:
                            v = muladd(v, load(epilogue.scale, c, WIDTH), load(epilogue.bias, c, WIDTH))
                            if epilogue.has_residual:
                                v = v + load(addend, i * residual.x_stride + c, WIDTH)
                            v = activate(v, epilogue)
                        prefetch(dst, (i + PIXELS) * out.x_stride + c)
                        store(dst, i * out.x_stride + c, v)
        if WEIGHTED:
            keep_denormals()

    return pool
