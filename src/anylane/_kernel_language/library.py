"""The mathematical functions of kernels, written in the kernel language, so that every target gives the same bits.

Each takes float32 or float64 and returns the same. Only exact products are fused. Most series are Taylor's, cut off
where the next term is below the type's precision. These functions are only ever translated, and never run by Python.
The first six are primitives, which functions.py translates.
"""

import math
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np

Float: TypeAlias = Any
Integer: TypeAlias = Any


class _TranslatedOnly(RuntimeError):
    pass


def by_width(x: Float, single: Any, double: Any) -> Any:
    """Returns `single` for a float32, and `double` for a float64."""
    raise _TranslatedOnly


def to_bits(x: Float) -> Integer:
    """Returns a float's bits, as a signed integer of its width."""
    raise _TranslatedOnly


def from_bits(bits: Integer) -> Float:
    raise _TranslatedOnly


def like(x: Any, number: Any) -> Any:
    """Returns a number in the type of `x`."""
    raise _TranslatedOnly


def add_exact_product(total: Float, a: Float, b: Float) -> Float:
    """Returns `total + a * b`. The product must need no rounding, so that a target which fuses it gives the same."""
    raise _TranslatedOnly


def guesses(condition: bool) -> bool:
    """Whether what follows may assume a condition. The interior does, and retries in the general body if it fails."""
    raise _TranslatedOnly


def _split(number: Fraction, bits: int, count: int) -> tuple[float, ...]:
    """Returns floats that add up to a number. All but the last are so short that their small multiples are exact."""
    parts = []
    for _ in range(count - 1):
        unit = Fraction(2) ** (math.frexp(number)[1] - bits)
        parts.append(float(round(number / unit) * unit))
        number -= Fraction(parts[-1])
    return (*parts, float(number))


def _inverse_tangent(n: int, sign: int) -> int:
    """Returns the arctangent of 1 / n in fixed point, or with a `sign` of 1 the inverse hyperbolic tangent."""
    total, power, k = 0, (1 << _FRACTION_BITS) // n, 0
    while power:
        total, power, k = total + sign**k * (power // (2 * k + 1)), power // n**2, k + 1
    return total


_FRACTION_BITS, _LAST_PLACE = 1200, 1040
_LN2 = Fraction(2 * _inverse_tangent(3, 1), 1 << _FRACTION_BITS)
# This is Machin's formula.
_HALF_PI = Fraction(8 * _inverse_tangent(5, -1) - 2 * _inverse_tangent(239, -1), 1 << _FRACTION_BITS)
_TURNS_PER_RADIAN = int((1 << _FRACTION_BITS) / (4 * _HALF_PI))
# Entry n has the 64 bits of 1 / 2 pi that end n places after the point.
_TURN_BITS = np.array([_TURNS_PER_RADIAN >> _FRACTION_BITS - n & 2**64 - 1 for n in range(_LAST_PLACE + 65)], np.uint64)
_LN2_PARTS = _split(_LN2, 16, 3)[:2], _split(_LN2, 42, 3)[:2]  # Any exponent times either part is exact.
_HALF_PI_PARTS = _split(_HALF_PI, 8, 4), _split(_HALF_PI, 26, 4)
_LOG2_E, _LOG10_E, _LN2_FLOAT = float(1 / _LN2), 0.4342944819032518, float(_LN2)
_EXP = tuple(1 / math.factorial(k) for k in range(2, 14))
_EXP_FITTED = 0.499992, 0.16667134, 0.041894577, 0.008312041  # a minimax fit for float32, within 1.2e-7
_ARTANH = tuple(2 / (2 * k + 1) for k in range(1, 12))
_SINE = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(1, 9))
_COSINE = tuple((-1) ** k / math.factorial(2 * k) for k in range(1, 9))
_ARCTANGENT = tuple((-1) ** k / (2 * k + 1) for k in range(1, 21))


def _polynomial(x: Float, coefficients: tuple[float, ...], single_terms: int) -> Float:
    """Evaluates a polynomial, whose constant comes first. For float32, only the first few terms count."""
    highest_first = by_width(x, coefficients[:single_terms], coefficients)[::-1]
    total = like(x, highest_first[0])
    for coefficient in highest_first[1:]:
        total = total * x + coefficient
    return total


def _mantissa_bits(x: Float) -> int:
    return int(by_width(x, 23, 52))


