"""Arithmetic, and conversion between types."""

from collections.abc import Iterator
from typing import Any, ClassVar, Literal, get_args

import numpy as np
from numpy.typing import DTypeLike

from ..._base import symbolic
from ..._core import checks
from ..._core.checks import BadArgument
from ..._core.declaration import Example, ExtraExample
from ..._core.operator import Operator
from ..._runtimes.spec import Spec
from ..common.elementwise import (
    ALL_NUMBERS,
    OVERFLOWS,
    Elementwise,
    Overflow,
    check_scalar,
    convert_reference,
    random_values,
)
from ..common.expression import Expression, apply, cast, compare, convert, is_float, number
from ..common.mask import random_mask
from .operands import MIXABLE, ArrayOrNumbers, ImageElementwise, Value, common_type, exact_type, real_type

Rounding = Literal["nearest", "truncate"]


def _real_number(argument: str, value: float, dtype: str) -> float:
    """Returns an option rounded to a floating-point type."""
    return (
        checks.float32(argument, value)
        if dtype == "float32"
        else symbolic.to_float(check_scalar(argument, value, dtype))
    )


def _widen(values: np.ndarray) -> np.ndarray:
    return values if values.dtype.kind == "f" or values.dtype == np.uint64 else values.astype(np.int64)


def _scale(x: Expression, factor: float, dtype: str) -> Expression:
    return apply("multiply", cast(x, dtype), number(factor, dtype))


def _offset(x: Expression, offset: float) -> Expression:
    """Adds an offset. Zero is added as -0.0, which alone leaves the sign of a zero as it is."""
    return apply("add", x, number(offset or -0.0, x.dtype))


class _Arithmetic(ImageElementwise):
    """An operator of two operands, which it converts to a `working_type`."""

    working_type: str
    overflow = "saturate"

    def choose_working_type(self, a: Value, b: Value, *bounds: int) -> list[Expression]:
        """Returns the operands in a type in which a result between these bounds is exact, unless it may wrap."""
        dtypes = a.leaf.dtype, b.leaf.dtype, self.dtype
        if any(map(is_float, dtypes)):
            self.working_type = real_type(*dtypes)
        elif len(set(dtypes)) == 1 and (self.overflow == "wrap" or np.dtype(self.dtype).itemsize == 8):
            self.working_type = self.dtype
        else:
            self.working_type = exact_type(a.low, a.high, b.low, b.high, *bounds)
        return [cast(each.leaf, self.working_type) for each in (a, b)]

    def working_values(self, *arrays: np.ndarray) -> list[np.ndarray]:
        return [_widen(array.astype(self.working_type)) for array in arrays]

    def converted(self, values: Any) -> np.ndarray:
        return convert_reference(np.asarray(values), self.dtype, self.overflow)


def truncated_quotient(a: Expression, b: Expression) -> Expression:
    """Divides integers, cutting towards zero. Dividing by 0 gives 0."""
    if a.dtype == "uint64":
        return apply("unsigned_quotient", a, b)
    signed = "int32" if np.can_cast(a.dtype, "int32") else "int64"
    return cast(apply("whole_quotient", cast(a, signed), cast(b, signed)), a.dtype)


