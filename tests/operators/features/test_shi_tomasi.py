import cv2
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import anylane as al
from support.photos import BORDERS, GREY, assert_near


@pytest.mark.parametrize("block", [2, 3, 7])
@pytest.mark.parametrize("border", ["reflect101", "reflect"])
def test_the_response_is_opencv_s(block, border):
    for image in (GREY, GREY[100:103, 40:44].copy(), np.tile(GREY[100:110], (1, 9))):
        expected = cv2.cornerMinEigenVal(image, block, borderType=BORDERS[border])
        assert_near(al.shi_tomasi_response(image, block, border=border), expected, 1e-5 * expected.max())


def test_corners_are_opencv_s():
    assert_array_equal(al.shi_tomasi_corners(GREY, min_distance=3)[0], cv2.goodFeaturesToTrack(GREY, 0, 0.01, 3)[:, 0])


@pytest.mark.parametrize("is_harris", [False, True])
def test_masked_corners_are_opencv_s(is_harris, tracing_target):
    mask = np.zeros_like(GREY)
    mask[5:150, 5:-5] = 7
    detect = al.harris_corners if is_harris else al.shi_tomasi_corners
    points, _, count = detect(GREY, mask=mask, quality=0.05, min_distance=5)
    assert count > 20
    assert_array_equal(points, cv2.goodFeaturesToTrack(GREY, 0, 0.05, 5, mask=mask, useHarrisDetector=is_harris)[:, 0])
    assert detect(GREY, mask=np.zeros_like(mask))[2] == 0
