"""Lowers pooling and depthwise convolution on the CPU."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..._base import symbolic
from ..._runtimes.operand import Operand
from ...cpu_variants.common.activation_kinds import CLAMP, HARD_SWISH
from ...cpu_variants.linalg.microkernel_f32 import microkernel_f32
from ...cpu_variants.nn.conv_depthwise import depthwise_kernel
from ...cpu_variants.nn.pool import PIXELS, AxisParams, PoolKind, WindowParams, pool_kernel
from ...cpu_variants.nn.pool_planar import BAND_ROWS, Lines, Planes, planar_kernel
from ..common.layout import channels_last, ensure_layout
from ..linalg.blocking import round_up
from ._pack_cpu import pack_weights
from .operands import ConvOperands, cpu_feature_map
from .window import WindowAxis

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder

_EPILOGUE_TAPS = 8  # an epilogue takes about as long as this many taps
_PLANAR_TAP_NS = 0.8  # Its loads are not aligned.
_MIN_PLANAR_WIDTH, _MAX_PLANAR_SIZE = 12, 7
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


def suits_planar_kernel(build: CpuBuilder, out: Operand, src: Operand, axes: Sequence[WindowAxis]) -> bool:
    """Whether both maps have dense rows, so that turning them to channels last would cost more than the window."""
    if src.dtype.name != "float32" or out.strides[3] != 1 or src.strides[3] != 1 or out.shape[3] < _MIN_PLANAR_WIDTH:
        return False
    return all(
        axis.dilation == 1 and axis.stride <= 2 and axis.size <= _MAX_PLANAR_SIZE and axis.before <= _MAX_PLANAR_SIZE
        for axis in axes
    )


def pool_planes_on_cpu(build: CpuBuilder, kind: PoolKind, operands: ConvOperands, y: AxisParams, x: AxisParams) -> None:
    src, weights, _, out, epilogue = operands
    batch, channels, height, width = out.shape
    lanes, stride = build.variant.lanes, symbolic.pin(x.stride)
    pitch = round_up(symbolic.maximum(round_up(width, lanes) * stride + x.size, x.before + src.shape[3]), lanes)
    count = (BAND_ROWS - 1) * y.stride + y.size
    lines = Lines(build.scratch(count * pitch, "float32"), count, pitch)
    weights = ensure_layout(build, weights) if kind == "weighted" else weights
    src_planes, out_planes = (Planes(each, *each.strides[:3], *each.shape[1:]) for each in (src, out))
    # Unrolling can slow a maximum, or a window with a stride.
    unrolls = bool(kind != "max" and stride == 1 and y.size == 3 and x.size == 3)
    name = f"planar_{kind}_3x3" if unrolls else f"planar_{kind}_{stride}"
    kernel = build.kernel(name, planar_kernel(kind, lanes, stride, unrolls), (BAND_ROWS, lanes))
    ns_per_band = BAND_ROWS * round_up(width, lanes) / lanes * (y.size * x.size + _EPILOGUE_TAPS) * _PLANAR_TAP_NS
    bands = batch * channels * -(-height // BAND_ROWS)
    build.run(kernel, bands, ns_per_band, src_planes, weights, out_planes, y, x, lines, epilogue)
