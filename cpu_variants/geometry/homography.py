"""Applies a 3 by 3 matrix to vectors of coordinates."""

from ..simd.ops import Pointer, Vector


def dot_row(row: Pointer, x: Vector, y: Vector) -> Vector:
    """Multiplies a row of a matrix by (x, y, 1)."""
    return x * row[0] + (y * row[1] + row[2])


def project(matrix: Pointer, x: Vector, y: Vector) -> tuple[Vector, Vector]:
    """Multiplies a matrix by (x, y, 1), and divides by the third result."""
    scale = 1.0 / dot_row(matrix + 6, x, y)
    return dot_row(matrix, x, y) * scale, dot_row(matrix + 3, x, y) * scale
