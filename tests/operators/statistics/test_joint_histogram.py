"""`joint_histogram`, beside OpenCV and NumPy."""

import cv2
import numpy as np
from numpy.testing import assert_array_equal

import anylane as al
from support.photos import REAL, RGB, masks_for


def test_beside_opencv():
    for mask in (None, *masks_for(RGB)):
        ours = al.joint_histogram(RGB, (30, 32), channels=(2, 0), ranges=((0, 180), (0, 256)), mask=mask)
        assert_array_equal(ours, cv2.calcHist([RGB], [2, 0], mask, [30, 32], [0, 180, 0, 256]))
    assert_array_equal(al.joint_histogram(RGB, 64), cv2.calcHist([RGB], [0, 1, 2], None, [64] * 3, [0, 256] * 3))


def test_floats():
    values = REAL[..., 0] / 255
    expected = cv2.calcHist([values], [0], None, [16], [0, 1]).ravel()
    assert_array_equal(al.joint_histogram(values, 16, target="reference"), expected)
    edges = np.float32([[np.nan, -np.inf, np.inf, 1, np.nextafter(np.float32(1), 0), -0.0]])
    assert al.joint_histogram(edges, 3, target="reference").tolist() == [1, 0, 1]
