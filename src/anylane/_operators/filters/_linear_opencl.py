"""Launches the OpenCL kernels of tap filters: a vectorised one for small filters, a general one, and one for boxes."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from ..._base import symbolic
from ..._base.dtypes import opencl_type
from ..._runtimes.opencl.addressing import fits_int32
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.common.image import Image
from ..common.image import element_grid, has_aligned_rows, kernel_image
from ..common.launches import MAX_GROUP, allowed_group, launch_groups
from ..common.neighborhood import Neighborhood, NeighborhoodArguments, Region
from .stages import Stage

if TYPE_CHECKING:
    from ..._runtimes.opencl.builder import OpenCLBuilder

# kernels/filters/tap_arithmetic.cl knows each kind by its position here.
KINDS = ("float", "integer", "mean", "q15", "minimum", "maximum", "median")

_MAX_WORDS = 144  # The most 32-bit words of source that one work-item holds in registers.
_MAX_OPERATIONS = 4096  # The most taps that one work-item applies.
# These are (bytes, rows), in order of preference.
_TILES = ((8, 8), (16, 4), (16, 2), (8, 4), (32, 2), (16, 8), (8, 2), (32, 4), (16, 1), (32, 1), (4, 4))
_DECIMATING_TILES = ((16, 2), (8, 4), (8, 2), (32, 2), (16, 1), (32, 1))
_PORTABLE = (0, 0)  # This setting stands for the kernels in filters/linear.cl.
_OPERATIONS_PER_TAP = 8
_STRIP_ROWS = 8  # that a work-item of the general kernels takes, in a large image
_MIN_BOX_STRIP_ROWS = 64
_BOX_OPERATIONS = 40  # for each element


class OpenCLEpilogue(NamedTuple):
    """The arguments that `EPILOGUE` declares in kernels/filters/tap_arithmetic.cl."""

    offset: float = 0.0
    bias: int = 0
    divisor: int = 1
    sign_offset: int = 0


class TapList(NamedTuple):
    """One stage's tables, which start `TAP_LIST` in kernels/filters/linear.cl."""

    positions: Operand
    weights: Operand
    taps: int


class Tile(NamedTuple):
    """What one work-item filters: `span` source elements for each of `rows` rows. It loads `halo` more at each end."""

    span: int
    halo: int
    rows: int


def stage_defines(stages: Sequence[Stage], literal: bool, prefix: str = "") -> dict[str, str | int]:
    """Returns the defines that list each stage's taps. Weights are `literal` integers, or else come from one table."""
    defines: dict[str, str | int] = {"SEPARABLE": len(stages) > 1}
    start = 0
    for name, stage in zip(("FIRST", "SECOND"), stages):
        taps = []
        for t, (row, column) in enumerate(zip(symbolic.pin(stage.rows), symbolic.pin(stage.columns))):
            value = int(stage.weights[t]) if literal else f"weights[{start + t}]"
            taps.append(f"TAP({t}, {row}, {column}, {value})")
        defines[f"{prefix}{name}(TAP)"] = " ".join(taps)
        start += len(taps)
    return defines


def comparison_defines(build: OpenCLBuilder, dtype: str) -> dict[str, str | int]:
    """Returns the defines for a filter that only compares values."""
    is_older_nvidia = 0 < build.device.nvidia < 90  # NVIDIA compares two bytes at once only from capability 9 on.
    return {"PAIRED": dtype == "uint8" and not is_older_nvidia, "DIVIDE_BY": 1}


