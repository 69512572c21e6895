"""The operators in `detection/roi.py`, beside their peers and at their edge cases."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import anylane as al
from anylane._operators.common.example_data import random_tensor
from anylane._operators.detection.nms import random_boxes


def test_roi_pooling(openvino, rng):
    src, boxes, images = random_tensor(rng, 2, 18, 14, 17), random_boxes(rng, 30, side=70), rng.integers(0, 2, 30)
    rows = np.column_stack([images, boxes]).astype(np.float32)
    assert_array_equal(
        al.roi_pool(src, boxes, (3, 2), images, scale=0.25), openvino("roi_pooling", src, rows, [3, 2], 0.25, "max")[0]
    )
    src = random_tensor(rng, 2, 32, 14, 17)  # with four bins, both sides' edges are exact
    (expected,) = openvino("psroi_pooling", src, rows, 2, 4, 0.25, 1, 1, "average")
    assert_allclose(al.ps_roi_pool(src, boxes, 4, images, scale=0.25), expected, atol=1e-6)
