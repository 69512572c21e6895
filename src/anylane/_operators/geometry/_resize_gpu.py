"""Lowers `resize` on OpenCL and OpenGL ES, and also `pad`, which likewise picks whole rows and columns.

Operands are `(N, H, W, C)`.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ..._base import symbolic
from ..._runtimes.base import Builder
from ..._runtimes.opencl.addressing import fits_int32
from ..._runtimes.operand import Operand
from ...cpu_variants.geometry.resize_tables import Axis
from ...cpu_variants.geometry.sampler_interior import TAPS, is_fixed_point
from ..common.image import Padding, as_carrier, image_argument
from .resize_coefficients import tap_extent, tap_fractions, tap_indices, tap_weights
from .sampler import sampling_defines

if TYPE_CHECKING:
    from ..._runtimes.gles.builder import GlesBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder

# The vectorised kernel's candidates for a work-item's tile, as (elements, rows), with the default first.
_TILES = ((4, 4), (4, 8), (4, 2), (8, 4), (4, 1), (8, 2), (2, 4), (1, 4), (8, 8))
_NOT_VECTORIZED = (0, 0)
_MAX_TAPS_PER_ITEM = 256
_MAX_ENLARGEMENT = 8  # for the variant in which one work-item makes all the rows between two source rows
# Rough operations for each tap of each element.
_OPS_PER_TAP = 4
_OPS_PER_VECTORIZED_TAP = 8


@symbolic.per_call
def _folded_taps(axis: Axis, padding: Padding) -> np.ndarray:
    """Returns the taps' indices as (pixels, taps), with the border applied, and -1 for the constant."""
    return padding.fold(tap_indices(axis), axis.source_size)


@symbolic.per_call
def _weights(axis: Axis, dtype: str, interpolation: str) -> np.ndarray:
    """Returns the taps' weights as (pixels, taps), or for 8-bit bilinear one fraction for each pixel."""
    return tap_fractions(axis)[:, None] if is_fixed_point(dtype, interpolation) else tap_weights(axis, interpolation)


def _table_arguments(
    build: Builder, rows: Axis, columns: Axis, dtype: str, interpolation: str, padding: Padding
) -> dict[str, Any]:
    """Returns the tables by their names in resize.glsl, which are also in the order of resize.cl's parameters."""
    return {
        "rows": build.table(_folded_taps(rows, padding), "int32"),
        "row_weights": build.table(_weights(rows, dtype, interpolation)),
        "row_taps": rows.taps,
        "columns": build.table(_folded_taps(columns, padding), "int32"),
        "column_weights": build.table(_weights(columns, dtype, interpolation)),
        "column_taps": columns.taps,
        "border_value": build.table(padding.pixel),
    }


def lower_on_gles(
    build: GlesBuilder, out: Operand, src: Operand, rows: Axis, columns: Axis, interpolation: str, padding: Padding
) -> None:
    defines = {
        "FLOATING": src.dtype.name == "float32",
        "FIXED_POINT": is_fixed_point(src.dtype.name, interpolation),
        "NEAREST": interpolation == "nearest",
    }
    loop_steps = (rows.taps + 1) * (columns.taps + 1)
    tables = _table_arguments(build, rows, columns, src.dtype.name, interpolation, padding)
    build.dispatch_per_element("geometry/resize.glsl", defines, out, loop_steps, src=src, **tables)


def lower_on_opencl(
    build: OpenCLBuilder, out: Operand, src: Operand, rows: Axis, columns: Axis, interpolation: str, padding: Padding
) -> None:
    if interpolation == "nearest":
        out, src, padding = as_carrier(out), as_carrier(src), padding.as_carrier(src.dtype)
    batch, height, width, channels = out.shape
    tile = _choose_tile(build, out, src, rows, columns, interpolation, padding)
    if tile != _NOT_VECTORIZED:
        _launch_vectorized(build, out, src, rows, columns, interpolation, padding, tile)
        return
    tables = _table_arguments(build, rows, columns, src.dtype.name, interpolation, padding)
    kernel = build.kernel("geometry/resize.cl", "resize", sampling_defines(src.dtype, interpolation, channels))
    grid, operations = (width * channels, height, batch), _OPS_PER_TAP * rows.taps * columns.taps
    build.launch(kernel, grid, operations, image_argument(src), out, height, width, *tables.values())


