"""Lowers depthwise convolution and pooling on OpenCL and GLES."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..._runtimes.opencl.addressing import Divisor, fits_int32, is_vec4_aligned
from ...cpu_variants.nn import pool as cpu
from .operands import ConvOperands, opencl_feature_map

if TYPE_CHECKING:
    from ..._runtimes.gles.builder import GlesBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder


def _on_opencl(
    build: OpenCLBuilder, kind: str, work: ConvOperands, down: cpu.AxisParams, across: cpu.AxisParams
) -> None:
    (src, weights, residual, out, ending), (batch, channels, height, width) = work, work.out.shape
    is_usual = down[:3] == across[:3] and down.size in (2, 3, 5, 7) and down.stride <= 2 and down.dilation == 1
    wide = [(rows,) for rows in ((2, 4, 1) if is_usual else (1,)) if work.ends_in_fours and is_vec4_aligned(1, src)]
    (rows,) = build.choose_vectorized("slide", (kind, out.shape, down[:3], across[:3]), src.size, wide, (0,))
    defines: dict[str, Any] = {
        "WEIGHTED": kind == "weighted",
        "MEAN": kind == "mean",
        "ROWS": rows or 1,
        "OUT_WIDE": rows > 0,
    }
    defines |= {"SIZE": down.size, "STRIDE": down.stride} if rows and is_usual else {"SIZE": 0}
    fours = -(-channels // 4)
    build.launch(
        build.kernel("nn/pool.cl", "slide", defines | {"SMALL": fits_int32(src, weights, residual, out)}),
        *((fours * width, -(-height // (rows or 1)), batch), (rows or 1) * (16 * down.size * across.size + 64)),
        *(*map(opencl_feature_map, (src, residual, out)), weights, down, across, channels, Divisor.of(fours), ending),
    )


def _on_gles(build: GlesBuilder, kind: str, work: ConvOperands, down: cpu.AxisParams, across: cpu.AxisParams) -> None:
    (batch, channels, height, width), arguments = work.out.shape, work.shader_arguments()
    if kind != "weighted":  # these take the places of an ending
        arguments |= {"scale": down[-1], "bias": across[-1]}
    build.dispatch(
        "nn/pool.glsl",
        {"WEIGHTED": kind == "weighted", "MEAN": kind == "mean"},
        *((channels, batch * height * width, 1), down.size * (across.size + 1)),
        **arguments | {"down": down[:4], "across": across[:4]},
    )
