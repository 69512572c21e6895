import itertools

import cv2
import numpy as np
import pytest

import anylane as al
from support.masks import MASKS

MODES = {"external": cv2.RETR_EXTERNAL, "list": cv2.RETR_LIST, "two_level": cv2.RETR_CCOMP, "tree": cv2.RETR_TREE}


def assert_as_opencv(mask):
    for mode, every_pixel in itertools.product(MODES, (False, True)):
        method = cv2.CHAIN_APPROX_NONE if every_pixel else cv2.CHAIN_APPROX_SIMPLE
        expected, relatives = cv2.findContours(mask, MODES[mode], method)
        points, offsets, hierarchy, counts = al.find_contours(mask, mode, every_pixel=every_pixel)
        contours = [points[start:stop].tolist() for start, stop in itertools.pairwise(offsets)]
        assert contours == [each.reshape(-1, 2).tolist() for each in expected], mode
        assert hierarchy.tolist() == (relatives.reshape(-1, 4).tolist() if expected else []), mode
        assert counts.tolist() == [len(contours), len(points)]


@MASKS
def test_points_order_and_hierarchy_are_opencv_s(mask, tracing_target):
    assert_as_opencv(mask)


@pytest.mark.parametrize("target", ["cpu", "reference"])
def test_random_masks(target):
    rng = np.random.default_rng(0)
    with al.use(target):
        for density in np.linspace(0.2, 0.9, 12):
            assert_as_opencv((rng.random((14, 19)) < density).astype(np.uint8))


def test_a_limit_that_is_too_small_raises(tracing_target):
    square = np.ones((3, 3), np.uint8)
    assert al.find_contours(square, max_points=4)[3].tolist() == [1, 4]
    with pytest.raises(al.ValidationError, match=r"found 4.*max_points"):
        al.find_contours(square, max_points=3)