def choose_tile(
    build: OpenCLBuilder, kind: str, neighborhood: Neighborhood, taps: int, dsts: Sequence[Image], region: Region
) -> Tile | None:
    """Returns a work-item's tile, or None if the portable kernels should be used."""
    src, step = region.image, neighborhood.step
    if symbolic.length(region.columns) * step != src.width or src.channels > 4:
        return None
    itemsize = src.data.dtype.itemsize
    radius = symbolic.maximum(neighborhood.halo.left, neighborhood.halo.right, 1) * src.channels
    # A halo is a power of two, and at least a word.
    halo = symbolic.maximum(1 << (radius - 1).bit_length(), 4 // itemsize)

    def fits(span: int, rows: int) -> bool:
        words = (span + 2 * halo) * itemsize // 4 * ((rows - 1) * step + neighborhood.size[0])
        return (
            src.width * src.channels % span == 0
            and has_aligned_rows(src.data, span)
            and all(has_aligned_rows(image.data, span // step) for image in dsts)
            and halo <= span
            and words <= _MAX_WORDS
            and span * rows * taps <= _MAX_OPERATIONS
        )

    tiles = list(_TILES)
    if step > 1:  # A span must hold whole pairs of pixels.
        tiles = [(size * (3 if src.channels == 3 else 1), rows) for size, rows in _DECIMATING_TILES]
        tiles = [(size, rows) for size, rows in tiles if size % (step * src.channels * itemsize) == 0]
        tiles = [(size, rows) for size, rows in tiles if size % min(halo * itemsize, 16) == 0]
    elif itemsize * src.channels > 1:  # Larger pixels have larger halos, so spans of 16 bytes come first.
        tiles.sort(key=lambda tile: tile[0] != 16)
    candidates = ((size // itemsize, rows) for size, rows in tiles if fits(size // itemsize, rows))
    dst = dsts[0].data
    problem = kind, neighborhood.size, taps, src.data.dtype.name, dst.dtype.name, dst.shape
    span, rows = build.choose_vectorized("stencil", problem, dst.size, candidates, _PORTABLE)
    return Tile(span, halo, rows) if span else None


def launch_small(
    build: OpenCLBuilder,
    tile: Tile,
    neighborhood: Neighborhood,
    defines: Mapping[str, str | int],
    dsts: Sequence[Image],
    region: Region,
    weights: Operand,
    epilogue: OpenCLEpilogue,
) -> None:
    src = region.image
    dst = dsts[0]
    tile_defines = {
        "SPAN": tile.span,
        "HALO": tile.halo,
        "ROWS": tile.rows,
        "TALL": neighborhood.size[0],
        "LEFT": neighborhood.halo.left,
        "RIGHT": neighborhood.halo.right,
        "CHANNELS": src.channels,
        "SMALL": fits_int32(*(each.data for each in (src, *dsts))),
        "TWIN": len(dsts) > 1,
    }
    if neighborhood.step > 1:
        tile_defines["STEP"] = neighborhood.step
    kernel = build.kernel("filters/linear_small.cl", "stencil", {**defines, **tile_defines})
    grid = (src.width * src.channels // tile.span, math.ceil(dst.height / tile.rows), dst.data.shape[0])
    # The kernel loads a constant border as it would any other row, so it needs a whole one.
    border_row = neighborhood.padding.row_table(build, src.width)
    source_arguments = neighborhood.opencl_arguments(build, region)._replace(border_value=border_row)
    first_row = region.rows.start * neighborhood.step - neighborhood.halo.top
    build.launch(kernel, grid, _MAX_OPERATIONS, *dsts, source_arguments, first_row, weights, epilogue)


def _allocate_lines(build: OpenCLBuilder, dst: Image, source: NeighborhoodArguments, dtype: str) -> Image:
    """Returns room for the results of a vertical stage, which include the left and right border."""
    shape = dst.data.shape[0], dst.height, source.columns.size, dst.channels
    return kernel_image(build, build.temporary(Spec(shape, dtype)))


def launch_stages(
    build: OpenCLBuilder,
    neighborhood: Neighborhood,
    defines: Mapping[str, str | int],
    dst: Image,
    region: Region,
    stages: Sequence[TapList],
    line_dtype: str,
    epilogue: OpenCLEpilogue,
) -> None:
    """Adds the general kernels, for one stage, or for a vertical one and then a horizontal one."""
    source = neighborhood.opencl_arguments(build, region)
    height, width = neighborhood.size
    lines = _allocate_lines(build, dst, source, line_dtype) if len(stages) > 1 else dst
    rows = _STRIP_ROWS if build.is_large(dst.data.size) else 1
    is_small = fits_int32(region.image.data, dst.data, lines.data)
    defines = {**defines, "ROWS": rows, "LINE": opencl_type(line_dtype), "SMALL": is_small}

    def launch_stage(name: str, stage: TapList, window: tuple[int, int], out: Image, *arguments: object) -> None:
        kernel, turns = build.kernel("filters/linear.cl", name, defines), stage.taps * rows
        arguments = out, stage, window, neighborhood.step, *arguments
        build.launch(kernel, element_grid(out, rows), _OPERATIONS_PER_TAP * turns, *arguments, loop_turns=turns)

    if len(stages) == 1:
        launch_stage("filter", stages[0], (height, width), dst, source, epilogue)
    else:
        launch_stage("filter_down", stages[0], (height, 1), lines, source)
        launch_stage("filter_across", stages[1], (1, width), dst, lines, epilogue)


def launch_box(
    build: OpenCLBuilder,
    neighborhood: Neighborhood,
    defines: Mapping[str, str | int],
    dst: Image,
    region: Region,
    epilogue: OpenCLEpilogue,
) -> None:
    """Adds the kernels that take the mean of the whole window by running sums."""
    source = neighborhood.opencl_arguments(build, region)
    height, width = neighborhood.size
    lines = _allocate_lines(build, dst, source, "int32")
    defines = {**defines, "SMALL": fits_int32(region.image.data, dst.data, lines.data)}
    down, across = (build.kernel("filters/linear_box.cl", name, defines) for name in ("box_down", "box_across"))
    strip = symbolic.maximum(height, _MIN_BOX_STRIP_ROWS)
    build.launch(down, element_grid(lines, strip), _BOX_OPERATIONS * strip, lines, source, height, strip)
    grid = allowed_group(build, across, MAX_GROUP), dst.height * dst.channels, dst.data.shape[0]
    launch_groups(build, across, grid, _BOX_OPERATIONS * lines.width, dst, lines, width, epilogue)
