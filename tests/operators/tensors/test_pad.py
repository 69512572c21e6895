"""The operators in `tensors/pad.py`, beside peers and at edge cases."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import anylane as al

pytestmark = pytest.mark.usefixtures("on_reference")

SRC = np.int64([1, 2, 3])


@pytest.mark.parametrize(
    ("border", "expected"),
    [
        ("constant", [9, 9, 1, 2, 3, 9]),
        ("replicate", [1, 1, 1, 2, 3, 3]),
        ("reflect", [2, 1, 1, 2, 3, 3]),
        ("reflect101", [3, 2, 1, 2, 3, 2]),
        ("wrap", [2, 3, 1, 2, 3, 1]),
    ],
)
def test_each_border(border, expected):
    assert_array_equal(al.pad_tensor(SRC, 2, 1, border=border, value=9), expected)


def test_cutting_comes_before_padding():
    assert_array_equal(al.pad_tensor(SRC, -1, 3, border="wrap"), [2, 3, 2, 3, 2])


@pytest.mark.parametrize(("offset", "expected"), [(1, [7, 1, 2]), (-2, [3, 7, 7]), (5, [7, 7, 7])])
def test_shift_fills_what_moves_in(offset, expected):
    assert_array_equal(al.shift(SRC, offset, value=7), expected)
