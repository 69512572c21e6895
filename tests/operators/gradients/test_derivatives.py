"""The operators in `gradients/derivatives.py`, beside their peers and at their edge cases."""

import cv2
import pytest
from numpy.testing import assert_array_equal

import anylane as al
from support.photos import GREY, REAL, RGB


@pytest.mark.parametrize("photo", [GREY, RGB, REAL], ids=["grey", "RGB", "float32"])
def test_derivatives(photo):
    def both(function, **options):
        return [function(photo, cv2.CV_32F, 1 - k, k, **options) for k in range(2)]

    for size in (3, 5, 7):
        assert_array_equal(al.sobel(photo, size), both(cv2.Sobel, ksize=size))
    assert_array_equal(al.scharr(photo), both(cv2.Scharr))
    assert_array_equal(al.derivative(photo), both(cv2.Sobel, ksize=1))
    for size in (1, 3, 5, 7):
        assert_array_equal(al.laplacian(photo, size), cv2.Laplacian(photo, cv2.CV_32F, ksize=size))
