"""The operators in `geometry/remap.py`, beside their peers and at their edge cases."""

import cv2
import numpy as np
import pytest
import scipy.linalg
import scipy.ndimage
import skimage.data
from numpy.testing import assert_array_equal

import anylane as al
from anylane._operators.common.example_data import random_image
from anylane._operators.common.image import BORDERS, DTYPES
from support.photos import RGB, assert_near
from support.sampling import OPENCV_FLAGS, OPENCV_MODES, SCIPY_MODES, assert_within_bound, keys, padded


@pytest.mark.parametrize("border", BORDERS)
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(23, 31), (2, 3)])
@pytest.mark.usefixtures("on_reference")
def test_remap_is_near_the_real_value(shape, dtype, border):
    rng = np.random.default_rng(1)
    src = random_image(rng, shape, dtype)
    y, x = (rng.uniform(-2.5 * size, 3.5 * size, (60, 80)).astype(np.float32) for size in shape)
    options, largest = {"border": border, "border_value": 77}, np.abs(src.astype(float)).max()

    for order, interpolation in enumerate(("nearest", "bilinear")):
        exact = scipy.ndimage.map_coordinates(src.astype(float), [y, x], order=order, mode=SCIPY_MODES[border], cval=77)
        assert_within_bound(al.remap(src, x, y, interpolation=interpolation, **options), exact, largest)

    wide = padded(src, border, 77, 120)
    y_weights, x_weights = (keys(m.astype(float)[..., None] + 120 - np.arange(n)) for m, n in zip((y, x), wide.shape))
    exact = ((y_weights @ wide) * x_weights).sum(-1)
    assert_within_bound(al.remap(src, x, y, interpolation="bicubic", **options), exact, largest)


@pytest.mark.parametrize("border", BORDERS)
@pytest.mark.parametrize("interpolation", ["nearest", "bilinear", "bicubic"])
@pytest.mark.usefixtures("on_reference")
def test_remap_agrees_with_opencv_on_a_photo(interpolation, border):
    photo = skimage.data.astronaut()[::2, ::2].copy()
    y, x = np.indices((300, 280), np.float32) - 25
    x, y = x + 9 * np.sin(y / 23), y + 7 * np.cos(x / 17)
    got = al.remap(photo, x, y, interpolation=interpolation, border=border, border_value=(9, 99, 199))
    peer = cv2.remap(photo, x, y, OPENCV_FLAGS[interpolation], None, OPENCV_MODES[border], (9, 99, 199))
    snapped = cv2.__version__.startswith("4.") and interpolation != "nearest"  # to 1/32 of a pixel
    assert np.abs(got.astype(int) - peer).max() <= (8 if snapped else interpolation != "nearest")


def test_one_map_of_pairs():
    pairs = np.random.default_rng(0).uniform(-9, 340, (40, 1300, 2)).astype(np.float32)
    assert_array_equal(al.remap(RGB, pairs), al.remap(RGB, pairs[..., 0], pairs[..., 1]))


def test_lanczos():
    """OpenCV snaps its positions to 1/32 of a pixel, so these are such multiples."""
    x, y = np.random.default_rng(0).integers(-300, 11000, (2, 90, 100)).astype(np.float32) / 32
    assert_near(al.remap(RGB, x, y, interpolation="lanczos"), cv2.remap(RGB, x, y, cv2.INTER_LANCZOS4), 1)


@pytest.mark.parametrize(("interpolation", "flag"), [("nearest", cv2.INTER_NEAREST), ("bilinear", cv2.INTER_LINEAR)])
def test_a_background_makes_the_border_transparent(interpolation, flag):
    x, y = np.random.default_rng(0).uniform(-9, 60, (2, *RGB.shape[:2])).astype(np.float32)
    src, canvas = RGB[100:140, 100:150], RGB[::-1].copy()
    expected = cv2.remap(src, x, y, flag, canvas.copy(), cv2.BORDER_TRANSPARENT)
    assert_near(al.remap(src, x, y, interpolation=interpolation, background=canvas, out=canvas), expected, 1)
