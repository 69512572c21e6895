"""Mathematical functions, and conversion as C does it."""

import math
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import numpy as np
from numpy.typing import DTypeLike

from ..._core import checks
from ..._core.declaration import Example, ExtraExample
from ..._core.operator import Operator
from ..._runtimes.spec import Spec
from ..common.elementwise import ALL_DTYPES, ALL_NUMBERS, FLOATS, Elementwise, random_values
from ..common.expression import Expression, apply, cast as cast_expression, compare, is_float, number, storage_dtype

ULP = 2.0**-23
TINY = 2.0**-120  # below this a result may be flushed to zero
erfc64 = np.vectorize(math.erfc, otypes=[np.float64])


def assorted_floats(rng: "np.random.Generator", count: int = 400) -> np.ndarray:
    """Returns floats of both signs from 1e-6 to 1e3, some halves, and the special values."""
    special = [0.0, -0.0, 1, -1, np.nan, np.inf, -np.inf, 88.7, -87.5, 0.5, -0.5, 1.5, 2.5, 2**23 + 1, -(2**22) - 0.5]
    spread = rng.choice([-1, 1], count) * 10 ** rng.uniform(-6, 3, count)
    return np.concatenate([spread, rng.uniform(-6, 6, count), special]).astype(np.float32)


class Approximate(Elementwise):
    """An operator whose definition is `exact`, in float64. A target is within `ulps` of that, or within `floor`."""

    ulps: ClassVar[float] = 4
    floor: ClassVar[float] = TINY
    exact: Callable[..., Any]

    def definition(self, *values: np.ndarray) -> np.ndarray:
        wide = (each.astype(np.float64) if each.dtype.kind == "f" else each for each in values)
        return np.asarray(self.exact(*wide)).astype(self.output.dtype)

    def tolerance(self, *arrays: Any) -> Any:
        if self.output.dtype.kind != "f" or not self.ulps:
            return 0
        with np.errstate(all="ignore"):
            size = np.nan_to_num(np.abs(self.reference(*arrays), dtype=float), posinf=0)
            return (size * self.ulps * ULP + self.floor) * self.relative_precision

    @property
    def relative_precision(self) -> float:
        """The result's unit in the last place, over float32's. In float64 it is doubled, as `exact` rounds too."""
        return 1.0 if self.output.dtype == np.float32 else 2.0**-28

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        yield Example(assorted_floats(rng))


class _Function(Approximate):
    dtypes = FLOATS
    formula: Callable[[Expression], Expression] | None = None  # by default, the primitive of its name

    def __init__(self, src: Spec) -> None:
        (x,) = self.operands(self.dtypes, src=src)
        self.expression = self.formula(x) if self.formula else apply(self.name, x)

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        yield from super().examples(rng)
        yield from (ExtraExample(random_values(rng, dtype)) for dtype in cls.dtypes if dtype != "float32")


def make_function_operator(
    name: str, meaning: str, exact: Callable[..., Any], base: type = _Function, **members: Any
) -> Operator:
    """Makes an operator of one array. The example in its docstring is computed from `exact`."""
    with np.errstate(all="ignore"):
        result = np.asarray(exact(np.array([-1.5, 0.25, 4]))).astype(np.float32).round(3)
    members |= {"__doc__": f"{meaning}\n\n>>> {name}(np.float32([-1.5, 0.25, 4])).round(3)\n{result!r}\n"}
    members |= {"__module__": base.__module__, "name": name, "exact": exact}
    plain = {key: staticmethod(value) if callable(value) else value for key, value in members.items()}
    return Operator(type(name, (base,), plain))


