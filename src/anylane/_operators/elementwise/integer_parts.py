"""Remainders and shifts of bits."""

from collections.abc import Iterator
from typing import Literal, get_args

import numpy as np

from ..._core import checks
from ..._core.declaration import Example, ExtraExample
from ..._core.operator import Operator
from ..._runtimes.spec import Spec
from ..common.composite import Term
from ..common.elementwise import ALL_INTEGERS, ALL_NUMBERS, Elementwise, random_values
from ..common.expression import is_float
from .arithmetic import truncated_quotient

QuotientRounding = Literal["floor", "truncate"]
Direction = Literal["left", "right"]


class Remainder(Elementwise):
    """What is left of `a` after dividing by `b`. Integers give 0 where `b` is 0, and floats NaN.

    rounding: of the quotient. With "floor" the result has the sign of `b`, as in Python, and with "truncate" that of
        `a`, as in C.

    >>> remainder(np.int32([7, -7]), 3), remainder(np.int32([7, -7]), 3, rounding="truncate")
    (array([1, 2], dtype=int32), array([ 1, -1], dtype=int32))
    """

    name = "remainder"

    def __init__(self, a: Spec | float, b: Spec | float, *, rounding: QuotientRounding = "floor") -> None:
        self.floors = checks.choice("rounding", rounding, get_args(QuotientRounding)) == "floor"
        x, y = map(Term, self.operands(ALL_NUMBERS, a=a, b=b))
        if is_float(self.dtype):
            rest = x.apply("fmod", y)
        else:
            rest = x - Term(truncated_quotient(x.expression, y.expression)) * y
        if self.floors and np.dtype(self.dtype).kind != "u":
            rest = (rest + y).where((rest < 0).differs(y < 0) & rest.differs(0), rest)
        self.expression = (rest if is_float(self.dtype) else rest.where(y.differs(0), 0)).expression

    def definition(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.remainder(a, b) if self.floors else np.fmod(a, b)

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        yield Example(random_values(rng, "int32"), random_values(rng, "int32") - 1, rounding="truncate")
        for dtype in ("int8", "uint32", "int64", "uint64", "float32", "float64"):
            yield ExtraExample(random_values(rng, dtype), random_values(rng, dtype))


class ShiftBits(Elementwise):
    """`a << b` or `a >> b`, of integers. A right shift keeps the sign.

    A count that is negative, or not less than the type's bits, shifts every bit out.

    >>> shift_bits(np.uint8([1, 6, 6]), np.uint8([3, 1, 8]), "left")
    array([ 8, 12,  0], dtype=uint8)
    """

    name = "shift_bits"

    def __init__(self, a: Spec | float, b: Spec | float, direction: Direction) -> None:
        self.direction = checks.choice("direction", direction, get_args(Direction))
        x, count = map(Term, self.operands(ALL_INTEGERS, a=a, b=b))
        self.last_bit = 8 * np.dtype(self.dtype).itemsize - 1
        safe_count = count & self.last_bit
        if self.direction == "right" and np.dtype(self.dtype).kind == "i":
            shifted = x.apply("shift_right", count.where(count.equals(safe_count), self.last_bit))
        else:
            shifted = x.apply(f"shift_{self.direction}", safe_count).where(count.equals(safe_count), 0)
        self.expression = shifted.expression

    def definition(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        is_valid, count = (b >= 0) & (b <= self.last_bit), b & self.last_bit
        if self.direction == "left":
            return np.where(is_valid, a << count, 0)
        return np.where(is_valid, a >> count, a >> self.last_bit >> 1)

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        yield Example(random_values(rng, "int32"), rng.integers(-2, 35, (3, 131), np.int32), "right")
        for dtype in ("uint8", "int16", "uint64"):
            counts = rng.integers(0, 70, (3, 131)).astype(dtype)
            yield from (ExtraExample(random_values(rng, dtype), counts, each) for each in get_args(Direction))


remainder = Operator(Remainder)
shift_bits = Operator(ShiftBits)
