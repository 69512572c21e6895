"""Padding, cropping and shifting of tensors."""

from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np

from ..._base import symbolic
from ..._core import checks
from ..._core.checks import BadArgument
from ..._core.declaration import Example
from ..._core.operator import Operator
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.per_backend import PerBackend
from ..._runtimes.spec import Spec
from ..common.elementwise import ALL_DTYPES, check_scalar, random_values
from ..common.layout import LayoutAgnostic, dominant_order
from ..common.strided_copy import copy
from ..elementwise.select import fill_with
from .gather import lower_gather

PadMode = Literal["constant", "replicate", "reflect", "reflect101", "wrap"]

_MAX_PADDING = 2**24
_MAX_SHIFT = 2**36
_NUMPY_MODES: dict[str, Literal["constant", "edge", "symmetric", "reflect", "wrap"]] = {
    "constant": "constant",
    "replicate": "edge",
    "reflect": "symmetric",
    "reflect101": "reflect",
    "wrap": "wrap",
}


# On a GPU, a launch for each margin would cost more than filling everything.
_fills_only_margins = PerBackend(cpu=lambda build: True, opencl=lambda build: False, gles=lambda build: False)


def _as_slices(ranges: Sequence[range]) -> tuple[slice, ...]:
    return tuple(slice(each.start, each.stop) for each in ranges)


@symbolic.per_call
def _padded_indices(kept: range, before: int, after: int, mode: str) -> np.ndarray:
    return np.pad(np.arange(kept.start, kept.stop, dtype=np.int64), (before, after), _NUMPY_MODES[mode])


class _Padding(LayoutAgnostic):
    """Adds elements before and after each axis, or removes them where a margin is negative."""

    mode = "constant"

    def declare_margins(self, src: Spec, margins: Sequence[tuple[int, int]], value: float) -> None:
        checks.dtype("src", src, *ALL_DTYPES)
        self.value = check_scalar("value", value, src.dtype.name)
        self.kept: list[range] = []  # the part of each axis of the source that is not cut off
        self.interior: list[range] = []  # where that lies in the result
        for size, (before, after) in zip(src.shape, margins):
            kept = symbolic.span(symbolic.maximum(-before, 0), size - symbolic.maximum(-after, 0))
            self.kept.append(kept)
            first = symbolic.maximum(before, 0)
            self.interior.append(symbolic.span(first, first + symbolic.length(kept)))
        self.output = Spec((before + size + after for size, (before, after) in zip(src.shape, margins)), src.dtype)

    def _source_indices(self) -> Iterator[np.ndarray]:
        """Yields, for each axis, the index in the source of each result."""
        for kept, interior, size in zip(self.kept, self.interior, self.output.shape):
            yield _padded_indices(kept, interior.start, size - interior.stop, self.mode)

    def reference(self, src: np.ndarray) -> np.ndarray:
        result = np.full(self.output.shape, self.value)
        if self.mode != "constant":
            return src[np.ix_(*self._source_indices())] if result.size else result
        if all(self.kept):
            result[_as_slices(self.interior)] = src[_as_slices(self.kept)]
        return result

    def preferred_order(self, src: Operand) -> Sequence[int] | None:
        return dominant_order([src])

    def _margins(self, out: Operand) -> Iterator[Operand]:
        """Yields the parts of the result that surround the source."""
        for axis in out.order:
            interior = self.interior[axis]
            for side in (symbolic.span(interior.start), symbolic.span(interior.stop, out.shape[axis])):
                if symbolic.length(side) > 0:
                    yield out.sliced(axis, side)
            out = out.sliced(axis, interior)

    def lower(self, build: Builder, out: Operand, src: Operand) -> None:
        if self.mode == "constant":
            for part in self._margins(out) if all(self.kept) and _fills_only_margins(build) else [out]:
                fill_with(build, part, self.value)
            if all(self.kept):
                copy(build, out.cropped(self.interior), src.cropped(self.kept))
            return
        for axis, sources in enumerate(self._source_indices()):
            is_unchanged = src.shape[axis] == symbolic.length(self.kept[axis]) == out.shape[axis]
            if not is_unchanged:
                src = lower_gather(build, src, build.table(sources), axis)
        copy(build, out, src)


class PadTensor(_Padding):
    """`pad` for any number of axes. Negative amounts cut, before the others pad.

    before, after: one amount, or one for each axis.
    border: "constant", which is `value`, or "replicate", "reflect", "reflect101" or "wrap".

    >>> pad_tensor(np.int64([1, 2, 3]), 2, -1, border="wrap")
    array([1, 2, 1, 2])
    """

    name = "pad_tensor"

    def __init__(
        self,
        src: Spec,
        before: int | Sequence[int],
        after: int | Sequence[int],
        *,
        border: PadMode = "constant",
        value: float = 0,
    ) -> None:
        self.mode = checks.choice("border", border, _NUMPY_MODES)
        befores = checks.integers("before", before, -_MAX_PADDING, _MAX_PADDING, src.ndim)
        afters = checks.integers("after", after, -_MAX_PADDING, _MAX_PADDING, src.ndim)
        margins = list(zip(befores, afters))
        if any(size + sum(pair) < 0 for size, pair in zip(src.shape, margins)):
            raise BadArgument("before and after", f"no more cut than {src.shape} has", str(margins))
        self.declare_margins(src, margins, value)
        if self.mode != "constant" and self.output.size and not all(self.kept):
            raise BadArgument("border", "'constant', since nothing of src is left", checks.short_repr(border))

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        for border in _NUMPY_MODES:
            yield Example(random_values(rng, "float32", (3, 5, 37)), (0, 7, -2), (1, -1, 4), border=border, value=1.5)


class Shift(_Padding):
    """Moves every element by an offset along each axis. What moves in is `value`.

    >>> shift(np.uint8([1, 2, 3, 4]), 1)
    array([0, 1, 2, 3], dtype=uint8)
    """

    supports_gles = True
    name = "shift"

    def __init__(self, src: Spec, offsets: int | Sequence[int], *, value: float = 0) -> None:
        offsets = checks.integers("offsets", offsets, -_MAX_SHIFT, _MAX_SHIFT, src.ndim)
        self.declare_margins(src, [(offset, -offset) for offset in offsets], value)

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        yield Example(random_values(rng, "float32", (2, 5, 37)), (0, -2, 3), value=7)
        yield Example(random_values(rng, "float32", (4, 40)), (5, 0))


pad_tensor = Operator(PadTensor)
shift = Operator(Shift)