class _Sum(_Arithmetic):
    function: ClassVar[Any]

    def __init__(
        self,
        a: ArrayOrNumbers,
        b: ArrayOrNumbers,
        *,
        dtype: DTypeLike | None = None,
        overflow: Overflow = "saturate",
        mask: Spec | None = None,
    ) -> None:
        self.overflow = checks.choice("overflow", overflow, OVERFLOWS)
        x, y = self.mixed_operands(ALL_NUMBERS, {"a": a, "b": b}, dtype)
        bounds = (x.low + y.low, x.high + y.high) if self.name == "add" else (x.low - y.high, x.high - y.low)
        total = apply(self.name, *self.choose_working_type(x, y, *bounds))
        self.set_result(total, mask, self.overflow)

    def definition(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return self.converted(self.function(*self.working_values(a, b)))

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        yield from super().examples(rng)
        yield Example(random_values(rng, "int32"), random_values(rng, "int32"), overflow="wrap")
        yield Example(200, random_values(rng, "uint8"), overflow="wrap")
        yield ExtraExample(random_values(rng, "uint32"), random_values(rng, "uint32"))
        yield ExtraExample(random_values(rng, "uint64"), 2**64 - 3)
        colors = random_values(rng, "uint8", (5, 41, 3))
        kind = Example if cls.name == "add" else ExtraExample
        yield kind(colors, (10, -20, 300), mask=random_mask(rng, colors.shape))
        yield ExtraExample(colors, random_values(rng, "int16", (41, 1)), dtype="int8", overflow="wrap")
        for dtype, addend in (("uint8", -30), ("uint8", 0.5), ("int16", 70000), ("int32", -0.5), ("uint16", -9)):
            yield ExtraExample(random_values(rng, dtype), addend)


class Add(_Sum):
    """`a + b`. Integers saturate, or with `overflow="wrap"` keep their low bits, as those of 64 bits always do.

    a, b: either may be a number, or a tuple with one for each channel. Numbers may be fractions, or out of range.
    dtype: the result's type; by default that of the arrays. With it, they may differ in type.
    mask: bool or uint8. Where it is 0, so is the result. It broadcasts, or has the result's shape without channels.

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

    a, b, dtype, mask: as for `add`.

    >>> subtract(np.uint8([1, 250]), 10)
    array([  0, 240], dtype=uint8)
    """

    name, function = "subtract", np.subtract


class Multiply(_Arithmetic):
    """`a * b * scale`. With a scale or a fraction, the product is taken in floating point and rounded.

    a, b, dtype, mask: as for `add`.

    >>> multiply(np.uint8([10, 200]), np.uint8([51, 255]), scale=1 / 255)
    array([  2, 200], dtype=uint8)
    """

    supports_gles = True
    name = "multiply"

    def __init__(
        self,
        a: ArrayOrNumbers,
        b: ArrayOrNumbers,
        *,
        scale: float = 1.0,
        dtype: DTypeLike | None = None,
        overflow: Overflow = "saturate",
        mask: Spec | None = None,
    ) -> None:
        self.overflow = checks.choice("overflow", overflow, OVERFLOWS)
        is_scaled = _real_number("scale", scale, "float64") != 1
        x, y = self.mixed_operands(MIXABLE if is_scaled else ALL_NUMBERS, {"a": a, "b": b}, dtype)
        real = real_type(x.leaf.dtype, y.leaf.dtype, self.dtype)
        self.scale = _real_number("scale", scale, real) if is_scaled else 1
        if is_scaled:
            self.working_type = real
            product = _scale(apply("multiply", cast(x.leaf, real), cast(y.leaf, real)), self.scale, real)
        else:
            bounds = (p * q for p in (x.low, x.high) for q in (y.low, y.high))
            product = apply("multiply", *self.choose_working_type(x, y, *bounds))
        self.set_result(product, mask, self.overflow)

    def definition(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return self.converted(np.multiply(*self.working_values(a, b)) * self.scale)

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        yield from super().examples(rng)
        yield Example(random_values(rng, "uint16"), random_values(rng, "uint16"), overflow="wrap")
        yield Example(random_values(rng, "uint8"), random_values(rng, "uint8"), scale=1 / 64)
        yield Example(random_values(rng, "int16"), 3, scale=0.5, overflow="wrap")
        yield Example(random_values(rng, "uint8"), 1.2)
        yield ExtraExample(random_values(rng, "uint8", (5, 41, 3)), (0.5, 1, 2), scale=0.1, dtype="float64")
        yield ExtraExample(random_values(rng, "uint32"), random_values(rng, "uint32"))


class Divide(_Arithmetic):
    """`a / b`. Integers give 0 where `b` is 0.

    a, b, dtype, mask: as for `add`. With a fraction or a `dtype`, the quotient is taken in floating point and rounded.
    rounding: for integers. "nearest" takes up to 16 bits, and saturates. "truncate" cuts towards zero, and wraps.

    >>> divide(np.uint8([7, 5, 9]), np.uint8([2, 2, 0]))
    array([4, 2, 0], dtype=uint8)
    """

    name, dtypes = "divide", ("uint8", "int8", "uint16", "int16", "float32")

    def __init__(
        self,
        a: ArrayOrNumbers,
        b: ArrayOrNumbers,
        *,
        dtype: DTypeLike | None = None,
        rounding: Rounding = "nearest",
        mask: Spec | None = None,
    ) -> None:
        self.truncates = checks.choice("rounding", rounding, get_args(Rounding)) == "truncate"
        if self.truncates and dtype is not None:
            raise BadArgument("dtype", "None, with rounding='truncate'", checks.short_repr(dtype))
        dtypes = ALL_NUMBERS if self.truncates else (*self.dtypes, "float64")
        x, y = (each.leaf for each in self.mixed_operands(dtypes, {"a": a, "b": b}, dtype, not self.truncates))
        self.working_type = real = real_type(x.dtype, y.dtype, self.dtype)
        if is_float(self.dtype):
            quotient = apply("divide", cast(x, real), cast(y, real))
        elif self.truncates:
            quotient = truncated_quotient(x, y)
        elif dtype is None and x.dtype == y.dtype:
            quotient = apply("quotient", cast(x, "int32"), cast(y, "int32"))
        else:
            has_divisor = compare("not_equal", y, number(0, y.dtype))
            quotient = apply(
                "select", has_divisor, apply("exact_divide", cast(x, real), cast(y, real)), number(0, real)
            )
        self.set_result(quotient, mask)

    def definition(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        if self.truncates and not is_float(self.dtype):
            a, b = _widen(a), _widen(b)
            return np.asarray((a - np.fmod(a, b)) // b).astype(self.dtype)
        quotient = np.divide(*self.working_values(a, b))
        return self.converted(quotient if is_float(self.dtype) else np.where(b == 0, np.zeros_like(quotient), quotient))

    def tolerance(self, *arrays: Any) -> Any:
        """Allows for OpenCL, whose division may be 2.5 units out in the last place."""
        with np.errstate(all="ignore"):
            return (
                np.nan_to_num(np.abs(self.reference(*arrays)), posinf=0) * 3 * 2.0**-23
                if self.dtype == "float32"
                else 0
            )

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        yield from super().examples(rng)
        yield ExtraExample(random_values(rng, "uint8"), 0.7)
        yield Example(random_values(rng, "int32"), random_values(rng, "uint8"), dtype="int16")
        for dtype in ("int32", "int64"):
            yield Example(random_values(rng, dtype), random_values(rng, dtype) - 1, rounding="truncate")
        for dtype in ("uint32", "uint64", "float64"):
            yield ExtraExample(random_values(rng, dtype), random_values(rng, dtype), rounding="truncate")


class Absdiff(_Arithmetic):
    """`|a - b|`, saturating.

    a, b: as for `add`.

    >>> absdiff(np.uint8([1, 250]), 10)
    array([  9, 240], dtype=uint8)
    """

    supports_gles = True
    name = "absdiff"

    def __init__(self, a: ArrayOrNumbers, b: ArrayOrNumbers) -> None:
        x, y = self.mixed_operands(MIXABLE, {"a": a, "b": b})
        widest = max(x.high - y.low, y.high - x.low)
        operands = self.choose_working_type(x, y, -widest, widest)
        if x.leaf.dtype == y.leaf.dtype and self.dtype.startswith("u"):
            size = apply("distance", x.leaf, y.leaf)
        elif x.leaf.dtype == y.leaf.dtype and not is_float(self.dtype):
            extremes = (apply(name, x.leaf, y.leaf) for name in ("maximum", "minimum"))
            size = apply("subtract", *(cast(each, self.working_type) for each in extremes))
        else:
            size = apply("abs", apply("subtract", *operands))
        self.set_expression(convert(size, self.dtype), None)

    def definition(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return self.converted(np.abs(np.subtract(*self.working_values(a, b))))

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        yield from super().examples(rng)
        yield ExtraExample(random_values(rng, "uint8", (5, 41, 3)), (-9, 0, 270))
        yield ExtraExample(random_values(rng, "float64"), 0.1)


class _Extreme(_Arithmetic):
    def __init__(self, a: ArrayOrNumbers, b: ArrayOrNumbers) -> None:
        x, y = self.mixed_operands(ALL_NUMBERS, {"a": a, "b": b})
        self.working_type = common = common_type(x, y)
        self.expression = convert(apply(self.name, cast(x.leaf, common), cast(y.leaf, common)), self.dtype)

    def definition(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return self.converted(getattr(np, self.name)(*self.working_values(a, b)))

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        yield from (Example(random_values(rng, dtype), random_values(rng, dtype)) for dtype in ("uint8", "int16"))
        yield Example(*rng.choice(np.array([np.nan, -np.inf, 1, 2], "float32"), (2, 99)))
        yield from (ExtraExample(random_values(rng, "uint8"), bound) for bound in (300, 99.7))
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


class AddWeighted(_Arithmetic):
    """`a * alpha + b * beta + gamma`, in floating point, then rounded and saturated.

    dtype: as for `add`.

    >>> add_weighted(np.uint8([100]), np.uint8([200]), alpha=0.75, beta=0.25)
    array([125], dtype=uint8)
    """

    name, dtypes = "add_weighted", ("uint8", "uint16", "float32")

    def __init__(
        self,
        a: Spec,
        b: Spec,
        *,
        alpha: float = 0.5,
        beta: float = 0.5,
        gamma: float = 0.0,
        dtype: DTypeLike | None = None,
    ) -> None:
        x, y = (each.leaf for each in self.mixed_operands(MIXABLE, {"a": a, "b": b}, dtype))
        self.working_type = real = real_type(x.dtype, y.dtype, self.dtype)
        self.weights = [_real_number(*pair, real) for pair in (("alpha", alpha), ("beta", beta), ("gamma", gamma))]
        total = apply("add", _scale(x, self.weights[0], real), _scale(y, self.weights[1], real))
        self.set_result(_offset(total, self.weights[2]), None)

    def definition(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        (x, y), (alpha, beta, gamma) = self.working_values(a, b), self.weights
        return self.converted(x * alpha + y * beta + gamma)

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        for dtype in cls.dtypes:
            yield Example(random_values(rng, dtype), random_values(rng, dtype), alpha=0.7, beta=0.5, gamma=-3.5)
        yield ExtraExample(random_values(rng, "float64"), random_values(rng, "int16"), alpha=0.1, dtype="uint8")


class ConvertDepth(Elementwise):
    """`src * scale + offset` as another type. Floats are rounded to nearest, and NaN becomes 0.

    >>> convert_depth(np.float32([-1, 0.5, 2]), "uint8", scale=255)
    array([  0, 128, 255], dtype=uint8)
    """

    name = "convert_depth"

    def __init__(
        self, src: Spec, dtype: DTypeLike, *, scale: float = 1.0, offset: float = 0.0, overflow: Overflow = "saturate"
    ) -> None:
        self.overflow = checks.choice("overflow", overflow, OVERFLOWS)
        (x,) = self.operands((*MIXABLE, "bool"), src=src)
        self.output = Spec(src.shape, checks.element_type("dtype", dtype, MIXABLE))
        self.real = real_type(x.dtype, self.output.dtype.name)
        self.scale, self.offset = _real_number("scale", scale, self.real), _real_number("offset", offset, self.real)
        self.scaled = (self.scale, self.offset) != (1, 0)
        x = _offset(_scale(x, self.scale, self.real), self.offset) if self.scaled else x
        self.expression = convert(x, self.output.dtype.name, overflow)

    def definition(self, src: np.ndarray) -> np.ndarray:
        scaled = src.astype(self.real) * self.scale + self.offset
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
        yield Example(wild.astype(np.float64), "uint8", scale=0.5)
        yield from (ExtraExample(wild.astype(np.float64), "int32"), ExtraExample(wild, "float64", scale=0.1))


add, subtract, multiply, divide = map(Operator, (Add, Subtract, Multiply, Divide))
absdiff, minimum, maximum = map(Operator, (Absdiff, Minimum, Maximum))
add_weighted, convert_depth = Operator(AddWeighted), Operator(ConvertDepth)