def _round_small(x: Float) -> tuple[Float, Integer]:
    """Returns the nearest whole number, as a float and as an integer. Adding a large number drops the fraction."""
    bias = like(x, 1.5 * 2 ** _mantissa_bits(x))
    return x + bias - bias, to_bits(x + bias) - to_bits(bias)


def _clamp(x: Float, low: float, high: float) -> Float:
    return min(max(x, low), high)  # This order keeps a NaN.


def _scale(x: Float, exponent: Integer) -> Float:
    """Multiplies by a power of two. Doing so in two halves reaches both infinity and the denormals."""
    biased = exponent + by_width(x, 2 * 127, 2 * 1023)
    return x * from_bits(biased >> 1 << _mantissa_bits(x)) * from_bits(biased - (biased >> 1) << _mantissa_bits(x))


def _expm1_near_zero(x: Float, is_precise: bool) -> Float:
    return x + x * x * (_polynomial(x, _EXP, 6) if is_precise else _polynomial(x, by_width(x, _EXP_FITTED, _EXP), 4))


def exp(x: Float, is_precise: bool = False) -> Float:
    """`is_precise` is for the functions that magnify its error."""
    is_normal = guesses(abs(x) < by_width(x, 86.0, 707.0))
    if not is_normal:
        x = _clamp(x, by_width(x, -104.0, -746.0), by_width(x, 89.0, 710.0))
    n, exponent = _round_small(x * _LOG2_E)
    head, tail = by_width(x, *_LN2_PARTS)
    fraction = _expm1_near_zero(add_exact_product(add_exact_product(x, n, -head), n, -tail), is_precise) + 1
    return from_bits(to_bits(fraction) + (exponent << _mantissa_bits(x))) if is_normal else _scale(fraction, exponent)


def exp2(x: Float) -> Float:
    x = _clamp(x, by_width(x, -151.0, -1076.0), by_width(x, 129.0, 1025.0))
    n, exponent = _round_small(x)
    return _scale(_expm1_near_zero((x - n) * _LN2_FLOAT, False) + 1, exponent)


def expm1(x: Float) -> Float:
    near, far = _expm1_near_zero(x, True), exp(x, True) - 1
    return near if abs(x) < 0.35 else far


def _split_log(x: Float) -> tuple[Float, Float]:
    """Returns n and log(m), where x is m times 2 to the n, and m is between the roots of 1/2 and 2."""
    is_denormal = x < by_width(x, 2.0**-126, 2.0**-1022)
    bits = to_bits(x * 2.0**54 if is_denormal else x)
    exponent = bits - to_bits(like(x, 0.5**0.5)) >> _mantissa_bits(x)
    u = from_bits(bits - (exponent << _mantissa_bits(x))) - 1
    s = u / (u + 2)
    n = like(x, np.int32(exponent))
    return n - 54 if is_denormal else n, u - s * (u - s * s * _polynomial(s * s, _ARTANH, 4))


def _with_log_limits(x: Float, result: Float) -> Float:
    outside = like(x, -math.inf) if x == 0 else like(x, math.nan)
    inside = result if x < math.inf else x
    return inside if x > 0 else outside


def log(x: Float) -> Float:
    n, rest = _split_log(x)
    head, tail = by_width(x, *_LN2_PARTS)
    return _with_log_limits(x, add_exact_product(add_exact_product(rest, n, tail), n, head))


def log2(x: Float) -> Float:
    n, rest = _split_log(x)
    return _with_log_limits(x, n + rest * _LOG2_E)


def log10(x: Float) -> Float:
    y = log(x) * _LOG10_E
    whole = rint(y)  # Powers of ten must give whole numbers.
    return whole if abs(y - whole) <= abs(y) * 2.0 ** (1 - _mantissa_bits(x)) else y


def log1p(x: Float) -> Float:
    u = x + 1
    corrected = log(u) * (x / (u - 1))
    return x if u == 1 or x == math.inf else corrected


def whole_power(base: Any, exponent: Integer) -> Any:
    """Raises to a power that is not negative, by squaring."""
    result = like(base, 1)
    while exponent > 0:
        result = result * base if exponent & 1 else result
        base, exponent = base * base, exponent >> 1
    return result


def power(x: Float, y: Float) -> Float:
    is_whole = rint(y) == y
    if is_whole and 0 <= y <= 16:
        return whole_power(x, np.int32(y))
    n, rest = _split_log(abs(x))
    size = exp2(_with_log_limits(abs(x), n + rest * _LOG2_E) * y)
    size = like(x, 1) if x == 1 or (x == -1 and is_whole) else size
    signed = copysign(size, x) if is_whole and rint(y * 0.5) != y * 0.5 else size
    return like(x, math.nan) if -math.inf < x < 0 and not is_whole else signed


