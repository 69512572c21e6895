import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import anylane as al
from support.photos import GREY


@pytest.mark.parametrize(("detector", "norm"), [(cv2.ORB_create, cv2.NORM_HAMMING), (cv2.SIFT_create, cv2.NORM_L2)])
def test_as_opencv(detector, norm, tracing_target):
    queries, candidates = (detector(200).detectAndCompute(image, None)[1] for image in (GREY, GREY[9:, ::-1].copy()))
    expected = cv2.BFMatcher(norm).knnMatch(queries, candidates, 3)
    indices, distances = al.match_descriptors(queries, candidates, 3)
    assert_array_equal(indices, [[match.trainIdx for match in matches] for matches in expected])
    assert_allclose(distances, [[match.distance for match in matches] for matches in expected], rtol=1e-6)


def test_no_candidates_and_the_greatest_distance(tracing_target):
    ones = np.full((1, 4096), 255, np.uint8)
    assert [each.tolist() for each in al.match_descriptors(ones, ones[:0])] == [[[-1]], [[np.inf]]]
    assert al.match_descriptors(ones, ~ones)[1].tolist() == [[8 * 4096]]
