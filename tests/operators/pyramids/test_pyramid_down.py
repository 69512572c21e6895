"""The operators in `pyramids/pyramid_down.py`, beside their peers and at their edge cases."""

import cv2
import pytest
from numpy.testing import assert_array_equal

import anylane as al
from support.photos import DEEP, GREY, RGB


@pytest.mark.parametrize("photo", [GREY, RGB, DEEP], ids=["grey", "RGB", "uint16"])
def test_pyramid_down(photo):
    assert_array_equal(al.pyramid_down(photo), cv2.pyrDown(photo))
