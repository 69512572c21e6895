"""Pooling."""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..._core import checks
from ..._core.checks import BadArgument
from ..._core.declaration import Example, ExtraExample
from ..._core.operator import Operator
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.nn.epilogue import Epilogue
from ..common.composite import Term, call_operator, lower_term
from ..common.elementwise import random_values
from ..common.example_data import random_tensor, with_special_values
from ..common.layout import LayoutAgnostic, channels_last, ensure_layout, output_in_layout
from ..common.strided_copy import copy
from ..elementwise.activations import Finish
from ..tensors.reduce import reduce
from . import _pool_cpu, window as sliding
from .operands import ConvOperands
from .window import WindowAxis


class _Pool(LayoutAgnostic):
    supports_gles = True
    kind: str
    factors: Sequence[np.ndarray] = ()

    def slide(self, src: Spec, size: Any, stride: Any, padding: Any, dilation: Any, ceil_mode: bool) -> None:
        lengths = sliding.spatial_sizes("src", src, 3)
        sizes = checks.integers("size", size, 1, sliding.MAX_TAPS, len(lengths))
        stride = sizes if stride is None else stride
        self.axes = sliding.window_axes(lengths, sizes, stride, padding, dilation, checks.flag("ceil_mode", ceil_mode))
        if any(s.before >= s.span or (s.outputs - 1) * s.stride - s.before >= s.length for s in self.axes):
            raise BadArgument("padding", "less than the window", checks.short_repr(padding))
        self.output = Spec((*src.shape[:2], *(s.outputs for s in self.axes)), src.dtype)

    def preferred_order(self, src: Operand) -> Sequence[int]:
        return channels_last(len(src.shape))

    def _pass(
        self, build: Any, out: Operand, src: Operand, axes: Sequence[WindowAxis], factors: Sequence[np.ndarray]
    ) -> None:
        with output_in_layout(build, out, 1, channels_last(4)) as result:
            work = ConvOperands(src, result, result, result, Epilogue(result, result, False, *Finish()))
            _pool_cpu.slide(build, self.kind, work, axes, factors)

    def pool(self, build: Any, out: Operand, src: Operand) -> None:
        if len(self.axes) < 3:
            out, src = (each.with_axis(2) if len(self.axes) == 1 else each for each in (out, src))
            self._pass(
                build, out, src, [WindowAxis(), *self.axes][-2:], self.factors and [np.ones(1), *self.factors][-2:]
            )
            return
        # A box is separable: first each slice, and then across the slices.
        (batch, channels, depth), order = src.shape[:3], channels_last(5)
        slices = build.temporary(Spec((*src.shape[:3], *out.shape[3:]), "float32")).with_order(order)

        def seen(operand: Operand, *sides: int) -> Operand:
            return operand.permuted(order).reshaped((*sides, channels)).permuted((0, 3, 1, 2))

        flat = (seen(each, batch * depth, *each.shape[3:]) for each in (slices, ensure_layout(build, src, None, order)))
        self._pass(build, next(flat), next(flat), self.axes[1:], self.factors[1:])
        area = math.prod(out.shape[3:])
        with output_in_layout(build, out, None, order) as result:
            lines = seen(result, batch, out.shape[2], area), seen(slices, batch, depth, area)
            factors = self.factors and [self.factors[0], np.ones(area)]
            self._pass(build, *lines, [self.axes[0], WindowAxis(area, outputs=area)], factors)

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        yield Example(random_tensor(rng, 2, 3, 7, 9), 3, stride=2, padding=1)
        yield Example(with_special_values(rng, random_tensor(rng, 1, 19, 5, 17)), 2, ceil_mode=True)
        yield Example(random_tensor(rng, 1, 32, 6, 14), (2, 3), stride=1, padding="same_upper", dilation=(2, 1))
        yield Example(random_tensor(rng, 1, 2, 11), 3, stride=3, padding=(2, 1), ceil_mode=True)
        yield Example(random_tensor(rng, 2, 17, 4, 3, 5), 2, stride=1, padding=1)


