import functools
import hashlib

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import anylane as al
from anylane._operators.features.orb_tables import sampling_pattern
from support.photos import GREY

CROP = GREY[40:160, 80:220]
by_reference = functools.cache(lambda limit: al.orb(CROP, limit, target="reference"))


def test_the_first_level_has_opencv_s_keypoints():
    expected = sorted(cv2.ORB_create(300).detect(GREY), key=lambda each: -each.response)
    expected = [each for each in expected if each.octave == 0]
    points, scores, angles, levels, _, _ = al.orb(GREY, 300)
    assert_array_equal(points[levels == 0], [each.pt for each in expected])
    assert_allclose(scores[levels == 0], [each.response for each in expected], rtol=1e-4)
    assert np.median(np.abs(angles[levels == 0] - [each.angle for each in expected])) < 1


def by_opencv(image):
    keypoints, descriptors = cv2.ORB_create(500).detectAndCompute(image, None)
    return cv2.KeyPoint_convert(keypoints), descriptors


def by_anylane(image):
    points, *_, descriptors, count = al.orb(image, 500)
    return points[:count], descriptors[:count]


@pytest.mark.parametrize(("degrees", "scale"), [(5, 1), (40, 0.8), (170, 1.2)])
def test_matches_are_about_as_good_as_opencv_s(degrees, scale):
    matrix = al.rotation_matrix((168, 150), degrees, scale)
    turned = cv2.warpAffine(GREY, matrix, GREY.shape[::-1])

    def right_matches(describe):
        (before, queries), (after, candidates) = describe(GREY), describe(turned)
        nearest = al.match_descriptors(queries, candidates)[0][:, 0]
        return (np.abs(al.transform_points(before, matrix) - after[nearest]).max(1) < 3).sum()

    assert right_matches(by_anylane) >= 0.95 * right_matches(by_opencv) > 100


def test_without_a_limit_every_corner_in_the_mask_is_described(tracing_target):
    mask = np.zeros(GREY.shape, bool)
    mask[:, :200] = True
    points, _, _, levels, descriptors, count = al.orb(GREY, mask=mask, levels=3)
    corners = al.fast_corners(GREY, 20)[0]
    is_allowed = ((corners >= 31) & (corners < (200, len(GREY) - 31))).all(1)
    assert sorted(points[levels == 0].tolist()) == sorted(corners[is_allowed].tolist())
    assert len(descriptors) == count and levels.max() == 2 and points[:, 0].max() < 199.5


@pytest.mark.parametrize("limit", [None, 2, 100])
def test_a_photo_gives_the_reference_s_bits(limit, target):
    for got, expected in zip(al.orb(CROP, limit), by_reference(limit), strict=True):
        assert_array_equal(got, expected, strict=True)


def test_the_sampling_pattern_never_changes():
    """Users store descriptors."""
    assert hashlib.sha256(sampling_pattern().astype(np.int8).tobytes()).hexdigest()[:16] == "15b116cff3df7ffa"
