"""Lowers 8-bit conversions to and from YUV and grey on the CPU."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._runtimes.operand import Operand
from ...cpu_variants.color import convert as cpu
from ..common.image import ImageShape
from .formats import kernel_planes
from .weights import NO_WEIGHTS

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder


def convert_on_cpu(
    build: CpuBuilder,
    names: tuple[str, str],
    size: ImageShape,
    src: Sequence[Operand],
    dst: Sequence[Operand],
    *how: Any,
    rows: Any = None,
) -> None:
    """Each side is its planes, or for RGB the batch itself. `rows` of the source make the result's, by default all."""
    rows = np.arange(size.height) if rows is None else rows
    lanes = build.variant.lanes
    to_yuv, to_rgb = how or NO_WEIGHTS
    build.run(
        build.kernel("{}_to_{}".format(*names), cpu.convert_kernel(lanes, *names), (2, 4 * lanes)),
        size.batch * -(-size.height // 2),
        20 + size.width / 2,
        *(kernel_planes(src, size), kernel_planes(dst, size)),
        build.table(np.pad(rows, (0, 3), "edge"), "int32"),
        cpu.ConvertParams(to_yuv, to_rgb, build.scratch(cpu.staging_bytes(lanes), "uint8")),
    )
