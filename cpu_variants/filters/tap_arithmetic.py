"""The arithmetic of tap filters: how elements are converted, weighted and merged, and how a total is finalised."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy import float32, float64, int16, int32, uint8, uint16

from ..common.image import make_round, real_type
from ..simd.ops import Vector, bitcast, cast, maximum, minimum, multiply_high, multiply_q15, saturate
from ..simd.sort_keys import key_conversions, key_type

Q15_BITS = 7  # The fraction bits of the values that Q15 weights multiply.


class Arithmetic(NamedTuple):
    """How a filter computes, and in which types.

    `kind` is one of:

    float             floating-point weights, summed in tap order without fused multiply-adds
    integer           integer weights, summed exactly
    mean              the same, and then divided, with halves rounded up
    q15               uint8 pixels, and positive weights that sum to 32768
    minimum, maximum  compared by the keys of `simd/sort_keys.py`
    """

    kind: str
    source: str
    result: str
    line: str  # The type of the lines and of the totals.

    @property
    def is_min_max(self) -> bool:
        return self.kind in ("minimum", "maximum")

    @property
    def sign_offset(self) -> int:
        """What makes every source value non-negative, so that a mean can be rounded by truncation."""
        return 32768 if self.source == "int16" else 0

    @classmethod
    def of(cls, kind: str, source: str, result: str | None = None, wide: bool = False) -> "Arithmetic":
        """Chooses the type of the lines. `wide` says that integer sums need more than 16 bits."""
        lines = {"float": real_type(result or source), "minimum": key_type(source), "maximum": key_type(source)}
        return cls(kind, source, result or source, lines.get(kind, "int32" if wide else "int16"))


class Epilogue(NamedTuple):
    """The constants that turn a total into an output."""

    offset: float = 0.0  # It is added to a float total.
    bias: int = 0  # It is added to an integer total.
    divisor: int = 1
    multiplier: int = 0  # With `shift`, it divides a 16-bit total by `divisor`.
    shift: int = 0


class TapOps(NamedTuple):
    """The four steps of one arithmetic, as kernel helpers."""

    convert: Callable[[Vector], Vector]  # Turns source elements into the lines' type.
    weigh: Callable[..., Vector]  # Takes a vector and its weight.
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
    RESULT = np.dtype(result).type
    SIGN_OFFSET = arithmetic.sign_offset
    IS_UINT8 = source == "uint8"
    if arithmetic.is_min_max:
        to_key, from_key = key_conversions(source)
        return TapOps(to_key, unweighted, minimum if kind == "minimum" else maximum, lambda v, epilogue: from_key(v))
    if kind == "q15":
        return TapOps(_to_q15_level, _multiply_q15, add, _finalize_q15)
    round_result = make_round(result)
    narrow = make_cast(result) if result == line else lambda v: saturate(v, RESULT)

    def finalize_float(total: Vector, epilogue: Epilogue) -> Vector:
        return round_result(total + epilogue.offset)

    def finalize_integer(total: Vector, epilogue: Epilogue) -> Vector:
        return narrow(total + epilogue.bias)

    def finalize_wide_mean(total: Vector, epilogue: Epilogue) -> Vector:
        """Divides by multiplying with the reciprocal.

        The bias makes the total positive. The added half exceeds the product's rounding error, so truncation is exact.
        """
        if IS_UINT8 and epilogue.divisor <= 8192:
            quotient = cast((cast(total, float32) + (epilogue.bias + 0.5)) * (1.0 / epilogue.divisor), int32)
        else:
            quotient = cast((cast(total, float64) + (epilogue.bias + 0.5)) * (1.0 / epilogue.divisor), int32)
        return saturate(quotient - SIGN_OFFSET, RESULT)

    finalize_mean = _finalize_mean if line == "int16" else finalize_wide_mean
    finalize = {"float": finalize_float, "integer": finalize_integer, "mean": finalize_mean}[kind]
    return TapOps(make_cast(line), multiply, add, finalize)
