"""Random numbers, from a hash of a seed and each element's position."""

import math
from collections.abc import Iterator, Sequence
from typing import Literal, get_args

import numpy as np

from ..._base import symbolic
from ..._core import checks
from ..._core.declaration import Example, ExtraExample
from ..._core.operator import Operator
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.spec import MAX_ELEMENTS, Spec
from ...cpu_variants.simd.math import scrambled
from ..common.composite import Term, lower_term
from ..common.layout import LayoutAgnostic

Distribution = Literal["uniform", "normal"]

_BITS = 24  # that a float32 holds
_UNIT = 2.0**-_BITS
_NORMAL_TOLERANCE = 2.0**-17


@symbolic.per_call
def _keys(seed: int) -> tuple[int, int, int, int]:
    """Returns a key for the rows and one for the columns, of each of two independent streams."""
    a, b, c, d = np.random.SeedSequence(seed).generate_state(4).view(np.int32).tolist()
    return a, b, c, d


@symbolic.per_call
def _positions(shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Returns each element's row and column, in arrays that broadcast to the shape."""
    rows = np.arange(math.prod(shape[:-1])).astype(np.int32).reshape((*shape[:-1], 1) if shape else ())
    return rows, np.arange(math.prod(shape[-1:])).astype(np.int32).reshape(shape[-1:])


class RandomNumbers(LayoutAgnostic):
    """Random float32 numbers, which depend only on the shape and the seed. They are not fit for cryptography.

    distribution: "uniform", from 0 up to 1, which is identical on every target; or "normal", with a deviation of 1.

    >>> noise = random_numbers((100, 100), seed=1, distribution="normal")
    >>> bool(abs(noise.mean()) < 0.05 and 0.95 < noise.std() < 1.05)
    True
    """

    name = "random_numbers"

    def __init__(self, shape: Sequence[int], *, seed: int = 0, distribution: Distribution = "uniform") -> None:
        self.output = Spec(checks.integers("shape", shape, 0, MAX_ELEMENTS), "float32")
        self.keys = _keys(checks.integer("seed", seed, 0, 2**64 - 1))
        self.is_normal = checks.choice("distribution", distribution, get_args(Distribution)) == "normal"

    def reference(self) -> np.ndarray:
        rows, columns = map(np.atleast_1d, _positions(self.output.shape))

        def uniform(row_key: int, column_key: int) -> np.ndarray:
            hashes = scrambled(scrambled(rows + row_key) + scrambled(columns + column_key) * 3)
            return ((hashes & 2**_BITS - 1) * _UNIT).reshape(self.output.shape)

        first, second = uniform(*self.keys[:2]), uniform(*self.keys[2:])
        return np.sqrt(-2 * np.log(1 - first)) * np.cos(2 * np.pi * second) if self.is_normal else first

    def tolerance(self) -> float:
        return _NORMAL_TOLERANCE if self.is_normal else 0

    def lower(self, build: Builder, out: Operand) -> None:
        rows, columns = (Term(build.table(each)) for each in _positions(self.output.shape))

        def uniform(row_key: int, column_key: int) -> Term:
            # The factor keeps the sum from being symmetric in the row and the column.
            mixed = (rows + row_key).apply("scrambled") + (columns + column_key).apply("scrambled") * 3
            return (mixed.apply("scrambled") & 2**_BITS - 1).to("float32") * _UNIT

        result = uniform(*self.keys[:2])
        if self.is_normal:  # This is the Box-Muller transform.
            radius = ((1 - result).apply("log") * -2).apply("sqrt")
            result = radius * (uniform(*self.keys[2:]) * (2 * math.pi)).apply("cos")
        lower_term(build, result, out)

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        yield Example((3, 131), seed=2**40 + 5)
        yield ExtraExample((2, 3, 70), seed=7, distribution="normal")
        yield ExtraExample(())


random_numbers = Operator(RandomNumbers)
