"""The operators in `filters/rank.py`, beside their peers and at their edge cases."""

import cv2
import numpy as np
import pytest
import skimage.data
import skimage.feature
import skimage.transform
from numpy.testing import assert_array_equal
from scipy import ndimage

import anylane as al
from support.photos import GREY, PHOTOS


@PHOTOS
def test_ranks(photo):
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (9, 7))
    for size in (3, 5, 7, 19):
        assert_array_equal(al.median_blur(photo, size, border="replicate"), cv2.medianBlur(photo, size))
    expected = ndimage.rank_filter(photo, 9, footprint=disc.reshape(7, 9, *[1] * (photo.ndim - 2)), mode="mirror")
    assert_array_equal(al.rank_filter(photo, disc, 9), expected)


def test_peaks():
    smooth = cv2.GaussianBlur(GREY.astype(np.float32), (0, 0), 2)
    expected = skimage.feature.peak_local_max(smooth, footprint=np.ones((5, 5)), exclude_border=False)
    assert set(map(tuple, np.argwhere(al.suppress_non_maxima(smooth, 5) > 0))) == set(map(tuple, expected))


def test_nan_ranks_last(target):
    src = np.float32([[1, np.nan, -np.nan, 3, 2]])
    assert_array_equal(al.median_blur(src, (1, 3)), [[np.nan, np.nan, np.nan, 3, 3]])


@pytest.mark.parametrize("size", [3, 5])
def test_rare_nans_and_negative_zeros(target, size):
    """A kernel may compare floats until it meets one of these, so they stand alone, at every distance in rows."""
    rng = np.random.default_rng(size)
    src = rng.integers(-1, 2, (90, 21, 2)).astype(np.float32)
    for turn, y in enumerate(np.cumsum(range(13))):
        src[y, (slice(None), -1, slice(0, 3))[turn % 3]] = (-0.0, np.nan)[turn % 2]
    with al.use("reference"):
        expected = al.median_blur(src, size)
    assert_array_equal(al.median_blur(src, size).view(np.int32), expected.view(np.int32))
