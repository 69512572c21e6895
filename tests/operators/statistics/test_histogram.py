"""The operators in `statistics/histogram.py`, beside their peers and at their edge cases."""

import cv2
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import anylane as al
from support.photos import DEEP, GREY, RGB, masks_for


def test_histogram():
    assert_array_equal(al.histogram(RGB), [cv2.calcHist([RGB], [c], None, [256], [0, 256]).ravel() for c in range(3)])
    assert_array_equal(al.histogram(GREY, 7, range=(20, 200)), cv2.calcHist([GREY], [0], None, [7], [20, 200]).ravel())
    assert_array_equal(al.histogram(DEEP, 64), cv2.calcHist([DEEP], [0], None, [64], [0, 65536]).ravel())


def test_equalize_histogram():
    assert_array_equal(al.equalize_histogram(GREY // 3), cv2.equalizeHist(GREY // 3))


def test_counts_that_pass_16_bits(target):
    stripes = np.tile(np.int16([-32768, 32766]), (300, 300))
    assert al.histogram(stripes, 2).tolist() == [90000, 90000]


@pytest.mark.parametrize("dtype", ["uint8", "int16"])
@pytest.mark.parametrize(
    ("bins", "span"),
    [(65536, (-(2**31), 2**31)), (1000, (-7, 13)), (7, (-40000, 77)), (3, (2**20, 2**21)), (5, (3, 4))],
)
def test_every_value_falls_in_its_bin(target, dtype, bins, span):
    values = np.arange(65536).astype(dtype).reshape(256, 256)
    low, high = span
    inside = values.astype(np.int64).ravel()
    inside = inside[(inside >= low) & (inside < high)]
    expected = np.bincount((inside - low) * bins // (high - low), minlength=bins)
    assert_array_equal(al.histogram(values, bins, range=span), expected)


def test_masks():
    for mask in masks_for(RGB):
        expected = [cv2.calcHist([RGB], [channel], mask, [32], [0, 256]).ravel() for channel in range(3)]
        assert_array_equal(al.histogram(RGB, 32, mask=mask), expected)