def cbrt(x: Float) -> Float:
    guess = copysign(exp2(log2(abs(x)) / 3), x)
    better = guess + (x / (guess * guess) - guess) / 3
    return better if 0 < abs(x) < math.inf else x


def hypot(x: Float, y: Float) -> Float:
    larger, large = max(abs(x), abs(y)), like(x, by_width(x, 2.0**88, 2.0**600))
    unit = large if larger > by_width(x, 2.0**50, 2.0**500) else like(x, 1)
    unit = 1 / large if larger < by_width(x, 2.0**-50, 2.0**-500) else unit
    a, b = x / unit, y / unit
    length = np.sqrt(a * a + b * b) * unit
    return like(x, math.inf) if abs(x) == math.inf or abs(y) == math.inf else length


def _reduce_large(x: Float) -> tuple[Float, Integer]:
    """Returns what is left of x after whole quarter turns, and their number, by Payne and Hanek's method.

    The mantissa is multiplied by just those bits of 1 / 2 pi that make the fraction of a turn, in 64 bits.
    """
    bits, width = np.uint64(to_bits(abs(x))), _mantissa_bits(x)
    mantissa = bits & (1 << width) - 1 | 1 << width
    place = min(max(int(bits >> width) - by_width(x, 127, 1023) - width + 64, 0), _LAST_PLACE)
    upper, lower = _TURN_BITS[place], _TURN_BITS[place + 64]
    crossed = (mantissa >> 32) * (lower & 0xFFFFFFFF) // 2**32 + (mantissa & 0xFFFFFFFF) * (lower >> 32) // 2**32
    turn = mantissa * upper + (mantissa >> 32) * (lower >> 32) + crossed
    turn = -turn if x < 0 else turn
    rest = like(x, np.int64(turn << 2)) * (math.pi / 2**65)
    return rest + (x - x), like(to_bits(x), turn + 2**61 >> 62)  # An infinity gives NaN.


def _sine_and_cosine(x: Float) -> tuple[Float, Float]:
    n, quadrant = _round_small(x * (2 / math.pi))
    r = x
    for part in by_width(x, *_HALF_PI_PARTS):
        r = r - n * part
    if abs(x) > by_width(x, 2.0**16, 2.0**27):
        r, quadrant = _reduce_large(x)
    s = r + r * (r * r) * _polynomial(r * r, _SINE, 4)
    c = 1 + r * r * _polynomial(r * r, _COSINE, 5)
    s, c = (c, -s) if quadrant & 1 else (s, c)
    return (-s, -c) if quadrant & 2 else (s, c)


def sin(x: Float) -> Float:
    return _sine_and_cosine(x)[0]


def cos(x: Float) -> Float:
    return _sine_and_cosine(x)[1]


def tan(x: Float) -> Float:
    s, c = _sine_and_cosine(x)
    return s / c


def atan2(y: Float, x: Float) -> Float:
    is_steep = abs(y) > abs(x)
    smaller, larger = (abs(x), abs(y)) if is_steep else (abs(y), abs(x))
    t = like(x, larger != 0) if smaller == larger else smaller / larger
    is_far = t > 2**0.5 - 1
    t = (t - 1) / (t + 1) if is_far else t
    angle = t + t * (t * t) * _polynomial(t * t, _ARCTANGENT, 8)
    angle = angle + math.pi / 4 if is_far else angle
    angle = math.pi / 2 - angle if is_steep else angle
    return copysign(math.pi - angle if to_bits(x) < 0 else angle, y)


def atan(x: Float) -> Float:
    return atan2(x, like(x, 1))


def asin(x: Float) -> Float:
    return atan2(x, np.sqrt((1 - x) * (1 + x)))


def acos(x: Float) -> Float:
    return atan2(np.sqrt((1 - x) * (1 + x)), x)


def cosh(x: Float) -> Float:
    root = exp(abs(x) * 0.5, True)
    return root * 0.5 * root + 0.5 / (root * root)


def sinh(x: Float) -> Float:
    t = expm1(abs(x))
    near, far = (t + t / (t + 1)) * 0.5, cosh(x)
    return copysign(far if abs(x) > 20 else near, x)


