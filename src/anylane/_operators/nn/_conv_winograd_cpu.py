"""Chooses and lowers Winograd's convolution on the CPU."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..._base import symbolic
from ...cpu_variants.linalg.microkernel import MR_MAX
from ...cpu_variants.linalg.microkernel_f32 import microkernel_f32
from ...cpu_variants.linalg.pack import CACHE_LINE
from ...cpu_variants.nn import conv_winograd as cpu
from ..common.layout import channels_last, ensure_layout
from ..linalg._gemm_cpu import FMAS_PER_NANOSECOND
from ..linalg.blocking import choose_block, round_up
from ._pack_cpu import pack_weights, strided_weights
from .operands import ConvOperands, cpu_feature_map, winograd_tiles

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder

MIN_CHANNELS = 16  # a register of the widest variant
_TILE_SIZES = (1, 2, 4)
_BLOCK_TILES = 24  # the most in a block, if the weights stay in L2
_BLOCK_OVERHEAD_TILES = 6  # fetching the weights costs a block about as much as this many more tiles

# These costs are in the time of one register's multiply-add.
_TRANSFORM_COST = 8  # of one position, into the products or out of them
_FETCH_COST = 1.5  # of one weight, from memory
_PACK_COST = 16  # of one register of weights that are not constant


def choose_tile_size(build: CpuBuilder, operands: ConvOperands) -> int:
    """Returns m for Winograd F(m×m, 3×3), or 1 for direct convolution.

    Larger tiles multiply less, but have more weights to fetch.
    """
    outputs, channels = operands.weights.shape[1:3]
    pack_cost = 0 if operands.weights.constant else _PACK_COST
    tile_counts = [winograd_tiles(operands.out, tile_size).total for tile_size in _TILE_SIZES]
    return symbolic.pin(_cheapest_tile_size(tile_counts, channels, outputs, build.variant.lanes, pack_cost))


@symbolic.per_call
def _cheapest_tile_size(tile_counts: Sequence[int], channels: int, outputs: int, lanes: int, pack_cost: int) -> int:
    def cost(tile_size: int) -> float:
        positions = (tile_size + 2) ** 2
        tiles = tile_counts[_TILE_SIZES.index(tile_size)]
        shorter, longer = sorted((tiles, _FETCH_COST * lanes))  # Fetching mostly overlaps multiplying.
        per_weight = longer + shorter / 4 + pack_cost
        transforms = tiles * (channels + outputs) * _TRANSFORM_COST if tile_size > 1 else 0
        return positions * (channels * outputs * per_weight + transforms)

    return min(_TILE_SIZES, key=cost)


def _block_cost(mc: int, nc: int) -> float:
    return (mc + _BLOCK_OVERHEAD_TILES) * nc + mc * 2 * _TRANSFORM_COST


def _max_block_tiles(build: CpuBuilder, packed_size: int) -> int:
    """Returns the limit on mc. Each block fetches all the weights again, so those that outgrow L2 get larger blocks."""
    l2_floats = 2 * build.variant.gemm.kc * build.variant.gemm.nc
    if packed_size <= l2_floats:
        return _BLOCK_TILES
    if packed_size <= 2 * l2_floats and build.variant.lanes <= 8:
        return 2 * _BLOCK_TILES
    return 3 * _BLOCK_TILES


def try_convolve(build: CpuBuilder, operands: ConvOperands, top: int, left: int) -> bool:
    """Adds a 3×3 convolution with `top` and `left` padding, or returns False if a direct one would be faster."""
    tile_size = choose_tile_size(build, operands)
    if tile_size > 1:
        _convolve(build, operands, tile_size, top, left)
    return tile_size > 1


def _convolve(build: CpuBuilder, operands: ConvOperands, tile_size: int, top: int, left: int) -> None:
    microkernel = microkernel_f32(build.variant.lanes, build.variant.gemm)
    nr = microkernel.nr
    outputs, channels = operands.weights.shape[1:3]
    positions = (tile_size + 2) ** 2
    tiles = winograd_tiles(operands.out, tile_size)

    src = ensure_layout(build, operands.src, 1, channels_last(4))
    transform = np.array(cpu.WEIGHT_TRANSFORMS[tile_size])
    taps = operands.tap_offsets(range(3), range(3))
    packed_weights = pack_weights(build, microkernel, operands.weights, taps, np.kron(transform, transform))
    mc, nc = choose_block(
        sizes=(tiles.total, outputs),
        limits=(_max_block_tiles(build, packed_weights.size), outputs + nr),
        multiples=(2, nr),
        threads=build.threads,
        cost=_block_cost,
    )

    # An odd number of cache lines keeps the tiles, and the positions, from all falling into the same cache sets.
    tile_stride = round_up(channels, CACHE_LINE) + (CACHE_LINE if channels % 256 == 0 else 0)
    position_stride = round_up((mc + MR_MAX) * tile_stride, 2 * CACHE_LINE) + CACHE_LINE
    function = cpu.winograd_kernel(microkernel, tile_size)
    work_items = math.ceil(tiles.total / mc) * math.ceil(outputs / nc)
    steps_with_transforms = channels + 2 * _TRANSFORM_COST
    ns_per_item = mc * nc * positions * steps_with_transforms / (FMAS_PER_NANOSECOND * microkernel.lanes)
    build.run(
        build.kernel(f"conv_winograd_{tile_size}", function, (tile_size, tile_size, nr)),
        work_items,
        ns_per_item,
        cpu_feature_map(src),
        packed_weights,
        strided_weights(build, operands.weights, taps),
        cpu_feature_map(operands.residual),
        cpu_feature_map(operands.out),
        cpu.WinogradParams(channels, outputs, top, left, tiles.y, tiles.x, tiles.total, mc, nc),
        operands.epilogue,
        cpu.Scratch(
            transformed=build.scratch(positions * position_stride, microkernel.input_dtype),
            tile_stride=tile_stride,
            position_stride=position_stride,
            products=build.scratch((mc + MR_MAX) * positions * nr, microkernel.accumulator_dtype),
        ),
    )
