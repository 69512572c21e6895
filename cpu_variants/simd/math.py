"""Mathematical functions and activations of float32 vectors, with no maths library."""

from collections.abc import Callable

from numpy import float32, float64, int32, int64, uint32

from .ops import (
    Vector,
    all_of,
    bitcast,
    cast,
    maximum,
    minimum,
    muladd,
    nearest,
    quotient,
    where,
)

INFINITY, NAN = float("inf"), float("nan")
_LOG2_E, _LN2_HEAD, _LN2_TAIL = 1.4426950408889634, 0.693359375, -2.121944400546906e-4
_ROUNDING_BIAS = 1.5 * 2**23  # adding it leaves the nearest whole number in a float's low bits


def _to_exponent_bits(shifted: Vector) -> Vector:
    """Moves the integer that `_ROUNDING_BIAS` left in a float's low bits to the exponent field."""
    return bitcast(shifted, int32) << 23


def _scale_by_exponent(x: Vector, exponent: Vector) -> Vector:
    return bitcast(bitcast(x, int32) + exponent, float32)


def _exp_minus_one(x: Vector, n: Vector) -> Vector:
    """Returns exp(x - n ln 2) - 1, where n is the integer nearest to x / ln 2."""
    r = muladd(n, -_LN2_TAIL, muladd(n, -_LN2_HEAD, x))
    series = muladd(muladd(muladd(muladd(muladd(r, 1 / 5040, 1 / 720), r, 1 / 120), r, 1 / 24), r, 1 / 6), r, 0.5)
    return muladd(series, r * r, r)


def exp(x: Vector) -> Vector:
    x = minimum(89.0, maximum(-104.0, x))
    shifted = muladd(x, _LOG2_E, _ROUNDING_BIAS)
    n = bitcast(shifted, int32) - 0x4B400000  # scaling in two halves reaches both infinity and the denormals
    half, rest = bitcast((n >> 1) + 127 << 23, float32), bitcast(n - (n >> 1) + 127 << 23, float32)
    return (_exp_minus_one(x, shifted - _ROUNDING_BIAS) + 1.0) * half * rest


def exp_of_negative(x: Vector) -> Vector:
    """Returns exp(x) for x <= 0, more quickly. It gives 0 instead of a denormal, which would slow its reader."""
    shifted = muladd(x, _LOG2_E, _ROUNDING_BIAS)
    power = bitcast(_to_exponent_bits(shifted) + 0x3F800000, float32)
    return where(x < -87.0, 0.0, muladd(_exp_minus_one(x, shifted - _ROUNDING_BIAS), power, power))


def _expm1_of_negative(x: Vector) -> Vector:
    x = maximum(-20.0, x)
    shifted = muladd(x, _LOG2_E, _ROUNDING_BIAS)
    power = bitcast(_to_exponent_bits(shifted) + 0x3F800000, float32)
    return muladd(_exp_minus_one(x, shifted - _ROUNDING_BIAS), power, power - 1.0)


def log_one_plus(u: Vector) -> Vector:
    """Returns log(1 + u) for u from -0.3 to 1, as twice an inverse hyperbolic tangent."""
    s = u / (u + 2.0)
    q = s * s
    series = muladd(muladd(muladd(muladd(muladd(q, 2 / 13, 2 / 11), q, 2 / 9), q, 2 / 7), q, 2 / 5), q, 2 / 3)
    return muladd(series * q, s, s + s)


def log(x: Vector) -> Vector:
    denormal = x < 2.0**-126
    bits = bitcast(where(denormal, x * 2.0**24, x), int32)
    exponent = bits - 0x3F3504F3 >> 23  # which leaves a number from the root of 1/2 to the root of 2
    n = cast(where(denormal, exponent - 24, exponent), float32)
    result = muladd(n, _LN2_HEAD, muladd(n, _LN2_TAIL, log_one_plus(bitcast(bits - (exponent << 23), float32) - 1.0)))
    return where(x > 0.0, where(x < INFINITY, result, x), where(x == 0.0, -INFINITY, x * NAN))


def _copysign(size: Vector, x: Vector) -> Vector:
    return bitcast(bitcast(abs(size), int32) | bitcast(x, int32) & -(2**31), float32)


def tanh(x: Vector) -> Vector:
    t = _expm1_of_negative(abs(x) * -2.0)
    return _copysign(t / (t + 2.0), x)


def sigmoid(x: Vector) -> Vector:
    e = exp_of_negative(0.0 - abs(x))
    return where(x < 0.0, e, 1.0) / (e + 1.0)


def swish(x: Vector) -> Vector:
    return x * sigmoid(x)


def hard_swish(x: Vector) -> Vector:
    return x * minimum(1.0, maximum(0.0, muladd(x, 1 / 6, 0.5)))


def leaky_relu(x: Vector, slope: Vector) -> Vector:
    return where(x < 0.0, x * slope, x)


def softplus(x: Vector) -> Vector:
    return maximum(0.0, x) + log_one_plus(exp_of_negative(0.0 - abs(x)))


