"""Lays out depthwise convolution and pooling."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...cpu_variants import windows as cpu
from ..layouts import arranged, channels_last
from .layer import Work, cpu_maps, opencl_maps
from .packing import packed, rounded_up
from .sliding import Slide


def slide(build: Any, kind: str, work: Work, axes: Sequence[Slide], factors: Sequence[np.ndarray] = ()) -> None:
    """`kind` is "weighted", "max", or "mean" with the `factors` of each axis. The result has its channels last."""
    src, weights, residual, out, ending = work
    (batch, channels, height, width), taps = out.shape, math.prod(s.size for s in axes)
    tables = [build.table(each, "float32") for each in factors] or [out, out]
    down, across = (cpu.Axis(s.size, s.stride, s.dilation, s.before, table) for s, table in zip(axes, tables))
    if build.hook == "on_opencl":
        defines = {"WEIGHTED": kind == "weighted", "MEAN": kind == "mean"}
        build.launch(
            build.kernel(("functions.cl", "layer.cl", "windows.cl"), "slide", defines),
            *((channels * width, height, batch), 8 * taps + 32),
            *map(opencl_maps, (src, residual, out)),
            *(arranged(build, weights) if kind == "weighted" else out, down, across, channels, ending),
        )
        return
    lanes, src = build.variant.lanes, arranged(build, src, 1, channels_last(4))
    if kind == "weighted":
        offsets = [
            y * weights.strides[3] + x * weights.strides[4] for y in range(down.size) for x in range(across.size)
        ]
        weights = packed(build, weights.permuted((1, 0, 2, 3, 4)), offsets, whole=True)
    tile = lanes if lanes == 4 else 16
    tile = tile if channels >= tile else 1
    name = ("conv_depthwise" if kind == "weighted" else f"pool_{kind}") + "_short" * (tile == 1)
    build.run(
        build.kernel(name, cpu.window_kernel(kind, tile), (cpu.PIXELS, tile)),
        *(batch * height, width * channels * (taps + 8) / (4 * min(tile, lanes))),
        *(cpu_maps(src), weights, cpu_maps(residual), cpu_maps(out)),
        *(cpu.Window(down, across, channels, rounded_up(channels, lanes)), ending),
    )
