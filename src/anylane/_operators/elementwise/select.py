"""Operators that choose values: by a mask, by a threshold, from a table, or always the same."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ..._base import symbolic
from ..._base.errors import ValidationError
from ..._core import checks
from ..._core.broadcasting import broadcast_shapes
from ..._core.checks import BadArgument
from ..._core.declaration import Example, ExtraExample
from ..._core.lowering import lower_into
from ..._core.operator import Operator
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec, describe
from ..common.composite import index_table
from ..common.elementwise import ALL_DTYPES, NUMERIC, NUMERIC_OR_BOOL, Elementwise, check_scalar, random_values
from ..common.expression import Expression, apply, cast, compare, is_float, number, storage_dtype
from .operands import ArrayOrNumbers, ImageElementwise

ThresholdMode = Literal["binary", "binary_inverted", "truncate", "to_zero", "to_zero_inverted"]

_MAX_TABLE_ELEMENTS = 2**30  # An index into a table is an int32.

# What each mode gives above the threshold, and otherwise.
_MODES = {
    "binary": ("value", "zero"),
    "binary_inverted": ("zero", "value"),
    "truncate": ("level", "src"),
    "to_zero": ("src", "zero"),
    "to_zero_inverted": ("zero", "src"),
}


class Select(ImageElementwise):
    """`a` where `mask`, which is bool or uint8, is not zero, and `b` elsewhere.

    mask: it broadcasts with `a` and `b`. If it cannot, it may have their shape without the channels.
    a, b: either may be a number, or a tuple with one for each channel.

    >>> select(np.array([True, False]), np.uint8([1, 2]), 9)
    array([1, 9], dtype=uint8)
    """

    name = "select"

    def __init__(self, mask: Spec, a: ArrayOrNumbers, b: ArrayOrNumbers) -> None:
        self.scalar_operands = (None,)
        x, y = self.mixed_operands(ALL_DTYPES, {"a": a, "b": b}, widens=False)
        shape = broadcast_shapes(self.shape, mask.shape)
        if shape is None and not self.fits_pixels(mask):
            expected = f"a shape that broadcasts with {self.shape}, or that shape without its channels"
            raise BadArgument("mask", expected, str(mask.shape))
        self.expression = apply("select", self.mask_leaf(mask, 0, shape is None), x.leaf, y.leaf)
        self.shape = self.shape if shape is None else shape
        self.output = Spec(self.shape, self.dtype)

    def definition(self, mask: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.where(self.aligned_mask(mask), a, b)

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        yield Example(random_values(rng, "bool"), random_values(rng, "float32"), random_values(rng, "float32"))
        yield Example(random_values(rng, "uint8", (9, 40, 1)), random_values(rng, "uint8", (9, 40, 3)), 7)
        yield ExtraExample(random_values(rng, "bool", (9, 40)), (1, 2), random_values(rng, "int16", (9, 40, 2)))


class ThresholdRule(NamedTuple):
    """What a threshold makes of the elements above its level, and of the others."""

    outcomes: tuple[str, str]  # as in `_MODES`
    value: Any

    @classmethod
    def of(cls, mode: str, value: float | None, dtype: str) -> "ThresholdRule":
        """Checks an operator's `mode` and `value` options for an array of this type."""
        outcomes = _MODES[checks.choice("mode", mode, _MODES)]
        if value is None:
            value = 1 if is_float(dtype) else np.iinfo(dtype).max
        return cls(outcomes, check_scalar("value", value, dtype))

    def expression(self, src: Expression, is_above: Expression, level: Expression) -> Expression:
        leaves = {"src": src, "level": level, "value": number(self.value, src.dtype), "zero": number(0, src.dtype)}
        return apply("select", is_above, *(leaves[outcome] for outcome in self.outcomes))

    def reference(self, src: np.ndarray, is_above: np.ndarray, level: Any) -> np.ndarray:
        values = {"src": src, "level": level, "value": self.value, "zero": src.dtype.type(0)}
        return np.where(is_above, values[self.outcomes[0]], values[self.outcomes[1]])


