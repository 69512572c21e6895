"""Lays out depthwise convolution and pooling."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ...cpu_variants.nn import pool as cpu
from ...cpu_variants.nn.conv_depthwise import depthwise_kernel
from ...cpu_variants.nn.epilogue import HARD_SWISH, NONE
from ..common.layout import channels_last, ensure_layout
from ._conv_gpu import by_tap
from ._pack_cpu import packed, rounded_up
from ._pool_gpu import _on_gles, _on_opencl
from .operands import Work, cpu_maps
from .window import Slide

if TYPE_CHECKING:
    pass


def slide(build: Any, kind: str, work: Work, axes: Sequence[Slide], factors: Sequence[np.ndarray] = ()) -> None:
    """`kind` is "weighted", "max", or "mean" with the `factors` of each axis. The result has its channels last."""
    src, weights, residual, out, ending = work
    (batch, channels, height, width), taps = out.shape, math.prod(s.size for s in axes)
    tables = [build.table(each, "float32") for each in factors] or [out, out]
    down, across = (cpu.Axis(s.size, s.stride, s.dilation, s.before, table) for s, table in zip(axes, tables))
    if build.hook != "on_cpu":
        work = work._replace(weights=by_tap(build, weights.permuted((1, 0, 2, 3, 4))) if kind == "weighted" else out)
        (_on_gles if build.hook == "on_gles" else _on_opencl)(build, kind, work, down, across)
        return
    lanes, src = build.variant.lanes, ensure_layout(build, src, 1, channels_last(4))
    if kind == "weighted":
        offsets = work.weight_offsets(range(down.size), range(across.size))
        weights = packed(build, weights.permuted((1, 0, 2, 3, 4)), offsets, whole=True)
    window = cpu.Window(down, across, channels, rounded_up(channels, lanes))
    items, nanoseconds = batch * height, width * channels * (taps + 8) / (4 * lanes)
    is_usual = down.size == across.size in (3, 5) and down.dilation == across.dilation == 1 and across.stride <= 2
    ends_simply = ending.curve in (NONE, HARD_SWISH) and not ending.has_residual
    if kind == "weighted" and is_usual and ends_simply and channels >= lanes:
        function = depthwise_kernel(lanes, down.size, across.stride, ending.curve == HARD_SWISH)
        kernel, zeros = (
            build.kernel(f"conv_depthwise_{down.size}", function, (1, lanes)),
            build.table([0] * lanes, "float32"),
        )
        build.run(kernel, items, nanoseconds, cpu_maps(src), weights, cpu_maps(out), window, ending, zeros)
        return
    tile = lanes if lanes == 4 else 16
    tile = tile if channels >= tile else 1
    name = ("conv_depthwise" if kind == "weighted" else f"pool_{kind}") + "_short" * (tile == 1)
    kernel = build.kernel(name, cpu.window_kernel(kind, tile), (cpu.PIXELS, tile))
    build.run(kernel, items, nanoseconds, cpu_maps(src), weights, cpu_maps(residual), cpu_maps(out), window, ending)
