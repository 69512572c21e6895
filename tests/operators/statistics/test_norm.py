"""`norm` and `count_nonzero`, beside OpenCV."""

import cv2
import numpy as np
import pytest

import anylane as al
from support.photos import GREY, REAL, RGB, masks_for

KINDS = {"l1": cv2.NORM_L1, "l2": cv2.NORM_L2, "max": cv2.NORM_INF}


@pytest.mark.parametrize("kind", KINDS)
def test_norms(kind):
    """The sweep holds every target to the reference."""
    for src in (RGB, REAL - 99, (RGB * np.uint16(257)).view(np.int16)):
        other = src[::-1].copy()
        for mask in (None, *masks_for(RGB)):
            ours = [al.norm(src, each, kind=kind, mask=mask, target="reference") for each in (None, other)]
            theirs = cv2.norm(src, KINDS[kind], mask), cv2.norm(src, other, KINDS[kind], mask)
            assert np.allclose(ours, theirs, rtol=1e-6, atol=0)


def test_the_largest_runs_do_not_overflow(target):
    white = np.full((3, 40_000), 255, np.uint8)
    assert al.norm(white, kind="l1") == 255 * white.size
    assert al.norm(white * 0, white) == pytest.approx(255 * white.size**0.5, rel=1e-6)


def test_counts():
    for mask in masks_for(GREY):
        assert al.count_nonzero(mask) == al.count_nonzero(mask != 0) == cv2.countNonZero(mask)
    assert al.count_nonzero(GREY[:0]) == 0
