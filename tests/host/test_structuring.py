import itertools

import cv2
import pytest
from numpy.testing import assert_array_equal

import anylane as al

SHAPES = {
    "rectangle": cv2.MORPH_RECT,
    "cross": cv2.MORPH_CROSS,
    "ellipse": cv2.MORPH_ELLIPSE,
    "diamond": cv2.MORPH_DIAMOND,
}


@pytest.mark.parametrize("shape", SHAPES)
def test_as_opencv(shape):
    for height, width in itertools.product((1, 2, 3, 4, 7, 10, 31), repeat=2):
        expected = cv2.getStructuringElement(SHAPES[shape], (width, height))
        assert_array_equal(al.structuring_element(shape, (height, width)), expected, strict=True)


def test_the_anchor_of_a_cross():
    expected = cv2.getStructuringElement(cv2.MORPH_CROSS, (5, 3), (4, 0))
    assert_array_equal(al.structuring_element("cross", (3, 5), anchor=(4, 0)), expected)