@symbolic.per_call
def _reads_outside(*axes: Axis) -> bool:
    return any(low < 0 or high > axis.source_size for axis, (low, high) in zip(axes, map(tap_extent, axes)))


def _reads_constant(padding: Padding, rows: Axis, columns: Axis) -> bool:
    return padding.mode == "constant" and bool(_reads_outside(rows, columns))


def _choose_tile(
    build: OpenCLBuilder, out: Operand, src: Operand, rows: Axis, columns: Axis, interpolation: str, padding: Padding
) -> tuple[int, ...]:
    """Returns the vectorised kernel's tile, or `_NOT_VECTORIZED`.

    That kernel needs a fixed tap count, and blends no constant.
    """
    if interpolation not in TAPS or (interpolation != "nearest" and _reads_constant(padding, rows, columns)):
        return _NOT_VECTORIZED
    row_elements = out.shape[2] * out.shape[3]
    tiles = (
        (span, tile_rows)
        for span, tile_rows in _TILES
        if row_elements % span == 0 and span * tile_rows * rows.taps * columns.taps <= _MAX_TAPS_PER_ITEM
    )
    problem = interpolation, src.dtype.name, src.shape, out.shape[1:3]
    return build.choose_vectorized("resize", problem, out.size, tiles, _NOT_VECTORIZED)


@symbolic.per_call
def _is_moderately_enlarged(rows: Axis) -> bool:
    low, high = tap_extent(rows)
    return high - low <= rows.pixels <= _MAX_ENLARGEMENT * (high - low)


@symbolic.per_call
def _gap_table(rows: Axis, padding: Padding) -> np.ndarray:
    """Returns a table of the gaps between the source rows of a bilinear resize.

    Each entry is the source row above a gap, and the first output row in it. One more entry ends the last gap.
    """
    source_rows = np.arange(*tap_extent(rows))
    first_outputs = np.searchsorted(tap_indices(rows)[:, 0], source_rows)
    return np.stack([padding.fold(source_rows, rows.source_size), first_outputs], 1)


@symbolic.per_call
def _element_offsets(indices: np.ndarray, channels: int) -> np.ndarray:
    offsets: np.ndarray = indices.T[..., None] * channels + np.arange(channels)
    return offsets


def _launch_vectorized(
    build: OpenCLBuilder,
    out: Operand,
    src: Operand,
    rows: Axis,
    columns: Axis,
    interpolation: str,
    padding: Padding,
    tile: tuple[int, ...],
) -> None:
    batch, height, width, channels = out.shape
    span, tile_rows = tile
    enlarges = interpolation == "bilinear" and _is_moderately_enlarged(rows)
    row_table = _gap_table(rows, padding) if enlarges else _folded_taps(rows, padding)
    low, high = tap_extent(rows)
    count = high - low - 1 if enlarges else height  # of gaps, or of output rows
    defines = sampling_defines(src.dtype, interpolation, channels)
    defines["CHANNELS"] = channels if _reads_constant(padding, rows, columns) else 0
    defines |= {"SPAN": span, "ROWS": tile_rows, "ENLARGES": enlarges, "SMALL": fits_int32(src, out)}
    grid = (width * channels // span, -(-count // tile_rows), batch)
    ops_per_item = _OPS_PER_VECTORIZED_TAP * span * tile_rows * rows.taps * columns.taps * height // count
    build.launch(
        build.kernel("geometry/resize_vectorized.cl", "resize_spans", defines),
        grid,
        ops_per_item,
        image_argument(src),
        image_argument(out),
        build.table(row_table, "int32"),
        build.table(_weights(rows, src.dtype.name, interpolation)),
        # The kernel ignores channels, so the column tables have an entry for each element of a row.
        build.table(_element_offsets(_folded_taps(columns, padding), channels), "int32"),
        build.table(_weights(columns, src.dtype.name, interpolation).T.repeat(channels, 1)),
        count,
        build.table(padding.pixel),
    )
