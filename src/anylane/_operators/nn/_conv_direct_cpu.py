"""Lowers direct convolution on the CPU."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..._base import symbolic
from ..._base.symbolic import span
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.linalg.microkernel import MR_MAX
from ...cpu_variants.linalg.microkernel_f32 import microkernel_f32
from ...cpu_variants.linalg.pack import CACHE_LINE
from ...cpu_variants.nn import conv_direct as cpu
from ..common.layout import channels_last, ensure_layout
from ..linalg._gemm_cpu import FMAS_PER_NANOSECOND, K_OVERHEAD
from ..linalg.blocking import choose_block, round_up
from ._conv_vector_cpu import try_vector_product
from ._pack_cpu import pack_weights
from .operands import ConvOperands, Taps, cpu_feature_map

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder

_MAX_KC = 512
_MAX_MC = 200
_MC_FOR_SMALL_WEIGHTS = 24  # weights that stay in cache need no large block of pixels to repay fetching them

# A block costs as much as if it had this many more pixels and output channels. That favours splitting the pixels,
# which leaves each thread with the part of the map that it made in the layer before.
_BLOCK_OVERHEAD_PIXELS = 6
_BLOCK_OVERHEAD_OUTPUTS = 48


def convolve(build: CpuBuilder, operands: ConvOperands, y_phases: Sequence[Taps], x_phases: Sequence[Taps]) -> None:
    operands = operands._replace(src=_pad_source(build, operands.src, y_phases, x_phases))
    for y, x in itertools.product(y_phases, x_phases):
        if not try_vector_product(build, phase := operands.phase(y, x), y, x):
            _convolve_phase(build, phase, y, x)


def _convolve_phase(build: CpuBuilder, operands: ConvOperands, y: Taps, x: Taps) -> None:
    src, weights, residual, out, epilogue = operands
    microkernel = microkernel_f32(build.variant.lanes, build.variant.gemm)
    groups, outputs, channels = weights.shape[:3]
    pixels = out.size // out.shape[1]
    batch_stride, channel_stride, y_stride, x_stride = src.strides
    tap_offsets = [dy * y_stride + dx * x_stride for dy in y.offsets for dx in x.offsets]
    k = len(tap_offsets) * channels

    k_block_count = max(math.ceil(k / _MAX_KC), 1)
    kc = round_up(math.ceil(k / k_block_count), CACHE_LINE) or 1
    runs, k_blocks = _split_into_runs(tap_offsets, channels, kc)
    has_partial_sums = len(k_blocks) > 2

    # A block of the source, and the partial sums, share the cache capacity that gemm gives to its packed block.
    capacity = build.variant.gemm.kc * build.variant.gemm.nc
    max_mc = min(capacity // max(kc, 64), _MAX_MC) if k * outputs > capacity // 8 else _MC_FOR_SMALL_WEIGHTS
    max_nc = capacity // symbolic.minimum(max_mc, pixels) // 2 if has_partial_sums else outputs + microkernel.nr
    mc, nc = choose_block(
        sizes=(pixels, outputs),
        limits=(max_mc, max_nc),
        multiples=(MR_MAX, microkernel.nr),
        threads=math.ceil(build.threads / groups),
        cost=_block_cost,
    )

    origin_strides = batch_stride, channel_stride, y_stride * y.stride, x_stride * x.stride
    window_origins = src._replace(shape=out.shape, strides=origin_strides)
    packed_weights = pack_weights(build, microkernel, weights, operands.tap_offsets(y.indices, x.indices))
    name = "conv_pointwise" if len(tap_offsets) == 1 else "conv_direct"
    work_items = groups * math.ceil(pixels / mc) * math.ceil(outputs / nc)
    pixels_with_overhead = mc + 8
    ns_per_item = pixels_with_overhead * nc * (k + K_OVERHEAD) / (FMAS_PER_NANOSECOND * microkernel.lanes)
    build.run(
        build.kernel(name, cpu.convolution_kernel(microkernel), (MR_MAX, microkernel.nr)),
        work_items,
        ns_per_item,
        cpu_feature_map(window_origins),
        packed_weights,
        cpu_feature_map(residual),
        cpu_feature_map(out),
        cpu.ConvParams(
            pixels, channels, outputs, k, mc, nc, build.table(runs), build.table(k_blocks), len(k_blocks) - 1
        ),
        epilogue,
        cpu.PixelOffsets(*(build.scratch(mc + cpu.SPARE_OFFSETS, "int64") for _ in cpu.PixelOffsets._fields)),
        build.scratch(mc * nc if has_partial_sums else MR_MAX * microkernel.nr, microkernel.accumulator_dtype),
    )


def _block_cost(mc: int, nc: int) -> float:
    return (mc + _BLOCK_OVERHEAD_PIXELS) * (nc + _BLOCK_OVERHEAD_OUTPUTS)


def _padding_needed(length: int, phases: Sequence[Taps]) -> tuple[int, int]:
    """Returns how far the taps reach before and after one axis of the source."""
    before = after = 0
    for taps in phases:
        if taps.offsets:
            last_read = (symbolic.length(taps.outputs) - 1) * taps.stride + symbolic.maximum(*taps.offsets)
            before = symbolic.maximum(before, -symbolic.minimum(*taps.offsets))
            after = symbolic.maximum(after, last_read + 1 - length)
    return before, after


def _pad_source(build: CpuBuilder, src: Operand, y_phases: Sequence[Taps], x_phases: Sequence[Taps]) -> Operand:
    """Returns the source with its channels last, as a view into a copy that has zeros wherever a tap reaches."""
    batch, channels, height, width = src.shape
    top, bottom = _padding_needed(height, y_phases)
    left, right = _padding_needed(width, x_phases)
    is_planar = channels == 3 and src.strides[3] == 1 and src.strides[1] not in (0, 1)
    if not is_planar:
        src = ensure_layout(build, src, 1, channels_last(4))
    if not (channels and (is_planar or left or right or top or bottom)):
        return src
    padded_spec = Spec((batch, channels, top + height + bottom, left + width + right), "float32")
    padded = build.temporary(padded_spec).with_order(channels_last(4))
    kernel = build.kernel("pad_maps", cpu.padding_kernel(build.variant.lanes), (build.variant.lanes,))
    rows = batch * padded.shape[2]
    ns_per_row = padded.strides[2] / 4
    plane_stride = src.strides[1] if is_planar else 0
    build.run(kernel, rows, ns_per_row, cpu_feature_map(src), plane_stride, top, left, cpu_feature_map(padded))
    return padded.cropped([span(batch), span(channels), span(top, top + height), span(left, left + width)])


def _split_into_runs(
    tap_offsets: Sequence[int], channels: int, kc: int
) -> tuple[list[list[int]], list[tuple[int, int]]]:
    """Returns the `runs` and `k_blocks` of `ConvParams`. Adjacent taps share a run, which ends with its block of K."""
    runs: list[list[int]] = []
    k_blocks = [(0, 0)]
    k = 0
    for offset in tap_offsets:
        end = offset + channels
        while offset < end:
            if k - k_blocks[-1][1] == kc:
                k_blocks.append((len(runs), k))
            first_run, first_k = k_blocks[-1]
            length = min(end - offset, first_k + kc - k)
            if len(runs) > first_run and sum(runs[-1]) == offset:
                runs[-1][1] += length
            else:
                runs.append([offset, length])
            offset += length
            k += length
    return runs or [[0, 0]], [*k_blocks, (len(runs), k)]
