"""What checks of `remap` and `resize` against SciPy, OpenCV and float64 arithmetic share."""

import numpy as np

from anylane._operators.common.image import BORDERS

SCIPY_MODES = dict(zip(BORDERS, ("grid-constant", "nearest", "reflect", "mirror", "grid-wrap")))
NUMPY_MODES = dict(zip(BORDERS, ("constant", "edge", "symmetric", "reflect", "wrap")))
OPENCV_MODES = dict(zip(BORDERS, (0, 1, 2, 4, 3)))
OPENCV_FLAGS = {"nearest": 0, "bilinear": 1, "bicubic": 2, "area": 3}


def assert_within_bound(got, exact, largest):
    """The bounds of docs/operators.md."""
    if got.dtype.kind != "f":
        exact = np.clip(exact, np.iinfo(got.dtype).min, np.iinfo(got.dtype).max)
    bound = {"uint8": 0.54, "float32": 2e-6 * largest}.get(got.dtype.name, 0.5 + 2e-6 * largest)
    assert np.abs(got - exact).max() <= bound


def keys(distance):
    d = np.abs(distance)
    return np.where(d < 1, 1.25 * d**3 - 2.25 * d**2 + 1, np.where(d < 2, -0.75 * (d**3 - 5 * d**2 + 8 * d - 4), 0))


def padded(image, border, value, margin):
    more = {"constant_values": value} if border == "constant" else {}
    return np.pad(image.astype(np.float64), margin, NUMPY_MODES[border], **more)