def _normal_tail(t: Vector) -> Vector:
    """Returns the normal distribution's mass beyond t, for t from 0 to 10, within 2e-7.

    One fitted polynomial gives its logarithm, and another the power of two.
    """
    y = muladd(muladd(muladd(t, 2.3861608e-05, -0.0006893411), t, 0.007823503), t, -0.05302766)
    y = muladd(muladd(muladd(y, t, -0.4590415), t, -1.1511219), t, -1.0)
    shifted = y + _ROUNDING_BIAS
    r = y - (shifted - _ROUNDING_BIAS)
    fraction = muladd(muladd(muladd(muladd(r, 0.0013264746, 0.00967152), r, 0.05550734), r, 0.24022242), r, 0.693147)
    return _scale_by_exponent(muladd(fraction, r, 1.0), _to_exponent_bits(shifted))


def gelu(x: Vector) -> Vector:
    t = minimum(abs(x), 10.0)
    return maximum(0.0, x) - t * _normal_tail(t)


def gelu_tanh(x: Vector) -> Vector:
    return x * sigmoid(muladd(x * x, 0.07135481627260025, 1.5957691216057308) * x)


def erf(x: Vector) -> Vector:
    q = x * x
    series = muladd(muladd(muladd(muladd(muladd(q, -1 / 1320, 1 / 216), q, -1 / 42), q, 0.1), q, -1 / 3), q, 1.0)
    far = muladd(_normal_tail(minimum(abs(x) * 2**0.5, 10.0)), -2.0, 1.0)
    return where(q > 0.25, _copysign(far, x), series * x * 1.1283791670955126)


def rint(x: Vector) -> Vector:
    return where(abs(x) < 2.0**23, _copysign(abs(x) + 2.0**23 - 2.0**23, x), x)


def floor(x: Vector) -> Vector:
    whole = rint(x)
    return where(whole > x, whole - 1.0, whole)


def ceil(x: Vector) -> Vector:
    whole = rint(x)
    return where(whole < x, whole + 1.0, whole)


def _sine(x: Vector, phase: float) -> Vector:
    """Returns sin(x + phase * pi). The range reduction is done in float64."""
    turns = muladd(cast(x, float64), 0.3183098861837907, phase)
    shifted = turns + 1.5 * 2**52
    a = cast(minimum(0.5, maximum(-0.5, turns - (shifted - 1.5 * 2**52))) * 3.141592653589793, float32)
    q = a * a
    series = muladd(muladd(muladd(muladd(q, -1 / 39916800, 1 / 362880), q, -1 / 5040), q, 1 / 120), q, -1 / 6)
    odd = cast(bitcast(shifted, int64), int32) << 31
    return bitcast(bitcast(muladd(series * q, a, a), int32) ^ odd, float32)


def _power_by_squaring(base: Vector, exponent: Vector, one: Vector) -> Vector:
    result = one
    while not all_of(exponent == 0):
        result = where(exponent & 1 != 0, result * base, result)
        base, exponent = base * base, exponent >> 1
    return result


def power(x: Vector, y: Vector) -> Vector:
    is_whole = rint(y) == y
    is_small, negative = is_whole & (y >= 0.0) & (y <= 16.0), bitcast(x, int32) < 0
    product = _power_by_squaring(x, nearest(where(is_small, y, 0.0)), where(is_small, 1.0, x))  # exact where it can be
    size = where(abs(x) == 1.0, 1.0, exp(y * log(abs(x))))
    signed = where(is_whole & negative & (rint(y * 0.5) != y * 0.5), size * -1.0, size)
    return where(is_small, product, where((rint(y) != y) & (x < 0.0) & (x > -INFINITY), NAN, signed))


def whole_power(x: Vector, y: Vector) -> Vector:
    """Returns an integer power, wrapping. A negative power is truncated to 0, except of 1 and -1."""
    result = _power_by_squaring(x, where(y < 0, y & 1, y), x - x + 1)
    return where((y < 0) & (x != 1) & (x != -1), 0, result)


def whole_quotient(a: Vector, b: Vector) -> Vector:
    """Divides integers, truncating. Dividing by 0 gives 0, and by -1 wraps."""
    awkward = (b == 0) | (b == -1)
    return where(awkward, a * b, quotient(a, where(awkward, 1, b)))


def cut_to_long(x: Vector) -> Vector:
    """Truncates floats to int64, saturating, with NaN as 0."""
    bounded = minimum(maximum(where(x == x, x, 0.0), -(2.0**63)), 2.0**63 - 2.0**39)
    return where(x >= 2.0**63, 2**63 - 1, cast(bounded, int64))


def scrambled(x: Vector) -> Vector:
    """Returns a one-to-one hash of int32: MurmurHash3's finaliser."""
    h = bitcast(x, uint32)
    h = (h ^ h >> 16) * 0x85EBCA6B
    h = (h ^ h >> 13) * 0xC2B2AE35
    return bitcast(h ^ h >> 16, int32)


PRIMITIVES: dict[str, Callable[..., Vector]] = {
    **{f.__name__: f for f in (exp, log, erf, tanh, floor, ceil, rint, cut_to_long, scrambled)},
    **{f.__name__: f for f in (sigmoid, swish, hard_swish, gelu, gelu_tanh, softplus)},
    **{f.__name__: f for f in (leaky_relu, power, whole_power, whole_quotient)},
    "exact_divide": lambda a, b: a / b,
    "sin": lambda x: _sine(x, 0.0),
    "cos": lambda x: _sine(x, 0.5),
    "elu": lambda x, alpha: where(x < 0.0, _expm1_of_negative(minimum(x, 0.0)) * alpha, x),
}


def identity(v: Vector) -> Vector:
    return v
