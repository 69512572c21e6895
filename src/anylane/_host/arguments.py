"""The checks that host functions share."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from .._base.errors import ValidationError
from .._core import checks
from .._core.checks import BadArgument

_P = ParamSpec("_P")
_R = TypeVar("_R")

Points = ArrayLike  # `(N, 2)` or `(N, 1, 2)`, as `(x, y)`


def host_function(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Makes a function's errors name it, as an operator's do."""

    @functools.wraps(function)
    def checked(*args: _P.args, **options: _P.kwargs) -> _R:
        try:
            return function(*args, **options)
        except BadArgument as error:
            raise ValidationError(f"{function.__name__}: {error}") from None

    checked.__module__ = "anylane"
    return checked


def _is_point_list(shape: tuple[int, ...]) -> bool:
    return shape[1:] in ((2,), (1, 2)) or shape == (0,)


def as_points(argument: str, points: Points, at_least: int = 0) -> np.ndarray:
    """Returns finite points as float64 `(N, 2)`."""
    array = checks.coefficients(argument, points, "points of shape (N, 2) or (N, 1, 2)", _is_point_list).reshape(-1, 2)
    if len(array) < at_least:
        raise BadArgument(argument, f"at least {at_least} point{'s' if at_least > 1 else ''}", str(len(array)))
    return array


def as_point(argument: str, point: Any) -> tuple[float, float]:
    x, y = checks.coefficients(argument, point, "two numbers", lambda shape: shape in ((2,), (1, 2))).ravel().tolist()
    return x, y


def as_matrix(argument: str, matrix: ArrayLike) -> np.ndarray:
    return checks.coefficients(argument, matrix, "a 2×3 or 3×3 matrix", lambda shape: shape in ((2, 3), (3, 3)))
