import cv2
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import anylane as al
from support.photos import GREY, assert_near


@pytest.mark.parametrize("block", [2, 3, 7])
def test_the_response_is_opencv_s_away_from_the_edge(block):
    expected = cv2.cornerMinEigenVal(GREY, block)[4:-4, 4:-4]
    assert_near(al.shi_tomasi_response(GREY, block)[4:-4, 4:-4], expected, 1e-5 * expected.max())


@pytest.mark.parametrize("is_harris", [False, True])
def test_masked_corners_are_opencv_s(is_harris, tracing_target):
    mask = np.zeros_like(GREY)
    mask[5:150, 5:-5] = 7
    detect = al.harris_corners if is_harris else al.shi_tomasi_corners
    points, _, count = detect(GREY, mask=mask, quality=0.05, min_distance=5)
    assert count > 20
    assert_array_equal(points, cv2.goodFeaturesToTrack(GREY, 0, 0.05, 5, mask=mask, useHarrisDetector=is_harris)[:, 0])
    assert detect(GREY, mask=np.zeros_like(mask))[2] == 0
