"""`partial_derivative`, beside OpenCV."""

import cv2
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import anylane as al
from support.photos import GREY, RGB, assert_near


@pytest.mark.parametrize(
    ("dx", "dy", "size"),
    [(1, 0, 1), (2, 1, 1), (1, 1, 3), (0, 2, 3), (3, 1, 5), (0, 1, 5), (1, 0, 7), (0, 1, "scharr")],
)
def test_the_default_type_is_exact(dx, dy, size):
    expected = cv2.Sobel(RGB, cv2.CV_64F, dx, dy, ksize=-1 if size == "scharr" else size)
    ours = al.partial_derivative(RGB, dx, dy, size)
    assert ours.dtype == (np.int32 if size == 7 else np.int16)
    assert_array_equal(ours, expected)


def test_scale_offset_and_type():
    expected = cv2.Sobel(GREY, -1, 1, 0, scale=0.3, delta=128)
    assert_near(al.partial_derivative(GREY, 1, 0, scale=0.3, offset=128, dtype="uint8"), expected, 1)
    ours = al.partial_derivative(GREY, 5, 2, 21, dtype="float64", target="reference")
    assert_array_equal(ours, cv2.Sobel(GREY, cv2.CV_64F, 5, 2, ksize=21))
    assert_array_equal(al.laplacian(GREY, dtype="float64", target="reference"), cv2.Laplacian(GREY, cv2.CV_64F))
