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
from . import _conv_gpu
from ._pack_cpu import pack_weights, round_up
from ._pool_gpu import _on_gles, _on_opencl
from .operands import ConvOperands, cpu_feature_map
from .window import WindowAxis

if TYPE_CHECKING:
    pass


def slide(
    build: Any, kind: str, work: ConvOperands, axes: Sequence[WindowAxis], factors: Sequence[np.ndarray] = ()
) -> None:
    """`kind` is "weighted", "max", or "mean" with the `factors` of each axis. The result has its channels last."""
    src, weights, residual, out, ending = work
    (batch, channels, height, width), taps = out.shape, math.prod(s.size for s in axes)
    tables = [build.table(each, "float32") for each in factors] or [out, out]
    down, across = (cpu.AxisParams(s.size, s.stride, s.dilation, s.before, table) for s, table in zip(axes, tables))
    if build.hook != "on_cpu":
        work = work._replace(
            weights=_conv_gpu.pack_weights(build, weights.permuted((1, 0, 2, 3, 4))) if kind == "weighted" else out
        )
        (_on_gles if build.hook == "on_gles" else _on_opencl)(build, kind, work, down, across)
        return
    lanes, src = build.variant.lanes, ensure_layout(build, src, 1, channels_last(4))
    if kind == "weighted":
        offsets = work.weight_offsets(range(down.size), range(across.size))
        weights = pack_weights(build, weights.permuted((1, 0, 2, 3, 4)), offsets, whole=True)
    window = cpu.WindowParams(down, across, channels, round_up(channels, lanes))
    items, nanoseconds = batch * height, width * channels * (taps + 8) / (4 * lanes)
    is_usual = down.size == across.size in (3, 5) and down.dilation == across.dilation == 1 and across.stride <= 2
    ends_simply = ending.curve in (NONE, HARD_SWISH) and not ending.has_residual
    if kind == "weighted" and is_usual and ends_simply and channels >= lanes:
        function = depthwise_kernel(lanes, down.size, across.stride, ending.curve == HARD_SWISH)
        kernel, zeros = (
            build.kernel(f"conv_depthwise_{down.size}", function, (1, lanes)),
            build.table([0] * lanes, "float32"),
        )
        build.run(
            kernel, items, nanoseconds, cpu_feature_map(src), weights, cpu_feature_map(out), window, ending, zeros
        )
        return
    tile = lanes if lanes == 4 else 16
    tile = tile if channels >= tile else 1
    name = ("conv_depthwise" if kind == "weighted" else f"pool_{kind}") + "_short" * (tile == 1)
    kernel = build.kernel(name, cpu.pool_kernel(kind, tile), (cpu.PIXELS, tile))
    build.run(
        kernel,
        items,
        nanoseconds,
        cpu_feature_map(src),
        weights,
        cpu_feature_map(residual),
        cpu_feature_map(out),
        window,
        ending,
    )
