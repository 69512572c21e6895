import cv2
import numpy as np
import pytest

import anylane as al

RNG = np.random.default_rng(0)
PLACES, SIZES = RNG.integers(0, 900, (3000, 2)), 2 * RNG.integers(5, 30, (3000, 2))
SCORES = RNG.random(3000).round(3).astype(np.float32)
FORMATS = {"xywh": (PLACES, SIZES), "xyxy": (PLACES, PLACES + SIZES), "cxcywh": (PLACES + SIZES / 2, SIZES)}


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("candidates", [None, 300])
def test_as_opencv(format, candidates):
    expected = cv2.dnn.NMSBoxes(np.hstack(FORMATS["xywh"]).tolist(), SCORES.tolist(), 0.2, 0.41, top_k=candidates or 0)
    boxes = np.hstack(FORMATS[format]).astype(np.float32)
    indices, count = al.nms_boxes(boxes, SCORES, 0.41, threshold=0.2, format=format, candidates=candidates)
    assert indices.tolist() == list(expected)
    assert count == len(expected) and (candidates or count > 1024)


def test_no_boxes(tracing_target):
    indices, count = al.nms_boxes(np.zeros((0, 4), np.float32), np.zeros(0, np.float32))
    assert (indices.shape, count) == ((0,), 0)
