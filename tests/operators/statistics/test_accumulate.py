"""The operators in `statistics/accumulate.py`, beside their peers and at their edge cases."""

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import anylane as al
from support.photos import REAL, RGB


def test_accumulation():
    total = REAL[::-1].copy()
    assert_array_equal(al.accumulate(total, RGB), cv2.accumulate(RGB, total.copy()))
    assert_array_equal(al.accumulate_squared(total, RGB), cv2.accumulateSquare(RGB, total.copy()))
    assert_allclose(al.accumulate_weighted(total, RGB, 0.2), cv2.accumulateWeighted(RGB, total.copy(), 0.2), 1e-6)


@pytest.mark.parametrize("width", [3, 64, 65, 1000, 16384 * 2 + 5])
def test_a_total_is_updated_in_place(target, width):
    total, src = np.arange(2 * width, dtype=np.float32).reshape(2, width), np.ones((2, width), np.uint8)
    expected = total + 1
    assert al.accumulate(total, src, out=total) is total
    assert_array_equal(total, expected)


def test_a_total_saturates_at_32_bits(target):
    assert al.accumulate(np.int32([2**31 - 2]), np.uint16([65535])).tolist() == [2**31 - 1]
