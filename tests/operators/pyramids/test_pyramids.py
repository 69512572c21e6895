"""The operators in `pyramids/pyramids.py`, beside their peers and at their edge cases."""

import itertools

import cv2
import numpy as np
import skimage.data
import skimage.feature
import skimage.transform
from numpy.testing import assert_array_equal

import anylane as al
from support.photos import PHOTOS, REAL, assert_near


@PHOTOS
def test_pyramids(photo):
    levels = [photo, cv2.pyrDown(photo), cv2.pyrDown(cv2.pyrDown(photo))]
    ups = [cv2.pyrUp(small, dstsize=large.shape[1::-1]) for large, small in itertools.pairwise(levels)]
    bands = [*(level.astype(np.int16) - up for level, up in zip(levels, ups)), levels[-1]]
    for got, expected in zip(
        al.gaussian_pyramid(photo, 3) + al.laplacian_pyramid(photo, 3), levels + bands, strict=True
    ):
        assert_array_equal(got, expected)
    assert_array_equal(al.reconstruct_pyramid(bands), photo)
    assert_near(al.reconstruct_pyramid(al.laplacian_pyramid(REAL, 4)), REAL, 1e-4)
    orb = al.gaussian_pyramid(photo, 5, scale="orb")
    assert 0 <= orb[4].shape[0] - photo.shape[0] / 2 < 4
    blurred = cv2.GaussianBlur(photo, (5, 5), 0)
    assert_array_equal(orb[1], skimage.transform.resize(blurred, orb[1].shape, 0, anti_aliasing=False))
