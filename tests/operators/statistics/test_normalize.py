"""`normalize`, beside OpenCV."""

import cv2
import numpy as np
import pytest

import anylane as al
from support.photos import GREY, REAL, RGB, assert_near, masks_for


def test_to_a_range():
    dull = RGB // 3 + 40
    assert_near(al.normalize(dull), cv2.normalize(dull, None, 0, 255, cv2.NORM_MINMAX), 1)
    ours = al.normalize(REAL, low=-1, high=3, target="reference")
    assert_near(ours, cv2.normalize(REAL, None, -1, 3, cv2.NORM_MINMAX), 1e-6)
    assert (al.normalize(GREY | 255, low=7) == 7).all()


@pytest.mark.parametrize(("method", "flag"), [("l1", cv2.NORM_L1), ("l2", cv2.NORM_L2), ("max", cv2.NORM_INF)])
def test_to_a_norm(method, flag):
    ours = al.normalize(GREY, method, high=50, dtype="float32", target="reference")
    assert np.allclose(ours, cv2.normalize(GREY, None, 50, 0, flag, cv2.CV_32F), rtol=1e-6, atol=0)


def test_a_mask_chooses_the_pixels_that_decide():
    for mask in masks_for(GREY):
        expected = cv2.normalize(GREY, np.zeros_like(GREY), 10, 200, cv2.NORM_MINMAX, mask=mask)
        assert_near(al.normalize(GREY, low=10, high=200, mask=mask) * (mask != 0), expected, 1)
