"""The operators in `features/harris.py`, beside their peers and at their edge cases."""

import cv2
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import anylane as al
from support.photos import GREY, assert_near


@pytest.mark.parametrize(("block", "size"), [(2, 3), (3, 3), (5, 5), (7, 7)])
def test_harris(block, size):
    inner, expected = np.s_[block:-block, block:-block], cv2.cornerHarris(GREY, block, size, 0.05)
    assert_near(al.harris_response(GREY, block, size=size, k=0.05)[inner], expected[inner], 1e-5 * expected.max())
    framed = np.pad(cv2.GaussianBlur(GREY, (5, 5), 0), 12, "edge")
    corners = cv2.goodFeaturesToTrack(
        framed, 90, 1e-3, 7.5, mask=None, blockSize=block, gradientSize=size, useHarrisDetector=True
    )
    points, _, count = al.harris_corners(framed, 90, quality=1e-3, min_distance=7.5, block=block, size=size)
    assert_array_equal(points[:count], corners.reshape(-1, 2))