class MaxPool(_Pool):
    """The greatest element of each window, or NaN if it holds one. Padding is never chosen.

    src: `(N, C, ...)` with one to three spatial axes, in float32, uint8 or int8.
    stride: by default the window's size. `padding` and `dilation` are as for `conv`.
    ceil_mode: whether a last window that hangs over the end counts, unless it starts in the padding.
    indices: whether to give also where each greatest element first is, as an int64 position in the flattened source.

    >>> max_pool(np.float32([[[1, 2, 3, 4, 5, 6, 7]]]), 2, padding=1, ceil_mode=True)
    array([[[1., 3., 5., 7.]]], dtype=float32)
    """

    name, kind = "max_pool", "max"

    def __init__(
        self,
        src: Spec,
        size: Any,
        *,
        stride: Any = None,
        padding: Any = 0,
        dilation: Any = 1,
        ceil_mode: bool = False,
        indices: bool = False,
    ) -> None:
        checks.dtype("src", src, "float32", "uint8", "int8")
        self.slide(src, size, stride, padding, dilation, ceil_mode)
        if not all(s.counts(0, s.length).all() for s in self.axes):
            raise BadArgument("dilation", "one with which every window meets the source", checks.short_repr(dilation))
        if checks.flag("indices", indices):
            self.output, self.results = (self.output, Spec(self.output.shape, "int64")), ("values", "indices")

    def reference(self, src: np.ndarray) -> Any:
        seen = [window for _, window in sliding.reference_windows(src.astype(np.float32), self.axes, -np.inf)]
        greatest = functools.reduce(np.maximum, seen)
        if not self.results:
            return greatest
        places = sliding.reference_windows(np.arange(src.size).reshape(src.shape), self.axes, src.size)
        found = (np.where((v == greatest) | (v != v), place, src.size) for v, (_, place) in zip(seen, places))
        return greatest, functools.reduce(np.minimum, found)

    def lower(self, build: Any, out: Any, src: Operand) -> None:
        values = out[0] if self.results else out
        if src.dtype == np.float32:
            self.pool(build, values, src)
        else:
            wide = build.temporary(Spec(values.shape, "float32"))
            self.pool(build, wide, lower_term(build, Term(src).to("float32")))
            lower_term(build, Term(wide).to("int32").to(src.dtype), values)
        if self.results:
            count, places = len(self.axes), build.table(np.arange(src.size).reshape(src.shape), "int64")
            seen, where = (
                Term(sliding.lower_windows(build, src, self.axes, 0)),
                sliding.lower_windows(build, places, self.axes, src.size),
            )
            greatest = functools.reduce(Operand.with_axis, [2] * count, values)
            found = lower_term(build, Term(where).where(seen.equals(greatest) | seen.differs(seen), src.size))
            copy(build, out[1], call_operator(build, reduce, found, "min", axes=list(range(2, 2 + count))))

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        yield from super().examples(rng)
        yield ExtraExample(random_values(rng, "int8", (1, 3, 9, 8)), 3, padding=1)
        yield ExtraExample(
            with_special_values(rng, random_tensor(rng, 2, 3, 9, 8)), 3, stride=2, padding=1, indices=True
        )


class AveragePool(_Pool):
    """The mean of each window, in float32. The options are those of `max_pool`.

    count_padding: whether the padding counts, as zeros.

    >>> average_pool(np.float32([[[2, 4, 6]]]), 2, padding=(1, 0))
    array([[[2., 5.]]], dtype=float32)
    """

    name, kind = "average_pool", "mean"

    def __init__(
        self,
        src: Spec,
        size: Any,
        *,
        stride: Any = None,
        padding: Any = 0,
        dilation: Any = 1,
        ceil_mode: bool = False,
        count_padding: bool = False,
    ) -> None:
        checks.dtype("src", src, "float32")
        self.slide(src, size, stride, padding, dilation, ceil_mode)
        counted = checks.flag("count_padding", count_padding)
        counts = (s.counts(-s.before * counted, s.length + s.after * counted) for s in self.axes)
        self.factors = [1 / np.maximum(each, 1) for each in counts]

    def reference(self, src: np.ndarray) -> np.ndarray:
        total = sum(window for _, window in sliding.reference_windows(src.astype(np.float64), self.axes, 0))
        return total * functools.reduce(np.multiply.outer, self.factors)

    def tolerance(self, src: np.ndarray) -> Any:
        return (
            (math.prod(s.size for s in self.axes) + 8) * 2.0**-24 * self.reference(np.nan_to_num(np.abs(src), posinf=0))
        )

    def lower(self, build: Any, out: Operand, src: Operand) -> None:
        self.pool(build, out, src)

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        yield from super().examples(rng)
        yield Example(random_tensor(rng, 1, 2, 6, 8), 3, stride=2, padding=1, ceil_mode=True, count_padding=True)


max_pool, average_pool = Operator(MaxPool), Operator(AveragePool)
