"""`auto_threshold`, beside OpenCV."""

import cv2
import numpy as np
import pytest
import skimage.data
from numpy.testing import assert_array_equal

import anylane as al
from support.photos import DEEP, GREY

ROOT_RAMP = np.uint8([np.sqrt(np.arange(65536) ** 1.5 / 256)])  # Its triangle has no bin below the line.
IMAGES = [GREY, ~GREY, skimage.data.page(), skimage.data.coins(), GREY * 0, GREY | 255, GREY[:1, :1], ROOT_RAMP]


@pytest.mark.parametrize(("method", "flag"), [("otsu", cv2.THRESH_OTSU), ("triangle", cv2.THRESH_TRIANGLE)])
def test_the_same_level_and_result(method, flag):
    for image in IMAGES:
        level, expected = cv2.threshold(image, 0, 255, flag)
        result, found = al.auto_threshold(image, method)
        assert found == level
        assert_array_equal(result, expected)


def test_16_bits():
    level, expected = cv2.threshold(DEEP, 0, 0, cv2.THRESH_OTSU | cv2.THRESH_TRUNC)
    result, found = al.auto_threshold(DEEP, mode="truncate", target="reference")
    assert found == level
    assert_array_equal(result, expected)
