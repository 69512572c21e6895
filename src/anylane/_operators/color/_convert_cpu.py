"""Lowers 8-bit conversions to and from YUV and grey on the CPU."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..._runtimes.operand import Operand
from ...cpu_variants.color import convert as cpu
from ..common.image import ImageShape
from .formats import kernel_planes
from .weights import NO_WEIGHTS, Weights

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder


_NS_PER_ROW_PAIR = 20
_COLUMNS_PER_NS = 2
_ALL_ROWS = (-1,)


def convert_on_cpu(
    build: CpuBuilder,
    formats: tuple[str, str],
    size: ImageShape,
    src: Sequence[Operand],
    dst: Sequence[Operand],
    weights: Weights = NO_WEIGHTS,
    rows: np.ndarray | None = None,
) -> None:
    """Converts the planes `src` to the planes `dst`. An RGB image is its own one plane.

    `rows` has the source row for each row of the result. By default all are converted.
    """
    src_format, dst_format = formats
    lanes = build.variant.lanes
    function = cpu.convert_kernel(lanes, src_format, dst_format)
    build.run(
        build.kernel(f"{src_format}_to_{dst_format}", function, (2, 4 * lanes)),
        size.batch * math.ceil(size.height / 2),
        _NS_PER_ROW_PAIR + size.width / _COLUMNS_PER_NS,
        kernel_planes(src, size),
        kernel_planes(dst, size),
        build.table(_ALL_ROWS if rows is None else rows, "int32"),
        cpu.ConvertParams(weights.to_yuv, weights.to_rgb, build.scratch(cpu.staging_bytes(lanes), "uint8")),
    )
