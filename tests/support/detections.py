"""Compares lists of detections."""

import numpy as np
from numpy.testing import assert_allclose


def assert_same_detections(results, image, expected):
    """`expected` has rows of label, score and box, in any order."""
    boxes, scores, labels, count = (each[image] for each in results)
    assert count == len(expected) > 5
    assert_allclose(np.column_stack([labels, scores, boxes])[:count], expected[np.argsort(-expected[:, 1])], atol=2e-5)
