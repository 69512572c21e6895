"""The declaration of `dropout`."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..._core import checks
from ..._core.checks import BadArgument
from ..._core.declaration import Example
from ..._core.operator import Operator
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.simd.math import scrambled
from ..common.composite import Term, lower_term
from ..common.example_data import random_tensor
from ..common.layout import LayoutAgnostic, output_in_layout

_GOLDEN = -0x61C88647


class Dropout(LayoutAgnostic):
    """Sets each element to 0 with a chance of `ratio`, and divides the others by `1 - ratio`: `(values, kept)`.

    The choice is a hash of `seed` and the element's place, so it is the same on every target and in every run.

    >>> values, kept = dropout(np.ones(1000, np.float32), 0.5, seed=1)
    >>> np.unique(values).tolist(), bool(450 < kept.sum() < 550)
    ([0.0, 2.0], True)
    """

    supports_gles = True
    name, results = "dropout", ("values", "kept")

    def __init__(self, src: Spec, ratio: float = 0.5, *, seed: int = 0) -> None:
        checks.dtype("src", src, "float32")
        if (ratio := checks.finite_number("ratio", ratio, 0, 1)) == 1:
            raise BadArgument("ratio", "less than 1", "1")
        self.keys = scrambled(np.array([checks.integer("seed", seed, 0, 2**64 - 1)], "<u8").view("<i4")).tolist()
        self.least, self.factor = int(ratio * 2**32) - 2**31, float(np.float32(1 / (1 - ratio)))
        self.output = src, Spec(src.shape, bool)

    def _places(self) -> tuple[np.ndarray, np.ndarray]:
        """Each element's row, and its column."""
        *others, width = self.output[0].shape or (1,)
        rows = np.arange(math.prod(others)).astype(np.int32).reshape(*others, 1)
        return rows, np.arange(width).astype(np.int32)

    def reference(self, src: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows, columns = self._places()
        kept = (scrambled(scrambled(rows + self.keys[0]) + columns * _GOLDEN + self.keys[1]) >= self.least).reshape(
            src.shape
        )
        return np.where(kept, src * np.float32(self.factor), 0), kept

    def lower(self, build: Any, out: tuple[Operand, Operand], src: Operand) -> None:
        rows, columns = (Term(build.table(each if src.shape else each[0])) for each in self._places())
        chance = ((rows + self.keys[0]).apply("scrambled") + columns * _GOLDEN + self.keys[1]).apply("scrambled")
        with output_in_layout(build, out[1]) as kept:
            lower_term(build, chance >= self.least, kept)
            lower_term(build, (Term(src) * self.factor).where(Term(kept), 0), out[0])

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        yield Example(random_tensor(rng, 2, 3, 131), 0.3, seed=2**40 + 5)


dropout = Operator(Dropout)
