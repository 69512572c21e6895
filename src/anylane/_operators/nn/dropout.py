"""Dropout, with a counter-based hash in place of a random number generator."""

import math
from collections.abc import Iterator

import numpy as np

from ..._base import symbolic
from ..._core import checks
from ..._core.checks import BadArgument
from ..._core.declaration import Example
from ..._core.operator import Operator
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.simd.math import scrambled
from ..common.composite import Term, lower_term
from ..common.example_data import random_tensor
from ..common.layout import LayoutAgnostic, output_in_layout

_GOLDEN_RATIO = -0x61C88647  # 2**32 / phi, as an int32


@symbolic.per_call
def _keys(seed: int) -> tuple[int, int]:
    row_key, column_key = scrambled(np.array([seed], "<u8").view("<i4")).tolist()
    return row_key, column_key


@symbolic.per_call
def _coordinates(shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Returns each element's row and column, in arrays that broadcast together."""
    *leading, width = shape or (1,)
    rows = np.arange(math.prod(leading)).astype(np.int32).reshape(*leading, 1)
    return rows, np.arange(width).astype(np.int32)


class Dropout(LayoutAgnostic):
    """Sets each element to 0 with a chance of `ratio`, and divides the others by `1 - ratio`: `(values, kept)`.

    The choice is a hash of `seed` and the element's index, so it is the same on every target and in every run.

    >>> values, kept = dropout(np.ones(1000, np.float32), 0.5, seed=1)
    >>> np.unique(values).tolist(), bool(450 < kept.sum() < 550)
    ([0.0, 2.0], True)
    """

    supports_gles = True
    name = "dropout"
    results = ("values", "kept")

    def __init__(self, src: Spec, ratio: float = 0.5, *, seed: int = 0) -> None:
        checks.dtype("src", src, "float32")
        ratio = checks.finite_number("ratio", ratio, 0, 1)
        if ratio == 1:
            raise BadArgument("ratio", "less than 1", "1")
        self.row_key, self.column_key = _keys(checks.integer("seed", seed, 0, 2**64 - 1))
        self.threshold = symbolic.to_int(ratio * 2**32) - 2**31  # An element is kept if its hash is at least this.
        self.scale = checks.float32("ratio", 1 / (1 - ratio))
        self.output = src, Spec(src.shape, bool)

    def reference(self, src: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows, columns = _coordinates(src.shape)
        hashes = scrambled(scrambled(rows + self.row_key) + columns * _GOLDEN_RATIO + self.column_key)
        kept = (hashes >= self.threshold).reshape(src.shape)
        return np.where(kept, src * np.float32(self.scale), 0), kept

    def lower(self, build: Builder, out: tuple[Operand, Operand], src: Operand) -> None:
        rows, columns = (Term(build.table(each if src.shape else each[0])) for each in _coordinates(src.shape))
        row_hashes = (rows + self.row_key).apply("scrambled")
        hashes = (row_hashes + columns * _GOLDEN_RATIO + self.column_key).apply("scrambled")
        with output_in_layout(build, out[1]) as kept:
            lower_term(build, hashes >= self.threshold, kept)
            lower_term(build, (Term(src) * self.scale).where(Term(kept), 0), out[0])

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        yield Example(random_tensor(rng, 2, 3, 131), 0.3, seed=2**40 + 5)


dropout = Operator(Dropout)
