"""Arithmetic, and conversion between types."""

from collections.abc import Iterator
from typing import Any, ClassVar, Literal, get_args

import numpy as np
from numpy.typing import DTypeLike

from ..._core import checks
from ..._core.declaration import Example, ExtraExample
from ..._core.operator import Operator
from ..._runtimes.spec import Spec
from ..common.elementwise import (
    ALL_NUMBERS,
    NUMERIC,
    NUMERIC_OR_BOOL,
    OVERFLOWS,
    Elementwise,
    Overflow,
    convert_reference,
    random_values,
)
from ..common.expression import Expression, apply, cast, convert, is_float, number

Rounding = Literal["nearest", "truncate"]

# The types in which a sum or a product cannot overflow.
_SUM_TYPES = {"uint8": "int16", "int8": "int16", "uint16": "int32", "int16": "int32", "int32": "int64"}
_PRODUCT_TYPES = {"uint8": "int32", "int8": "int16", "uint16": "int64", "int16": "int32", "int32": "int64"}
_SUM_TYPES["uint32"], _PRODUCT_TYPES["uint32"] = "int64", "uint64"


def _widen(values: np.ndarray) -> np.ndarray:
    return values if values.dtype.kind == "f" or values.dtype == np.uint64 else values.astype(np.int64)


def _scale(x: Expression, factor: float) -> Expression:
    return apply("multiply", cast(x, "float32"), number(factor, "float32"))


def _offset(x: Expression, offset: float) -> Expression:
    """Adds an offset. Zero is added as -0.0, which alone leaves the sign of a zero as it is."""
    return apply("add", x, number(offset or -0.0, "float32"))


def _apply_without_overflow(
    primitive: str, a: Expression, b: Expression, overflow: str, wider: dict[str, str]
) -> Expression:
    """Applies a primitive in a wider type and saturates the result, unless it may wrap."""
    if overflow == "wrap" or a.dtype not in wider:
        return apply(primitive, a, b)
    return convert(apply(primitive, cast(a, wider[a.dtype]), cast(b, wider[a.dtype])), a.dtype)


def truncated_quotient(a: Expression, b: Expression) -> Expression:
    """Divides integers, cutting towards zero. Dividing by 0 gives 0."""
    if a.dtype == "uint64":
        return apply("unsigned_quotient", a, b)
    signed = "int32" if np.can_cast(a.dtype, "int32") else "int64"
    return cast(apply("whole_quotient", cast(a, signed), cast(b, signed)), a.dtype)


