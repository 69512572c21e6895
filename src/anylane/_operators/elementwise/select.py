"""Operators that choose values: by a mask, by a threshold, from a table, or always the same."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike

from ..._base.errors import ValidationError
from ..._core import checks
from ..._core.checks import BadArgument
from ..._core.declaration import Example
from ..._core.lowering import lower_into
from ..._core.operator import Operator
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec, describe
from ..common.elementwise import ALL_DTYPES, NUMERIC, NUMERIC_OR_BOOL, Elementwise, check_scalar, random_values
from ..common.expression import Expression, apply, compare, number, storage_dtype

ThresholdMode = Literal["binary", "binary_inverted", "truncate", "to_zero", "to_zero_inverted"]

# What each mode gives above the threshold, and otherwise.
_MODES = {
    "binary": ("value", "zero"),
    "binary_inverted": ("zero", "value"),
    "truncate": ("level", "src"),
    "to_zero": ("src", "zero"),
    "to_zero_inverted": ("zero", "src"),
}


class Select(Elementwise):
    """`a` where `mask`, which is bool or uint8, is not zero, and `b` elsewhere.

    >>> select(np.array([True, False]), np.uint8([1, 2]), 9)
    array([1, 9], dtype=uint8)
    """

    name = "select"

    def __init__(self, mask: Spec, a: Spec | float, b: Spec | float) -> None:
        self.expression = apply(
            "select", *self.operands(("bool", "uint8"), mask=mask), *self.operands(ALL_DTYPES, a=a, b=b)
        )

    def definition(self, mask: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.where(mask, a, b)

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        yield Example(random_values(rng, "bool"), random_values(rng, "float32"), random_values(rng, "float32"))
        yield Example(random_values(rng, "uint8", (9, 40, 1)), random_values(rng, "uint8", (9, 40, 3)), 7)


class Threshold(Elementwise):
    """Compares each element with `level`, as OpenCV's `threshold` does.

    mode: what an element above the level, and any other, becomes. "binary": value, 0. "binary_inverted": 0, value.
        "truncate": level, itself. "to_zero": itself, 0. "to_zero_inverted": 0, itself.
    value: by default the type's largest, or 1 for float32.

    >>> threshold(np.uint8([100, 101]), 100)
    array([  0, 255], dtype=uint8)
    """

    name = "threshold"

    def __init__(self, src: Spec, level: float, *, value: float | None = None, mode: ThresholdMode = "binary") -> None:
        self.outcomes = _MODES[checks.choice("mode", mode, _MODES)]
        (x,) = self.operands(NUMERIC, src=src)
        if value is None:
            value = 1 if self.dtype == "float32" else np.iinfo(self.dtype).max
        self.numbers = {
            name: check_scalar(name, each, self.dtype)
            for name, each in (("level", level), ("value", value), ("zero", 0))
        }
        leaves = {name: number(each, self.dtype) for name, each in self.numbers.items()} | {"src": x}
        self.expression = apply("select", compare("less", leaves["level"], x), *map(leaves.__getitem__, self.outcomes))

    def definition(self, src: np.ndarray) -> np.ndarray:
        above, otherwise = (self.numbers.get(outcome, src) for outcome in self.outcomes)
        return np.where(src > self.numbers["level"], above, otherwise)

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        for mode, dtype in zip(_MODES, ("uint8", "float32", "uint16", "int16", "uint8")):
            yield Example(random_values(rng, dtype), 3, mode=mode)


class Lookup(Elementwise):
    """`table[src]`. The table has 256 entries for uint8, or 65536 for uint16, and gives the result its type.

    >>> lookup(np.uint8([0, 3]), np.arange(256, dtype=np.float32) / 2)
    array([0. , 1.5], dtype=float32)
    """

    name = "lookup"
    allows_in_place = False  # the array could be the table

    def __init__(self, src: Spec, table: Spec) -> None:
        (x,) = self.operands(("uint8", "uint16"), src=src)
        checks.dtype("table", table, *NUMERIC_OR_BOOL)
        if table.shape != (256**src.dtype.itemsize,):
            raise BadArgument(
                "table", f"shape ({256**src.dtype.itemsize},), an entry for every {self.dtype}", describe(table)
            )
        self.output = Spec(src.shape, table.dtype)
        self.expression = Expression(
            "lookup", storage_dtype(table.dtype), (Expression("table", storage_dtype(table.dtype), value=1), x)
        )

    def definition(self, src: np.ndarray, table: np.ndarray) -> np.ndarray:
        return table[src]

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        yield Example(random_values(rng, "uint8"), random_values(rng, "float32", (256,)))
        yield Example(random_values(rng, "uint16"), random_values(rng, "uint8", (65536,)))


class Fill(Elementwise):
    """An array with one value everywhere.

    >>> fill((2,), "int16", -3)
    array([-3, -3], dtype=int16)
    """

    supports_gles = True
    name = "fill"

    def __init__(self, shape: Sequence[int], dtype: DTypeLike, value: float) -> None:
        name = checks.element_type("dtype", dtype, ALL_DTYPES)
        try:
            self.output = Spec(shape, name)
        except ValidationError:
            raise BadArgument("shape", "whole numbers that are not negative", checks.short_repr(shape)) from None
        self.value = check_scalar("value", value, name)
        self.expression = number(self.value, storage_dtype(name))

    def definition(self) -> Any:
        return self.value

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        yield from (Example((3, 70), "uint8", 7), Example((130,), "float32", -0.5))


class Copy(Elementwise):
    """A copy, or with `out=` a copy into an existing array.

    >>> copy(np.uint8([1, 2]))
    array([1, 2], dtype=uint8)
    """

    supports_gles = True
    name = "copy"

    def __init__(self, src: Spec) -> None:
        (self.expression,) = self.operands(ALL_DTYPES, src=src)

    def definition(self, src: np.ndarray) -> np.ndarray:
        return src

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        yield from (Example(random_values(rng, dtype)) for dtype in ("bool", "float32"))


select, threshold, lookup, fill, copy = map(Operator, (Select, Threshold, Lookup, Fill, Copy))


def fill_with(build: Builder, out: Operand, value: float) -> None:
    """Adds a kernel that sets every element of `out`, as a step of another operator."""
    lower_into(build, Fill(out.shape, out.dtype, value), [out], [])
