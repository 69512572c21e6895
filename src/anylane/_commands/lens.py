"""The Brown-Conrady lens model, with OpenCV's coefficients. Only exact IEEE steps, so maps are the same everywhere."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Lens(NamedTuple):
    focal: Sequence[float]
    center: Sequence[float]
    coefficients: Sequence[float]  # k1, k2, p1, p2, k3; those left out are 0

    @classmethod
    def centred(cls, height: int, width: int, coefficients: Sequence[float]) -> "Lens":
        return cls((max(height, width),) * 2, ((width - 1) / 2, (height - 1) / 2), coefficients)

    def distort(self, column: np.ndarray, row: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where the lens puts the points that belong at these pixels."""
        (fx, fy), (cx, cy) = self.focal, self.center
        k1, k2, p1, p2, k3 = (*self.coefficients, 0, 0, 0, 0)[:5]
        x, y = (column - cx) / fx, (row - cy) / fy
        r2 = x * x + y * y
        radial = 1 + r2 * (k1 + r2 * (k2 + r2 * k3))
        return (
            cx + fx * (x * radial + 2 * p1 * x * y + p2 * (r2 + 2 * x * x)),
            cy + fy * (y * radial + 2 * p2 * x * y + p1 * (r2 + 2 * y * y)),
        )

    def maps(self, height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
        """The maps with which `remap` undoes this lens."""
        map_x, map_y = np.empty((2, height, width), np.float32)
        band = max(2**16 // width, 1)
        with np.errstate(all="ignore"):  # remap has an answer for infinities
            for top in range(0, height, band):
                rows = np.arange(top, min(top + band, height))
                map_x[rows], map_y[rows] = self.distort(np.arange(width), rows[:, None])
        return map_x, map_y
