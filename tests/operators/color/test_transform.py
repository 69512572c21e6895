"""`transform_channels`, beside OpenCV."""

import cv2
import numpy as np
import pytest

import anylane as al
from support.photos import RANDOM, REAL, RGB, assert_near


@pytest.mark.parametrize("shape", [(3, 3), (3, 4)])
def test_a_matrix_with_and_without_offsets(shape):
    matrix = RANDOM[: shape[0], : shape[1]] * [7, 7, 7, 300][: shape[1]]
    assert_near(al.transform_channels(RGB, matrix), cv2.transform(RGB, matrix), 1)
    assert_near(al.transform_channels(REAL, matrix, target="reference"), cv2.transform(REAL, matrix), 1e-4)


def test_the_matrix_decides_the_channels():
    assert al.transform_channels.validate(RGB, np.ones((1, 3))).output.shape == (*RGB.shape[:2], 1)
    assert "1 to 4 rows of 3 or 4 numbers" in al.transform_channels.validate(RGB, np.ones((3, 2))).reason