class Power(Approximate):
    """`a ** b`. Integers wrap, and their negative powers are cut towards zero.

    >>> power(np.float32([-2, 9]), np.float32([3, 0.5])).round(3)
    array([-8.,  3.], dtype=float32)
    """

    name = "power"

    def __init__(self, a: Spec | float, b: Spec | float) -> None:
        x, y = self.operands((*FLOATS, "int32", "int64"), a=a, b=b)
        squares = y.primitive == "number" and y.value == 2
        primitive = "power" if is_float(self.dtype) else "whole_power"
        self.expression = apply("square", x) if squares and is_float(self.dtype) else apply(primitive, x, y)

    def exact(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        if is_float(self.dtype):
            return np.power(a, b)
        return np.where((b < 0) & (np.abs(a) != 1), 0, np.power(a, np.where(b < 0, b & 1, b)))

    def tolerance(self, a: Any, b: Any) -> Any:
        """Allows more the farther the result is from 1, since its logarithm is rounded."""
        if not is_float(self.dtype):
            return 0
        with np.errstate(all="ignore"):
            size = np.nan_to_num(np.abs(self.reference(a, b), dtype=float), posinf=0) + TINY
            return size * (16 + 3 * np.abs(np.log(size))) * ULP * self.relative_precision + TINY

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        special = np.array([0, -0.0, 1, -1, 2, -2, 3, 17, -17, 0.5, -0.5, np.inf, -np.inf, np.nan, 0.3, 16], "float32")
        yield Example(*(each.copy() for each in np.broadcast_arrays(special[:, None], special)))
        yield Example(np.abs(assorted_floats(rng)), rng.uniform(-3, 3, 815).astype(np.float32))
        yield Example(rng.integers(-3, 9, 99), rng.integers(-3, 70, 99))
        yield ExtraExample(rng.integers(-3, 9, 99, np.int32), 5)
        yield ExtraExample(assorted_floats(rng), 2)
        yield ExtraExample(rng.uniform(0, 9, 99), rng.uniform(-3, 3, 99))


def _cut_to_int64(x: Expression) -> Expression:
    return Expression("cut_to_long", "int64", (x,))


def _cut_to_uint64(x: Expression) -> Expression:
    """Returns the bits of the result as an int64. From 2**63 on, the excess is converted and the top bit set."""
    top = number(2.0**63, x.dtype)
    large = apply("or", _cut_to_int64(apply("subtract", x, top)), number(-(2**63), "int64"))
    return apply("select", compare("less_equal", top, x), large, _cut_to_int64(x))


def _cut_reference(src: np.ndarray) -> np.ndarray:
    whole = np.clip(np.nan_to_num(src.astype(np.float64), nan=0), -(2.0**63), 2.0**63 - 2.0**10).astype(np.int64)
    return np.where(src >= 2.0**63, 2**63 - 1, whole)


class Cast(Elementwise):
    """As another type, the way of C and ONNX: floats are cut towards zero, and integers keep their low bits.

    On its way to an integer, NaN becomes 0, and a float beyond int64 its nearest end, unless the result is a uint64
    that holds it. To round and saturate, use `convert_depth`.

    >>> cast(np.float32([-1.9, 0.5, 300]), "int8")
    array([-1,  0, 44], dtype=int8)
    """

    name = "cast"

    def __init__(self, src: Spec, dtype: DTypeLike) -> None:
        (x,) = self.operands(ALL_DTYPES, src=src)
        to = checks.element_type("dtype", dtype, ALL_DTYPES)
        self.output = Spec(src.shape, to)
        self.supports_gles = self.dtype == to == "float32"  # which stands for a conversion to or from a half
        if to == "bool":
            x = compare("not_equal", x, number(0, x.dtype))
        elif is_float(x.dtype) and not is_float(to):
            x = _cut_to_uint64(x) if to == "uint64" else _cut_to_int64(x)
        self.expression = cast_expression(x, storage_dtype(to))

    def definition(self, src: np.ndarray) -> np.ndarray:
        if src.dtype.kind == "f" and self.output.dtype.kind in "iu":
            is_large = (src >= 2.0**63) & (self.output.dtype == np.uint64)
            src = np.where(is_large, _cut_reference(src - 2.0**63) | -(2**63), _cut_reference(src))
        return src.astype(self.output.dtype)

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        yield from (Example(assorted_floats(rng), "int64"), Example(random_values(rng, "int64"), "float32"))
        yield from (ExtraExample(assorted_floats(rng), dtype) for dtype in ("bool", "uint8", "int32", "float64"))
        yield Example(assorted_floats(rng).astype(np.float64) * 1.7e16, "uint64")
        yield from (ExtraExample(random_values(rng, "uint64"), dtype) for dtype in FLOATS)
        yield ExtraExample(random_values(rng, "uint32"), "float32")
        yield from (
            ExtraExample(random_values(rng, "int64"), "int16"),
            ExtraExample(random_values(rng, "bool"), "int64"),
        )


def _negate(x: Expression) -> Expression:
    return apply("multiply", x, number(-1, x.dtype))


def _reciprocal(x: Expression) -> Expression:
    return apply("divide", number(1, x.dtype), x)


_SIGNED = (*FLOATS, "int8", "int16", "int32", "int64")
absolute = make_function_operator(
    "absolute", "`|src|`.", np.abs, ulps=0, dtypes=ALL_NUMBERS, formula=lambda x: apply("abs", x)
)
negative = make_function_operator("negative", "`-src`.", np.negative, ulps=0, dtypes=_SIGNED, formula=_negate)
reciprocal = make_function_operator("reciprocal", "`1 / src`.", np.reciprocal, formula=_reciprocal)
sqrt = make_function_operator("sqrt", "The square root.", np.sqrt)
exp = make_function_operator("exp", "The exponential.", np.exp)
log = make_function_operator("log", "The natural logarithm.", np.log)
erf = make_function_operator("erf", "The error function.", np.vectorize(math.erf, otypes=[np.float64]), ulps=16)
sin = make_function_operator("sin", "The sine, of radians. Beyond 1e9 a CPU's loses accuracy.", np.sin, floor=ULP)
cos = make_function_operator("cos", "The cosine, of radians. Beyond 1e9 a CPU's loses accuracy.", np.cos, floor=ULP)
floor = make_function_operator("floor", "Rounded down to a whole number.", np.floor, ulps=0)
ceil = make_function_operator("ceil", "Rounded up to a whole number.", np.ceil, ulps=0)
rint = make_function_operator("rint", "Rounded to the nearest whole number. Ties go to even.", np.rint, ulps=0)
power, cast = Operator(Power), Operator(Cast)
