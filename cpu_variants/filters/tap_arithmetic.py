"""The arithmetic of filters: how elements enter a line, how taps combine, and how the total leaves."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy import float32, float64, int16, int32, uint8, uint16

from ..common.image import make_round
from ..simd.ops import Vector, bitcast, cast, maximum, minimum, multiply_high, multiply_q15, saturate
from ..simd.sort_keys import key_conversions, key_type

Q15_BITS = 7  # of fraction, in the levels that Q15 weights multiply


class Arithmetic(NamedTuple):
    """`kind` is one of:

    float             float32 weights, in tap order, unfused
    integer           whole weights, exactly
    mean              the same, and then divided, rounding halves up
    q15               uint8 levels, and positive weights that sum to 32768
    minimum, maximum  in the order of `ordering`
    """

    kind: str
    source: str
    result: str
    line: str

    @classmethod
    def of(cls, kind: str, source: str, result: str | None = None, wide: bool = False) -> "Arithmetic":
        """`wide` if whole sums need more than 16 bits."""
        lines = {"float": "float32", "minimum": key_type(source), "maximum": key_type(source)}
        return cls(kind, source, result or source, lines.get(kind, "int32" if wide else "int16"))


class Epilogue(NamedTuple):
    offset: float = 0.0  # added to a float total
    bias: int = 0  # added to a whole one
    divisor: int = 1
    multiplier: int = 0  # with `shift`, divides a 16-bit total
    shift: int = 0


class TapOps(NamedTuple):
    convert: Callable[[Vector], Vector]
    weigh: Callable[..., Vector]  # (v, weight)
    merge: Callable[[Vector, Vector], Vector]
    finalize: Callable[[Vector, Epilogue], Vector]


def add(a: Vector, b: Vector) -> Vector:
    return a + b


def multiply(v: Vector, weight: float) -> Vector:
    return v * weight


def unweighted(v: Vector, weight: float) -> Vector:
    return v


def _to_q15_level(v: Vector) -> Vector:
    return cast(v, int16) << Q15_BITS


def _multiply_q15(v: Vector, weight: int) -> Vector:
    return multiply_q15(v, weight)


def _finalize_q15(total: Vector, epilogue: Epilogue) -> Vector:
    return saturate((total + 64) >> Q15_BITS, uint8)


def _finalize_mean(total: Vector, epilogue: Epilogue) -> Vector:
    quotient = multiply_high(bitcast(total, uint16) + epilogue.bias, epilogue.multiplier) >> epilogue.shift
    return saturate(bitcast(quotient, int16), uint8)


@functools.cache
def make_cast(dtype: str) -> Callable[[Vector], Vector]:
    ELEMENT = np.dtype(dtype).type
    return lambda v: cast(v, ELEMENT)


@functools.cache
def make_tap_ops(arithmetic: Arithmetic) -> TapOps:
    kind, source, result, line = arithmetic
    RESULT, SIGN_OFFSET, IS_UINT8 = np.dtype(result).type, 32768 * (source == "int16"), source == "uint8"
    if kind in ("minimum", "maximum"):
        to_key, from_key = key_conversions(source)
        return TapOps(to_key, unweighted, minimum if kind == "minimum" else maximum, lambda v, epilogue: from_key(v))
    if kind == "q15":
        return TapOps(_to_q15_level, _multiply_q15, add, _finalize_q15)
    round_result, narrow = make_round(result), make_cast(result) if result == line else lambda v: saturate(v, RESULT)

    def finalize_float(total: Vector, epilogue: Epilogue) -> Vector:
        return round_result(total + epilogue.offset)

    def finalize_integer(total: Vector, epilogue: Epilogue) -> Vector:
        return narrow(total + epilogue.bias)

    def finalize_wide_mean(total: Vector, epilogue: Epilogue) -> Vector:
        """The bias lifts the total above 0. Half a unit is more than the product can be out."""
        if IS_UINT8 and epilogue.divisor <= 8192:
            quotient = cast((cast(total, float32) + (epilogue.bias + 0.5)) * (1.0 / epilogue.divisor), int32)
        else:
            quotient = cast((cast(total, float64) + (epilogue.bias + 0.5)) * (1.0 / epilogue.divisor), int32)
        return saturate(quotient - SIGN_OFFSET, RESULT)

    finalizers = {"float": finalize_float, "integer": finalize_integer}
    return TapOps(
        make_cast(line), multiply, add, finalizers.get(kind, _finalize_mean if line == "int16" else finalize_wide_mean)
    )
