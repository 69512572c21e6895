"""Concatenation along an axis."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from ..._base import symbolic
from ..._core import checks
from ..._core.checks import BadArgument
from ..._core.declaration import Example
from ..._core.operator import Operator
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec, describe
from ..common.elementwise import ALL_DTYPES, random_values
from ..common.layout import LayoutAgnostic, dominant_order
from ..common.strided_copy import copy


class Concatenate(LayoutAgnostic):
    """Joins arrays end to end along an axis. Inside a graph, a layer writes its part in place.

    >>> concatenate([np.uint8([1, 2]), np.uint8([3])])
    array([1, 2, 3], dtype=uint8)
    """

    supports_gles = True
    name = "concatenate"
    moves_elements = True

    def __init__(self, arrays: list[Spec], axis: int = 0) -> None:
        first = arrays[0]
        checks.dtype("arrays[0]", first, *ALL_DTYPES)
        self.axis = axis = checks.axis("axis", axis, first.ndim)

        def with_length(length: int) -> Spec:
            return Spec((*first.shape[:axis], length, *first.shape[axis + 1 :]), first.dtype)

        for index, spec in enumerate(arrays):
            if spec.ndim != first.ndim or spec != with_length(spec.shape[axis]):
                raise BadArgument(f"arrays[{index}]", f"{describe(first)}, except on axis {axis}", describe(spec))
        self.offsets = [0, *itertools.accumulate(spec.shape[axis] for spec in arrays)]
        self.output = with_length(self.offsets[-1])

    def reference(self, *arrays: np.ndarray) -> np.ndarray:
        return np.concatenate(arrays, self.axis)

    def preferred_order(self, *arrays: Operand) -> Sequence[int] | None:
        return dominant_order(sorted(arrays, key=lambda each: -each.size))

    def part(self, whole: Operand, index: int) -> Operand:
        """Returns the view of the result that one of the arrays fills."""
        return whole.sliced(self.axis, symbolic.span(self.offsets[index], self.offsets[index + 1]))

    def lower(self, build: Builder, out: Operand, *arrays: Operand) -> None:
        for index, array in enumerate(arrays):
            part = self.part(out, index)
            if array != part:  # A graph may have had it written there already.
                copy(build, part, array)

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        yield Example([random_values(rng, "float32", (3, size, 20)) for size in (2, 0, 1, 5)], 1)
        yield Example([random_values(rng, "uint8", (9, size)) for size in (1, 70, 3)], -1)


concatenate = Operator(Concatenate)
