"""Chooses and lays out Winograd's convolution on the CPU."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from ...cpu_variants.linalg.microkernel_f32 import TALL
from ...cpu_variants.linalg.pack import Weights
from ...cpu_variants.nn import conv_winograd as cpu
from ..common.layout import channels_last, ensure_layout
from ._conv_direct_cpu import choose_block
from ._pack_cpu import pack_weights, round_up
from .operands import ConvOperands, cpu_feature_map, winograd_tiles

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder

FEWEST_CHANNELS = 16  # a register of the widest variant

# Costs, in the time of one register's multiply-add.
_TRANSFORM = 8  # of one position, into the products or out of them
_FETCH = 1.5  # of one weight, from memory
_PACK = 16  # of one register of weights that are not constant
_TILES = 24


def choose_tile_size(build: CpuBuilder, work: ConvOperands) -> int:
    """Of a tile: 1 is direct convolution. Larger tiles multiply less, but have more weights to fetch."""
    (outputs, channels), lanes = work.weights.shape[1:3], build.variant.lanes

    def cost(side: int) -> float:
        positions, tiles = (side + 2) ** 2, winograd_tiles(work, side)[2]
        shorter, longer = sorted((tiles, _FETCH * lanes))  # fetching mostly overlaps multiplying
        per_weight = longer + shorter / 4 + _PACK * (not work.weights.constant)
        return positions * (channels * outputs * per_weight + tiles * (channels + outputs) * _TRANSFORM * (side > 1))

    return min((1, 2, 4), key=cost)


def convolve(build: CpuBuilder, work: ConvOperands, side: int, top: int, left: int) -> None:
    (outputs, channels), lanes, tiling = work.weights.shape[1:3], build.variant.lanes, build.variant.gemm
    src, width, positions = ensure_layout(build, work.src, 1, channels_last(4)), tiling.vectors * lanes, (side + 2) ** 2
    tiles, transform = winograd_tiles(work, side), np.array(cpu.WEIGHT_TRANSFORMS[side])
    taps = work.weight_offsets(range(3), range(3))
    weights = pack_weights(build, work.weights, taps, np.kron(transform, transform))
    original = Weights(
        work.weights, work.weights.strides[1], work.weights.strides[2], channels, build.table(taps, "int64"), len(taps)
    )
    # Each block fetches all the weights again, unless they stay in L2.
    room = 2 * tiling.depth * tiling.columns
    most = (
        _TILES * (1 + (weights.size > room) + (weights.size > 2 * room or (lanes > 8 and weights.size > room))),
        outputs + width,
    )
    block = choose_block(
        tiles[2], outputs, most, (2, width), build.threads, lambda m, n: (m + 6) * n + m * 2 * _TRANSFORM
    )
    # The odd cache lines keep tiles, and positions, from all falling into the same sets.
    pitch = round_up(channels, 16) + 16 * (channels % 256 == 0)
    plane = round_up((block[0] + TALL) * pitch, 32) + 16
    function = cpu.winograd_kernel(lanes, tiling.vectors, side)
    build.run(
        build.kernel(f"conv_winograd_{side}", function, (side, side, width)),
        math.ceil(tiles[2] / block[0]) * math.ceil(outputs / block[1]),
        math.prod(block) * positions * (channels + 16) / (5 * lanes),
        *(cpu_feature_map(src), weights, original, cpu_feature_map(work.residual), cpu_feature_map(work.out)),
        *(cpu.WinogradParams(channels, outputs, top, left, *tiles, *block), work.ending),
        cpu.Scratch(
            *(build.scratch(positions * plane, "float32"), pitch, plane),
            build.scratch((block[0] + TALL) * positions * width, "float32"),
        ),
    )
