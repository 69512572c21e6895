"""Copies between operands of any strides, on every back end."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.per_backend import PerBackend
from ._expression_gles import lower_on_gles
from ._expression_opencl import lower_on_opencl
from ._strided_copy_cpu import copy_on_cpu
from .expression import Expression, storage_dtype

if TYPE_CHECKING:
    from ..._runtimes.gles.builder import GlesBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder


def _identity(src: Operand) -> Expression:
    return Expression("array", storage_dtype(src.dtype), value=0)


def _copy_on_opencl(build: OpenCLBuilder, out: Operand, src: Operand) -> None:
    if src.dtype == "float64":  # Not every device has that type, and a copy only moves bits.
        out, src = out.viewed_as("int64"), src.viewed_as("int64")
    lower_on_opencl(build, "copy", _identity(src), out, [src])


def _copy_on_gles(build: GlesBuilder, out: Operand, src: Operand) -> None:
    lower_on_gles(build, "copy", _identity(src), out, [src])


_copy = PerBackend(cpu=copy_on_cpu, opencl=_copy_on_opencl, gles=_copy_on_gles)


def copy(build: Builder, out: Operand, src: Operand) -> None:
    """Adds a copy of `src`, broadcast, into `out`. The reference's builder does not support it."""
    if out.size:
        _copy(build, out, src.broadcast(out.shape))
