"""Copies between strided operands on the CPU."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from ..._core.broadcasting import coalesce_axes, outer_layout
from ..._runtimes.operand import Operand
from ...cpu_variants.common import strided_copy

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder

_CHUNK_BYTES = 128 << 10  # bytes


def copy_on_cpu(build: CpuBuilder, out: Operand, src: Operand) -> None:
    """Copies between two operands of one shape, whatever their strides."""
    out, src = coalesce_axes([o.permuted(out.order).with_axis(len(out.shape)).as_bytes() for o in (out, src)], 3)
    if (out.strides[-1], src.strides[-1]) != (1, 1):  # single bytes that are not neighbours
        out, src = (operand.with_axis(len(out.shape)) for operand in (out, src))
    if not out.is_dense(2):  # each piece is a row of its own
        out, src = (operand.with_axis(len(out.shape) - 1) for operand in (out, src))
    if (size := out.shape[-1]) < 2 * _CHUNK_BYTES or build.threads == 1:
        _copy_rows(build, out, src)
        return
    count, rest = divmod(size, _CHUNK_BYTES)
    _copy_rows(build, *(_split_into_chunks(each, 0, count, _CHUNK_BYTES) for each in (out, src)))
    if rest:
        _copy_rows(build, *(_split_into_chunks(each, size - rest, 1, rest) for each in (out, src)))


def _split_into_chunks(operand: Operand, start: int, count: int, length: int) -> Operand:
    """Part of its last axis, which is dense, as work items that threads can share."""
    shape, strides = (*operand.shape[:-1], count, 1, 1, length), (*operand.strides[:-1], *[length] * 3, 1)
    return operand._replace(shape=shape, strides=strides, offset=operand.offset + start)


def _copy_rows(build: CpuBuilder, out: Operand, src: Operand) -> None:
    """Rows of pieces of bytes."""
    *_, height, width, size = out.shape
    if src.strides[-3] < 0:  # blocks are transposed only forwards
        out, src = out.reversed(-3), src.reversed(-3)
    lanes, layout = build.variant.lanes, build.table(outer_layout([out, src], 3), "int64")
    interleaves = (size, src.strides[-3], src.strides[-2] % 4, out.is_dense(3)) == (4, 4, 0, True)
    if interleaves and width in (2, 3, 4) and lanes <= height <= 1024:  # as when a network shuffles its channels
        kernel = build.kernel(f"weave_{width}", strided_copy.interleave_kernel(lanes, width), (lanes, width))
        arguments = src, out, layout, len(out.shape) - 3, height, src.strides[-2] // 4
        build.run(kernel, math.prod(out.shape[:-3]), 5 + height * width / 8, *arguments)
        return
    piece = size if size in (1, 2, 3, 4, 8, 12, 16) else strided_copy.ANY_SIZE
    function = strided_copy.strided_copy_kernel(build.variant.lanes, piece)
    build.run(
        build.kernel(f"rearrange_{piece or 'n'}", function, (strided_copy.BAND_ROWS, 4 * build.variant.lanes)),
        math.prod(out.shape[:-3]) * math.ceil(height / strided_copy.BAND_ROWS),
        min(height, strided_copy.BAND_ROWS) * width * (0.5 + size / 10),
        *(src, out, layout, len(out.shape) - 3),
        *(height, width, size, *src.strides[-3:-1], out.strides[-3]),
    )
