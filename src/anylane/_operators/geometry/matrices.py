"""3 by 3 matrices. They are worked on as exact fractions, since LAPACK's last bits depend on the CPU."""

import math
from fractions import Fraction
from typing import Any

import numpy as np

from ..._core.checks import BadArgument, short_repr


def to_fractions(matrix: np.ndarray) -> np.ndarray:
    return np.array([[Fraction(value) for value in row] for row in matrix.tolist()], object)


def invert(argument: str, matrix: np.ndarray) -> np.ndarray:
    (a, b, c), (d, e, f), (g, h, i) = matrix
    adjugate: Any = np.array(
        [
            [e * i - f * h, c * h - b * i, b * f - c * e],
            [f * g - d * i, a * i - c * g, c * d - a * f],
            [d * h - e * g, b * g - a * h, a * e - b * d],
        ]
    )
    determinant = a * adjugate[0, 0] + b * adjugate[1, 0] + c * adjugate[2, 0]
    if not determinant:
        raise BadArgument(argument, "a matrix that can be inverted", short_repr(matrix.astype(float).tolist()))
    return np.asarray(adjugate / determinant)


def to_float32(argument: str, matrix: np.ndarray) -> np.ndarray:
    """Scaled by a power of two, which changes no result, and rid of what a GPU could flush."""
    largest = max(map(abs, matrix[2])) or Fraction(1)
    scaled = matrix / Fraction(2) ** (largest.numerator.bit_length() - largest.denominator.bit_length())
    if max(map(abs, scaled.ravel())) > 2**100:
        raise BadArgument(argument, "a matrix that scales by less than 2**100", "one that is all but singular")
    values = scaled.astype(np.float64).astype(np.float32)
    return np.where(np.abs(values) < math.ldexp(1, -80), np.float32(0), values)


def project(matrix: np.ndarray, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The definition of a warp's coordinates."""
    across, down, divisor = (x * row[0] + (y * row[1] + row[2]) for row in matrix)
    return across * (1 / divisor), down * (1 / divisor)