class _Sum(Elementwise):
    function: ClassVar[Any]

    def __init__(self, a: Spec | float, b: Spec | float, *, overflow: Overflow = "saturate") -> None:
        self.overflow = checks.choice("overflow", overflow, OVERFLOWS)
        x, y = self.operands(ALL_NUMBERS, a=a, b=b)
        self.expression = _apply_without_overflow(self.name, x, y, overflow, _SUM_TYPES)

    def definition(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return convert_reference(np.asarray(self.function(_widen(a), _widen(b))), self.dtype, self.overflow)

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        yield from super().examples(rng)
        yield Example(random_values(rng, "int32"), random_values(rng, "int32"), overflow="wrap")
        yield Example(200, random_values(rng, "uint8"), overflow="wrap")
        yield ExtraExample(random_values(rng, "uint32"), random_values(rng, "uint32"))
        yield ExtraExample(random_values(rng, "uint64"), 2**64 - 3)


class Add(_Sum):
    """`a + b`. Integers saturate, or with `overflow="wrap"` keep their low bits, as those of 64 bits always do.

    >>> add(np.uint8([1, 250]), 10)
    array([ 11, 255], dtype=uint8)
    """

    supports_gles = True
    name, function = "add", np.add

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        yield from super().examples(rng)
        # Broadcasting and row lengths are the same for the whole family.
        shapes = [((9, 40, 3), (3,)), ((9, 40, 3), (9, 40, 1)), ((5, 1), (70,)), ((2, 1, 3, 65), (4, 1, 1)), ((), ())]
        shapes += [((n,), (n,)) for n in (1, 15, 16, 17, 63, 64, 65, 16384 + 5)]
        for a, b in shapes:
            yield Example(random_values(rng, "uint8", a), random_values(rng, "uint8", b))
        yield Example(random_values(rng, "int64"), random_values(rng, "int64"))
        yield Example(random_values(rng, "float64"), 0.1)


class Subtract(_Sum):
    """`a - b`. Integers saturate, or with `overflow="wrap"` keep their low bits, as those of 64 bits always do.

    >>> subtract(np.uint8([1, 250]), 10)
    array([  0, 240], dtype=uint8)
    """

    name, function = "subtract", np.subtract


class Multiply(Elementwise):
    """`a * b * scale`. With a scale, the product is taken in float32 and rounded.

    >>> multiply(np.uint8([10, 200]), np.uint8([51, 255]), scale=1 / 255)
    array([  2, 200], dtype=uint8)
    """

    supports_gles = True
    name = "multiply"

    def __init__(
        self, a: Spec | float, b: Spec | float, *, scale: float = 1.0, overflow: Overflow = "saturate"
    ) -> None:
        self.scale, self.overflow = checks.float32("scale", scale), checks.choice("overflow", overflow, OVERFLOWS)
        x, y = self.operands(ALL_NUMBERS if self.scale == 1 else NUMERIC, a=a, b=b)
        if self.scale == 1:
            self.expression = _apply_without_overflow("multiply", x, y, overflow, _PRODUCT_TYPES)
        else:
            product = apply("multiply", cast(x, "float32"), cast(y, "float32"))
            self.expression = convert(_scale(product, self.scale), self.dtype, overflow)

    def definition(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        if self.dtype == "uint32":
            a, b = a.astype(np.uint64), b.astype(np.uint64)
        scaled = a.astype(np.float32) * b.astype(np.float32) * np.float32(self.scale)
        return convert_reference(
            np.asarray(_widen(a) * _widen(b) if self.scale == 1 else scaled), self.dtype, self.overflow
        )

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        yield from super().examples(rng)
        yield Example(random_values(rng, "uint16"), random_values(rng, "uint16"), overflow="wrap")
        yield Example(random_values(rng, "uint8"), random_values(rng, "uint8"), scale=1 / 64)
        yield Example(random_values(rng, "int16"), 3, scale=0.5, overflow="wrap")
        yield ExtraExample(random_values(rng, "uint32"), random_values(rng, "uint32"))


class Divide(Elementwise):
    """`a / b`. Integers give 0 where `b` is 0.

    rounding: for integers. "nearest" takes up to 16 bits, and saturates. "truncate" cuts towards zero, and wraps.

    >>> divide(np.uint8([7, 5, 9]), np.uint8([2, 2, 0]))
    array([4, 2, 0], dtype=uint8)
    """

    name, dtypes = "divide", ("uint8", "int8", "uint16", "int16", "float32")

    def __init__(self, a: Spec | float, b: Spec | float, *, rounding: Rounding = "nearest") -> None:
        self.truncates = checks.choice("rounding", rounding, get_args(Rounding)) == "truncate"
        x, y = self.operands(ALL_NUMBERS if self.truncates else (*self.dtypes, "float64"), a=a, b=b)
        if is_float(self.dtype):
            self.expression = apply("divide", x, y)
        elif self.truncates:
            self.expression = truncated_quotient(x, y)
        else:
            self.expression = convert(apply("quotient", cast(x, "int32"), cast(y, "int32")), x.dtype)

    def definition(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        if is_float(self.dtype):
            return a / b
        if self.truncates:
            a, b = _widen(a), _widen(b)
            return np.asarray((a - np.fmod(a, b)) // b).astype(self.dtype)
        return convert_reference(
            np.where(b == 0, 0, np.rint(a / np.where(b == 0, 1.0, b.astype(float)))).astype(np.int64), self.dtype
        )

    def tolerance(self, a: Any, b: Any) -> Any:
        """Allows for OpenCL, whose division may be 2.5 units out in the last place."""
        with np.errstate(all="ignore"):
            return (
                np.nan_to_num(np.abs(self.reference(a, b)), posinf=0) * 3 * 2.0**-23 if self.dtype == "float32" else 0
            )

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        yield from super().examples(rng)
        for dtype in ("int32", "int64"):
            yield Example(random_values(rng, dtype), random_values(rng, dtype) - 1, rounding="truncate")
        for dtype in ("uint32", "uint64", "float64"):
            yield ExtraExample(random_values(rng, dtype), random_values(rng, dtype), rounding="truncate")


class Absdiff(Elementwise):
    """`|a - b|`, saturating.

    >>> absdiff(np.uint8([1, 250]), 10)
    array([  9, 240], dtype=uint8)
    """

    supports_gles = True
    name = "absdiff"

    def __init__(self, a: Spec | float, b: Spec | float) -> None:
        x, y = self.operands(NUMERIC, a=a, b=b)
        if self.dtype == "float32":
            self.expression = apply("abs", apply("subtract", x, y))
        else:
            overflow = "wrap" if self.dtype[0] == "u" else "saturate"
            self.expression = _apply_without_overflow(
                "subtract", apply("maximum", x, y), apply("minimum", x, y), overflow, _SUM_TYPES
            )

    def definition(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return convert_reference(np.asarray(np.abs(_widen(a) - _widen(b))), self.dtype)


class _Extreme(Elementwise):
    def __init__(self, a: Spec | float, b: Spec | float) -> None:
        self.expression = apply(self.name, *self.operands(ALL_NUMBERS, a=a, b=b))

    def definition(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return getattr(np, self.name)(a, b)

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        yield from (Example(random_values(rng, dtype), random_values(rng, dtype)) for dtype in ("uint8", "int16"))
        yield Example(*rng.choice(np.array([np.nan, -np.inf, 1, 2], "float32"), (2, 99)))
        for dtype in ("uint32", "uint64", "float64"):
            yield ExtraExample(random_values(rng, dtype), random_values(rng, dtype))


class Minimum(_Extreme):
    """The smaller of `a` and `b`, or NaN if either is.

    >>> minimum(np.uint8([1, 250]), 10)
    array([ 1, 10], dtype=uint8)
    """

    name = "minimum"


class Maximum(_Extreme):
    """The larger of `a` and `b`, or NaN if either is.

    >>> maximum(np.uint8([1, 250]), 10)
    array([ 10, 250], dtype=uint8)
    """

    name = "maximum"


class AddWeighted(Elementwise):
    """`a * alpha + b * beta + gamma`, in float32, then rounded and saturated.

    >>> add_weighted(np.uint8([100]), np.uint8([200]), alpha=0.75, beta=0.25)
    array([125], dtype=uint8)
    """

    name, dtypes = "add_weighted", ("uint8", "uint16", "float32")

    def __init__(self, a: Spec, b: Spec, *, alpha: float = 0.5, beta: float = 0.5, gamma: float = 0.0) -> None:
        self.weights = [checks.float32(*pair) for pair in (("alpha", alpha), ("beta", beta), ("gamma", gamma))]
        x, y = (_scale(leaf, weight) for leaf, weight in zip(self.operands(NUMERIC, a=a, b=b), self.weights))
        self.expression = convert(_offset(apply("add", x, y), self.weights[2]), self.dtype)

    def definition(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        alpha, beta, gamma = map(np.float32, self.weights)
        return convert_reference(
            np.asarray(a.astype(np.float32) * alpha + b.astype(np.float32) * beta + gamma), self.dtype
        )

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        for dtype in cls.dtypes:
            yield Example(random_values(rng, dtype), random_values(rng, dtype), alpha=0.7, beta=0.5, gamma=-3.5)


class ConvertDepth(Elementwise):
    """`src * scale + offset` as another type. Floats are rounded to nearest, and NaN becomes 0.

    >>> convert_depth(np.float32([-1, 0.5, 2]), "uint8", scale=255)
    array([  0, 128, 255], dtype=uint8)
    """

    name = "convert_depth"

    def __init__(
        self, src: Spec, dtype: DTypeLike, *, scale: float = 1.0, offset: float = 0.0, overflow: Overflow = "saturate"
    ) -> None:
        self.scale, self.offset = checks.float32("scale", scale), checks.float32("offset", offset)
        self.overflow = checks.choice("overflow", overflow, OVERFLOWS)
        (x,) = self.operands(NUMERIC_OR_BOOL, src=src)
        self.output = Spec(src.shape, checks.element_type("dtype", dtype, NUMERIC))
        self.scaled = (self.scale, self.offset) != (1, 0)
        x = _offset(_scale(x, self.scale), self.offset) if self.scaled else x
        self.expression = convert(x, self.output.dtype.name, overflow)

    def definition(self, src: np.ndarray) -> np.ndarray:
        scaled = src.astype(np.float32) * np.float32(self.scale) + np.float32(self.offset)
        return convert_reference(np.asarray(scaled if self.scaled else _widen(src)), self.output.dtype, self.overflow)

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        for source, to in (
            ("uint8", "int8"),
            ("int8", "uint16"),
            ("uint16", "int16"),
            ("int32", "uint8"),
            ("bool", "float32"),
        ):
            yield Example(random_values(rng, source), to)
        yield Example(random_values(rng, "uint8"), "float32", scale=1 / 255, offset=-0.5)
        wild = rng.choice(np.array([np.nan, np.inf, -np.inf, 3e9, -3e9, 2**31, 0.5, 1.5, -2.5, 300], "float32"), 99)
        yield from (Example(wild, "int32"), Example(wild, "uint8"), Example(wild, "uint8", overflow="wrap"))


add, subtract, multiply, divide = map(Operator, (Add, Subtract, Multiply, Divide))
absdiff, minimum, maximum = map(Operator, (Absdiff, Minimum, Maximum))
add_weighted, convert_depth = Operator(AddWeighted), Operator(ConvertDepth)
