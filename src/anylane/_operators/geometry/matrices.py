"""Arithmetic on 3 by 3 matrices. It is exact, in integers, since LAPACK's last bits depend on the CPU."""

import array
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..._core.checks import BadArgument, short_repr

_MAX_SCALE_BITS = 100
_MIN_ENTRY = 2.0**-80


class ExactMatrix(NamedTuple):
    """Nine fractions, row by row, over one positive denominator."""

    numerators: list[int]
    denominator: int


def to_exact(entries: Sequence[float]) -> ExactMatrix:
    ratios = [entry.as_integer_ratio() for entry in entries]
    common = max([denominator for _, denominator in ratios])  # They are all powers of two.
    return ExactMatrix([numerator * (common // denominator) for numerator, denominator in ratios], common)


def multiply(left: ExactMatrix, right: ExactMatrix) -> ExactMatrix:
    a, b = left.numerators, right.numerators
    products = [a[i] * b[j] + a[i + 1] * b[j + 3] + a[i + 2] * b[j + 6] for i in (0, 3, 6) for j in range(3)]
    return ExactMatrix(products, left.denominator * right.denominator)


def invert(argument: str, matrix: ExactMatrix) -> ExactMatrix:
    """Returns the inverse. A singular matrix is refused, in the name of `argument`."""
    (a, b, c, d, e, f, g, h, i), denominator = matrix
    adjugate = (
        *(e * i - f * h, c * h - b * i, b * f - c * e),
        *(f * g - d * i, a * i - c * g, c * d - a * f),
        *(d * h - e * g, b * g - a * h, a * e - b * d),
    )
    determinant = a * adjugate[0] + b * adjugate[3] + c * adjugate[6]
    if not determinant:
        rows = np.reshape([numerator / denominator for numerator in matrix.numerators], (3, 3))
        raise BadArgument(argument, "a matrix that can be inverted", short_repr(rows.tolist()))
    factor = denominator if determinant > 0 else -denominator
    return ExactMatrix([entry * factor for entry in adjugate], abs(determinant))


def to_float32(argument: str, matrix: ExactMatrix) -> list[float]:
    """Rounds a homography to float32, row by row.

    It is first scaled by a power of two, which changes no result. Entries so small that a GPU could flush their
    products to zero become zero on every target.
    """
    numerators, denominator = matrix
    largest = max(map(abs, numerators[6:])) or denominator
    if largest != denominator:
        common = math.gcd(largest, denominator)
        shift = (largest // common).bit_length() - (denominator // common).bit_length()
        numerators, denominator = [each << max(-shift, 0) for each in numerators], denominator << max(shift, 0)
    if max(map(abs, numerators)) > denominator << _MAX_SCALE_BITS:
        raise BadArgument(argument, "a matrix that scales by less than 2**100", "one that is all but singular")
    values = array.array("f", [numerator / denominator for numerator in numerators])
    return [value if abs(value) >= _MIN_ENTRY else 0.0 for value in values]


def project(matrix: ArrayLike, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Applies a homography to coordinates. Its order of operations defines every target's result."""
    u, v, w = (x * row[0] + (y * row[1] + row[2]) for row in np.asarray(matrix, np.float32).reshape(3, 3))
    return u * (1 / w), v * (1 / w)
