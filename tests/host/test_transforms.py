import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import anylane as al

CORNERS = np.float32([[10, 20], [300, 5], [320, 260], [-4, 240]])
MOVED = np.float32([[0, 0], [200.5, 0], [200, 150], [0, 149.25]])
MATRICES = {
    "similarity": al.rotation_matrix((100, 50), 25, 1.3),
    "affine": al.affine_matrix(CORNERS[:3], MOVED[:3]),
    "perspective": al.perspective_matrix(CORNERS, MOVED),
}
FITS = {"similarity": cv2.estimateAffinePartial2D, "affine": cv2.estimateAffine2D, "perspective": cv2.findHomography}


def test_matrices_as_opencv():
    assert_allclose(MATRICES["similarity"], cv2.getRotationMatrix2D((100, 50), 25, 1.3), rtol=0, atol=1e-9)
    assert_allclose(MATRICES["affine"], cv2.getAffineTransform(CORNERS[:3], MOVED[:3]), rtol=1e-5)
    assert_allclose(MATRICES["perspective"], cv2.getPerspectiveTransform(CORNERS, MOVED), rtol=1e-5)
    assert_allclose(al.invert_matrix(MATRICES["affine"]), cv2.invertAffineTransform(MATRICES["affine"]), rtol=1e-9)
    assert_allclose(al.invert_matrix(MATRICES["perspective"]), cv2.invert(MATRICES["perspective"])[1], rtol=1e-9)


def test_a_translation_is_exact():
    assert al.perspective_matrix(CORNERS, CORNERS + 7).tolist() == [[1, 0, 7], [0, 1, 7], [0, 0, 1]]


def test_points_keep_their_layout():
    points = CORNERS[:, None] + 3
    for model, peer in (("affine", cv2.transform), ("perspective", cv2.perspectiveTransform)):
        assert_allclose(al.transform_points(points, MATRICES[model]), peer(points, MATRICES[model]), 1e-6, strict=True)


@pytest.mark.parametrize("model", MATRICES)
def test_a_fit_ignores_wrong_pairs(model):
    rng = np.random.default_rng(0)
    source = rng.uniform(0, 300, (150, 1, 2))
    destination = al.transform_points(source, MATRICES[model]) + rng.normal(0, 0.3, source.shape)
    is_right = rng.random(150) < 0.45
    destination[~is_right] += rng.uniform(10, 200, (150, 1, 2))[~is_right]
    matrix, inliers = al.fit_transform(source, destination, model)
    assert_array_equal(inliers, is_right)
    expected, _ = FITS[model](source[is_right], destination[is_right])
    assert_allclose(al.transform_points(source, matrix), al.transform_points(source, expected), rtol=0, atol=0.01)
    plain, everything = al.fit_transform(source[is_right], destination[is_right], model, threshold=None)
    assert everything.all()
    assert_allclose(plain, matrix, rtol=1e-5)


@pytest.mark.parametrize("model", ["affine", "perspective"])
@pytest.mark.parametrize("threshold", [3, None])
def test_points_on_a_line_fit_nothing(model, threshold):
    line = np.arange(8)[:, None] * [1, 2]
    with pytest.raises(al.ValidationError, match=r"fit_transform: source: .*points on a line"):
        al.fit_transform(line, line, model, threshold=threshold, iterations=20)


def test_degenerate_corners_are_refused():
    with pytest.raises(al.ValidationError, match="perspective_matrix: destination: expected no three points on a line"):
        al.perspective_matrix(CORNERS, [[0, 0], [5, 0], [5, 5], [9, 9]])
    with pytest.raises(al.ValidationError, match="invert_matrix: matrix: expected a matrix that can be inverted"):
        al.invert_matrix([[1, 2, 0], [2, 4, 0]])
