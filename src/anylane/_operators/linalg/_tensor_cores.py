"""Lowers a product of 8-bit or 16-bit factors to kernels/linalg/tensor_cores.cl."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..._base import symbolic
from ..._base.halves import is_half
from ..._runtimes.opencl.addressing import Divisor, fits_int32, is_aligned, is_vec4_aligned
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.linalg.packed_product import ProductAxis
from ..common.strided_copy import copy
from ._microkernel_opencl import flags_key
from .blocking import round_up
from .product import Product

if TYPE_CHECKING:
    from ..._runtimes.opencl.builder import OpenCLBuilder

_CHUNK_BYTES = 16
_PTX_TYPES = {"float16": "f16", "bfloat16": "bf16", "uint8": "u8", "int8": "s8"}
_BYTES_PER_OPERATION = 256  # of products, in the time of one float32 multiply-add


class Tile(NamedTuple):
    """The part of a product that one work-group computes. Tuning files store these fields, in this order."""

    threads: int
    group_y: int
    rows: int
    columns: int
    warps_x: int
    stage_bytes: int
    stages: int
    warps_k: int = 1

    @property
    def local_bytes(self) -> int:
        return (self.rows + self.columns) * self.stage_bytes * self.stages

    def defines(self) -> dict[str, str | int]:
        block = {"ROWS": self.rows, "COLUMNS": self.columns, "STAGE_BYTES": self.stage_bytes, "STAGES": self.stages}
        warps_y = self.threads // (32 * self.warps_x * self.warps_k)
        return {**block, "WARPS_Y": warps_y, "WARPS_X": self.warps_x, "WARPS_K": self.warps_k}


# From the largest down, with the fewest tiles for each compute unit at which one is the quickest on an H200.
TILES = {
    Tile(128, 1, 128, 128, 2, 64, 4): 0.7,
    Tile(128, 1, 128, 64, 2, 64, 3): 2.5,
    Tile(128, 1, 64, 64, 2, 128, 3): 0.6,
    Tile(128, 1, 64, 64, 2, 64, 5): 0.6,
    Tile(128, 1, 32, 32, 1, 256, 6, 4): 0.0,
    Tile(128, 1, 32, 32, 2, 128, 5, 2): 0.0,
}
_ONE_WAVE_BYTES = 64 * 1024  # A tile with more local memory than this needs a compute unit nearly to itself.
_ROWS_FOR_LONG_EPILOGUES = 64  # In a larger tile, the unrolled activations overflow the instruction cache.


def _rank_tiles(local_bytes: int, units: int, has_long_epilogue: bool, *sizes: int) -> list[Tile]:
    """Returns the tiles that fit in local memory, with those first that suit the product."""
    groups, pixels, outputs = sizes

    def suits(tile: Tile) -> bool:
        per_unit = groups * math.ceil(pixels / tile.rows) * math.ceil(outputs / tile.columns) / units
        if has_long_epilogue and tile.rows > _ROWS_FOR_LONG_EPILOGUES:
            return False
        is_crowded = tile.local_bytes > _ONE_WAVE_BYTES and per_unit > 1
        return per_unit >= TILES[tile] and tile.columns < 2 * outputs and not is_crowded

    fitting = [tile for tile in TILES if tile.local_bytes <= local_bytes]
    return sorted(fitting, key=lambda tile: 0 if suits(tile) else tile.columns)


@symbolic.per_call
def _best_tile(*problem: Any) -> Tile:
    return _rank_tiles(*problem)[0]


def _is_in_chunks(operand: Operand, dtype: np.dtype, axis: int = -1) -> bool:
    return operand.dtype == dtype and is_aligned(operand, _CHUNK_BYTES // dtype.itemsize, axis)


def _padded_spec(operand: Operand, dtype: np.dtype) -> Spec:
    """Returns the spec of a copy in which each row of channels starts a chunk. What follows a row is never read."""
    return Spec((*operand.shape[:-1], round_up(operand.shape[-1], _CHUNK_BYTES // dtype.itemsize)), dtype)


def source_in_chunks(build: OpenCLBuilder, src: Operand, dtype: np.dtype) -> Operand:
    if _is_in_chunks(src, dtype):
        return src
    padded = build.temporary(_padded_spec(src, dtype))._replace(shape=src.shape)
    copy(build, padded, src)
    return padded


def _weights_in_chunks(build: OpenCLBuilder, weights: Operand, dtype: np.dtype) -> Operand:
    """Returns weights whose taps follow one another in chunks. With one tap, the outputs may be dense instead."""
    has_one_tap, spec = weights.shape[2:4] == (1, 1), _padded_spec(weights, dtype)
    if has_one_tap and not weights.constant:
        if _is_in_chunks(weights, dtype):
            return weights
        if dtype.itemsize == 2 and weights.strides[1] == 1:
            return source_in_chunks(build, weights.permuted((0, 4, 2, 3, 1)), dtype).permuted((0, 4, 2, 3, 1))

    def fill(build: OpenCLBuilder, padded: Operand) -> None:
        copy(build, padded._replace(shape=weights.shape), weights)

    return build.prepare(weights, ("chunks", dtype.name), spec, fill)._replace(shape=weights.shape)


def _is_pointwise(axis: ProductAxis) -> bool:
    return axis.size == 1 and axis.before == 0 and (axis.outputs - 1) * axis.stride < axis.length


def in_bytes(operand: Operand) -> Operand:
    size = operand.dtype.itemsize
    return Operand(
        operand.buffer,
        np.dtype("uint8"),
        operand.shape,
        tuple(n * size for n in operand.strides),
        operand.offset * size,
    )


def _type_names(dtypes: tuple[np.dtype, np.dtype]) -> str:
    return ".".join(_PTX_TYPES[each.name] for each in dtypes)


def mma_defines(dtypes: tuple[np.dtype, np.dtype]) -> dict[str, str]:
    """Returns the defines of kernels/linalg/mma.cl for factors of these types."""
    if is_half(dtypes[0]):
        return {"SUM": "float", "MMA_SUM": '"+f"', "MMA_SHAPE": f'"m16n8k16.row.col.f32.{_type_names(dtypes)}.f32"'}
    return {"SUM": "int", "MMA_SUM": '"+r"', "MMA_SHAPE": f'"m16n8k32.row.col.s32.{_type_names(dtypes)}.s32"'}


def half_matrices(dtype: np.dtype, addend: Operand | None, out: Operand) -> tuple[dict[str, bool], tuple[Any, ...]]:
    """Returns the defines and the arguments of kernels/linalg/half_matrices.cl, for an addend and a result."""
    both = addend or out, out
    defines = {
        "IS_BFLOAT": dtype.name == "bfloat16",
        "OUT_WIDE": is_vec4_aligned(-1, *both),
        "HAS_ADDEND": bool(addend),
    }
    defines |= {"ADDEND_IS_HALF": bool(addend and is_half(addend.dtype)), "OUT_IS_HALF": is_half(out.dtype)}
    return defines, tuple((in_bytes(each), *each.strides[:2]) for each in both)


def multiply_on_tensor_cores(
    build: OpenCLBuilder,
    kernel_path: tuple[str, str],
    product: Product,
    dtypes: tuple[np.dtype, np.dtype],
    defines: Mapping[str, int],
    epilogue: tuple[Any, ...],
    results: list[Operand],
    has_long_epilogue: bool = False,
) -> None:
    """Adds a product whose factors are converted to `dtypes`, given the file and the name of a kernel.

    `defines` and `epilogue` are that kernel's own. `results` are the operands that it addresses like its result.
    """
    src, weights = (
        source_in_chunks(build, product.src, dtypes[0]),
        _weights_in_chunks(build, product.weights, dtypes[1]),
    )
    y, x, channel_bytes = product.y, product.x, src.shape[4] * dtypes[0].itemsize
    tap_chunks, is_along_k = math.ceil(channel_bytes / _CHUNK_BYTES), bool(weights.strides[4] == 1)
    chunks, (src, weights) = y.size * x.size * tap_chunks, map(in_bytes, (src, weights))
    flags = {"POINTWISE": _is_pointwise(y) and _is_pointwise(x), "B_ALONG_K": is_along_k}
    flags["SMALL"] = fits_int32(src, weights, *map(in_bytes, results))
    types, instruction = _type_names(dtypes), mma_defines(dtypes)
    sizes = product.groups, product.pixels, product.outputs, chunks * _CHUNK_BYTES
    problem = build.usable_local_bytes, build.device.info.compute_units, has_long_epilogue, *sizes[:3]
    # A trace guards only the best. The order of the others counts only for the tuner.
    tiles = dict.fromkeys([symbolic.pin(_best_tile(*problem)), *_rank_tiles(*symbolic.hint(problem))])
    kernel, tile = build.grouped_kernel(
        *kernel_path,
        (sizes, types, flags_key({**flags, **{name: bool(value) for name, value in defines.items()}})),
        list(tiles),
        lambda tile: {**tile.defines(), **flags, **instruction, **defines},
        checks_local_memory=False,
    )
    build.launch(
        kernel,
        (
            math.ceil(product.outputs / tile.columns) * tile.threads,
            math.ceil(product.pixels / tile.rows),
            product.groups,
        ),
        tile.rows * tile.columns // tile.threads * (1 + chunks * _CHUNK_BYTES // _BYTES_PER_OPERATION),
        (src, *src.strides[:4], y, x),
        (weights, weights.strides[0], weights.strides[1 if is_along_k else 4]),
        (product.pixels, product.outputs, channel_bytes, chunks),
        tuple(Divisor.of(size) for size in (tap_chunks, x.size, x.outputs, y.outputs)),
        epilogue,
        group=tile,
    )
