"""Copies between operands of any strides, on every back end."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..._base.halves import is_half
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.per_backend import PerBackend
from ._expression_cpu import lower_on_cpu
from ._expression_gles import lower_on_gles
from ._expression_opencl import lower_on_opencl
from ._strided_copy_cpu import copy_on_cpu
from ._strided_copy_opencl import copy_on_opencl
from .expression import Expression, as_bits, storage_dtype, with_half_storage

if TYPE_CHECKING:
    from ..._runtimes.gles.builder import GlesBuilder


def _copy_on_gles(build: GlesBuilder, out: Operand, src: Operand) -> None:
    lower_on_gles(build, "copy", Expression("array", storage_dtype(src.dtype), value=0), out, [src])


_copy = PerBackend(cpu=copy_on_cpu, opencl=copy_on_opencl, gles=_copy_on_gles)


_convert = PerBackend(cpu=lower_on_cpu, opencl=lower_on_opencl, gles=lower_on_gles)


def copy(build: Builder, out: Operand, src: Operand) -> None:
    """Adds a copy of `src`, broadcast, into `out`. The reference's builder does not support it.

    It converts if one of the two is float16 or bfloat16, and the other a different float of at most 32 bits.
    """
    if not out.size:
        return
    if out.dtype != src.dtype and (is_half(out.dtype) or is_half(src.dtype)):
        expression = with_half_storage(Expression("array", "float32", value=0), out.dtype, [src.dtype])
        _convert(build, "convert", expression, as_bits(out), [as_bits(src).broadcast(out.shape)])
    else:
        _copy(build, as_bits(out), as_bits(src).broadcast(out.shape))
