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

# A model of one compute unit, in cycles.
_PRODUCT_BYTES_PER_CYCLE = 2600
_FETCHED_BYTES_PER_CYCLE = 32
_STAGE_LATENCY = 700
_EPILOGUE_LATENCY = 1500


class Tile(NamedTuple):
    """The part of a product that one work-group computes. Tuning files store these fields, in this order."""

    threads: int
    group_y: int
    rows: int
    columns: int
    warps_x: int
    stage_bytes: int
    stages: int

    def defines(self) -> dict[str, str | int]:
        block = {"ROWS": self.rows, "COLUMNS": self.columns, "STAGE_BYTES": self.stage_bytes, "STAGES": self.stages}
        return {**block, "WARPS_Y": self.threads // 32 // self.warps_x, "WARPS_X": self.warps_x}


TILES = [
    Tile(128, 1, 128, 128, 2, 64, 3),
    Tile(128, 1, 128, 64, 2, 64, 4),
    Tile(128, 1, 64, 64, 2, 128, 3),
    Tile(128, 1, 32, 32, 2, 256, 3),
]


def _estimate_cycles(tile: Tile, groups: int, pixels: int, outputs: int, k_bytes: int, units: int) -> float:
    """Returns roughly how long the busiest compute unit takes."""
    tiles = math.ceil(groups * math.ceil(pixels / tile.rows) * math.ceil(outputs / tile.columns) / units)
    stages = math.ceil(k_bytes / tile.stage_bytes)
    per_byte = max(
        tile.rows * tile.columns / _PRODUCT_BYTES_PER_CYCLE, (tile.rows + tile.columns) / _FETCHED_BYTES_PER_CYCLE
    )
    latency = stages * _STAGE_LATENCY / (tile.stages - 1) + _EPILOGUE_LATENCY * tile.rows / 64
    return max(tiles * stages * tile.stage_bytes * per_byte, latency * math.ceil(tiles / 4))


def _rank_tiles(*problem: int) -> list[Tile]:
    return sorted(TILES, key=lambda tile: _estimate_cycles(tile, *problem))


@symbolic.per_call
def _best_tile(*problem: int) -> Tile:
    return _rank_tiles(*problem)[0]


def _is_in_chunks(operand: Operand, dtype: np.dtype, axis: int = -1) -> bool:
    return operand.dtype == dtype and is_aligned(operand, _CHUNK_BYTES // dtype.itemsize, axis)


def _padded_spec(operand: Operand, dtype: np.dtype) -> Spec:
    """Returns the spec of a copy in which each row of channels starts a chunk. What follows a row is never read."""
    return Spec((*operand.shape[:-1], round_up(operand.shape[-1], _CHUNK_BYTES // dtype.itemsize)), dtype)


def _source_in_chunks(build: OpenCLBuilder, src: Operand, dtype: np.dtype) -> Operand:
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
            return _source_in_chunks(build, weights.permuted((0, 4, 2, 3, 1)), dtype).permuted((0, 4, 2, 3, 1))

    def fill(build: OpenCLBuilder, padded: Operand) -> None:
        copy(build, padded._replace(shape=weights.shape), weights)

    return build.prepare(weights, ("chunks", dtype.name), spec, fill)._replace(shape=weights.shape)


def _is_pointwise(axis: ProductAxis) -> bool:
    return axis.size == 1 and axis.before == 0 and (axis.outputs - 1) * axis.stride < axis.length


def _in_bytes(operand: Operand) -> Operand:
    size = operand.dtype.itemsize
    return Operand(
        operand.buffer,
        np.dtype("uint8"),
        operand.shape,
        tuple(n * size for n in operand.strides),
        operand.offset * size,
    )


def half_matrices(dtype: np.dtype, addend: Operand | None, out: Operand) -> tuple[dict[str, bool], tuple[Any, ...]]:
    """Returns the defines and the arguments of kernels/linalg/half_matrices.cl, for an addend and a result."""
    both = addend or out, out
    defines = {
        "IS_BFLOAT": dtype.name == "bfloat16",
        "OUT_WIDE": is_vec4_aligned(-1, *both),
        "HAS_ADDEND": bool(addend),
    }
    defines |= {"ADDEND_IS_HALF": bool(addend and is_half(addend.dtype)), "OUT_IS_HALF": is_half(out.dtype)}
    return defines, tuple((_in_bytes(each), *each.strides[:2]) for each in both)


def multiply_on_tensor_cores(
    build: OpenCLBuilder,
    kernel_path: tuple[str, str],
    product: Product,
    dtypes: tuple[np.dtype, np.dtype],
    defines: Mapping[str, int],
    epilogue: tuple[Any, ...],
    results: list[Operand],
) -> None:
    """Adds a product whose factors are converted to `dtypes`, given the file and the name of a kernel.

    `defines` and `epilogue` are that kernel's own. `results` are the operands that it addresses like its result.
    """
    src, weights = (
        _source_in_chunks(build, product.src, dtypes[0]),
        _weights_in_chunks(build, product.weights, dtypes[1]),
    )
    y, x, channel_bytes = product.y, product.x, src.shape[4] * dtypes[0].itemsize
    tap_chunks, is_along_k = math.ceil(channel_bytes / _CHUNK_BYTES), bool(weights.strides[4] == 1)
    chunks, (src, weights) = y.size * x.size * tap_chunks, map(_in_bytes, (src, weights))
    flags = {"POINTWISE": _is_pointwise(y) and _is_pointwise(x), "B_ALONG_K": is_along_k}
    flags["SMALL"] = fits_int32(src, weights, *map(_in_bytes, results))
    types, is_float = ".".join(_PTX_TYPES[each.name] for each in dtypes), is_half(dtypes[0])
    instruction = {
        "SUM": "float" if is_float else "int",
        "MMA_SUM": '"+f"' if is_float else '"+r"',
        "MMA_SHAPE": f'"m16n8k16.row.col.f32.{types}.f32"' if is_float else f'"m16n8k32.row.col.s32.{types}.s32"',
    }
    sizes = product.groups, product.pixels, product.outputs, chunks * _CHUNK_BYTES
    problem = *sizes, build.device.info.compute_units
    # A trace guards only the best. The order of the others counts only for the tuner.
    tiles = dict.fromkeys([symbolic.pin(_best_tile(*problem)), *_rank_tiles(*symbolic.hint(problem))])
    kernel, tile = build.grouped_kernel(
        *kernel_path,
        (sizes, types, flags_key({**flags, **{name: bool(value) for name, value in defines.items()}})),
        list(tiles),
        lambda tile: {**tile.defines(), **flags, **instruction, **defines},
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
