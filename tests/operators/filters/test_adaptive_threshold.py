"""`adaptive_threshold`, beside OpenCV."""

import cv2
import numpy as np
import pytest
import skimage.data
from numpy.testing import assert_array_equal

import anylane as al
from support.photos import GREY

METHODS = {"mean": cv2.ADAPTIVE_THRESH_MEAN_C, "gaussian": cv2.ADAPTIVE_THRESH_GAUSSIAN_C}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("size", "offset"), [(3, 0), (7, 2.5), (11, 2), (15, -3), (51, 10)])
def test_beside_opencv(method, size, offset):
    for image in (GREY, skimage.data.page(), GREY[:1, :1]):
        expected = cv2.adaptiveThreshold(image, 200, METHODS[method], cv2.THRESH_BINARY, size, offset)
        ours = al.adaptive_threshold(image, size, offset, method=method, value=200)
        # Where a Gaussian mean is all but a half, float32 sums may round either way.
        mean = cv2.GaussianBlur(image.astype(np.float64), (size, size), 0, borderType=cv2.BORDER_REPLICATE)
        is_decided = (method == "mean") | (np.abs(mean % 1 - 0.5) > 1e-4)
        assert_array_equal(ours[is_decided], expected[is_decided])
        inverted = al.adaptive_threshold(image, size, offset, method=method, value=200, mode="binary_inverted")
        assert_array_equal(inverted, 200 - ours)
