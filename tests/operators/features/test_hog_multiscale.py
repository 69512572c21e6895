import numpy as np
import skimage.feature
from numpy.testing import assert_allclose, assert_array_equal

import anylane as al
from support.photos import GREY


def test_each_level_has_the_detections_of_hog_detect(tracing_target):
    weights = al.hog(GREY[40:104, 90:138])
    boxes, scores, count = al.hog_detect_multiscale(GREY, weights, threshold=22, scale=1.5)
    expected_boxes, expected_scores = [], []
    for level in range(4):
        shape = np.rint(np.divide(GREY.shape, 1.5**level)).astype(int)
        points, found, _ = al.hog_detect(al.resize(GREY, shape), weights, threshold=22)
        expected_boxes.append(np.hstack([points, np.add(points, (48, 64))]) * np.tile((GREY.shape / shape)[::-1], 2))
        expected_scores.append(found)
    assert count == len(boxes) > len(expected_boxes[0]) > 0
    assert_allclose(boxes, np.vstack(expected_boxes), rtol=1e-6)
    assert_array_equal(scores, np.hstack(expected_scores))


def test_a_small_template_from_scikit_image_finds_its_original():
    small = al.resize(GREY[24:168, 72:216], (64, 64), interpolation="area")
    weights = skimage.feature.hog(small, cells_per_block=(2, 2), feature_vector=False).astype(np.float32)
    boxes, scores, _ = al.hog_detect_multiscale(GREY, weights, threshold=20)
    best = al.nms_boxes(boxes, scores)[0][0]
    assert_allclose(boxes[best], (72, 24, 216, 168), atol=12)
