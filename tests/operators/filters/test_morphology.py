"""The operators in `filters/morphology.py`, beside their peers and at their edge cases."""

import cv2
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import anylane as al
from support.photos import GREY, PHOTOS, RGB


@PHOTOS
def test_erode_and_dilate(photo):
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (9, 7))
    lopsided = np.tri(4, 5, dtype=np.uint8)
    for mask in (np.ones((3, 3), np.uint8), np.ones((5, 5), np.uint8), np.ones((9, 21), np.uint8), disc):
        assert_array_equal(al.erode(photo, mask), cv2.erode(photo, mask))
        assert_array_equal(al.dilate(photo, mask), cv2.dilate(photo, mask))
    assert_array_equal(al.dilate(photo, lopsided, border="constant"), cv2.dilate(photo, lopsided))


def test_nan_ranks_last(target):
    src = np.float32([[1, np.nan, -np.nan, 3, 2]])
    assert_array_equal(al.erode(src, (1, 3)), [[1, 1, 3, 2, 2]])


OPERATIONS = {"open": "OPEN", "close": "CLOSE", "gradient": "GRADIENT", "top_hat": "TOPHAT", "black_hat": "BLACKHAT"}
FOOTPRINTS = [
    (np.ones((2, 2), np.uint8), None),
    (np.ones((3, 4), np.uint8), (3, 0)),
    (np.tri(3, 4, dtype="u1"), (0, 2)),
]


@pytest.mark.parametrize(("mask", "anchor"), FOOTPRINTS)
@pytest.mark.parametrize("iterations", [0, 1, 3])
def test_anchors_iterations_and_combinations(mask, anchor, iterations):
    theirs = {"anchor": anchor or (-1, -1), "iterations": iterations}
    ours = {"anchor": anchor, "iterations": iterations, "border": "ignore"}
    assert_array_equal(al.erode(RGB, mask, **ours), cv2.erode(RGB, mask, **theirs))
    assert_array_equal(al.dilate(RGB, mask, **ours), cv2.dilate(RGB, mask, **theirs))
    for operation, code in OPERATIONS.items():
        expected = cv2.morphologyEx(RGB, getattr(cv2, f"MORPH_{code}"), mask, **theirs)
        assert_array_equal(al.morphology(RGB, operation, mask, **ours), expected)


def test_bool_images():
    assert al.dilate(np.array([[0, 0, 1, 0, 0]], bool), (1, 3)).tolist() == [[False, True, True, True, False]]
    for mask in (GREY > 100, GREY < 0, GREY >= 0, np.ones((1, 1), bool)):
        expected = cv2.morphologyEx(mask.astype(np.uint8), cv2.MORPH_GRADIENT, np.ones((2, 2)))
        assert_array_equal(al.morphology(mask, "gradient", 2, border="ignore"), expected.astype(bool), strict=True)
