"""Lays out direct convolution, on the CPU. A transposed one is several, each filling a lattice."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.linalg.microkernel_f32 import TALL
from ...cpu_variants.nn import conv_direct as cpu
from ..common.layout import channels_last, ensure_layout
from . import _conv_gpu
from ._pack_cpu import pack_weights, round_up
from .operands import ConvOperands, Taps, cpu_feature_map

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder

_CHUNK = 512  # the most steps of depth at a time


def choose_block(
    rows: int, columns: int, most: tuple[int, int], units: tuple[int, int], threads: int, cost: Callable[..., float]
) -> tuple[int, int]:
    """The rows and columns of a work item, such that the busiest thread finishes first."""

    def sizes(count: int, limit: int, unit: int) -> set[int]:
        fewest = math.ceil(count / max(limit // unit * unit, unit))
        return {round_up(math.ceil(count / parts), unit) for parts in range(fewest, fewest + min(4 * threads - 3, 32))}

    def finish(block: tuple[int, int]) -> float:
        items = math.ceil(rows / block[0]) * math.ceil(columns / block[1])
        waiting = 0.25 * (threads > 1)  # threads never run quite alike, so smaller items end closer together
        return (math.ceil(items / threads) + waiting) * cost(*block)

    heights, widths = map(sizes, (rows, columns), most, units)
    return min(sorted(itertools.product(heights, widths), reverse=True), key=finish)


def _margins(length: int, phases: Sequence[Taps]) -> tuple[int, int]:
    ends = [(min(t.offsets), (len(t.outputs) - 1) * t.stride + max(t.offsets)) for t in phases if t.offsets]
    return max([0, *(-low for low, _ in ends)]), max([0, *(high + 1 - length for _, high in ends)])


def _padded(build: CpuBuilder, src: Operand, down: Sequence[Taps], across: Sequence[Taps]) -> Operand:
    """The source with its channels side by side, and zeros wherever a tap reaches outside it."""
    (batch, channels, height, width), order = src.shape, channels_last(4)
    (top, bottom), (left, right) = _margins(height, down), _margins(width, across)
    is_planar = channels == 3 and src.strides[3] == 1 and src.strides[1] not in (0, 1)
    src = src if is_planar else ensure_layout(build, src, 1, order)
    if not (channels and (is_planar or top or bottom or left or right)):
        return src
    out = build.temporary(Spec((batch, channels, top + height + bottom, left + width + right), "float32")).with_order(
        order
    )
    build.run(
        build.kernel("pad_maps", cpu.padding_kernel(build.variant.lanes), (build.variant.lanes,)),
        *(batch * out.shape[2], out.strides[2] / 4),
        *(cpu_feature_map(src), src.strides[1] * is_planar, top, left, cpu_feature_map(out)),
    )
    return out.cropped([range(batch), range(channels), range(top, top + height), range(left, left + width)])


def _runs(offsets: Sequence[int], channels: int, chunk: int) -> tuple[list[list[int]], list[tuple[int, int]]]:
    """Taps that lie end to end make one run, and a run is cut where a chunk ends."""
    runs: list[list[int]] = []
    chunks, done = [(0, 0)], 0
    for offset in offsets:
        end = offset + channels
        while offset < end:
            if done - chunks[-1][1] == chunk:
                chunks.append((len(runs), done))
            length = min(end - offset, chunks[-1][1] + chunk - done)
            if len(runs) > chunks[-1][0] and sum(runs[-1]) == offset:
                runs[-1][1] += length
            else:
                runs.append([offset, length])
            offset, done = offset + length, done + length
    return runs or [[0, 0]], [*chunks, (len(runs), done)]


def _phase_on_cpu(build: CpuBuilder, work: ConvOperands, down: Taps, across: Taps) -> None:
    (src, weights, residual, out, ending), lanes, tiling = work, build.variant.lanes, build.variant.gemm
    (groups, outputs, channels), pixels = weights.shape[:3], out.size // out.shape[1]
    offsets = [y * src.strides[2] + x * src.strides[3] for y in down.offsets for x in across.offsets]
    depth, width = len(offsets) * channels, tiling.vectors * lanes
    chunk = round_up(math.ceil(depth / max(math.ceil(depth / _CHUNK), 1)), 16) or 1
    runs, chunks = _runs(offsets, channels, chunk)
    # A block of the source, and the sums that wait between chunks, share the room that gemm gives its packed block.
    room = tiling.depth * tiling.columns
    rows = min(room // max(chunk, 64), 200) if depth * outputs > room // 8 else 24
    most = rows, room // min(rows, pixels) // 2 if len(chunks) > 2 else outputs + width
    # Splitting the pixels is favoured: it leaves each thread with the part of the map that it made in the last layer.
    threads = -(-build.threads // groups)
    block = choose_block(pixels, outputs, most, (TALL, width), threads, lambda m, n: (m + 6) * (n + 48))
    origins = src._replace(
        shape=out.shape, strides=tuple(np.multiply(src.strides, (1, 1, down.stride, across.stride)).tolist())
    )
    panels = pack_weights(build, weights, work.weight_offsets(down.indices, across.indices))
    name = "pointwise" if len(offsets) == 1 else "direct"
    build.run(
        build.kernel(f"conv_{name}", cpu.convolution_kernel(lanes, tiling.vectors), (TALL, width)),
        groups * math.ceil(pixels / block[0]) * math.ceil(outputs / block[1]),
        (block[0] + 8) * block[1] * (depth + 8) / (5 * lanes),
        *(cpu_feature_map(origins), panels, cpu_feature_map(residual), cpu_feature_map(out)),
        cpu.ConvParams(
            pixels, channels, outputs, depth, *block, build.table(runs), build.table(chunks), len(chunks) - 1
        ),
        ending,
        cpu.PixelOffsets(*(build.scratch(block[0] + cpu.SPARE_OFFSETS, "int64") for _ in range(3))),
        build.scratch(math.prod(block) if len(chunks) > 2 else TALL * width, "float32"),
    )


def convolve(build: Any, work: ConvOperands, down: Sequence[Taps], across: Sequence[Taps]) -> None:
    if build.hook != "on_cpu":
        _conv_gpu.convolve(build, work, down, across)
        return
    work = work._replace(src=_padded(build, work.src, down, across))
    for phase in itertools.product(down, across):
        _phase_on_cpu(build, work.part(*phase), *phase)
