"""Lays out a small filter on OpenCL as one kernel with wide loads, where the image allows that."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._runtimes.opencl.addressing import fits_int32
from ...cpu_variants.common.image import Image
from ..common.image import has_aligned_rows
from ..common.neighborhood import Neighborhood, Region

if TYPE_CHECKING:
    from ..._runtimes.opencl.builder import OpenCLBuilder

KINDS = (
    "float",
    "integer",
    "mean",
    "q15",
    "minimum",
    "maximum",
    "median",
)  # as kernels/filters/tap_arithmetic.cl numbers them

_MAX_WORDS, _MAX_OPERATIONS = 144, 4096  # that one work-item holds, and takes
_TILES = ((8, 8), (16, 4), (16, 2), (8, 4), (32, 2), (16, 8), (8, 2), (32, 4), (16, 1), (32, 1), (4, 4))  # bytes, rows


def stage_defines(stages: Sequence[Any], literal: bool, prefix: str = "") -> dict[str, str | int]:
    """The defines for stages of taps. Unless `literal`, their weights come one after another in a table."""
    defines: dict[str, str | int] = {"SEPARABLE": len(stages) > 1}
    for name, stage, start in zip(("FIRST", "SECOND"), stages, (0, len(stages[0].rows))):
        taps = (
            f"TAP({t}, {row}, {column}, {int(weight) if literal else f'weights[{start + t}]'})"
            for t, (row, column, weight) in enumerate(zip(*stage))
        )
        defines[f"{prefix}{name}(TAP)"] = " ".join(taps)
    return defines


def comparison_defines(build: OpenCLBuilder, dtype: str) -> dict[str, str | int]:
    """The defines for a filter that only compares. NVIDIA compares two bytes at once from capability 9 on."""
    return {"PAIRED": dtype == "uint8" and not 0 < build.device.nvidia < 90, "DIVIDE_BY": 1}


def choose_tile(
    build: OpenCLBuilder, kind: str, neighborhood: Neighborhood, taps: int, dsts: Sequence[Image], region: Region
) -> tuple[int, ...] | None:
    """The span, halo and rows of a work-item, or None for the portable kernels."""
    src, dst, size = region.image, dsts[0], region.image.data.dtype.itemsize
    if neighborhood.step != 1 or len(region.columns) != src.width or src.channels > 4:
        return None
    halo = max(1 << (max(*neighborhood.halo[2:], 1) * src.channels - 1).bit_length(), 4 // size)
    shapes = [
        (span, rows)
        for span, rows in ((count // size, rows) for count, rows in _TILES)
        if halo <= span
        and src.width * src.channels % span == 0
        and all(has_aligned_rows(image.data, span) for image in (src, *dsts))
        and (span + 2 * halo) * size // 4 * (rows + neighborhood.size[0] - 1) <= _MAX_WORDS
        and span * rows * taps <= _MAX_OPERATIONS
    ]
    if size * src.channels > 1:  # whose halo takes more of a span
        shapes.sort(key=lambda shape: shape[0] * size != 16)
    if not shapes:
        return None
    problem = kind, neighborhood.size, taps, src.data.dtype.name, dst.data.dtype.name, dst.data.shape
    span, rows = build.choose_vectorized("stencil", problem, dst.data.size, shapes, (0, 0))
    return (span, halo, rows) if span else None


def launch(
    build: OpenCLBuilder,
    shape: tuple[int, ...],
    neighborhood: Neighborhood,
    defines: Mapping[str, Any],
    dsts: Sequence[Image],
    region: Region,
    *arguments: Any,
) -> None:
    """`arguments` are the weights, and those of `FINISH`."""
    (span, halo, rows), src, dst, margins = shape, region.image, dsts[0], neighborhood.halo
    layout = {
        "SPAN": span,
        "HALO": halo,
        "ROWS": rows,
        "TALL": neighborhood.size[0],
        "LEFT": margins.left,
        "RIGHT": margins.right,
    }
    layout |= {
        "CHANNELS": src.channels,
        "SMALL": fits_int32(*(each.data for each in (src, *dsts))),
        "TWIN": len(dsts) > 1,
    }
    border = np.tile(neighborhood.padding.pixel, src.width if neighborhood.padding.mode == "constant" else 1)
    build.launch(
        build.kernel(
            "filters/linear_small.cl",
            "stencil",
            {**defines, **layout},
        ),
        (src.width * src.channels // span, -(-dst.height // rows), dst.data.shape[0]),
        _MAX_OPERATIONS,
        *(
            *dsts,
            *neighborhood.opencl_arguments(build, region)[:-1],
            build.table(border),
            region.rows.start - margins.top,
            *arguments,
        ),
    )
