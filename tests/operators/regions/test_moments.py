import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import anylane as al
from support.masks import MASKS
from support.photos import GREY

ORDERS = [(p, q) for p in range(4) for q in range(4 - p)]


def assert_as_opencv(image, binary):
    got, expected = al.moments(image, binary=binary), cv2.moments(image, binary)
    assert_allclose([got[order] for order in ORDERS], [expected[f"m{p}{q}"] for p, q in ORDERS], rtol=1e-12)


@pytest.mark.parametrize("photo", [GREY, GREY / np.float32(255)], ids=["uint8", "float32"])
def test_photos(photo):
    assert_as_opencv(photo, binary=False)


@MASKS
def test_masks(mask):
    assert_as_opencv(mask, binary=True)


def test_opencl_has_the_same_bits(opencl):
    for image in (np.tile(GREY, (4, 4)), GREY / np.float32(255)):
        assert_array_equal(al.moments(image, target="opencl"), al.moments(image, target="cpu"))
