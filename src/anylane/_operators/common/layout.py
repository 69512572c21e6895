"""Operators that take arrays in any memory layout.

Between such operators a graph keeps each value in the order that its producer prefers, which for a convolution is
channels last. The shapes stay ONNX's: only strides differ, so nothing outside the library can tell.
"""

from __future__ import annotations

import contextlib
import importlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from ..._core.declaration import Declaration
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from .strided_copy import copy

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.gles.builder import GlesBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder


RESULT = -1  # among the positions of an operator's arrays


class LayoutAgnostic(Declaration):
    """An operator whose arrays and results may have any strides, and may be parts of larger ones.

    It never calls `build.dense`. A subclass defines `lower(build, out, *arrays)` for all back ends.
    """

    strided = True
    takes_halves = True  # whether float16 and bfloat16 may stand for any of its float32 arrays
    moves_elements = False  # whether that is all that it does, so that it takes halves as their bits
    precision = "float32"  # to which it may round the factors of its products, which are its first two arrays

    @classmethod
    def declare_for_halves(cls, schema: Any, arguments: dict[str, Any]) -> Declaration:
        if not cls.takes_halves:
            return cls(**arguments)
        declare = importlib.import_module(".half_arrays", __package__).declare_with_halves  # which builds on this class
        declaration: Declaration = declare(cls, schema, arguments)
        return declaration

    def half_positions(self, build: Builder) -> Collection[int]:
        """Returns which of its float32 arrays `lower` also takes as halves, with `RESULT` for its first result."""
        return ()

    def preferred_order(self, *arrays: Any) -> Sequence[int] | None:
        """Returns the memory order that it would like for the axes of its first result. None is C order."""
        return None

    def view(self, *arrays: Any) -> Operand | None:
        """Returns its result as a view of an input's memory, or None if it needs a kernel."""
        return None

    def lower(self, build: Builder, *operands: Any, **unused: Any) -> None:
        raise NotImplementedError

    def on_cpu(self, build: CpuBuilder, out: Any, *arrays: Any) -> None:
        self.lower(build, out, *arrays)

    def on_opencl(self, build: OpenCLBuilder, out: Any, *arrays: Any) -> None:
        self.lower(build, out, *arrays)

    def on_gles(self, build: GlesBuilder, out: Any, *arrays: Any) -> None:
        self.lower(build, out, *arrays)


class View(LayoutAgnostic):
    """An operator that only changes how elements are addressed. Inside a graph it costs nothing."""

    whole_axes: tuple[int, ...] | None = ()
    moves_elements = True

    def lower(self, build: Builder, out: Operand, src: Operand) -> None:
        seen = self.view(src)
        assert seen is not None
        copy(build, out, seen.cropped(build.window))


def channels_last(axes: int) -> tuple[int, ...]:
    return (0, *range(2, axes), 1)


def dominant_order(operands: Iterable[Operand]) -> Sequence[int] | None:
    """Returns the memory order of the first operand that is neither a constant nor broadcast."""
    whole = (
        o for o in operands if not o.constant and all(stride or size < 2 for size, stride in zip(o.shape, o.strides))
    )
    return next((operand.order for operand in whole), None)


def _relayout_buffer(build: Builder, like: Operand, axes: int | None, order: Sequence[int] | None) -> Operand | None:
    """Returns a temporary in the wanted layout, or None if `like` has that layout already."""
    order = range(len(like.shape)) if order is None else order
    if not like.size or like.permuted(order).is_dense(len(order) if axes is None else axes):
        return None
    buffer: Operand = build.temporary(like.spec).with_order(order)
    return buffer


def ensure_layout(build: Builder, src: Operand, axes: int | None = None, order: Sequence[int] | None = None) -> Operand:
    """Returns `src`, or a copy, in which the last `axes` axes of `order` are dense. The default is all, in C order."""
    buffer = _relayout_buffer(build, src, axes, order)
    if buffer:
        copy(build, buffer, src)
    return buffer or src


@contextlib.contextmanager
def output_in_layout(
    build: Builder, out: Operand, axes: int | None = None, order: Sequence[int] | None = None
) -> Iterator[Operand]:
    """Yields `out`, or a temporary that is copied to it afterwards, with the layout that `ensure_layout` gives."""
    buffer = _relayout_buffer(build, out, axes, order)
    yield buffer or out
    if buffer:
        copy(build, out, buffer)


def reshape_or_copy(build: Builder, src: Operand, shape: Sequence[int]) -> Operand:
    return src.try_reshape(shape) or ensure_layout(build, src).reshaped(shape)
