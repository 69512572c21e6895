"""Masks on which the operators on regions are compared with their peers."""

import numpy as np
import pytest
import skimage.data

from .photos import GREY


def checkerboard(height, width):
    return ((np.arange(height)[:, None] ^ np.arange(width)) & 1).astype(np.uint8)


def spiral(side):
    """One path, a pixel wide, that winds from the top left corner to the centre."""
    mask = np.zeros((side, side), np.uint8)
    for low in range(0, (side + 1) // 2, 2):
        high = side - 1 - low
        mask[low, max(low - 2, 0) : high + 1] = mask[low : high + 1, high] = 1
        mask[high, low : high + 1] = mask[low + 2 : high + 1, low] = 1
    return mask


_BY_NAME = {
    "photo": (GREY > 120) * np.uint8(255),
    "page": (skimage.data.page() < 110).astype(np.uint8),
    "noise": (np.random.default_rng(0).random((90, 131)) < 0.55).astype(np.uint8),
    "checkerboard": checkerboard(37, 128),
    "spiral": spiral(70),
    "empty": np.zeros((5, 70), np.uint8),
    "full": np.ones((5, 64), np.uint8),
    "one pixel": np.pad(np.ones((1, 1), np.uint8), 3),
    "only pixel": np.ones((1, 1), np.uint8),
}
MASKS = pytest.mark.parametrize("mask", _BY_NAME.values(), ids=list(_BY_NAME))
