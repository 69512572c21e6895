"""The operators in `statistics/histogram.py`, beside their peers and at their edge cases."""

import cv2
import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import anylane as al
from support.photos import DEEP, GREY, REAL, RGB


def test_statistics():
    assert_array_equal(al.histogram(RGB), [cv2.calcHist([RGB], [c], None, [256], [0, 256]).ravel() for c in range(3)])
    assert_array_equal(al.histogram(GREY, 7, range=(20, 200)), cv2.calcHist([GREY], [0], None, [7], [20, 200]).ravel())
    assert_array_equal(al.histogram(DEEP, 64), cv2.calcHist([DEEP], [0], None, [64], [0, 65536]).ravel())
    assert_array_equal(al.equalize_histogram(GREY // 3), cv2.equalizeHist(GREY // 3))
    for photo in (GREY, RGB):
        assert_array_equal(al.integral(photo), cv2.integral(photo))
    for photo in (GREY, RGB, DEEP, REAL):
        assert_allclose(np.ravel(al.mean_deviation(photo)), np.ravel(cv2.meanStdDev(photo)), 3e-7)
    for photo in (GREY, DEEP, -REAL[..., 1], REAL[..., 1] - 50):
        assert [each.tolist() for each in al.min_max(photo)] == [
            np.array(each).tolist() for each in cv2.minMaxLoc(photo)
        ]
