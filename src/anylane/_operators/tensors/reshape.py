"""Operators that give elements another shape, or leave some out. Inside a graph they usually copy nothing."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from ..._base import symbolic
from ..._core import checks
from ..._core.broadcasting import broadcast_shapes
from ..._core.checks import BadArgument
from ..._core.declaration import Example
from ..._core.operator import Operator
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.spec import MAX_ELEMENTS, Spec
from ..common.elementwise import ALL_DTYPES, random_values
from ..common.layout import LayoutAgnostic, View, channels_last, reshape_or_copy
from ..common.strided_copy import copy


class Reshape(LayoutAgnostic):
    """The same elements, in the same order, in another shape. One size may be -1, for whatever is left.

    >>> reshape(np.uint8([1, 2, 3, 4]), (2, -1)).tolist()
    [[1, 2], [3, 4]]
    """

    supports_gles = True
    name = "reshape"
    moves_elements = True

    def __init__(self, src: Spec, shape: int | Sequence[int]) -> None:
        checks.dtype("src", src, *ALL_DTYPES)
        sizes = list(checks.integers("shape", shape, -1, MAX_ELEMENTS))
        known = math.prod(size for size in sizes if size != -1)
        if sizes.count(-1) == 1 and known:
            sizes[sizes.index(-1)] = src.size // known
        if -1 in sizes or math.prod(sizes) != src.size:
            raise BadArgument("shape", f"one for the {src.size} elements of {src.shape}", checks.short_repr(shape))
        self.output = Spec(sizes, src.dtype)

    def reference(self, src: np.ndarray) -> np.ndarray:
        return src.reshape(self.output.shape)

    def view(self, src: Operand) -> Operand | None:
        return src.try_reshape(self.output.shape)

    def preferred_order(self, src: Operand) -> Sequence[int] | None:
        """Keeps the channels last through the reshape that ends a channel shuffle."""
        shape = self.output.shape
        keeps_spatial_axes = len(shape) == 4 and shape[2:] == src.shape[-2:]
        return channels_last(4) if keeps_spatial_axes and src.strides[-1] != 1 else None

    def lower(self, build: Builder, out: Operand, src: Operand) -> None:
        if out_view := out.try_reshape(src.shape):
            copy(build, out_view, src)
        else:
            copy(build, out, reshape_or_copy(build, src, out.shape))

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        yield Example(random_values(rng, "float32", (6, 5, 4)), (4, -1, 3))
        yield Example(random_values(rng, "int64", (1, 1)), ())


def _sliced_range(size: int, part: slice) -> range:
    """Returns `range(size)[part]`, also for symbolic numbers."""
    if part.step is None:
        return symbolic.span(size)
    low, high = (0, size) if part.step > 0 else (-1, size - 1)

    def clamped(index: int) -> int:
        index = index + size if index < 0 else index
        return low if index < low else high if index > high else index

    return symbolic.span(clamped(part.start), clamped(part.stop), part.step)


class StridedSlice(View):
    """`src[start:stop:step]` on some axes, by Python's rules.

    starts, stops, steps: one for each of `axes`, which by default are the first ones.

    >>> strided_slice(np.uint8([1, 2, 3, 4, 5]), [-1], [0], [-2])
    array([5, 3], dtype=uint8)
    """

    name = "strided_slice"

    def __init__(
        self,
        src: Spec,
        starts: int | Sequence[int],
        stops: int | Sequence[int],
        steps: int | Sequence[int] = 1,
        *,
        axes: int | Sequence[int] | None = None,
    ) -> None:
        checks.dtype("src", src, *ALL_DTYPES)
        starts = checks.integers("starts", starts, -(2**63), 2**63)
        stops = checks.integers("stops", stops, -(2**63), 2**63, len(starts))
        step_sizes = checks.integers("steps", steps, -(2**63), 2**63, len(starts))
        sliced_axes = checks.axes("axes", list(range(len(starts))) if axes is None else axes, src.ndim)
        if len(sliced_axes) != len(starts):
            raise BadArgument("axes", f"{len(starts)}, one for each start", checks.short_repr(axes))
        if 0 in step_sizes:
            raise BadArgument("steps", "none that is 0", checks.short_repr(steps))
        by_axis = dict(zip(sliced_axes, map(slice, starts, stops, step_sizes)))
        self.slices = tuple(by_axis.get(axis, slice(None)) for axis in range(src.ndim))
        self.ranges = list(map(_sliced_range, src.shape, self.slices))
        self.output = Spec(map(symbolic.length, self.ranges), src.dtype)

    def reference(self, src: np.ndarray) -> np.ndarray:
        return src[self.slices]

    def view(self, src: Operand) -> Operand:
        for axis, part in enumerate(self.ranges):
            src = src.sliced(axis, part)
        return src

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        yield Example(random_values(rng, "float32", (6, 5, 40)), (1, -2), (99, 0), (2, -3), axes=(0, -1))
        yield Example(random_values(rng, "uint8", (9, 70)), (2, 3), (-1, 68))


class BroadcastTo(View):
    """`src` repeated along new leading axes, and along those of length 1.

    >>> broadcast_to(np.uint8([1, 2]), (2, 2)).tolist()
    [[1, 2], [1, 2]]
    """

    name = "broadcast_to"

    def __init__(self, src: Spec, shape: int | Sequence[int]) -> None:
        checks.dtype("src", src, *ALL_DTYPES)
        self.output = Spec(checks.integers("shape", shape, 0, MAX_ELEMENTS), src.dtype)
        if broadcast_shapes(src.shape, self.output.shape) != self.output.shape:
            raise BadArgument("shape", f"one that {src.shape} broadcasts to", checks.short_repr(shape))

    def reference(self, src: np.ndarray) -> np.ndarray:
        return np.broadcast_to(src, self.output.shape)

    def view(self, src: Operand) -> Operand:
        return src.broadcast(self.output.shape)

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        yield Example(random_values(rng, "float32", (5, 1)), (2, 5, 37))
        yield Example(random_values(rng, "bool", (1, 70)), (3, 70))


reshape = Operator(Reshape)
strided_slice = Operator(StridedSlice)
broadcast_to = Operator(BroadcastTo)
