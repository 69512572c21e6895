"""The colour spaces and mosaics of `convert_color`, beside OpenCV and scikit-image."""

import cv2
import numpy as np
import pytest
import skimage.color
from numpy.testing import assert_array_equal

import anylane as al
from support.photos import DEEP, GREY, RGB, assert_near

NOISE = np.random.default_rng(0).integers(0, 256, (60, 334, 3), np.uint8)
COLORS = np.vstack([RGB[::4], NOISE, NOISE // 8])
SPACES = ["HSV", "HLS", "Lab", "Luv", "XYZ", "YCrCb", "YUV"]


def convert(src, *formats, **options):
    """The sweep holds every target to the reference's bits."""
    return al.convert_color(src, *(name.lower() for name in formats), **options, target="reference")


def by_opencv(src, source, destination):
    return cv2.cvtColor(src, getattr(cv2, f"COLOR_{source}2{destination}"))


@pytest.mark.parametrize("order", ["RGB", "BGR"])
@pytest.mark.parametrize("space", SPACES)
def test_bytes(space, order):
    theirs = by_opencv(COLORS, order, space)
    assert_near(convert(COLORS, order, space), theirs, 0 if space == "HSV" else 1)
    assert_near(convert(theirs, space, order), by_opencv(theirs, space, order), {"Lab": 2, "Luv": 9}.get(space, 1))


@pytest.mark.parametrize("space", SPACES)
def test_floats(space):
    real = COLORS / np.float32(255)
    ours = convert(real, "RGB", space)
    assert_near(ours, by_opencv(real, "RGB", space), {"Lab": 0.5, "Luv": 0.02, "HSV": 0.002}.get(space, 5e-4))
    assert_near(convert(ours, space, "RGB"), real, 1e-4)


@pytest.mark.parametrize("space", ["lab", "luv"])
def test_cie_spaces_follow_their_definitions(space):
    real = COLORS / np.float32(255)
    assert_near(convert(real, "rgb", space), getattr(skimage.color, f"rgb2{space}")(COLORS), 0.02)


def test_hue_ranges():
    full = by_opencv(COLORS, "RGB", "HSV_FULL")
    assert_array_equal(al.convert_color(COLORS, "rgb", "hsv", hue_range=256), full)
    assert_near(convert(full, "hsv", "rgb", hue_range=255), by_opencv(full, "HSV", "RGB_FULL"), 1)
    turns = np.float32([[[-0.25, 1, 1], [0.75, 1, 1], [7.75, 1, 1]]])
    assert convert(turns, "hsv", "rgba", hue_range=1).tolist() == [[[0.5, 0, 1, 1]] * 3]


def test_16_bit_luma_and_chroma():
    deep = COLORS * np.uint16(257)
    assert_near(convert(convert(deep, "bgr", "ycrcb"), "ycrcb", "bgr"), deep, 1)
    assert convert(deep[:1, :1] * 0, "rgb", "yuv").tolist() == [[[0, 32768, 32768]]]


@pytest.mark.parametrize("pattern", ["RGGB", "BGGR", "GRBG", "GBRG"])
def test_mosaics(pattern):
    name = f"bayer_{pattern.lower()}"
    assert_array_equal(al.convert_color(GREY, name, "bgr"), by_opencv(GREY, f"Bayer{pattern}", "BGR"))
    assert_array_equal(convert(DEEP, name, "rgba"), by_opencv(DEEP, f"Bayer{pattern}", "RGBA"))
    assert_near(al.convert_color(GREY, name, "gray"), by_opencv(GREY, f"Bayer{pattern}", "GRAY"), 1)


def test_a_space_converts_only_to_rgb():
    assert "destination: expected 'rgb', 'bgr', 'rgba' or 'bgra'" in al.convert_color.validate(RGB, "hsv", "lab").reason


def test_a_mosaic_goes_to_the_gray_of_its_colors(target):
    """The CPU does that in one pass. Only black and white reach the ends of its 16-bit differences."""
    mosaic = np.random.default_rng(0).choice(np.uint8([0, 255]), (9, 203))
    for name, standard in (("bayer_rggb", "bt601"), ("bayer_gbrg", "bt709")):
        colors = al.convert_color(mosaic, name, "rgb", target="reference")
        expected = al.convert_color(colors, "rgb", "gray", standard=standard, target="reference")
        assert_array_equal(al.convert_color(mosaic, name, "gray", standard=standard), expected)
