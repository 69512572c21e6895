"""Computes ops in Python: constants while translating, and what depends on a call's sizes and numbers at each call."""

import ctypes
import functools
import math
import operator
import struct
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from .._base.dtypes import DTYPES
from .bounds import Interval
from .ir import Const, Host, Value

_PACKED = {"float32": "f", "int32": "i", "uint32": "I", "float64": "d", "int64": "q", "uint64": "Q"}


@functools.cache
def interval_of(dtype: str) -> Interval:
    return (0, 1) if dtype == "bool" else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))


def _divide(a: float, b: float) -> float:
    return a / b if b else a * math.copysign(math.inf, b)


def _quotient(a: int, b: int) -> int:
    return b and abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "muladd": lambda a, b, c: a * b + c,
    "divide": _divide,
    "quotient": _quotient,
    "floor_divide": lambda a, b: b and a // b,
    "modulo": lambda a, b: b and a % b,
    "abs": abs,
    "sqrt": lambda x: math.sqrt(x) if x >= 0 else math.nan,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "shift_left": operator.lshift,
    "shift_right": operator.rshift,
    "less": operator.lt,
    "less_equal": operator.le,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "min": min,
    "max": max,
    "select": lambda condition, a, b: a if condition else b,
    "cast": lambda x: x,
}


def as_dtype(number: Any, dtype: str | None) -> Any:
    """Returns a Python number, rounded or wrapped to a type. None stands for Python's own integers."""
    if dtype is None:
        return int(number)
    if dtype == "bool":
        return bool(number)
    if dtype == "float16":
        with np.errstate(over="ignore"):
            return float(np.float16(number))
    if DTYPES[dtype].is_float:
        return ctypes.c_float(number).value if dtype == "float32" else float(number)
    low, high = interval_of(dtype)
    return (int(number) - low) % (high - low + 1) + low


def _bitcast(number: Any, source: str, dtype: str) -> Any:
    return struct.unpack(_PACKED[dtype], struct.pack(_PACKED[source], as_dtype(number, source)))[0]


def compute(name: str, args: Sequence[Value], numbers: Sequence[Any], dtype: str | None) -> Any:
    """Returns an op's result, given the numbers that its arguments have."""
    if name == "bitcast":
        return _bitcast(numbers[0], args[0].dtype, dtype or "int64")
    return as_dtype(_FUNCTIONS[name](*numbers), dtype)


def as_word(number: Any, dtype: str) -> int:
    """Returns the int64 that carries a number to a kernel. A float travels as its bits."""
    if DTYPES[dtype].is_float:
        return int(_bitcast(number, dtype, "int32" if dtype == "float32" else "int64"))
    return int(as_dtype(number, "int64"))


class HostValues(dict[Value, Any]):
    """The numbers that constants and host values have in one call. Each is computed when it is first asked for."""

    def __init__(self, arguments: Sequence[Any]) -> None:
        self.arguments = arguments

    def __missing__(self, value: Value) -> Any:
        if isinstance(value, Const):
            return value.value
        assert isinstance(value, Host)
        if value.name == "argument":
            return self.arguments[value.position]
        self[value] = number = compute(value.name, value.args, self.of(value.args), value.python_dtype)
        return number

    def of(self, values: Iterable[Value]) -> list[Any]:
        return [self[value] for value in values]
