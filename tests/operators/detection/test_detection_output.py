"""The operators in `detection/detection_output.py`, beside their peers and at their edge cases."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import anylane as al
from anylane._operators.common.example_data import random_tensor
from support.detections import assert_same_detections


@pytest.mark.parametrize(
    ("sets", "coding", "clip", "has_variances", "limit"),
    [(1, "center_size", None, True, 200), (5, "center_size", "before", False, 30), (1, "corner", "after", True, 30)],
)
def test_detection_output(openvino, rng, sets, coding, clip, has_variances, limit):
    priors = al.prior_box((5, 5), (100, 100), [30], aspect_ratios=[2], variance=[0.1, 0.1, 0.2, 0.2])[
        : 1 + has_variances
    ]
    locations, scores = random_tensor(rng, 2, 200 * sets), al.softmax(random_tensor(rng, 2, 50, 5) * 4).reshape(2, -1)
    options = {
        "keep_top_k": [limit],
        "nms_threshold": 0.45,
        "top_k": 20,
        "confidence_threshold": 0.1,
        "normalized": True,
    }
    options |= {"code_type": f"caffe.PriorBoxParameter.{coding.upper()}", "share_location": sets == 1}
    options |= {
        "variance_encoded_in_target": not has_variances,
        "clip_before_nms": clip == "before",
        "clip_after_nms": clip == "after",
    }
    rows = openvino("detection_output", locations, scores, priors[None], options)[0][0, 0]
    rows = rows[: np.argmax(np.append(rows[:, 0], -1) < 0)]
    got = al.detection_output(locations, scores, priors, limit, threshold=0.1, candidates=20, coding=coding, clip=clip)
    for image in range(2):
        assert_same_detections(got, image, rows[rows[:, 0] == image, 1:])


def test_proposal(openvino, rng):
    arrays = rng.random((1, 18, 9, 12), np.float32), random_tensor(rng, 1, 36, 9, 12) / 2, np.float32([144, 192, 1.5])
    options = {
        "base_size": 16,
        "pre_nms_topn": 300,
        "post_nms_topn": 60,
        "feat_stride": 16,
        "min_size": 16,
    }
    options = {name: np.uint32(value) for name, value in options.items()} | {"nms_thresh": 0.7}
    rows, chances = openvino("proposal", *arrays, options | {"ratio": [0.5, 1.0, 2.0], "scale": [2.0, 4.0, 8.0]})
    boxes, scores, count = al.proposal(*arrays, 60, candidates=300, scales=(2, 4, 8), min_size=16)
    assert count == 60
    assert_allclose(boxes[0], rows[:, 1:], atol=1e-3)
    assert_array_equal(scores[0], chances)
