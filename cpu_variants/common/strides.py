"""Finds the rows of strided arrays."""

from ..simd.ops import Pointer


def find_rows(row: int, layout: Pointer, axes: int, arrays: int, rows: Pointer) -> None:
    """Stores each array's offset of one row in `rows`.

    `layout` has the sizes of the `axes` outer axes, and then each array's strides along them.
    """
    for array in range(arrays):
        rows[array] = 0
    for axis in range(axes - 1, -1, -1):
        row, index = (row // layout[axis], row % layout[axis]) if axis else (0, row)
        for array in range(arrays):
            rows[array] += index * layout[(array + 1) * axes + axis]
