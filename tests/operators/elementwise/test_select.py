"""Thresholds and tables beside OpenCV."""

import cv2
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import anylane as al
from support.photos import GREY, RGB

MODES = {
    "binary": cv2.THRESH_BINARY,
    "binary_inverted": cv2.THRESH_BINARY_INV,
    "truncate": cv2.THRESH_TRUNC,
    "to_zero": cv2.THRESH_TOZERO,
    "to_zero_inverted": cv2.THRESH_TOZERO_INV,
}


@pytest.mark.parametrize("mode", MODES)
def test_threshold(mode):
    result = al.threshold(GREY, 100, value=200, mode=mode, target="reference")
    assert_array_equal(result, cv2.threshold(GREY, 100, 200, MODES[mode])[1])


def test_lookup():
    table = np.random.default_rng(0).permutation(256).astype(np.uint8)
    assert_array_equal(al.lookup(GREY, table), cv2.LUT(GREY, table))


def test_a_table_for_each_channel():
    tables = np.random.default_rng(0).integers(0, 256, (256, 3), np.uint8)
    assert_array_equal(al.lookup(RGB, tables), cv2.LUT(RGB, tables[None]))


@pytest.mark.parametrize("level", [127.5, -0.5, -40, 255, 1e9])
def test_a_level_that_the_image_cannot_hold(level):
    src = np.uint8([[0, 127, 128, 255]])
    for mode, flag in (("binary", cv2.THRESH_BINARY), ("truncate", cv2.THRESH_TRUNC)):
        assert_array_equal(al.threshold(src, level, mode=mode), cv2.threshold(src, level, 255, flag)[1])
