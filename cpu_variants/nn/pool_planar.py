"""Pooling and depthwise convolution from NCHW maps to NCHW maps, which saves turning both to channels last.

A work item is a band of one plane's output rows. Its source is copied into padded lines, so that no tap needs a check.
A tile is `_TILE_ROWS` rows by one vector.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

from numpy import float32

from ..runtime.atomics import flush_denormals, keep_denormals
from ..simd.math import INFINITY
from ..simd.memory import make_copy
from ..simd.ops import (
    Buffer,
    Pattern,
    Pointer,
    load,
    load_first,
    muladd,
    prefetch,
    registers,
    shuffle,
    splat,
    store,
    store_first,
)
from .epilogue import Epilogue, activate
from .pool import COMBINE, AxisParams, PoolKind

BAND_ROWS = 16
_TILE_ROWS = 4


class Planes(NamedTuple):
    """An NCHW tensor whose rows are dense."""

    data: Buffer
    batch_stride: int
    channel_stride: int
    y_stride: int
    channels: int
    height: int
    width: int


class Lines(NamedTuple):
    """Scratch for the padded source rows of a band. The pitch is a whole number of vectors."""

    data: Buffer
    height: int
    pitch: int


@functools.cache
def planar_kernel(kind: PoolKind, LANES: int, STRIDE: int, IS_3X3: bool) -> Callable[..., None]:
    """`STRIDE` is the horizontal one. The weights are dense, as [channel][row][column].

    With `IS_3X3` the loops over the window are unrolled, since they are too short to pay for their own control.
    """
    combine, copy = COMBINE[kind], make_copy(LANES)
    WEIGHTED, MEAN = kind == "weighted", kind == "mean"
    PADDING = -INFINITY if kind == "max" else 0.0
    SPAN, EVERY_STRIDE = LANES * STRIDE, Pattern(range(0, LANES * STRIDE, STRIDE))

    def planar(
        begin: int,
        end: int,
        src: Planes,
        weights: Pointer,
        out: Planes,
        down: AxisParams,
        across: AxisParams,
        lines: Lines,
        epilogue: Epilogue,
    ) -> None:
        padding = splat(PADDING, float32, LANES)
        totals = registers(padding, _TILE_ROWS)
        bands, step = (out.height + BAND_ROWS - 1) // BAND_ROWS, down.stride * lines.pitch
        window_height, window_width = 3 if IS_3X3 else down.size, 3 if IS_3X3 else across.size
        for i in range(0, lines.height * lines.pitch, LANES):
            store(lines.data, i, padding)
        if WEIGHTED:
            flush_denormals()
        for item in range(begin, end):
            n, c, top = item // bands // out.channels, item // bands % out.channels, item % bands * BAND_ROWS
            rows = min(out.height - top, BAND_ROWS)
            for k in range(lines.height - (BAND_ROWS - rows) * down.stride):
                line, y = lines.data + k * lines.pitch, top * down.stride - down.before + k
                if 0 <= y < src.height:
                    row = src.data + (n * src.batch_stride + c * src.channel_stride + y * src.y_stride)
                    copy(line + across.before, row, 4 * src.width)
                else:
                    for i in range(0, lines.pitch, LANES):
                        store(line, i, padding)
            next_row = min((top + BAND_ROWS) * down.stride, src.height)
            next_source = src.data + (n * src.batch_stride + c * src.channel_stride + next_row * src.y_stride)
            for first in range(0, rows, _TILE_ROWS):
                for x in range(0, out.width, LANES):
                    for r in range(_TILE_ROWS):
                        totals[r] = padding
                    for i in range(window_height):
                        for j in range(window_width):
                            tap = lines.data + (first * step + i * lines.pitch + x * STRIDE + j)
                            weight = padding
                            if WEIGHTED:
                                weight = splat(weights[(c * window_height + i) * window_width + j], float32, LANES)
                            for r in range(_TILE_ROWS):
                                totals[r] = combine(totals[r], shuffle(load(tap, r * step, SPAN), EVERY_STRIDE), weight)
                    for r in range(_TILE_ROWS):
                        if first + r < rows:
                            v, y = totals[r], top + first + r
                            if MEAN:
                                v = v * (load_first(across.factors, x, out.width - x, LANES) * down.factors[y])
                            if WEIGHTED:
                                scale, bias = splat(epilogue.scale[c], float32, LANES), epilogue.bias[c]
                                v = activate(muladd(v, scale, splat(bias, float32, LANES)), epilogue)
                            for k in range(STRIDE * STRIDE):
                                prefetch(next_source, ((first + r) * out.width + x) * STRIDE * STRIDE + k * LANES)
                            dst = out.data + (n * out.batch_stride + c * out.channel_stride + y * out.y_stride)
                            prefetch(dst, 2 * _TILE_ROWS * out.y_stride + x)
                            store_first(dst, x, out.width - x, v)
        if WEIGHTED:
            keep_denormals()

    return planar
