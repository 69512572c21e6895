"""Copies between strided operands on OpenCL."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from ..._base import symbolic
from ..._base.dtypes import opencl_type
from ..._core.broadcasting import coalesce_axes
from ..._runtimes.opencl.addressing import fits_int32
from ..._runtimes.operand import Operand
from ._expression_opencl import lower_on_opencl
from .expression import Expression, storage_dtype

if TYPE_CHECKING:
    from ..._runtimes.opencl.builder import OpenCLBuilder

_GROUP = 32, 8
_MAX_UNIT_BYTES = 16
_MIN_SIDE = 32  # A narrower array would leave most of a tile empty.
_OPERATIONS_PER_WORK_ITEM = 1000


def copy_on_opencl(build: OpenCLBuilder, out: Operand, src: Operand) -> None:
    """Copies between two operands of one shape, whatever their strides."""
    if src.dtype == "float64":  # Not every device has that type, and a copy only moves bits.
        out, src = out.viewed_as("int64"), src.viewed_as("int64")
    if not (build.is_large(out.size) and build.allows(_GROUP) and _try_transposing(build, out, src)):
        lower_on_opencl(build, "copy", Expression("array", storage_dtype(src.dtype), value=0), out, [src])


def _try_transposing(build: OpenCLBuilder, out: Operand, src: Operand) -> bool:
    """Adds the copy as a batch of transpositions if it is one, and returns whether it did."""
    out, src = coalesce_axes([each.permuted(out.order) for each in (out, src)])
    unit = 1
    if out.strides[-1] == src.strides[-1] == 1:
        if out.shape[-1] * out.dtype.itemsize > _MAX_UNIT_BYTES:
            return False
        unit = symbolic.pin(out.shape[-1])
        out, src = out.at(-1, 0), src.at(-1, 0)
    if len(out.shape) == 2:
        out, src = out.with_axis(0), src.with_axis(0)
    if len(out.shape) != 3 or out.strides[2] != unit or abs(src.strides[1]) != unit:
        return False
    batch, height, width = out.shape
    if height < _MIN_SIDE or width < _MIN_SIDE:
        return False
    tile = 64 if unit * out.dtype.itemsize <= 4 else 32
    defines: dict[str, str | int] = {"T": opencl_type(storage_dtype(src.dtype)), "UNIT_SIZE": unit, "TILE": tile}
    kernel = build.kernel("common/transpose.cl", "transpose_tiles", defines | {"SMALL": fits_int32(out, src)})
    if not kernel.allows(_GROUP):
        return False
    grid = math.ceil(width / tile) * _GROUP[0], math.ceil(height / tile) * _GROUP[1], batch
    arguments = out, *out.strides[:2], src, *src.strides, height, width
    build.launch(kernel, grid, _OPERATIONS_PER_WORK_ITEM, *arguments, group=_GROUP)
    return True
