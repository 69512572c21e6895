"""The operators in `filters/bilateral.py`, beside their peers and at their edge cases."""

import cv2
import pytest

import anylane as al
from support.photos import PHOTOS, assert_near


@PHOTOS
@pytest.mark.parametrize(("size", "colour", "space"), [(5, 30, 3), (9, 75, 75), (3, 5, 1)])
def test_bilateral(photo, size, colour, space):
    assert_near(al.bilateral_filter(photo, size, colour, space), cv2.bilateralFilter(photo, size, colour, space), 1)
