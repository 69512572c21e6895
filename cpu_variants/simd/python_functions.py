"""What `**`, `%`, `//` and the functions of `math` and NumPy mean in a kernel, written over the vector layer.

They give what Python gives, for scalars and for vectors. Where Python would raise, they give what NumPy gives.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from . import math as math_f32, math_f64
from .math import INFINITY
from .ops import Vector, cast, divide_integers, where


class Definition(NamedTuple):
    """The forms of one function. Operands that have no form of their own are converted to float64, and back."""

    float64: Callable[..., Vector]
    float32_vectors: Callable[..., Vector] | None = None
    integer_vectors: Callable[..., Vector] | None = None


def _signs_differ(rest: Vector, divisor: Vector) -> Vector:
    return (rest < 0) & (divisor > 0) | (rest > 0) & (divisor < 0)


def _float_modulo(a: Vector, b: Vector) -> Vector:
    rest = math_f64.fmod(a, b)
    return math_f64.copysign(where(_signs_differ(rest, b), rest + b, rest), b)


def _float_floor_divide(a: Vector, b: Vector) -> Vector:
    rest = math_f64.fmod(a, b)
    nearly_whole = where(_signs_differ(rest, b), (a - rest) / b - 1.0, (a - rest) / b)
    whole = math_f64.floor(nearly_whole)
    return where(b == 0.0, a / b, math_f64.copysign(where(nearly_whole - whole > 0.5, whole + 1.0, whole), a / b))


def _integer_floor_divide(a: Vector, b: Vector) -> Vector:
    truncated = divide_integers(a, b)
    return where(_signs_differ(a - truncated * b, b), truncated - 1, truncated)


def _integer_modulo(a: Vector, b: Vector) -> Vector:
    return where(b == 0, 0, a - _integer_floor_divide(a, b) * b)


def _multiply_out(base: Vector, count: int) -> Vector:
    """Returns `base ** count` by squaring, and 1 for a count below 1. A constant count leaves only the products."""
    result = where((base == base) | (base != base), 1, base)  # This is a 1 of the base's type.
    while count > 0:
        if count & 1:
            result = result * base
        base, count = base * base, count >> 1
    return result


def float_to_integer_power(base: Vector, exponent: int) -> Vector:
    """Returns a float64 to the power of a scalar integer."""
    product = _multiply_out(base, abs(exponent))
    return 1.0 / product if exponent < 0 else product


def integer_to_integer_power(base: Vector, exponent: int) -> Vector:
    """Returns an integer to the power of a scalar integer, wrapping. A negative power is truncated."""
    if exponent < 0:
        return where(abs(base) == 1, _multiply_out(base, exponent & 1), 0)
    return _multiply_out(base, exponent)


def _fabs(x: Vector) -> Vector:
    return abs(x)


def _ceil_to_integer(x: Vector) -> Vector:
    return cast(math_f64.ceil(x), np.int64)


def _round_to_integer(x: Vector) -> Vector:
    return cast(math_f64.rint(x), np.int64)


def _trunc_to_integer(x: Vector) -> Vector:
    return cast(x, np.int64)


def _is_nan(x: Vector) -> Vector:
    return x != x


def _is_infinite(x: Vector) -> Vector:
    return abs(x) == INFINITY


def _is_finite(x: Vector) -> Vector:
    return abs(x) < INFINITY


def _degrees(x: Vector) -> Vector:
    return x * (180.0 / math.pi)


def _radians(x: Vector) -> Vector:
    return x * (math.pi / 180.0)


POWER = Definition(math_f64.power, integer_vectors=math_f32.whole_power)
MODULO = Definition(_float_modulo, integer_vectors=_integer_modulo)
FLOOR_DIVIDE = Definition(_float_floor_divide, integer_vectors=_integer_floor_divide)

OPERATOR_DEFINITIONS: dict[Callable[..., Any], Definition] = {
    **dict.fromkeys((operator.pow, operator.ipow), POWER),
    **dict.fromkeys((operator.mod, operator.imod), MODULO),
    **dict.fromkeys((operator.floordiv, operator.ifloordiv), FLOOR_DIVIDE),
}

# These have one name and one meaning in `math` and in NumPy.
_BY_NAME = {
    "exp": Definition(math_f64.exp, math_f32.exp),
    "exp2": Definition(math_f64.exp2),
    "expm1": Definition(math_f64.expm1),
    "log": Definition(math_f64.log, math_f32.log),
    "log2": Definition(math_f64.log2),
    "log10": Definition(math_f64.log10),
    "log1p": Definition(math_f64.log1p),
    "sin": Definition(math_f64.sin, math_f32.PRIMITIVES["sin"]),
    "cos": Definition(math_f64.cos, math_f32.PRIMITIVES["cos"]),
    "tan": Definition(math_f64.tan),
    "asin": Definition(math_f64.asin),
    "acos": Definition(math_f64.acos),
    "atan": Definition(math_f64.atan),
    "atan2": Definition(math_f64.atan2),
    "sinh": Definition(math_f64.sinh),
    "cosh": Definition(math_f64.cosh),
    "tanh": Definition(math_f64.tanh, math_f32.tanh),
    "hypot": Definition(math_f64.hypot),
    "fmod": Definition(math_f64.fmod),
    "copysign": Definition(math_f64.copysign),
    "fabs": Definition(_fabs, _fabs),
    "isnan": Definition(_is_nan, _is_nan),
    "isinf": Definition(_is_infinite, _is_infinite),
    "isfinite": Definition(_is_finite, _is_finite),
    "degrees": Definition(_degrees),
    "radians": Definition(_radians),
}

FUNCTION_DEFINITIONS: dict[Callable[..., Any], Definition] = {
    **{getattr(module, name): each for name, each in _BY_NAME.items() for module in (math, np) if name in vars(module)},
    **dict.fromkeys((pow, np.power), POWER),
    math.pow: Definition(math_f64.power),
    math.erf: Definition(math_f64.erf, math_f32.erf),
    math.ceil: Definition(_ceil_to_integer),
    math.trunc: Definition(_trunc_to_integer),
    round: Definition(_round_to_integer),
    np.floor: Definition(math_f64.floor, math_f32.floor),
    np.ceil: Definition(math_f64.ceil),
    np.trunc: Definition(math_f64.trunc),
    np.rint: Definition(math_f64.rint, math_f32.rint),
}


def helpers_of(definition: Definition) -> list[Callable[..., Vector]]:
    """Returns every function that a use of a definition may compile to."""
    by_squaring = [float_to_integer_power, integer_to_integer_power] if definition is POWER else []
    return [helper for helper in (*definition, *by_squaring) if helper]
