"""Arithmetic on 3 by 3 matrices. It uses exact fractions, since LAPACK's last bits depend on the CPU."""

import math
from fractions import Fraction
from typing import Any

import numpy as np

from ..._core.checks import BadArgument, short_repr


def to_fractions(matrix: np.ndarray) -> np.ndarray:
    return np.array([[Fraction(value) for value in row] for row in matrix.tolist()], object)


def invert(argument: str, matrix: np.ndarray) -> np.ndarray:
    """Returns the inverse of a matrix of fractions. A singular one is refused, in the name of `argument`."""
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
    """Rounds a homography of fractions to float32.

    It is first scaled by a power of two, which changes no result. Entries so small that a GPU could flush their
    products to zero become zero on every target.
    """
    largest = max(map(abs, matrix[2])) or Fraction(1)
    scaled = matrix / Fraction(2) ** (largest.numerator.bit_length() - largest.denominator.bit_length())
    if max(map(abs, scaled.ravel())) > 2**100:
        raise BadArgument(argument, "a matrix that scales by less than 2**100", "one that is all but singular")
    values = scaled.astype(np.float64).astype(np.float32)
    return np.where(np.abs(values) < math.ldexp(1, -80), np.float32(0), values)


def project(matrix: np.ndarray, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Applies a homography to coordinates. Its order of operations defines every target's result."""
    u, v, w = (x * row[0] + (y * row[1] + row[2]) for row in matrix)
    return u * (1 / w), v * (1 / w)
