"""Lowers pooling and depthwise convolution on OpenCL and GLES."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from ..._runtimes.gpu.builder import DeviceBuilder
from ..._runtimes.opencl.addressing import Divisor, fits_int32, is_vec4_aligned
from ...cpu_variants.nn.pool import AxisParams, PoolKind
from ._conv_gpu import pack_weights
from .operands import ConvOperands, opencl_feature_map

if TYPE_CHECKING:
    from ..._runtimes.gles.builder import GlesBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder

# These are for one pixel's four channels.
_TAP_OPERATIONS = 16
_EPILOGUE_OPERATIONS = 64


def _with_packed_weights(build: DeviceBuilder, kind: PoolKind, operands: ConvOperands) -> ConvOperands:
    """Returns the operands with weights of [tap][channel]. A pooling has none, so its output stands in for them."""
    if kind != "weighted":
        return operands._replace(weights=operands.out)
    return operands._replace(weights=pack_weights(build, operands.weights.permuted((1, 0, 2, 3, 4))))


def pool_on_opencl(build: OpenCLBuilder, kind: PoolKind, operands: ConvOperands, y: AxisParams, x: AxisParams) -> None:
    src, weights, residual, out, epilogue = _with_packed_weights(build, kind, operands)
    batch, channels, height, width = out.shape
    y_window, x_window = ((axis.size, axis.stride, axis.dilation) for axis in (y, x))
    has_usual_window = y_window == x_window and y.size in (2, 3, 5, 7) and y.stride <= 2 and y.dilation == 1

    # A setting is the number of rows for a work item of the vectorised variant, or 0 for the portable one.
    vectorized = []
    if operands.has_vec4_epilogue and is_vec4_aligned(1, src):
        vectorized = [(2,), (4,), (1,)] if has_usual_window else [(1,)]
    (setting,) = build.choose_vectorized("slide", (kind, out.shape, y_window, x_window), src.size, vectorized, (0,))
    is_vectorized = setting > 0
    rows = max(setting, 1)

    defines: dict[str, int] = {
        "WEIGHTED": kind == "weighted",
        "MEAN": kind == "mean",
        "ROWS": rows,
        "OUT_WIDE": is_vectorized,
    }
    defines |= {"SIZE": y.size, "STRIDE": y.stride} if is_vectorized and has_usual_window else {"SIZE": 0}
    defines["SMALL"] = fits_int32(src, weights, residual, out)
    kernel = build.kernel("nn/pool.cl", "slide", defines)
    vectors = math.ceil(channels / 4)
    grid = vectors * width, math.ceil(height / rows), batch
    operations = rows * (_TAP_OPERATIONS * y.size * x.size + _EPILOGUE_OPERATIONS)
    maps = tuple(opencl_feature_map(each) for each in (src, residual, out))
    build.launch(kernel, grid, operations, maps, weights, y, x, channels, Divisor.of(vectors), epilogue, packed=True)


def pool_on_gles(build: GlesBuilder, kind: PoolKind, operands: ConvOperands, y: AxisParams, x: AxisParams) -> None:
    batch, channels, height, width = operands.out.shape
    arguments = _with_packed_weights(build, kind, operands).shader_arguments()
    if kind != "weighted":  # A pooling has no epilogue, so its factors take those two bindings.
        arguments |= {"scale": y.factors, "bias": x.factors}
    y_axis, x_axis = ((axis.size, axis.stride, axis.dilation, axis.before) for axis in (y, x))
    defines = {"WEIGHTED": kind == "weighted", "MEAN": kind == "mean"}
    grid = channels, batch * height * width, 1
    build.dispatch("nn/pool.glsl", defines, grid, y.size * (x.size + 1), **arguments, y_axis=y_axis, x_axis=x_axis)
