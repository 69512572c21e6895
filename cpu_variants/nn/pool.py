"""Depthwise convolution and pooling: each channel by itself, over a window. Channels are last.

A work item is one output row. A tile is `PIXELS` of it by `WIDTH` channels, of which there are at least so many. Taps
outside the source are passed over, so there is no padded copy.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

from numpy import float32

from ..simd.math import INFINITY
from ..simd.ops import Buffer, Pointer, Vector, load, maximum, muladd, prefetch, registers, splat, store, where
from .epilogue import Epilogue, FeatureMap, activate

PIXELS = 7  # the maps of most networks are a multiple of 7 wide


class AxisParams(NamedTuple):
    size: int
    stride: int
    dilation: int
    before: int
    factors: Buffer  # for a mean: what each position's sum is multiplied by


class WindowParams(NamedTuple):
    down: AxisParams
    across: AxisParams
    channels: int
    pitch: int  # of the weights, from tap to tap


def _greater(total: Vector, v: Vector, weight: Vector) -> Vector:
    return where(v != v, v, maximum(v, total))


_COMBINE: dict[str, Callable[[Vector, Vector, Vector], Vector]] = {
    "weighted": lambda total, v, weight: muladd(v, weight, total),
    "mean": lambda total, v, weight: total + v,
    "max": _greater,
}


@functools.cache
def pool_kernel(kind: str, WIDTH: int) -> Callable[..., None]:
    combine, WEIGHTED, MEAN, START = (
        _COMBINE[kind],
        kind == "weighted",
        kind == "mean",
        -INFINITY if kind == "max" else 0.0,
    )

    def slide(
        begin: int,
        end: int,
        src: FeatureMap,
        weights: Pointer,
        residual: FeatureMap,
        out: FeatureMap,
        w: WindowParams,
        ending: Epilogue,
    ) -> None:
        start, step = splat(START, float32, WIDTH), w.across.stride * src.step
        totals, done = registers(start, PIXELS), registers(start, PIXELS)
        for item in range(begin, end):
            n, y = item // out.height, item % out.height
            top = y * w.down.stride - w.down.before
            first = max(-(top // w.down.dilation), 0)
            last = min(-((top - src.height) // w.down.dilation), w.down.size)
            to = out.data + (n * out.batch_stride + y * out.stride)
            addend = residual.data + (n * residual.batch_stride + y * residual.stride)
            for x in range(0, out.width, PIXELS):
                left = x * w.across.stride - w.across.before
                corner = src.data + (n * src.batch_stride + top * src.stride + left * src.step)
                for channel in range(0, w.channels, WIDTH):
                    c = min(channel, w.channels - WIDTH)
                    for i in range(PIXELS):
                        totals[i] = start
                    for row in range(first, last):
                        for tap in range(w.across.size):
                            column = left + tap * w.across.dilation
                            at = corner + (row * w.down.dilation * src.stride + tap * w.across.dilation * src.step + c)
                            weight = (
                                load(weights, (row * w.across.size + tap) * w.pitch + c, WIDTH) if WEIGHTED else start
                            )
                            if column >= 0 and column + (PIXELS - 1) * w.across.stride < src.width:
                                for i in range(PIXELS):
                                    totals[i] = combine(totals[i], load(at, i * step, WIDTH), weight)
                                continue
                            for i in range(PIXELS):
                                if 0 <= column + i * w.across.stride < src.width:
                                    totals[i] = combine(totals[i], load(at, i * step, WIDTH), weight)
                    for i in range(PIXELS):
                        done[i] = totals[i]
                    for i in range(x, min(x + PIXELS, out.width)):
                        v = done[i - x]
                        if MEAN:
                            v = v * (w.down.factors[y] * w.across.factors[i])
                        if WEIGHTED:
                            v = muladd(v, load(ending.scale, c, WIDTH), load(ending.bias, c, WIDTH))
                            if ending.has_residual:
                                v = v + load(addend, i * residual.step + c, WIDTH)
                            v = activate(v, ending)
                        prefetch(to, (i + PIXELS) * out.step + c)
                        store(to, i * out.step + c, v)

    return slide
