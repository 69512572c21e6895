"""Real photos, and what comparisons with OpenCV and scikit-image share. docs/vision.md lists where they differ."""

import numpy as np
import pytest
import skimage.data
import skimage.feature
import skimage.transform

RGB = skimage.data.astronaut()[20:318, 90:424].copy()  # 298 by 334
GREY = skimage.data.camera()[50:351, 100:437].copy()  # 301 by 337
DEEP, REAL = GREY * np.uint16(251), RGB.astype(np.float32)
PHOTOS = pytest.mark.parametrize("photo", [GREY, RGB], ids=["grey", "RGB"])
BORDERS = {"constant": 0, "replicate": 1, "reflect": 2, "reflect101": 4}
RANDOM = np.random.default_rng(0).normal(0.05, 0.1, (11, 11)).astype(np.float32)


def assert_near(got, expected, distance):
    assert got.shape == expected.shape
    assert np.abs(got.astype(np.float64) - expected).max() <= distance


def masks_for(photo):
    """A mask of blobs, an empty one, a full one, and one of a single pixel."""
    blobs = np.uint8(skimage.data.coins()[: photo.shape[0], : photo.shape[1]] > 120) * np.uint8(7)
    single = np.zeros_like(blobs)
    single[200, 100] = 255
    return [blobs, blobs * 0, blobs | 1, single]
