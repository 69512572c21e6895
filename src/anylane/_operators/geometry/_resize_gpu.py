"""Lowers `resize` on OpenCL and OpenGL ES, and also `pad`, which likewise picks whole rows and columns.

Operands are `(N, H, W, C)`.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..._runtimes.base import Builder
from ..._runtimes.opencl.addressing import fits_int32
from ..._runtimes.operand import Operand
from ...cpu_variants.geometry.sampler_interior import TAPS, is_fixed_point
from ..common.image import Padding, image_argument
from .resize_coefficients import AxisTaps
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


class _AxisTables(NamedTuple):
    """What the kernels read for one axis, with a row for each output position."""

    indices: np.ndarray  # of the taps, with the border applied, and -1 for the constant
    weights: np.ndarray  # of the taps, or for 8-bit bilinear one fraction

    @property
    def taps(self) -> int:
        return int(self.indices.shape[1])


def _axis_tables(
    src: Operand, rows: AxisTaps, columns: AxisTaps, interpolation: str, padding: Padding
) -> tuple[_AxisTables, _AxisTables]:
    fixed_point = is_fixed_point(src.dtype.name, interpolation)

    def tables(axis: AxisTaps, size: int) -> _AxisTables:
        return _AxisTables(padding.fold(axis.taps(), size), axis.fractions[:, None] if fixed_point else axis.weights)

    return tables(rows, src.shape[1]), tables(columns, src.shape[2])


def _table_arguments(build: Builder, y: _AxisTables, x: _AxisTables, padding: Padding) -> dict[str, Any]:
    """Returns the tables by their names in resize.glsl, which are also in the order of resize.cl's parameters."""
    return {
        "rows": build.table(y.indices, "int32"),
        "row_weights": build.table(y.weights),
        "row_taps": y.taps,
        "columns": build.table(x.indices, "int32"),
        "column_weights": build.table(x.weights),
        "column_taps": x.taps,
        "border_value": build.table(padding.pixel),
    }


def lower_on_gles(
    build: GlesBuilder,
    out: Operand,
    src: Operand,
    rows: AxisTaps,
    columns: AxisTaps,
    interpolation: str,
    padding: Padding,
) -> None:
    y, x = _axis_tables(src, rows, columns, interpolation, padding)
    defines = {
        "FLOATING": src.dtype.name == "float32",
        "FIXED_POINT": is_fixed_point(src.dtype.name, interpolation),
        "NEAREST": interpolation == "nearest",
    }
    loop_steps = (y.taps + 1) * (x.taps + 1)
    tables = _table_arguments(build, y, x, padding)
    build.dispatch_per_element("geometry/resize.glsl", defines, out, loop_steps, src=src, **tables)


def lower_on_opencl(
    build: OpenCLBuilder,
    out: Operand,
    src: Operand,
    rows: AxisTaps,
    columns: AxisTaps,
    interpolation: str,
    padding: Padding,
) -> None:
    batch, height, width, channels = out.shape
    y, x = _axis_tables(src, rows, columns, interpolation, padding)
    span, tile_rows = _choose_tile(build, out, src, y, x, interpolation)
    if span:
        gaps = _gap_table(rows, src.shape[1], padding) if interpolation == "bilinear" else None
        _launch_vectorized(build, out, src, y, x, gaps, interpolation, span, tile_rows)
        return
    tables = _table_arguments(build, y, x, padding)
    kernel = build.kernel("geometry/resize.cl", "resize", sampling_defines(src.dtype, interpolation, channels))
    ops_per_pixel = _OPS_PER_TAP * channels * y.taps * x.taps
    build.launch(
        kernel, (width, height, batch), ops_per_pixel, image_argument(src), out, height, width, *tables.values()
    )


def _choose_tile(
    build: OpenCLBuilder, out: Operand, src: Operand, y: _AxisTables, x: _AxisTables, interpolation: str
) -> tuple[int, ...]:
    """Returns the vectorised kernel's tile, or `_NOT_VECTORIZED`. That needs a fixed tap count, and no constant."""
    if interpolation not in TAPS or min(y.indices.min(), x.indices.min()) < 0:
        return _NOT_VECTORIZED
    row_elements = out.shape[2] * out.shape[3]
    tiles = [
        (span, rows)
        for span, rows in _TILES
        if row_elements % span == 0 and span * rows * y.taps * x.taps <= _MAX_TAPS_PER_ITEM
    ]
    problem = interpolation, src.dtype.name, src.shape, out.shape[1:3]
    return build.choose_vectorized("resize", problem, out.size, tiles, _NOT_VECTORIZED)


def _gap_table(rows: AxisTaps, src_height: int, padding: Padding) -> np.ndarray | None:
    """Returns a table of the gaps between source rows if the image is moderately enlarged, and otherwise None.

    Each entry is the source row above a gap, and the first output row in it. One more entry ends the last gap.
    """
    first = rows.first
    height = len(first)
    source_rows = np.arange(first[0], first[0] + min(first[-1] - first[0], height) + 2)
    if not len(source_rows) <= height <= _MAX_ENLARGEMENT * len(source_rows):
        return None
    return np.stack([padding.fold(source_rows, src_height), np.searchsorted(first, source_rows)], 1)


def _launch_vectorized(
    build: OpenCLBuilder,
    out: Operand,
    src: Operand,
    y: _AxisTables,
    x: _AxisTables,
    gaps: np.ndarray | None,
    interpolation: str,
    span: int,
    tile_rows: int,
) -> None:
    batch, height, width, channels = out.shape
    row_table = y.indices if gaps is None else gaps
    count = height if gaps is None else len(gaps) - 1  # of output rows, or of gaps
    # The kernel ignores channels, so the column tables have an entry for each element of a row.
    element_offsets = x.indices.T[..., None] * channels + np.arange(channels)
    element_weights = x.weights.T.repeat(channels, 1)
    defines = sampling_defines(src.dtype, interpolation, channels)
    defines |= {"CHANNELS": 0, "SPAN": span, "ROWS": tile_rows, "ENLARGES": gaps is not None}
    defines["SMALL"] = fits_int32(src, out)
    grid = (width * channels // span, -(-count // tile_rows), batch)
    ops_per_item = _OPS_PER_VECTORIZED_TAP * span * tile_rows * y.taps * x.taps * height // count
    build.launch(
        build.kernel("geometry/resize_vectorized.cl", "resize_spans", defines),
        grid,
        ops_per_item,
        image_argument(src),
        image_argument(out),
        build.table(row_table, "int32"),
        build.table(y.weights),
        build.table(element_offsets, "int32"),
        build.table(element_weights),
        count,
    )
