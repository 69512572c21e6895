"""Matrices for the warps. Those that points define are worked out exactly, in integers, and rounded once."""

import math

import numpy as np
from numpy.typing import ArrayLike

from .._core import checks
from .._core.checks import BadArgument
from .._operators.geometry.matrices import ExactMatrix, invert, multiply, to_exact
from .arguments import Points, as_matrix, as_point, as_points, host_function


def cosine_and_sine(degrees: float) -> tuple[float, float]:
    """Rounding makes right angles exact, and hides the differences between maths libraries."""
    radians = math.radians(math.fmod(degrees, 360))
    return round(math.cos(radians), 14) + 0.0, round(math.sin(radians), 14) + 0.0


def _square(matrix: np.ndarray) -> np.ndarray:
    return np.vstack([matrix, [0, 0, 1]])[:3]


def _rounded(argument: str, matrix: ExactMatrix) -> np.ndarray:
    try:
        return np.reshape([numerator / matrix.denominator for numerator in matrix.numerators], (3, 3))
    except OverflowError:
        raise BadArgument(argument, "a transform that fits float64", "one that is all but singular") from None


def _exactly(argument: str, points: Points, count: int) -> list[list[float]]:
    array = as_points(argument, points)
    if len(array) != count:
        raise BadArgument(argument, f"{count} points", str(len(array)))
    return array.tolist()


def _as_columns(points: list[list[float]]) -> ExactMatrix:
    """Returns the matrix whose columns are three points, in homogeneous coordinates."""
    return to_exact([*(x for x, _ in points), *(y for _, y in points), 1.0, 1.0, 1.0])


def _invert_columns(argument: str, matrix: ExactMatrix) -> ExactMatrix:
    try:
        return invert(argument, matrix)
    except BadArgument:
        raise BadArgument(argument, "no three points on a line", "three that are") from None


def _projective_basis(argument: str, points: Points) -> tuple[ExactMatrix, ExactMatrix]:
    """Returns the matrix that takes the three unit vectors and their sum to four points, and its inverse."""
    *three, last = _exactly(argument, points, 4)
    columns = _as_columns(three)
    a, b, c = multiply(_invert_columns(argument, columns), _as_columns([last] * 3)).numerators[::3]
    basis = multiply(columns, ExactMatrix([a, 0, 0, 0, b, 0, 0, 0, c], 1))
    return basis, _invert_columns(argument, basis)


@host_function
def rotation_matrix(center: ArrayLike, degrees: float, scale: float = 1.0) -> np.ndarray:
    """Returns the 2×3 matrix that turns an image anticlockwise about `center`, which is `(x, y)`, and scales it.

    >>> rotation_matrix((2, 1), 90).tolist()
    [[0.0, 1.0, 1.0], [-1.0, 0.0, 3.0]]
    """
    x, y = as_point("center", center)
    factor = checks.finite_number("scale", scale)
    a, b = (factor * each for each in cosine_and_sine(checks.finite_number("degrees", degrees)))
    return np.array([[a, b, (1 - a) * x - b * y], [-b, a, b * x + (1 - a) * y]])


@host_function
def affine_matrix(source: Points, destination: Points) -> np.ndarray:
    """Returns the 2×3 matrix that takes three points to three others.

    >>> affine_matrix([[0, 0], [1, 0], [0, 1]], [[5, 5], [7, 5], [5, 8]]).tolist()
    [[2.0, 0.0, 5.0], [0.0, 3.0, 5.0]]
    """
    inverse = _invert_columns("source", _as_columns(_exactly("source", source, 3)))
    return _rounded("source", multiply(_as_columns(_exactly("destination", destination, 3)), inverse))[:2]


@host_function
def perspective_matrix(source: Points, destination: Points) -> np.ndarray:
    """Returns the 3×3 matrix that takes four points to four others. Its last element is 1, unless it has to be 0.

    >>> perspective_matrix([[0, 0], [1, 0], [1, 1], [0, 1]], [[0, 0], [4, 0], [2, 2], [0, 2]]).tolist()
    [[4.0, 0.0, 0.0], [0.0, 4.0, 0.0], [0.0, 1.0, 1.0]]
    """
    to_basis = _projective_basis("source", source)[1]
    numerators, _ = multiply(_projective_basis("destination", destination)[0], to_basis)
    unit = numerators[8] or max(numerators, key=abs)
    return _rounded("source", ExactMatrix([each if unit > 0 else -each for each in numerators], abs(unit)))


@host_function
def invert_matrix(matrix: ArrayLike) -> np.ndarray:
    """Returns the inverse of a 2×3 affine or 3×3 perspective transform, in the same shape.

    >>> invert_matrix([[2, 0, 4], [0, 1, 3]]).tolist()
    [[0.5, 0.0, -2.0], [0.0, 1.0, -3.0]]
    """
    given = as_matrix("matrix", matrix)
    return _rounded("matrix", invert("matrix", to_exact(_square(given).ravel().tolist())))[: len(given)]


def project(matrix: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns where a 3×3 matrix takes `(N, 2)` points, and the `(N, 1)` divisors that it used."""
    homogeneous = points[:, :1] * matrix[:, 0] + points[:, 1:] * matrix[:, 1] + matrix[:, 2]
    with np.errstate(all="ignore"):
        return homogeneous[:, :2] / homogeneous[:, 2:], homogeneous[:, 2:]


@host_function
def transform_points(points: Points, matrix: ArrayLike) -> np.ndarray:
    """Applies a 2×3 or 3×3 matrix to points. The result has their shape, and is float32 if they are, or else float64.

    A point that the matrix sends to infinity is not finite.

    >>> transform_points([[1, 2]], [[1, 0, 10], [0, 2, 0]]).tolist()
    [[11.0, 4.0]]
    """
    moved, _ = project(_square(as_matrix("matrix", matrix)), as_points("points", points))
    given = np.asarray(points)
    with np.errstate(over="ignore"):
        return moved.reshape(given.shape).astype(np.float32 if given.dtype == np.float32 else np.float64)
