"""The operators in `features/hog.py`, beside their peers and at their edge cases."""

import numpy as np
import pytest
import skimage.data
import skimage.feature
import skimage.transform
from numpy.testing import assert_array_equal
from scipy import ndimage

import anylane as al
from support.photos import GREY, assert_near


@pytest.mark.parametrize(("cell", "block", "bins"), [(8, 2, 9), (6, 3, 4), (11, 1, 12)])
def test_hog(cell, block, bins):
    for clip, norm in ((0.2, "L2-Hys"), (1, "L2")):
        expected = skimage.feature.hog(GREY, bins, (cell, cell), (block, block), norm, feature_vector=False)
        assert_near(al.hog(GREY, cell=cell, block=block, bins=bins, clip=clip), expected, 1e-4)


def test_the_detector_finds_the_window_that_it_was_made_from():
    features = skimage.feature.hog(GREY, 9, (8, 8), (2, 2), feature_vector=False)
    weights = (features[4:11, 9:14] - features.mean()).astype(np.float32)
    expected = ndimage.correlate(features, weights, origin=(-3, -2, 0, 0, 0))[:-6, :-4, 1, 1, 4] - 3
    points, scores, count = al.hog_detect(GREY, weights, bias=-3, threshold=0.5)
    assert_array_equal(points[:count], np.argwhere(expected > 0.5)[:, ::-1] * 8)
    assert_near(scores[:count], expected[expected > 0.5], 1e-3)
    assert points[np.nanargmax(scores)].tolist() == [72, 32]