def tanh(x: Float) -> Float:
    t = expm1(abs(x) * -2)
    return copysign(t / (t + 2), x)


def asinh(x: Float) -> Float:
    a = abs(x)
    near, far = log1p(a + a * a / (1 + np.sqrt(a * a + 1))), log(a) + _LN2_FLOAT
    return copysign(far if a > 2.0**28 else near, x)


def acosh(x: Float) -> Float:
    t = x - 1 if x >= 1 else like(x, math.nan)
    near, far = log1p(t + np.sqrt(t * (t + 2))), log(x) + _LN2_FLOAT
    return far if x > 2.0**28 else near


def atanh(x: Float) -> Float:
    return copysign(log1p(2 * abs(x) / (1 - abs(x))) * 0.5, x)


def erf(x: Float) -> Float:
    """Sums the series whose terms are all positive, until they stop counting."""
    limit = by_width(x, 4.0, 6.0)
    a = min(abs(x), limit)
    term, total, odd = a, a, like(x, 1)
    while term > total * 2.0 ** (-2 - _mantissa_bits(x)):
        odd += 2
        term = term * (2 * a * a) / odd
        total += term
    size = min(total * exp(-a * a) * (2 / math.pi**0.5), 1.0)
    return copysign(like(x, 1) if a == limit else size, x)


def copysign(x: Float, y: Float) -> Float:
    return from_bits(to_bits(abs(x)) | to_bits(y) & by_width(x, -(2**31), -(2**63)))


def rint(x: Float) -> Float:
    large = 2.0 ** _mantissa_bits(x)
    whole = copysign(abs(x) + large - large, x)
    return whole if abs(x) < large else x


def floor(x: Float) -> Float:
    whole = rint(x)
    return whole - 1 if whole > x else whole


def ceil(x: Float) -> Float:
    return -floor(-x)


def trunc(x: Float) -> Float:
    return copysign(floor(abs(x)), x)


def fmod(x: Float, y: Float) -> Float:
    """Returns the exact remainder, by long division."""
    rest, size = abs(x), abs(y)
    if not (rest < math.inf and size > 0):
        return like(x, math.nan)
    step = size
    while step + step <= rest:
        step += step
    while rest >= size:
        rest = rest - step if rest >= step else rest
        step *= 0.5
    return copysign(rest, x)


def remainder(x: Float, y: Float) -> Float:
    rest = fmod(x, y)
    adjusted = rest + y if (rest < 0) != (y < 0) else rest
    return copysign(rest, y) if rest == 0 else adjusted


def floor_divide(x: Float, y: Float) -> Float:
    rest = fmod(x, y)
    whole = rint((x - rest) / y)
    whole = whole - 1 if rest != 0 and (rest < 0) != (y < 0) else whole
    return x / y if y == 0 else copysign(whole, x / y)


def degrees(x: Float) -> Float:
    return x * (180 / math.pi)


def radians(x: Float) -> Float:
    return x * (math.pi / 180)


def from_half(half: Integer) -> Float:
    """Returns the float32 that the bits of a float16 stand for."""
    sign, size = np.int32(half) >> 15 << 31, np.int32(half) & 0x7FFF
    normal = (size << 13) + (0x70000000 if size >= 0x7C00 else 0x38000000)
    return from_bits(sign | (to_bits(np.float32(size) * 2.0**-24) if size < 0x400 else normal))


def to_half(x: Float) -> Integer:
    """Returns the bits of the float16 that is nearest to a float32, with ties to even."""
    bits = to_bits(abs(x))
    normal = bits - 0x38000000 + 0xFFF + (bits >> 13 & 1) >> 13
    size = to_bits(abs(x) + 0.5) - 0x3F000000 if abs(x) < 2.0**-14 else min(normal, 0x7C00)
    return np.uint16((size if x == x else 0x7E00) | to_bits(x) >> 16 & 0x8000)


def round_to_half(x: Float) -> Float:
    return from_half(to_half(x))


def fill(array: Any, value: Any) -> None:
    for index in range(len(array)):
        array[index] = value


def sort(array: Any) -> None:
    """Sorts by odd-even transposition, whose steps do not depend on the data. NaN goes last, as in NumPy."""
    for sweep in range(len(array)):
        for index in range(sweep & 1, len(array) - 1, 2):
            a, b = array[index], array[index + 1]
            array[index], array[index + 1] = (b, a) if b < a or a != a else (a, b)
