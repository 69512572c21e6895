"""The operators in `gradients/polar.py`, beside their peers and at their edge cases."""

import cv2
import numpy as np
from numpy.testing import assert_allclose

import anylane as al
from support.photos import GREY, assert_near


def test_magnitude_and_phase():
    whole, (dx, dy) = al.sobel(GREY), (cv2.Sobel(GREY, cv2.CV_32F, 1 - k, k) for k in range(2))
    assert_allclose(al.magnitude(dx, dy), cv2.magnitude(dx, dy), 1e-6)
    assert_near(al.magnitude(*whole), np.hypot(dx, dy), 0.501)
    assert_near(al.phase(dx, dy, unit="degrees"), cv2.phase(dx, dy, angleInDegrees=True), 0.02)
    real = np.arctan2(dy + 0.0, dx + 0.0, dtype=np.float64) % (2 * np.pi)
    assert_near(al.phase(dx, dy), real, 3e-6)
    assert np.abs((al.phase(*whole, unit="bytes") - real * 128 / np.pi + 128) % 256 - 128).max() < 0.501
