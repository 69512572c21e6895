"""Operators whose result is put together from parts."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..._core import checks
from ..._core.checks import BadArgument
from ..._core.declaration import Example
from ..._core.operator import Operator
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec, describe
from ..common.elementwise import ALL_DTYPES, random_values
from ..common.layout import LayoutAgnostic, dominant_order
from ..common.strided_copy import copy


class Concatenate(LayoutAgnostic):
    """Arrays end to end along an axis. Inside a graph, a layer writes its part in place.

    >>> concatenate([np.uint8([1, 2]), np.uint8([3])])
    array([1, 2, 3], dtype=uint8)
    """

    supports_gles = True
    name = "concatenate"

    def __init__(self, arrays: list[Spec], axis: int = 0) -> None:
        first = arrays[0]
        checks.dtype("arrays[0]", first, *ALL_DTYPES)
        self.axis = at = checks.axis("axis", axis, first.ndim)
        for index, spec in enumerate(arrays):
            if spec.ndim != first.ndim or spec != Spec(
                (*first.shape[:at], spec.shape[at], *first.shape[at + 1 :]), first.dtype
            ):
                raise BadArgument(f"arrays[{index}]", f"{describe(first)}, except on axis {at}", describe(spec))
        self.ends = [0, *itertools.accumulate(spec.shape[at] for spec in arrays)]
        self.output = Spec((*first.shape[:at], self.ends[-1], *first.shape[at + 1 :]), first.dtype)

    def reference(self, *arrays: np.ndarray) -> np.ndarray:
        return np.concatenate(arrays, self.axis)

    def preferred_order(self, *arrays: Operand) -> Sequence[int] | None:
        return dominant_order(sorted(arrays, key=lambda each: -each.size))

    def part(self, whole: Operand, index: int) -> Operand:
        return whole.sliced(self.axis, range(*self.ends[index : index + 2]))

    def lower(self, build: Any, out: Operand, *arrays: Operand) -> None:
        for index, array in enumerate(arrays):
            if array != (part := self.part(out, index)):
                copy(build, part, array)

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        yield Example([random_values(rng, "float32", (3, side, 20)) for side in (2, 0, 1, 5)], 1)
        yield Example([random_values(rng, "uint8", (9, side)) for side in (1, 70, 3)], -1)


concatenate = Operator(Concatenate)
