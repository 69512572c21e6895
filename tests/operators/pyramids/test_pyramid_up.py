"""The operators in `pyramids/pyramid_up.py`, beside their peers and at their edge cases."""

import cv2
import pytest
from numpy.testing import assert_array_equal

import anylane as al
from support.photos import DEEP, GREY, RGB


@pytest.mark.parametrize("photo", [GREY, RGB, DEEP], ids=["grey", "RGB", "uint16"])
def test_pyramid_up(photo):
    small = cv2.pyrDown(photo)
    assert_array_equal(al.pyramid_up(small), cv2.pyrUp(small))
    assert_array_equal(al.pyramid_up(small, photo.shape[:2]), cv2.pyrUp(small, dstsize=photo.shape[1::-1]))
