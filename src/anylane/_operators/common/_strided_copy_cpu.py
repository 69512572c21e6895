"""Copies between strided operands on the CPU."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from ..._base import symbolic
from ..._core.broadcasting import coalesce_axes, outer_layout
from ..._runtimes.operand import Operand
from ...cpu_variants.common import strided_copy

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder

_CHUNK_BYTES = 128 << 10  # A longer dense run is divided among the threads.
_CHUNK_UNITS = 256  # So are longer rows, if there are too few of them.
_MIN_ROW_BYTES = 256
_SPECIALIZED_UNIT_BYTES = (1, 2, 3, 4, 8, 12, 16)
_MAX_INTERLEAVED_LENGTH = 1024

# Rough costs, which only choose the number of threads.
_UNIT_NANOSECONDS, _BYTES_PER_NANOSECOND = 0.5, 10
_INTERLEAVE_NANOSECONDS, _WORDS_PER_NANOSECOND = 5, 8


def copy_on_cpu(build: CpuBuilder, out: Operand, src: Operand) -> None:
    """Copies between two operands of one shape, whatever their strides."""
    out, src = coalesce_axes([o.permuted(out.order).with_axis(len(out.shape)).as_bytes() for o in (out, src)], 3)
    if (out.strides[-1], src.strides[-1]) != (1, 1):  # single bytes that are not neighbours
        out, src = (operand.with_axis(len(out.shape)) for operand in (out, src))
    # Threads share the rows, so a long unit is a row of its own. So is each of those that are not neighbours.
    if not out.is_dense(2) or ((build.threads > 1 or out.shape[-3] == 1) and out.shape[-1] >= _MIN_ROW_BYTES):
        out, src = (operand.with_axis(len(out.shape) - 1) for operand in (out, src))
    bands = math.prod(out.shape[:-3]) * math.ceil(out.shape[-3] / strided_copy.BAND_ROWS)
    if build.threads == 1:
        _copy_rows(build, out, src)
    elif out.shape[-1] >= 2 * _CHUNK_BYTES:
        _copy_in_chunks(build, out, src, -1, _CHUNK_BYTES)
    elif out.size >= 2 * _CHUNK_BYTES and bands < 2 * build.threads and out.shape[-2] >= 2 * _CHUNK_UNITS:
        _copy_in_chunks(build, out, src, -2, _CHUNK_UNITS)
    else:
        _copy_rows(build, out, src)


def _copy_in_chunks(build: CpuBuilder, out: Operand, src: Operand, axis: int, length: int) -> None:
    """Cuts a long axis into chunks along a new outer one, so that threads can share them."""

    def chunks(operand: Operand, start: int, count: int, size: int) -> Operand:
        first = operand.sliced(axis, symbolic.span(start, start + size))
        strides = (*first.strides[:-3], size * first.strides[axis], *first.strides[-3:])
        return first._replace(shape=(*first.shape[:-3], count, *first.shape[-3:]), strides=strides)

    count, rest = divmod(out.shape[axis], length)
    _copy_rows(build, *(chunks(each, 0, count, length) for each in (out, src)))
    if rest:
        _copy_rows(build, *(chunks(each, count * length, 1, rest) for each in (out, src)))


def _copy_rows(build: CpuBuilder, out: Operand, src: Operand) -> None:
    """Copies operands of bytes whose last three axes are rows, units in a row, and the bytes of a unit."""
    *outer, height, width, size = out.shape
    if src.strides[-3] < 0 and size < _MIN_ROW_BYTES:  # Blocks are transposed only forwards.
        out, src = out.reversed(-3), src.reversed(-3)
    lanes, layout = build.variant.lanes, build.table(outer_layout([out, src], 3), "int64")
    row_stride, unit_stride = src.strides[-3:-1]

    # A few planes of words become one interleaved run, as when a network shuffles its channels.
    interleaves = size == row_stride == 4 and unit_stride % 4 == 0 and out.is_dense(3)
    if interleaves and width in (2, 3, 4) and lanes <= height <= _MAX_INTERLEAVED_LENGTH:
        width = symbolic.pin(width)
        kernel = build.kernel(f"weave_{width}", strided_copy.interleave_kernel(lanes, width), (lanes, width))
        nanoseconds = _INTERLEAVE_NANOSECONDS + height * width / _WORDS_PER_NANOSECOND
        build.run(kernel, math.prod(outer), nanoseconds, src, out, layout, len(outer), height, unit_stride // 4)
        return

    unit_bytes = symbolic.pin(size) if size in _SPECIALIZED_UNIT_BYTES else strided_copy.ANY_SIZE
    function = strided_copy.strided_copy_kernel(lanes, unit_bytes)
    kernel = build.kernel(f"rearrange_{unit_bytes or 'n'}", function, (strided_copy.BAND_ROWS, 4 * lanes))
    bands = math.prod(outer) * math.ceil(height / strided_copy.BAND_ROWS)
    nanoseconds = (
        symbolic.minimum(height, strided_copy.BAND_ROWS) * width * (_UNIT_NANOSECONDS + size / _BYTES_PER_NANOSECOND)
    )
    geometry = height, width, size, row_stride, unit_stride, out.strides[-3]
    build.run(kernel, bands, nanoseconds, src, out, layout, len(outer), *geometry)
