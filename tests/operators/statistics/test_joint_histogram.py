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


def test_too_many_bins_for_copies_of_the_table(target):
    src = np.dstack([RGB, RGB[..., :1]])[:67, :131]
    for mask in (None, src[..., 1] > 90):
        ours = al.joint_histogram(src, (90, 70), channels=(3, 1), ranges=((0, 180), (30, 240)), mask=mask)
        counted = None if mask is None else mask.view(np.uint8)
        assert_array_equal(ours, cv2.calcHist([src], [3, 1], counted, [90, 70], [0, 180, 30, 240]))
