"""Mathematical functions of float64 scalars and vectors, with no maths library.

They use no `muladd`, so every variant gives the same bits. Outside its domain, a function gives NaN or an infinity.
"""

from collections.abc import Callable
from math import factorial, pi, sqrt

from numpy import float64, int64

from .math import INFINITY, NAN
from .ops import Vector, all_of, bitcast, cast, maximum, minimum, where

_ROUNDING_BIAS = 1.5 * 2**52  # Adding it leaves the nearest whole number in a float's low bits.
_LN2, _LOG2_E, _LOG10_E = 0.6931471805599453, 1.4426950408889634, 0.4342944819032518
# Each head has few enough bits that its product with a count of octaves or of quarter turns is exact.
_LN2_HEAD, _LN2_TAIL = 0.6931471803691238, 1.9082149292705877e-10
_LOG10_2_HEAD, _LOG10_2_TAIL = 0.30102999566361177, 3.694239077158931e-13
_HALF_PI_HEAD, _HALF_PI_MIDDLE, _HALF_PI_TAIL = 1.5707963267341256, 6.077100506303966e-11, 2.0222662487959506e-21

# Taylor series without their first term, from the highest power down.
_EXP_SERIES = tuple(1 / factorial(n) for n in range(13, 1, -1))
_ATANH_SERIES = tuple(1 / n for n in range(21, 1, -2))
_SINE_SERIES = tuple((-1) ** (n // 2) / factorial(n) for n in range(17, 1, -2))
_COSINE_SERIES = tuple((-1) ** (n // 2) / factorial(n) for n in range(16, 0, -2))


def _polynomial(x: Vector, coefficients: tuple[float, ...]) -> Vector:
    total = x * 0.0
    for coefficient in coefficients:
        total = total * x + coefficient
    return total


def _has_sign(x: Vector) -> Vector:
    return bitcast(x, int64) < 0


def copysign(size: Vector, x: Vector) -> Vector:
    return where(_has_sign(x), -abs(size), abs(size))


def rint(x: Vector) -> Vector:
    return where(abs(x) < 2.0**52, copysign(abs(x) + 2.0**52 - 2.0**52, x), x)


def floor(x: Vector) -> Vector:
    whole = rint(x)
    return where(whole > x, whole - 1.0, whole)


def ceil(x: Vector) -> Vector:
    return -floor(-x)


def trunc(x: Vector) -> Vector:
    return copysign(floor(abs(x)), x)


def fmod(a: Vector, b: Vector) -> Vector:
    """Returns the exact remainder with the sign of `a`, by long division in digits of 24 bits."""
    divisor = abs(b)
    rest = where((divisor > 0.0) & (abs(a) < INFINITY), abs(a), NAN)
    while not all_of(~(rest >= divisor)):
        step = divisor
        while not all_of(~(rest > step * 2.0**24)):
            step = where(rest > step * 2.0**24, step * 2.0**24, step)
        digit = floor(rest / step)
        head = bitcast(bitcast(step, int64) & -(2**27), float64)  # Both products below are then exact.
        less = rest - digit * head - digit * (step - head)
        rest = where(rest >= divisor, where(less < 0.0, less + step, less), rest)
    return copysign(rest, a)


def _power_of_two(n: Vector) -> Vector:
    return bitcast(bitcast(n + (_ROUNDING_BIAS + 1023.0), int64) << 52, float64)


def _scale(x: Vector, n: Vector) -> Vector:
    """Returns x * 2**n for a whole n. Scaling in two halves reaches both infinity and the denormals."""
    half = n * 0.5 + _ROUNDING_BIAS - _ROUNDING_BIAS
    return x * _power_of_two(half) * _power_of_two(n - half)


def _expm1_near_zero(r: Vector) -> Vector:
    return _polynomial(r, _EXP_SERIES) * (r * r) + r


def _split_exp(x: Vector) -> tuple[Vector, Vector]:
    """Returns u and a whole n such that exp(x) is (1 + u) * 2**n."""
    bounded = minimum(750.0, maximum(-750.0, x))
    n = bounded * _LOG2_E + _ROUNDING_BIAS - _ROUNDING_BIAS
    return _expm1_near_zero(bounded - n * _LN2_HEAD - n * _LN2_TAIL), n


def exp(x: Vector) -> Vector:
    u, n = _split_exp(x)
    return _scale(u + 1.0, n)


def exp2(x: Vector) -> Vector:
    bounded = minimum(1100.0, maximum(-1100.0, x))
    n = bounded + _ROUNDING_BIAS - _ROUNDING_BIAS
    return _scale(_expm1_near_zero((bounded - n) * _LN2) + 1.0, n)


def expm1(x: Vector) -> Vector:
    u, n = _split_exp(x)
    return where(n == 0.0, u, _scale(u + 1.0, n) - 1.0)


def _split_log(x: Vector) -> tuple[Vector, Vector]:
    """Returns r and a whole n such that log(x) is r + n log(2). Outside the domain, r is the result."""
    denormal = x < 2.0**-1022
    bits = bitcast(where(denormal, x * 2.0**54, x), int64)
    exponent = bits - 0x3FE6A09E667F3BCD >> 52  # This leaves a number from the root of 1/2 to the root of 2.
    u = bitcast(bits - (exponent << 52), float64) - 1.0
    s = u / (u + 2.0)
    r = u - s * (u - 2.0 * s * s * _polynomial(s * s, _ATANH_SERIES))
    r = where(x > 0.0, where(x < INFINITY, r, x), where(x == 0.0, -INFINITY, x * NAN))
    return r, cast(where(denormal, exponent - 54, exponent), float64)


def log(x: Vector) -> Vector:
    r, n = _split_log(x)
    return n * _LN2_HEAD + (n * _LN2_TAIL + r)


def log2(x: Vector) -> Vector:
    r, n = _split_log(x)
    return n + r * _LOG2_E


def log10(x: Vector) -> Vector:
    r, n = _split_log(x)
    return n * _LOG10_2_HEAD + (n * _LOG10_2_TAIL + r * _LOG10_E)


def log1p(x: Vector) -> Vector:
    rounded = x + 1.0  # The quotient below makes up for this rounding.
    return where((rounded == 1.0) | (x == INFINITY), x, log(rounded) * (x / (rounded - 1.0)))


def power(x: Vector, y: Vector) -> Vector:
    is_whole = rint(y) == y
    is_small = is_whole & (y >= 0.0) & (y < 32.0)
    # Small whole powers are multiplied out, so that they are exact where they can be.
    product, square, bits = where(is_small, 1.0, x), x, bitcast(y + _ROUNDING_BIAS, int64)
    for bit in range(5):
        product, square = where(bits >> bit & 1 != 0, product * square, product), square * square
    size = where(abs(x) == 1.0, 1.0, where(y == 0.5, sqrt(abs(x)), exp2(y * log2(abs(x)))))
    signed = where(is_whole & _has_sign(x) & (rint(y * 0.5) != y * 0.5), -size, size)
    return where(is_small, product, where(~is_whole & (x < 0.0) & (x > -INFINITY), NAN, signed))


def _sine(x: Vector, quarter_turns: int) -> Vector:
    """Returns sin(x + quarter_turns * pi / 2). Beyond a million, it is as if x were off by its last bit."""
    shifted = x * (2 / pi) + _ROUNDING_BIAS
    n, quadrant = shifted - _ROUNDING_BIAS, bitcast(shifted, int64) + quarter_turns
    r = minimum(1.0, maximum(-1.0, x - n * _HALF_PI_HEAD - n * _HALF_PI_MIDDLE - n * _HALF_PI_TAIL))
    q = r * r
    sine, cosine = _polynomial(q, _SINE_SERIES) * q * r + r, _polynomial(q, _COSINE_SERIES) * q + 1.0
    size = where(quadrant & 1 != 0, cosine, sine)
    return where(quadrant & 2 != 0, -size, size)


def sin(x: Vector) -> Vector:
    return _sine(x, 0)


def cos(x: Vector) -> Vector:
    return _sine(x, 1)


def tan(x: Vector) -> Vector:
    return _sine(x, 0) / _sine(x, 1)


def _atan_up_to_one(t: Vector) -> Vector:
    for _ in range(2):  # Each pass halves the angle.
        t = t / (sqrt(t * t + 1.0) + 1.0)
    q = -(t * t)
    return (_polynomial(q, _ATANH_SERIES) * q * t + t) * 4.0


def atan2(y: Vector, x: Vector) -> Vector:
    is_steep = abs(y) > abs(x)
    slope = where(is_steep, abs(x), abs(y)) / where(is_steep, abs(y), abs(x))
    slope = where(abs(x) == abs(y), where(y == 0.0, abs(y), 1.0), slope)  # Both may be zero, or infinite.
    angle = where(slope < 2.0**-27, slope, _atan_up_to_one(slope))
    angle = where(is_steep, pi / 2 - angle, angle)
    return copysign(where(_has_sign(x), pi - angle, angle), y)


def atan(x: Vector) -> Vector:
    return atan2(x, where(x == x, 1.0, x))


def asin(x: Vector) -> Vector:
    return atan2(x, sqrt((1.0 - x) * (1.0 + x)))


def acos(x: Vector) -> Vector:
    return atan2(sqrt((1.0 - x) * (1.0 + x)), x)


def cosh(x: Vector) -> Vector:
    root = exp(abs(x) * 0.5)  # The exponential itself would overflow before the result does.
    return root * 0.5 * root + 0.5 / (root * root)


def sinh(x: Vector) -> Vector:
    t = expm1(abs(x))
    return copysign(where(abs(x) > 20.0, cosh(x), (t + t / (t + 1.0)) * 0.5), x)


def tanh(x: Vector) -> Vector:
    t = expm1(abs(x) * -2.0)
    return copysign(t / (t + 2.0), x)


def erf(x: Vector) -> Vector:
    """Sums the series of erf(x) * exp(x * x), whose terms are all positive. From 6 on, the result rounds to 1."""
    size = minimum(6.0, abs(x))
    total, term, odd = size, size, 1.0
    while not all_of(~(term > total * 2.0**-55)):
        odd += 2.0
        term = term * (size * size * 2.0 / odd)
        total = total + term
    return copysign(where(size == 6.0, 1.0, minimum(1.0, total * exp(-(size * size)) * 1.1283791670955126)), x)


def hypot(x: Vector, y: Vector) -> Vector:
    larger = maximum(abs(x), abs(y))
    scale = where(larger > 2.0**500, 2.0**-600, where(larger < 2.0**-500, 2.0**600, where(x == x, 1.0, x)))
    a, b = x * scale, y * scale
    return where((abs(x) == INFINITY) | (abs(y) == INFINITY), INFINITY, sqrt(a * a + b * b) / scale)


def asinh(x: Vector) -> Vector:
    size = abs(x)
    moderate = log1p(size + size * size / (sqrt(size * size + 1.0) + 1.0))
    return copysign(where(size > 2.0**28, log(size) + _LN2, moderate), x)


def acosh(x: Vector) -> Vector:
    t = where(x < 1.0, NAN, x - 1.0)
    return where(x > 2.0**28, log(x) + _LN2, log1p(t + sqrt(t * (t + 2.0))))


def atanh(x: Vector) -> Vector:
    size = where(abs(x) > 1.0, NAN, abs(x))
    return copysign(log1p((size + size) / (1.0 - size)) * 0.5, x)


def sigmoid(x: Vector) -> Vector:
    e = exp(-abs(x))
    return where(x < 0.0, e, 1.0) / (e + 1.0)


def cut_to_long(x: Vector) -> Vector:
    """Truncates to int64, saturating, with NaN as 0."""
    bounded = minimum(maximum(where(x == x, x, 0.0), -(2.0**63)), 2.0**63 - 2.0**10)
    return where(x >= 2.0**63, 2**63 - 1, cast(bounded, int64))


PRIMITIVES: dict[str, Callable[..., Vector]] = {
    **{f.__name__: f for f in (exp, log, erf, floor, ceil, rint, cut_to_long, sigmoid, power, fmod, atan2)},
    **{f.__name__: f for f in (log1p, expm1)},
    **{f.__name__: f for f in (sin, cos, tan, asin, acos, atan, sinh, cosh, tanh, asinh, acosh, atanh)},
}
