"""Chooses and lowers Winograd's convolution on OpenCL: an input transform, matrix products, and an output transform."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ..._runtimes.opencl.addressing import Divisor, fits_int32
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.nn.conv_winograd import WEIGHT_TRANSFORMS
from ..common.strided_copy import copy
from ..linalg._gemm_gpu import gemm_on_opencl
from .operands import ConvOperands, opencl_feature_map, winograd_tiles

if TYPE_CHECKING:
    from ..._runtimes.opencl.builder import Kernel, OpenCLBuilder

# With fewer tiles or channels, the two extra launches and the larger weights cost more than they save.
_MIN_TILES = 128
_MIN_CHANNELS = 64
_MAX_BYTES = 1 << 30  # of either transformed array
_OPERATIONS_PER_POSITION = 16


def choose_tile_size(build: OpenCLBuilder, operands: ConvOperands) -> int:
    """Returns m for Winograd F(m×m, 3×3), or 1 for direct convolution."""
    weights, out = operands.weights, operands.out
    outputs, channels = weights.shape[1:3]
    batch, _, height, width = out.shape

    def transformed_bytes(tile_size: int) -> int:
        return 4 * (tile_size + 2) ** 2 * winograd_tiles(out, tile_size).total * max(outputs, channels)

    sizes = [size for size in (4, 2) if transformed_bytes(size) <= _MAX_BYTES]
    is_large = winograd_tiles(out, 4).total >= _MIN_TILES and min(outputs, channels) >= _MIN_CHANNELS
    preferred_first = [*sizes, 1] if is_large and weights.constant else [1, *sizes]
    problem = (batch, channels, height, width), outputs, "constant" if weights.constant else "variable"
    return build.choose("winograd", problem, [(size,) for size in preferred_first])[0]


def _transform_weights(build: OpenCLBuilder, weights: Operand, tile_size: int) -> Operand:
    """Returns the transformed weights, as (positions, channels, outputs)."""
    taps = weights.at(0, 0).permuted((2, 3, 1, 0))
    transform = np.array(WEIGHT_TRANSFORMS[tile_size])
    positions = (tile_size + 2) ** 2
    filters = taps.size // 9

    def fill(build: OpenCLBuilder, out: Operand) -> None:
        dense = build.temporary(taps.spec)
        copy(build, dense, taps)
        matrix = build.table(np.kron(transform, transform), "float32")
        result = out.reshaped((positions, filters))
        gemm_on_opencl(build, matrix, dense.reshaped((9, filters)).transposed(), result, result, alpha=1.0, beta=0.0)

    return build.prepare(taps, ("winograd", tile_size), Spec((positions, *taps.shape[2:]), "float32"), fill)


def try_convolve(build: OpenCLBuilder, operands: ConvOperands, top: int, left: int) -> bool:
    """Adds a 3×3 convolution with `top` and `left` padding, or returns False if a direct one would be faster."""
    tile_size = choose_tile_size(build, operands)
    if tile_size > 1:
        _convolve(build, operands, tile_size, top, left)
    return tile_size > 1


def _convolve(build: OpenCLBuilder, operands: ConvOperands, tile_size: int, top: int, left: int) -> None:
    src, weights, residual, out, epilogue = operands
    outputs, channels = weights.shape[1:3]
    tiles = winograd_tiles(out, tile_size)
    positions = (tile_size + 2) ** 2
    operations = _OPERATIONS_PER_POSITION * positions
    transformed_weights = _transform_weights(build, weights, tile_size)
    transformed = build.temporary(Spec((positions, tiles.total, channels), "float32"))
    products = build.temporary(Spec((positions, tiles.total, outputs), "float32"))

    def transform_kernel(name: str, is_output: bool) -> Kernel:
        defines = {
            "SIDE": tile_size,
            "BACK": is_output,
            "OUT_WIDE": 0,
            "SMALL": fits_int32(src, weights, residual, out),
        }
        return build.kernel("nn/conv_winograd.cl", name, defines)

    def tiling(channel_count: int) -> tuple[int, Divisor, Divisor, Divisor]:
        return tiles.total, Divisor.of(channel_count), Divisor.of(tiles.x), Divisor.of(tiles.y)

    kernel = transform_kernel("winograd_forward", is_output=False)
    grid = tiles.total * channels, 1, 1
    build.launch(
        kernel, grid, operations, opencl_feature_map(src), transformed, top, left, tiling(channels), packed=True
    )

    gemm_on_opencl(build, transformed, transformed_weights.transposed(), products, products, alpha=1.0, beta=0.0)

    kernel = transform_kernel("winograd_back", is_output=True)
    grid = tiles.total * outputs, 1, 1
    maps = opencl_feature_map(residual), opencl_feature_map(out)
    direct_fallback = opencl_feature_map(src), opencl_feature_map(weights.at(0, 0)), channels, top, left
    build.launch(kernel, grid, operations, maps, products, tiling(outputs), epilogue, direct_fallback, packed=True)
