"""The operators in `statistics/mean_deviation.py`, beside their peers and at their edge cases."""

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose

import anylane as al
from support.photos import DEEP, GREY, REAL, RGB, masks_for


def test_mean_deviation():
    for photo in (GREY, RGB, DEEP, REAL):
        assert_allclose(np.ravel(al.mean_deviation(photo)), np.ravel(cv2.meanStdDev(photo)), 3e-7)


@pytest.mark.parametrize("size", [1e-30, 1e30])
def test_a_deviation_whose_square_is_beyond_float32(target, size):
    mean, deviation = al.mean_deviation(np.tile(np.float32([1, 1, 4, 4]) * np.float32(size), (6, 5)))
    assert_allclose([mean, deviation], [2.5 * size, 1.5 * size], rtol=1e-5)


def test_sums_that_pass_32_bits(target):
    stripes = np.tile(np.int16([-32768, 32766]), (300, 300))
    assert al.mean_deviation(stripes) == (-1, 32767)
    assert al.mean_deviation(np.full((2, 70000), 255, np.uint8)) == (255, 0)


def test_masks():
    for mask in masks_for(RGB):
        assert np.allclose(al.mean_deviation(RGB, mask=mask), np.squeeze(cv2.meanStdDev(RGB, mask=mask)), rtol=1e-6)
