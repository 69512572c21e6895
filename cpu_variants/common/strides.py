"""Finds the rows of strided arrays."""

from ..simd.ops import Pointer


def find_rows(row: int, layout: Pointer, axes: int, arrays: int, rows: Pointer) -> None:
    """Where each array has this row."""
    for array in range(arrays):
        rows[array] = 0
    for axis in range(axes - 1, -1, -1):
        row, index = row // layout[axis], row % layout[axis]
        for array in range(arrays):
            rows[array] += index * layout[(array + 1) * axes + axis]
