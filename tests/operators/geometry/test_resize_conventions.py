"""`resize` with Pillow's filters, with OpenCV's conventions, by a scale factor, and of other types."""

import cv2
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import anylane as al
from support.photos import GREY, PHOTOS, RGB, assert_near

PILLOW = {"bilinear": Image.BILINEAR, "bicubic": Image.BICUBIC, "lanczos": Image.LANCZOS}
OPENCV = {
    "nearest": cv2.INTER_NEAREST,
    "bilinear": cv2.INTER_LINEAR,
    "bicubic": cv2.INTER_CUBIC,
    "lanczos": cv2.INTER_LANCZOS4,
    "area": cv2.INTER_AREA,
}
SHAPES = [(224, 224), (37, 501), (640, 31), (149, 167), (1, 1), (400, 900)]


def by_pillow(image, shape, interpolation):
    """Across and then down. In one call, Pillow 13 takes the other order for some shapes."""
    across = Image.fromarray(image).resize((shape[1], len(image)), PILLOW[interpolation])
    return np.asarray(across.resize(shape[::-1], PILLOW[interpolation]))


@PHOTOS
@pytest.mark.parametrize("interpolation", PILLOW)
def test_antialiasing_is_pillows(photo, interpolation):
    for image in (photo, (photo > 100) * np.uint8(255)):  # Hard edges overshoot, and are clipped between the passes.
        for shape in SHAPES:
            expected = by_pillow(image, shape, interpolation)
            assert_near(al.resize(image, shape, interpolation=interpolation, antialias=True), expected, 1)


@pytest.mark.parametrize("interpolation", PILLOW)
def test_antialiasing_of_floats(interpolation):
    real = GREY.astype(np.float32)
    expected = by_pillow(real, (70, 400), interpolation)
    assert_near(al.resize(real, (70, 400), interpolation=interpolation, antialias=True), expected, 2e-4)
    real[5, 5] = np.nan
    assert_array_equal(al.resize(real, real.shape, interpolation=interpolation, antialias=True), real)


@pytest.mark.parametrize("interpolation", OPENCV)
def test_opencvs_conventions(interpolation):
    flag, distance = OPENCV[interpolation], 0 if interpolation == "nearest" else 1
    options = {"interpolation": interpolation, "sampling": "opencv"}
    for shape in SHAPES:
        assert_near(al.resize(RGB, shape, **options), cv2.resize(RGB, shape[::-1], interpolation=flag), distance)
    odd = RGB[:295, :331]
    for fy, fx in ((0.5, 0.5), (0.3, 0.77), (1.1, 2.5), (1 / 3, 1.7)):
        expected = cv2.resize(odd, None, fx=fx, fy=fy, interpolation=flag)
        assert_near(al.resize(odd, scale=(fy, fx), **options), expected, distance)


@pytest.mark.parametrize("interpolation", ["nearest", "area"])
def test_opencvs_rounding_of_positions(interpolation):
    """Its float64 product sometimes lands just under a whole position."""
    rng, flag = np.random.default_rng(0), OPENCV[interpolation]
    for size, new_size in [(600, 224), (14, 34), *rng.integers(1, 130, (150, 2)).tolist()]:
        src = rng.integers(0, 256, (2, size, 3), np.uint8)
        ours = al.resize(src, (3, new_size), interpolation=interpolation, sampling="opencv")
        assert_near(ours, cv2.resize(src, (new_size, 3), interpolation=flag), 0 if interpolation == "nearest" else 1)
        real = src.astype(np.float32)
        ours = al.resize(real, (3, new_size), interpolation=interpolation, sampling="opencv")
        assert_near(ours, cv2.resize(real, (new_size, 3), interpolation=flag), 1e-3)


@pytest.mark.parametrize("dtype", ["int32", "int64", "uint64", "bool", "float64"])
def test_labels_only_move(dtype):
    labels = (np.arange(35).reshape(5, 7) % 3 * (2**31 - 1)).astype(dtype)
    assert_array_equal(
        al.resize(labels, scale=2, interpolation="nearest"), labels.repeat(2, 0).repeat(2, 1), strict=True
    )
    assert_array_equal(al.pad(labels, 2, border_value=1), np.pad(labels, 2, constant_values=1), strict=True)
    assert_array_equal(al.flip(labels, "vertical"), labels[::-1], strict=True)
    shifted = al.warp_affine(labels, [[1, 0, 2], [0, 1, 0]], interpolation="nearest", border="wrap", target="reference")
    assert_array_equal(shifted, np.roll(labels, 2, 1), strict=True)


def test_float64_keeps_its_precision():
    src = 1e9 + RGB.astype(np.float64)
    assert_array_equal(al.resize(src, scale=0.5), cv2.resize(src, None, fx=0.5, fy=0.5))


def test_a_shape_or_a_scale():
    assert "scale: expected None" in al.resize.validate(RGB, (4, 4), scale=2).reason
    assert "shape: expected (height, width)" in al.resize.validate(RGB).reason
