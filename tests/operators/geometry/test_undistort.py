"""The operators in `geometry/undistort.py`, beside their peers and at their edge cases."""

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose

import anylane as al
from support.photos import RGB, assert_near

COEFFICIENTS = [-0.3, 0.1, 0.01, -0.02, 0.03, 0.05, -0.02, 0.01, 0.004, -0.003, 0.002, 0.005, 0.03, -0.05]


@pytest.mark.parametrize("count", [4, 5, 8, 12, 14])
def test_lens_maps(count):
    camera = np.array([[300.0, 0, 160], [0, 310, 150], [0, 0, 1]])
    view = np.array([[250.0, 0, 170], [0, 250, 140], [0, 0, 1]])
    lens = np.array([COEFFICIENTS[:count]])
    turn = cv2.Rodrigues(np.array([0.02, -0.05, 0.1]))[0]
    expected = cv2.initUndistortRectifyMap(camera, lens, turn, view, (334, 298), cv2.CV_32FC1)
    assert_allclose(al.undistort_maps(camera, lens, (298, 334), new_camera=view, rotation=turn), expected, 0, 2e-4)
    undistorted = al.remap(RGB, *al.undistort_maps(camera, lens, (298, 334)))
    maps = cv2.initUndistortRectifyMap(camera, lens, None, camera, (334, 298), cv2.CV_32FC1)
    assert_near(undistorted, cv2.remap(RGB, *maps, cv2.INTER_LINEAR), 1)


def test_no_distortion_and_a_projection():
    camera, projection = (
        np.array([[50.0, 0, 20], [0, 50, 9], [0, 0, 1]]),
        np.eye(3, 4) * [40, 40, 1, 0] + np.eye(3, 4, 3),
    )
    expected = cv2.initUndistortRectifyMap(camera, None, None, projection, (30, 20), cv2.CV_32FC1)
    assert np.allclose(al.undistort_maps(camera, None, (20, 30), new_camera=projection), expected, atol=1e-4)
