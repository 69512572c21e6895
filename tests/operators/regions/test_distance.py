import cv2
import numpy as np
import pytest
import scipy.ndimage
from numpy.testing import assert_allclose, assert_array_equal

import anylane as al
from support.masks import MASKS

AS_OPENCV = {
    "l2": (cv2.DIST_L2, cv2.DIST_MASK_PRECISE, 1e-6),
    "l1": (cv2.DIST_L1, 3, 0),
    "chessboard": (cv2.DIST_C, 3, 0),
    "chamfer3": (cv2.DIST_L2, 3, 2e-5),
    "chamfer5": (cv2.DIST_L2, 5, 2e-5),
}


@MASKS
@pytest.mark.parametrize("metric", AS_OPENCV)
def test_as_opencv(mask, metric, tracing_target):
    kind, size, tolerance = AS_OPENCV[metric]
    expected = np.inf if mask.all() else cv2.distanceTransform(mask, kind, size)
    assert_allclose(al.distance_transform(mask, metric), expected, rtol=tolerance)


def test_euclidean_distances_are_exact(tracing_target):
    mask = np.random.default_rng(0).random((300, 400)) > 1e-4
    assert_array_equal(al.distance_transform(mask), scipy.ndimage.distance_transform_edt(mask).astype(np.float32))


@pytest.mark.parametrize("metric", ["l2", "l1", "chamfer5"])
def test_the_longest_row_does_not_overflow(metric, tracing_target):
    row = np.arange(2**20)[None]
    assert_allclose(al.distance_transform(row > 0, metric), row, rtol=1e-7)
