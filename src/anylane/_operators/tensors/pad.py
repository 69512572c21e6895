"""Padding, cropping and shifting of tensors."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..._core import checks
from ..._core.checks import BadArgument
from ..._core.declaration import Example
from ..._core.operator import Operator
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ..common.elementwise import ALL_DTYPES, check_scalar, random_values
from ..common.layout import LayoutAgnostic, dominant_order
from ..common.strided_copy import copy
from ..elementwise.select import fill_with
from .gather import lower_gather

_MAX_PADDING = 2**24
_NUMPY_MODES = {
    "constant": "constant",
    "replicate": "edge",
    "reflect": "symmetric",
    "reflect101": "reflect",
    "wrap": "wrap",
}


class _Padding(LayoutAgnostic):
    """On each axis, `margins` more elements before and after, or fewer if they are negative."""

    mode = "constant"

    def frame(self, src: Spec, margins: Sequence[tuple[int, int]], value: Any) -> None:
        checks.dtype("src", src, *ALL_DTYPES)
        self.value = check_scalar("value", value, src.dtype.name)
        self.kept = [range(max(-a, 0), side - max(-b, 0)) for side, (a, b) in zip(src.shape, margins)]
        self.inside = [range(max(a, 0), max(a, 0) + len(kept)) for kept, (a, _) in zip(self.kept, margins)]
        self.output = Spec((side + sum(pair) for side, pair in zip(src.shape, margins)), src.dtype)

    def sources(self) -> Iterator[np.ndarray]:
        """For each axis, where each result comes from."""
        for kept, inside, side in zip(self.kept, self.inside, self.output.shape):
            yield np.pad(np.array(kept, np.int64), (inside.start, side - inside.stop), _NUMPY_MODES[self.mode])  # type: ignore[call-overload]

    def reference(self, src: np.ndarray) -> np.ndarray:
        result = np.full(self.output.shape, self.value)
        if self.mode != "constant":
            return src[np.ix_(*self.sources())] if result.size else result
        if all(self.kept):
            inside, kept = (tuple(slice(r.start, r.stop) for r in ranges) for ranges in (self.inside, self.kept))
            result[inside] = src[kept]
        return result

    def preferred_order(self, src: Operand) -> Sequence[int] | None:
        return dominant_order([src])

    def lower(self, build: Any, out: Operand, src: Operand) -> None:
        if self.mode == "constant":
            fill_with(build, out, self.value)
            if all(self.kept):
                copy(build, out.cropped(self.inside), src.cropped(self.kept))
            return
        for axis, sources in enumerate(self.sources()):
            if not np.array_equal(sources, np.arange(src.shape[axis])):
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

    def __init__(self, src: Spec, before: Any, after: Any, *, border: str = "constant", value: float = 0) -> None:
        self.mode = checks.choice("border", border, _NUMPY_MODES)
        amounts = (
            checks.integers(*pair, -_MAX_PADDING, _MAX_PADDING, src.ndim)
            for pair in (("before", before), ("after", after))
        )
        margins = list(zip(*amounts))
        if any(side + sum(pair) < 0 for side, pair in zip(src.shape, margins)):
            raise BadArgument("before and after", f"no more cut than {src.shape} has", str(margins))
        self.frame(src, margins, value)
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

    def __init__(self, src: Spec, offsets: Any, *, value: float = 0) -> None:
        self.frame(
            src, [(each, -each) for each in checks.integers("offsets", offsets, -(2**36), 2**36, src.ndim)], value
        )

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        yield Example(random_values(rng, "float32", (2, 5, 37)), (0, -2, 3), value=7)
        yield Example(random_values(rng, "float32", (4, 40)), (5, 0))


pad_tensor = Operator(PadTensor)
shift = Operator(Shift)