@symbolic.per_call
def _check_level(level: Any, dtype: str) -> tuple[Any, bool]:
    """Returns a level as the array's type holds it, and whether it really lies below all of that type's values."""
    if is_float(dtype):
        return check_scalar("level", level, dtype), False
    limits, real = np.iinfo(dtype), float(check_scalar("level", level, "float64"))
    if math.isnan(real):
        raise BadArgument("level", "a number", "NaN")
    return np.dtype(dtype).type(math.floor(min(max(real, limits.min), limits.max))), real < limits.min


class Threshold(Elementwise):
    """Compares each element with `level`, as OpenCV's `threshold` does.

    level: any number. For integers it is rounded down.
    mode: what an element above the level, and any other, becomes. "binary": value, 0. "binary_inverted": 0, value.
        "truncate": level, itself. "to_zero": itself, 0. "to_zero_inverted": 0, itself.
    value: by default the type's largest, or 1 for floats.

    >>> threshold(np.uint8([100, 101]), 100)
    array([  0, 255], dtype=uint8)
    """

    name = "threshold"

    def __init__(self, src: Spec, level: float, *, value: float | None = None, mode: ThresholdMode = "binary") -> None:
        (x,) = self.operands((*NUMERIC, "float64"), src=src)
        self.rule = ThresholdRule.of(mode, value, self.dtype)
        self.level, self.is_below_all = _check_level(level, self.dtype)
        bound = number(self.level, self.dtype)
        is_above = compare("less_equal" if self.is_below_all else "less", bound, x)
        self.expression = self.rule.expression(x, is_above, bound)

    def definition(self, src: np.ndarray) -> np.ndarray:
        return self.rule.reference(src, (src > self.level) | self.is_below_all, self.level)

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        for mode, dtype in zip(_MODES, ("uint8", "float32", "uint16", "int16", "uint8")):
            yield Example(random_values(rng, dtype), 3, mode=mode)
        yield Example(random_values(rng, "uint8"), 127.5)
        yield from (ExtraExample(random_values(rng, dtype), -0.1) for dtype in ("uint8", "float64"))


class Lookup(Elementwise):
    """`table[src]`. The table has 256 entries for uint8, or 65536 for uint16, and gives the result its type.

    A table of shape `(256, C)` or `(65536, C)` has a column for each index of the last axis of `src`.

    >>> lookup(np.uint8([0, 3]), np.arange(256, dtype=np.float32) / 2)
    array([0. , 1.5], dtype=float32)
    """

    name = "lookup"
    allows_in_place = False  # the array could be the table

    def __init__(self, src: Spec, table: Spec) -> None:
        (x,) = self.operands(("uint8", "uint16"), src=src)
        checks.dtype("table", table, *NUMERIC_OR_BOOL)
        entries = 256**src.dtype.itemsize
        if table.shape not in ((entries,), (entries, *src.shape[-1:])) or table.size > _MAX_TABLE_ELEMENTS:
            expected = f"shape ({entries},), an entry for every {self.dtype}, or a column of those for each channel"
            raise BadArgument("table", f"{expected}, up to 2**30 in all", describe(table))
        self.output = Spec(src.shape, table.dtype)
        self.is_fusable = table.ndim == 1
        if table.ndim == 2:
            row = apply("multiply", cast(x, "int32"), number(table.shape[1], "int32"))
            x = apply("add", row, Expression("array", "int32", value=2))
        dtype = storage_dtype(table.dtype)
        self.expression = Expression("lookup", dtype, (Expression("table", dtype, value=1), x))

    def prepare_operands(self, build: Builder, arrays: Sequence[Any]) -> Sequence[Operand | None]:
        return arrays if self.is_fusable else [*arrays, index_table(build, self.shape, -1)]

    def definition(self, src: np.ndarray, table: np.ndarray) -> np.ndarray:
        result: np.ndarray = table[src] if table.ndim == 1 else table[src, np.arange(table.shape[1])]
        return result

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        yield Example(random_values(rng, "uint8"), random_values(rng, "float32", (256,)))
        yield Example(random_values(rng, "uint16"), random_values(rng, "uint8", (65536,)))
        yield Example(random_values(rng, "uint8", (5, 41, 3)), random_values(rng, "uint8", (256, 3)))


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
