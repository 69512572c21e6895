"""Depthwise convolution for the usual square windows and endings. `windows.py` has the others. Channels are last.

A work item is one output row. One register of channels walks along it, with its weights at hand. Each source column is
loaded once, and added to all the sums that are open. Rows outside the source read zeros.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

from numpy import float32

from ..simd.math import hard_swish
from ..simd.ops import Buffer, Pointer, Vector, load, muladd, prefetch, registers, splat, store
from .epilogue import Epilogue, FeatureMap, clamp
from .pool import WindowParams


class _Walk(NamedTuple):
    corner: Buffer  # of the first window, which may be outside
    top: int
    zeros: Buffer
    taps: Buffer
    totals: Buffer


@functools.cache
def depthwise_kernel(LANES: int, SIZE: int, STRIDE: int, is_hard_swish: bool) -> Callable[..., None]:
    OPEN, TAPS = -(-SIZE // STRIDE), SIZE * SIZE
    activated: Callable[[Vector, Epilogue], Vector] = (lambda v, ending: hard_swish(v)) if is_hard_swish else clamp

    def add_column(src: FeatureMap, walk: _Walk, column: int, phase: int) -> None:
        prefetch(walk.corner, (SIZE - 1) * src.stride + column * src.step + 16)
        for row in range(SIZE):
            is_inside = (walk.top + row >= 0) & (walk.top + row < src.height)
            v = load(
                walk.corner + row * src.stride if is_inside else walk.zeros, column * (src.step * is_inside), LANES
            )
            for age in range(OPEN):
                if age * STRIDE + phase < SIZE:
                    walk.totals[age] = muladd(v, walk.taps[row * SIZE + age * STRIDE + phase], walk.totals[age])

    def advance(src: FeatureMap, walk: _Walk, x: int, before: int, is_near_edge: bool) -> Vector:
        """Adds the last columns of result x, and returns it."""
        for phase in range(STRIDE):
            column = (x + OPEN - 1) * STRIDE + phase
            if not is_near_edge or 0 <= column - before < src.width:
                add_column(src, walk, column, phase)
        done = walk.totals[OPEN - 1]
        for age in range(OPEN - 1, 0, -1):
            walk.totals[age] = walk.totals[age - 1]
        walk.totals[0] = splat(0, float32, LANES)
        return done

    def depthwise(
        begin: int,
        end: int,
        src: FeatureMap,
        weights: Pointer,
        out: FeatureMap,
        w: WindowParams,
        ending: Epilogue,
        zeros: Pointer,
    ) -> None:
        zero, before = splat(0, float32, LANES), w.across.before
        totals, taps = registers(zero, OPEN), registers(zero, TAPS)
        # From `first` to `last`, every new column is inside.
        first = min(max(-(-before // STRIDE) + 1 - OPEN, 0), out.width)
        last = max(min((src.width + before) // STRIDE + 1 - OPEN, out.width), first)
        for item in range(begin, end):
            n, y = item // out.height, item % out.height
            top = y * w.down.stride - w.down.before
            for channel in range(0, w.channels, LANES):
                c = min(channel, w.channels - LANES)
                corner = src.data + (n * src.batch_stride + top * src.stride - before * src.step + c)
                walk, to = (
                    _Walk(corner, top, zeros, taps, totals),
                    out.data + (n * out.batch_stride + y * out.stride + c),
                )
                scale, bias = load(ending.scale, c, LANES), load(ending.bias, c, LANES)
                for tap in range(TAPS):
                    taps[tap] = load(weights, tap * w.pitch + c, LANES)
                for age in range(OPEN):
                    totals[age] = zero
                for x in range(1 - OPEN, first):
                    done = advance(src, walk, x, before, True)
                    if x >= 0:
                        store(to, x * out.step, activated(muladd(done, scale, bias), ending))
                for x in range(first, last):
                    store(
                        to, x * out.step, activated(muladd(advance(src, walk, x, before, False), scale, bias), ending)
                    )
                for x in range(last, out.width):
                    store(to, x * out.step, activated(muladd(advance(src, walk, x, before, True), scale, bias), ending))

    return depthwise
