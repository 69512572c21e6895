"""Checks that declarations share. Each failure names the argument, what was expected and what came."""

import math
import numbers
import reprlib
import struct
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from .._base import symbolic
from .._base.errors import ValidationError
from .._runtimes.spec import Spec, as_size

SYNONYMS = {"grey": "gray", "centre": "center", "linear": "bilinear", "cubic": "bicubic", "reflect_101": "reflect101"}
SYNONYMS |= {"bilinear": "linear", "bicubic": "cubic"}  # tensors have any number of axes

_FLOAT32 = struct.Struct("f")
_FLOAT32_MAX = float(np.finfo(np.float32).max)


class BadArgument(ValidationError):
    """A `ValidationError` that still lacks the operator's name."""

    def __init__(self, argument: str, expected: str, got: str) -> None:
        super().__init__(f"{argument}: expected {expected}, got {got}")


def short_repr(value: Any) -> str:
    """Returns a value's repr on one short line, for an error message."""
    return " ".join(reprlib.repr(value).split())


def _join_with_or(names: Collection[str]) -> str:
    *others, last = names
    return f"{', '.join(others)} or {last}" if others else last


def choice(argument: str, value: Any, choices: Collection[str]) -> str:
    """Returns the choice that `value` names, which may be spelt otherwise. Callers use the result, not `value`."""
    if isinstance(value, str):
        for spelling in (value, SYNONYMS.get(value, value)):
            if spelling in choices:
                return spelling
    raise BadArgument(argument, _join_with_or([repr(choice) for choice in choices]), short_repr(value))


def dtype(argument: str, spec: Spec, *names: str) -> None:
    """Requires an array of one of the named types."""
    if spec.dtype.name not in names:
        raise BadArgument(argument, _join_with_or(names), f"{spec.dtype.name} (convert it with astype)")


def flag(argument: str, value: Any) -> bool:
    """Returns a bool, for which 0 and 1 will also do."""
    if not isinstance(value, numbers.Integral | np.bool_) or value not in (0, 1):
        raise BadArgument(argument, "True or False", short_repr(value))
    return bool(value)


def integer(argument: str, value: Any, low: int, high: int) -> int:
    """Returns an integer from `low` to `high`, inclusive."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or not low <= symbolic.to_int(value) <= high:
        raise BadArgument(argument, f"a whole number from {low} to {high}", short_repr(value))
    return symbolic.to_int(value)


def axis(argument: str, value: Any, axes: int) -> int:
    """Returns an axis counted from the first, whichever end it was given from."""
    if not axes:
        raise BadArgument(argument, "an array that has axes", "a single number")
    return symbolic.pin(integer(argument, value, -axes, axes - 1)) % axes


def integers(argument: str, value: Any, low: int, high: int, *counts: int) -> tuple[int, ...]:
    """Returns a tuple of integers whose length is one of `counts`, or up to 64.

    One number is repeated for the first.
    """
    given = value.tolist() if isinstance(value, np.ndarray) and value.ndim <= 1 and value.size <= 64 else value
    if not isinstance(given, list | tuple):
        given = (given,) * (counts[0] if counts else 1)
    if len(given) not in (counts or range(65)):
        raise BadArgument(
            argument, f"{_join_with_or(list(map(str, counts)) or ['up to 64'])} numbers", short_repr(value)
        )
    return tuple(integer(argument, each, low, high) for each in given)


def axes(argument: str, value: Any, count: int) -> tuple[int, ...]:
    """Returns distinct axes in the order given. None stands for all of them."""
    if value is None:
        return tuple(range(count))
    chosen = tuple(axis(argument, each, count) for each in integers(argument, value, -count, count - 1))
    if len(set(chosen)) < len(chosen):
        raise BadArgument(argument, "no axis twice", short_repr(value))
    return chosen


def tensor(argument: str, spec: Spec, layout: str | Callable[[], str] | None, *sizes: int | None) -> None:
    """Requires a float32 array of these sizes, of which None matches any.

    `layout` may name the axes for the error. If it has sizes in it, it is a function, since formatting pins them.
    """
    dtype(argument, spec, "float32")
    if spec.ndim != len(sizes) or any(size not in (None, own) for size, own in zip(sizes, spec.shape)):
        raise BadArgument(argument, f"shape {layout() if callable(layout) else layout or sizes}", f"shape {spec.shape}")


def finite_number(argument: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    """Returns a finite number within the bounds, which float32 could hold."""
    amount: Any = value if isinstance(value, float | numbers.Real) else math.nan
    if not (low <= amount <= high and abs(amount) <= _FLOAT32_MAX):
        bounds = f" from {low:g}" if low > -math.inf else ""
        bounds += f" to {high:g}" if high < math.inf else ""
        raise BadArgument(argument, f"a finite number{bounds}", short_repr(value))
    return symbolic.to_float(amount)


def kernel_size(argument: str, value: Any, maximum: int, odd: bool = False) -> tuple[int, int]:
    """Returns `(height, width)` from such a pair, or from one number for both."""
    pair = value.tolist() if isinstance(value, np.ndarray) and value.ndim <= 1 and value.size <= 2 else value
    pair = pair if isinstance(pair, list | tuple) else (pair, pair)
    fits = all(isinstance(n, numbers.Integral) and not isinstance(n, bool) and 1 <= int(n) <= maximum for n in pair[:2])
    if len(pair) != 2 or not fits or (odd and not pair[0] & pair[1] & 1):
        raise BadArgument(
            argument, f"{'an odd' if odd else 'a whole'} number from 1 to {maximum}, or two", short_repr(value)
        )
    return int(pair[0]), int(pair[1])


def image_size(argument: str, value: Any) -> tuple[int, int]:
    """Returns `(height, width)`, either of which may be 0."""
    try:
        height, width = (-1 if isinstance(size, bool) else as_size(size) for size in value)
    except (TypeError, ValueError):
        height = width = -1
    if height < 0 or width < 0:
        raise BadArgument(argument, "(height, width), two whole numbers that are not negative", short_repr(value))
    return height, width


@symbolic.per_call
def coefficients(argument: str, value: Any, expected: str, fits: Callable[[tuple[int, ...]], bool]) -> np.ndarray:
    """Returns a small array of finite numbers as float64. `fits` says whether its shape is acceptable."""
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError):
        array = np.asarray(None)
    if array.dtype.kind not in "biuf":
        raise BadArgument(argument, f"{expected}, given as numbers", short_repr(value))
    if not fits(array.shape):
        raise BadArgument(argument, expected, f"shape {array.shape}")
    array = array.astype(np.float64)
    if not (np.abs(array) <= _FLOAT32_MAX).all():
        raise BadArgument(argument, "finite numbers that fit float32", short_repr(array.tolist()))
    return array


def element_type(argument: str, value: Any, names: Collection[str]) -> str:
    """Returns the name of a dtype, which must be one of `names`."""
    try:
        name = np.dtype(value).name
    except (TypeError, ValueError):
        name = ""
    if name not in names:
        raise BadArgument(argument, f"one of {', '.join(names)}", short_repr(value))
    return name


@symbolic.per_call
def float32(argument: str, value: Any) -> float:
    """Returns a number rounded to float32. It may be NaN or infinite."""
    if type(value) is float and abs(value) <= _FLOAT32_MAX:  # Binding a new number comes this way.
        return float(_FLOAT32.unpack(_FLOAT32.pack(value))[0])
    size: Any = abs(value) if isinstance(value, float | numbers.Real) else None
    if size is None or math.inf > size > _FLOAT32_MAX:
        raise BadArgument(argument, "a number that fits float32", short_repr(value))
    return float(np.float32(float(value)))
