"""Lowers pooling and depthwise convolution on the CPU."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..._base import symbolic
from ...cpu_variants.common.activation_kinds import CLAMP, HARD_SWISH
from ...cpu_variants.linalg.microkernel_f32 import microkernel_f32
from ...cpu_variants.nn.conv_depthwise import depthwise_kernel
from ...cpu_variants.nn.pool import PIXELS, AxisParams, PoolKind, WindowParams, pool_kernel
from ..common.layout import channels_last, ensure_layout
from ..linalg.blocking import round_up
from ._pack_cpu import pack_weights
from .operands import ConvOperands, cpu_feature_map

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder

_EPILOGUE_TAPS = 8  # an epilogue takes about as long as this many taps
_TAPS_PER_NANOSECOND = 4  # of whole registers


def takes_bytes(build: CpuBuilder, channels: int) -> bool:
    """Whether a maximum of 8-bit maps can be taken as they are, which needs a register's worth of channels."""
    return channels >= 4 * build.variant.lanes


def pool_on_cpu(build: CpuBuilder, kind: PoolKind, operands: ConvOperands, y: AxisParams, x: AxisParams) -> None:
    src, weights, residual, out, epilogue = operands
    batch, channels, height, width = out.shape
    lanes = build.variant.lanes
    src = ensure_layout(build, src, 1, channels_last(4))
    if kind == "weighted":
        taps = operands.tap_offsets(range(y.size), range(x.size))
        groups_as_outputs = weights.permuted((1, 0, 2, 3, 4))
        weights = pack_weights(
            build, microkernel_f32(build.variant.lanes, build.variant.gemm), groups_as_outputs, taps, single_panel=True
        )
    window = WindowParams(y, x, channels, round_up(channels, lanes))
    src_map, out_map = cpu_feature_map(src), cpu_feature_map(out)
    rows = batch * height
    ns_per_row = width * channels * (y.size * x.size + _EPILOGUE_TAPS) / (_TAPS_PER_NANOSECOND * lanes)

    has_usual_window = y.size == x.size and y.size in (3, 5, 7) and y.dilation == x.dilation == 1 and x.stride <= 2
    has_simple_epilogue = epilogue.activation in (CLAMP, HARD_SWISH) and not epilogue.has_residual
    if kind == "weighted" and has_usual_window and has_simple_epilogue and channels >= lanes:
        function = depthwise_kernel(lanes, *symbolic.pin((y.size, x.stride)), epilogue.activation == HARD_SWISH)
        kernel = build.kernel(f"conv_depthwise_{y.size}", function, (1, lanes))
        zeros = build.table([0] * lanes, "float32")
        build.run(kernel, rows, ns_per_row, src_map, weights, out_map, window, epilogue, zeros)
        return

    name = "conv_depthwise" if kind == "weighted" else f"pool_{kind}"
    tile_channels = 4 * lanes if src.dtype.itemsize == 1 else 4 if lanes == 4 else 16
    if channels < tile_channels:
        name += "_short"
        tile_channels = 1
    kernel = build.kernel(name, pool_kernel(kind, tile_channels, src.dtype.name), (PIXELS, tile_channels))
    build.run(kernel, rows, ns_per_row, src_map, weights, cpu_feature_map(residual), out_map, window, epilogue)
