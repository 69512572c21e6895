"""The operators in `features/fast.py`, beside their peers and at their edge cases."""

import cv2
import pytest

import anylane as al
from support.photos import GREY


@pytest.mark.parametrize(("threshold", "suppress"), [(10, True), (40, True), (25, False)])
def test_fast(threshold, suppress):
    expected = cv2.FastFeatureDetector_create(threshold, suppress).detect(GREY)
    points, scores, count = al.fast_corners(GREY, threshold, suppress=suppress)
    assert count > 100 and points[:count].tolist() == [list(corner.pt) for corner in expected]
    assert not suppress or scores[:count].tolist() == [corner.response for corner in expected]
    assert len(points) == count
    few, _, same = al.fast_corners(GREY, threshold, suppress=suppress, max_corners=50)
    assert same == count and few.tolist() == points[:50].tolist()
