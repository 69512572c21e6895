"""Arithmetic beside OpenCV, on real photos."""

import cv2
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import anylane as al
from support.photos import RGB, assert_near

OTHER = RGB[::-1].copy()


@pytest.mark.parametrize("name", ["add", "subtract", "multiply", "absdiff"])
def test_bytes_saturate_as_in_opencv(name):
    assert_array_equal(getattr(al, name)(RGB, OTHER), getattr(cv2, name)(RGB, OTHER))


def test_results_that_opencv_rounds_otherwise():
    assert_near(al.divide(RGB, OTHER), cv2.divide(RGB, OTHER), 1)
    assert_near(
        al.add_weighted(RGB, OTHER, alpha=0.7, beta=0.4, gamma=-9), cv2.addWeighted(RGB, 0.7, OTHER, 0.4, -9), 1
    )


def test_wrapping_keeps_the_low_bits():
    assert al.add(np.uint8([250]), 10, overflow="wrap").tolist() == [4]
