"""The operators in `color/convert.py`, beside their peers and at their edge cases."""

import cv2
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import anylane as al
from support.photos import GREY, REAL, RGB, assert_near


@pytest.mark.parametrize("pair", ["rgb gray", "bgr gray", "rgb bgr", "rgb bgra", "rgba gray", "bgra rgb", "gray rgba"])
def test_colors_that_are_not_yuv(pair):
    source, destination = pair.split()
    src = {"gray": GREY, "rgba": np.dstack([RGB, RGB[::-1, :, 0]])}.get(source.replace("bgr", "rgb"), RGB)
    code = getattr(cv2, f"COLOR_{source}2{destination}".upper())
    assert_array_equal(al.convert_color(src, source, destination), cv2.cvtColor(src, code))


def test_gray_from_floats():
    assert_near(al.convert_color(REAL, "bgr", "gray"), cv2.cvtColor(REAL, cv2.COLOR_BGR2GRAY), 1e-4)


@pytest.mark.parametrize("name", ["nv12", "nv21", "i420", "yuyv", "uyvy"])
@pytest.mark.slow
def test_yuv_layouts_agree_with_opencv(name):
    yuv = al.convert_color(RGB, "rgb", name)
    assert_near(al.convert_color(yuv, name, "rgb"), cv2.cvtColor(yuv, getattr(cv2, f"COLOR_YUV2RGB_{name.upper()}")), 1)
    assert_array_equal(
        al.convert_color(yuv, name, "gray"), cv2.cvtColor(yuv, getattr(cv2, f"COLOR_YUV2GRAY_{name.upper()}"))
    )
    planes = [al.extract_channel(yuv, letter, color=name) for letter in "yuv"]
    assert_array_equal(al.combine_channels(planes, color=name), yuv)
    blocky = RGB[::2, ::2].repeat(2, 0).repeat(2, 1)  # so that it does not matter whose chroma is taken
    planar = al.convert_color(al.convert_color(blocky, "rgb", name), name, "i420")
    assert_near(planar, cv2.cvtColor(blocky, cv2.COLOR_RGB2YUV_I420), 1)


@pytest.mark.parametrize("full", [False, True])
@pytest.mark.parametrize(("standard", "red", "blue"), [("bt601", 0.299, 0.114), ("bt709", 0.2126, 0.0722)])
def test_yuv_follows_the_standards(standard, red, blue, full):
    luma = np.array([red, 1 - red - blue, blue])
    matrix = np.array([luma, ([0, 0, 1] - luma) / (2 - 2 * blue), ([1, 0, 0] - luma) / (2 - 2 * red)])
    matrix, offsets = (matrix, [0, 128, 128]) if full else (matrix * [[219], [224], [224]] / 255, [16, 128, 128])
    options = {"standard": standard, "full_range": full}
    noise = np.random.default_rng(0).integers(0, 256, (447, 334), np.uint8)

    real = RGB @ matrix.T + offsets
    yuv = al.convert_color(RGB, "rgb", "nv12", **options)
    assert_near(yuv[:298], real[..., 0], 0.52)
    assert_near(yuv[298:], real[..., 1:].reshape(149, 2, 167, 2, 2).mean((1, 3)).reshape(149, 334).clip(0, 255), 0.52)
    for frame in (yuv, noise):
        chroma = frame[298:].reshape(149, 167, 2).repeat(2, 0).repeat(2, 1)
        rgb = (np.dstack([frame[:298], chroma]) - np.array(offsets)) @ np.linalg.inv(matrix).T
        assert_near(al.convert_color(frame, "nv12", "rgb", **options), rgb.clip(0, 255), 0.58)
