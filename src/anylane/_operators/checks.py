"""Checks that declarations share. Each failure names the argument, what was expected and what came."""

import math
import numbers
import reprlib
from collections.abc import Collection
from typing import Any

import numpy as np

from .._errors import ValidationError
from .._runtimes.spec import Spec


class BadArgument(ValidationError):
    """A `ValidationError` that still lacks the operator's name."""

    def __init__(self, argument: str, expected: str, got: str) -> None:
        super().__init__(f"{argument}: expected {expected}, got {got}")


def shown(value: Any) -> str:
    return " ".join(reprlib.repr(value).split())


def _either(names: Collection[str]) -> str:
    *others, last = names
    return f"{', '.join(others)} or {last}" if others else last


def choice(argument: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise BadArgument(argument, _either([repr(choice) for choice in choices]), shown(value))
    return value


def dtype(argument: str, spec: Spec, *names: str) -> None:
    if spec.dtype.name not in names:
        raise BadArgument(argument, _either(names), f"{spec.dtype.name} (convert it with astype)")


def flag(argument: str, value: Any) -> bool:
    if not isinstance(value, numbers.Integral | np.bool_) or value not in (0, 1):
        raise BadArgument(argument, "True or False", shown(value))
    return bool(value)


def float32(argument: str, value: Any) -> float:
    """A real number, rounded to float32."""
    size: Any = abs(value) if isinstance(value, numbers.Real) else None
    if size is None or math.inf > size > float(np.finfo(np.float32).max):
        raise BadArgument(argument, "a number that fits float32", shown(value))
    return float(np.float32(float(value)))
