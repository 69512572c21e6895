"""The operators in `detection/prior_box.py`, beside their peers and at their edge cases."""

import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

import anylane as al


@pytest.mark.parametrize(("step", "clip", "flip"), [(None, False, True), (16.0, True, False)])
def test_prior_boxes(openvino, step, clip, flip):
    sides, variance = (np.int64([5, 7]), np.int64([80, 100])), [0.1, 0.1, 0.2, 0.2]
    constants = list(map(sys.modules["openvino.opset13"].constant, sides))
    shared = {"step": step or 0.0, "offset": 0.5, "clip": clip, "variance": variance}
    options = {
        "min_size": [20.0, 30.0],
        "max_size": [40.0, 60.0],
        "aspect_ratio": [2.0, 1.0, 3.0],
        "flip": flip,
        "scale_all_sizes": True,
    }
    ours = {"step": step, "clip": clip, "variance": variance}
    got = al.prior_box(*sides, [20, 30], max_sizes=[40, 60], aspect_ratios=[2, 1, 3], flip=flip, **ours)
    assert_allclose(got, openvino("prior_box", *constants, shared | options)[0], atol=1e-6)
    (expected,) = openvino("prior_box_clustered", *constants, shared | {"width": [9.0, 44.0], "height": [30.0, 12.5]})
    assert_allclose(al.prior_box_clustered(*sides, [9, 44], [30, 12.5], **ours), expected, atol=1e-6)
