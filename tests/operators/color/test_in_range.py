"""`in_range`, beside OpenCV and at its edge cases."""

import cv2
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import anylane as al
from support.photos import GREY, RGB


def test_beside_opencv():
    low, high = (90, 0, 60), (230, 140, 255)
    assert_array_equal(al.in_range(RGB, low, np.array(high)), cv2.inRange(RGB, low, high))
    assert_array_equal(al.in_range(GREY, 30, 150), cv2.inRange(GREY, 30, 150))


@pytest.mark.parametrize(
    ("low", "high", "inside"),
    [
        (0.5, 254.5, [0, 1, 0]),
        (-np.inf, np.inf, [1, 1, 1]),
        (256, 300, [0, 0, 0]),
        (-9, -1, [0, 0, 0]),
        (9, 3, [0] * 3),
    ],
)
def test_bounds_are_real_numbers(low, high, inside):
    src = np.uint8([[0, 5, 255]])
    for image in (src, np.dstack([src] * 3)):
        assert_array_equal(al.in_range(image, low, high), np.multiply([inside], 255))
