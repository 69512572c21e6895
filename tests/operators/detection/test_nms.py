"""The operators in `detection/nms.py`, beside their peers and at their edge cases."""

import numpy as np
import pytest

import anylane as al
from anylane._operators.detection.nms import random_boxes
from support.detections import assert_same_detections


@pytest.mark.parametrize(("whole_pixels", "limit"), [(True, 100), (False, 12)])
def test_box_nms_with_limit(openvino, rng, whole_pixels, limit):
    boxes, scores = random_boxes(rng, 2, 60, size=40), rng.random((2, 60, 4), np.float32) ** 2
    options = {
        "iou_threshold": 0.3,
        "score_threshold": 0.05,
        "keep_top_k": limit,
        "background_class": 0,
        "normalized": not whole_pixels,
    }
    rows, _, counts = openvino("multiclass_nms", boxes, scores.transpose(0, 2, 1).copy(), **options)
    got = al.box_nms_with_limit(boxes, scores, limit, background=0, whole_pixels=whole_pixels)
    for image, expected in enumerate(np.split(rows[: counts.sum()], counts[:1])):
        assert_same_detections(got, image, expected)
