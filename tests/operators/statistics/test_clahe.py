"""`clahe`, beside OpenCV."""

import cv2
import pytest

import anylane as al
from support.photos import GREY, assert_near


@pytest.mark.parametrize(("clip_limit", "tiles"), [(40, (8, 8)), (2, (8, 8)), (0, (3, 5)), (3.7, (1, 1)), (1, (16, 4))])
def test_beside_opencv(clip_limit, tiles):
    theirs = cv2.createCLAHE(clip_limit, tiles[::-1])
    for image in (GREY, GREY[:240, :320], GREY[:240], GREY[:3, :5], GREY[:1, :1], GREY * 0):
        assert_near(al.clahe(image, clip_limit, tiles), theirs.apply(image), 1)
