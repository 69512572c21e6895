"""The operators in `filters/morphology.py`, beside their peers and at their edge cases."""

import cv2
import numpy as np
from numpy.testing import assert_array_equal

import anylane as al
from support.photos import PHOTOS


@PHOTOS
def test_erode_and_dilate(photo):
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (9, 7))
    lopsided = np.tri(4, 5, dtype=np.uint8)
    for mask in (np.ones((3, 3), np.uint8), np.ones((5, 5), np.uint8), np.ones((9, 21), np.uint8), disc):
        assert_array_equal(al.erode(photo, mask), cv2.erode(photo, mask))
        assert_array_equal(al.dilate(photo, mask), cv2.dilate(photo, mask))
    assert_array_equal(al.dilate(photo, lopsided, border="constant"), cv2.dilate(photo, lopsided))


def test_nan_ranks_last(target):
    src = np.float32([[1, np.nan, -np.nan, 3, 2]])
    assert_array_equal(al.erode(src, (1, 3)), [[1, 1, 3, 2, 2]])
