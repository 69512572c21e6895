"""The operators in `statistics/min_max.py`, beside their peers and at their edge cases."""

import cv2
import numpy as np
from numpy.testing import assert_array_equal

import anylane as al
from support.photos import DEEP, GREY, REAL, masks_for


def test_min_max():
    for photo in (GREY, DEEP, -REAL[..., 1], REAL[..., 1] - 50):
        expected = [np.array(each).tolist() for each in cv2.minMaxLoc(photo)]
        assert [each.tolist() for each in al.min_max(photo)] == expected


def test_nan_ranks_last(target):
    src = np.float32([[1, np.nan, -np.nan, 3, 2]])
    assert_array_equal(al.min_max(np.tile(src, 30))[:2], [1, np.nan])


def test_masks():
    for mask in masks_for(GREY):
        ours = [each.tolist() for each in al.min_max(GREY, mask=mask)]
        assert ours == [list(each) if isinstance(each, tuple) else each for each in cv2.minMaxLoc(GREY, mask)]


def test_negative_zero_ranks_below_zero(target):
    for common, rare in ((0.0, -0.0), (-0.0, 0.0)):
        src = np.full((11, 70), common, np.float32)
        src[9, 33] = rare
        low, high, low_point, high_point = al.min_max(src)
        assert np.signbit(low) and not np.signbit(high)
        assert (low_point if np.signbit(rare) else high_point).tolist() == [33, 9]
