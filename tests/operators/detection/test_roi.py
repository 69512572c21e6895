"""The operators in `detection/roi.py`, beside their peers and at their edge cases."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import anylane as al
from anylane._operators.common.example_data import random_tensor
from anylane._operators.detection.nms import random_boxes
from support.networks import Net, peer


def test_roi_pooling(openvino, rng):
    src, boxes, images = random_tensor(rng, 2, 18, 14, 17), random_boxes(rng, 30, size=70), rng.integers(0, 2, 30)
    rows = np.column_stack([images, boxes]).astype(np.float32)
    assert_array_equal(
        al.roi_pool(src, boxes, (3, 2), images, scale=0.25), openvino("roi_pooling", src, rows, [3, 2], 0.25, "max")[0]
    )
    src = random_tensor(rng, 2, 32, 14, 17)  # with four bins, both sides' edges are exact
    (expected,) = openvino("psroi_pooling", src, rows, 2, 4, 0.25, 1, 1, "average")
    assert_allclose(al.ps_roi_pool(src, boxes, 4, images, scale=0.25), expected, atol=1e-6)


@pytest.mark.parametrize("mode", ["avg", "max"])
def test_roi_align_of_boxes_far_larger_than_the_map(target, mode):
    net, src = Net(), np.random.default_rng(0).random((1, 2, 5, 6), np.float32)
    boxes = np.float32([[-100, -70, 130.5, 90], [-3, 1, 200, 4], [-300, -300, 4, 3], [50, 50, 300, 300]])
    options = {"output_height": 2, "output_width": 2, "mode": mode}
    model = net.model(net.RoiAlign(net.input("x", src.shape), boxes, np.zeros(4, np.int64), **options))
    got = al.roi_align(src, boxes, 2, mode="mean" if mode == "avg" else mode)
    assert_allclose(got, peer(model, {"x": src})[0], rtol=1e-4)
