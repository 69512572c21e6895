"""Depthwise convolution on NHWC maps, for the usual square windows and epilogues. pool.py has the general case.

A work item is one output row. One register of channels walks along it, with its weights in registers. Each source
column is loaded once, and added to the accumulators of all the outputs whose windows hold it. Rows outside the source
read zeros.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

from numpy import float32

from ..runtime.atomics import flush_denormals, keep_denormals
from ..simd.math import hard_swish
from ..simd.ops import Buffer, Pointer, Vector, load, muladd, prefetch, registers, splat, store
from .epilogue import Epilogue, FeatureMap, clamp
from .pool import WindowParams


class _RowState(NamedTuple):
    """The state of one register of channels as it walks along a row."""

    corner: Buffer  # of the first window, which may be outside the source
    top: int
    zeros: Buffer
    taps: Buffer
    accumulators: Buffer  # of the outputs that are in progress, the newest first


@functools.cache
def depthwise_kernel(LANES: int, SIZE: int, STRIDE: int, is_hard_swish: bool) -> Callable[..., None]:
    ACCUMULATORS = -(-SIZE // STRIDE)  # the outputs that are in progress at once
    TAPS = SIZE * SIZE
    activate: Callable[[Vector, Epilogue], Vector] = (lambda v, epilogue: hard_swish(v)) if is_hard_swish else clamp

    def add_column(src: FeatureMap, state: _RowState, column: int, phase: int) -> None:
        prefetch(state.corner, (SIZE - 1) * src.y_stride + column * src.x_stride + 16)
        for row in range(SIZE):
            is_inside = (state.top + row >= 0) & (state.top + row < src.height)
            v = load(
                state.corner + row * src.y_stride if is_inside else state.zeros,
                column * (src.x_stride * is_inside),
                LANES,
            )
            for age in range(ACCUMULATORS):
                if age * STRIDE + phase < SIZE:
                    state.accumulators[age] = muladd(
                        v, state.taps[row * SIZE + age * STRIDE + phase], state.accumulators[age]
                    )

    def advance(src: FeatureMap, state: _RowState, x: int, before: int, is_near_edge: bool) -> Vector:
        """Adds the last columns of output x, and returns its sum."""
        for phase in range(STRIDE):
            column = (x + ACCUMULATORS - 1) * STRIDE + phase
            if not is_near_edge or 0 <= column - before < src.width:
                add_column(src, state, column, phase)
        total = state.accumulators[ACCUMULATORS - 1]
        for age in range(ACCUMULATORS - 1, 0, -1):
            state.accumulators[age] = state.accumulators[age - 1]
        state.accumulators[0] = splat(0, float32, LANES)
        return total

    def depthwise(
        begin: int,
        end: int,
        src: FeatureMap,
        weights: Pointer,
        out: FeatureMap,
        window: WindowParams,
        epilogue: Epilogue,
        zeros: Pointer,
    ) -> None:
        zero, before = splat(0, float32, LANES), window.x.before
        accumulators, taps = registers(zero, ACCUMULATORS), registers(zero, TAPS)
        # From `first` to `last`, every new column is inside.
        first = min(max(-(-before // STRIDE) + 1 - ACCUMULATORS, 0), out.width)
        last = max(min((src.width + before) // STRIDE + 1 - ACCUMULATORS, out.width), first)
        flush_denormals()
        for item in range(begin, end):
            n, y = item // out.height, item % out.height
            top = y * window.y.stride - window.y.before
            for channel in range(0, window.channels, LANES):
                c = min(channel, window.channels - LANES)
                corner = src.data + (n * src.batch_stride + top * src.y_stride - before * src.x_stride + c)
                state = _RowState(corner, top, zeros, taps, accumulators)
                dst = out.data + (n * out.batch_stride + y * out.y_stride + c)
                scale, bias = load(epilogue.scale, c, LANES), load(epilogue.bias, c, LANES)
                for tap in range(TAPS):
                    taps[tap] = load(weights, tap * window.tap_stride + c, LANES)
                for age in range(ACCUMULATORS):
                    accumulators[age] = zero
                for x in range(1 - ACCUMULATORS, first):
                    total = advance(src, state, x, before, True)
                    if x >= 0:
                        store(dst, x * out.x_stride, activate(muladd(total, scale, bias), epilogue))
                for x in range(first, last):
                    total = advance(src, state, x, before, False)
                    store(dst, x * out.x_stride, activate(muladd(total, scale, bias), epilogue))
                for x in range(last, out.width):
                    total = advance(src, state, x, before, True)
                    store(dst, x * out.x_stride, activate(muladd(total, scale, bias), epilogue))
        keep_denormals()

    return depthwise
