"""Structuring elements, which are the footprints of morphology."""

from collections.abc import Sequence
from typing import Literal, get_args

import numpy as np

from .._core import checks
from .._core.checks import BadArgument
from .arguments import host_function

Shape = Literal["rectangle", "cross", "ellipse", "diamond"]

_MAX_SIZE = 4095


@host_function
def structuring_element(shape: Shape, size: int | Sequence[int], *, anchor: Sequence[int] | None = None) -> np.ndarray:
    """Returns a footprint of ones and zeros, as uint8, for `erode`, `dilate` and their kin.

    shape: "rectangle", "cross", "ellipse" or "diamond".
    size: one number or `(height, width)`, up to 4095.
    anchor: where the arms of a cross meet, as `(x, y)`. By default that is the centre.

    >>> structuring_element("ellipse", (3, 5)).tolist()
    [[0, 0, 1, 0, 0], [1, 1, 1, 1, 1], [0, 0, 1, 0, 0]]
    """
    name = checks.choice("shape", shape, get_args(Shape))
    height, width = checks.kernel_size("size", size, _MAX_SIZE)
    x, y = (width // 2, height // 2) if anchor is None else checks.integers("anchor", anchor, 0, _MAX_SIZE, 2)
    if x >= width or y >= height:
        raise BadArgument("anchor", f"(x, y) in an element of {height} × {width}", str((x, y)))
    rows, columns = np.ogrid[:height, :width]
    radius = height // 2
    dy, dx = np.abs(rows - radius), np.abs(columns - width // 2)
    if name == "rectangle":
        return np.ones((height, width), np.uint8)
    if name == "cross":
        return ((rows == y) | (columns == x)).astype(np.uint8)
    if name == "diamond":
        return (dx + dy <= radius).astype(np.uint8)
    return (dx <= np.rint(width // 2 * np.sqrt((radius**2 - dy**2) / max(radius**2, 1)))).astype(np.uint8)
