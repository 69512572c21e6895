"""The operators in `features/optical_flow.py`, beside their peers and at their edge cases."""

import cv2
import numpy as np
import pytest
import skimage.data
import skimage.feature
import skimage.transform
from scipy import ndimage

import anylane as al
from support.photos import GREY, assert_near


@pytest.mark.parametrize("shift", [(0.3, -0.6), (5, 2), (-17.25, 11.5)])
def test_flow_recovers_a_shift(shift):
    before = cv2.GaussianBlur(GREY, (5, 5), 0)
    after = np.rint(ndimage.shift(before.astype(float), shift[::-1], mode="mirror")).clip(0, 255).astype(np.uint8)
    points = cv2.goodFeaturesToTrack(before[45:-45, 45:-45], 60, 0.01, 8).reshape(-1, 2) + 45
    moved, found, errors = al.optical_flow(before, after, points)
    assert found.all() and np.abs(moved - points - shift).max() < 0.1
    expected, _, their_errors = cv2.calcOpticalFlowPyrLK(before, after, points, None)
    assert_near(moved, expected, 0.02)
    assert_near(errors, their_errors.ravel(), 0.05)
    guessed = al.optical_flow(before, after, points, guesses=points + np.float32(shift).round(), levels=1)[0]
    assert_near(guessed, moved, 0.05)


@pytest.mark.parametrize("shift", [(-10, 5), (14, -9)])
def test_flow_is_right_up_to_the_edge(shift):
    photo, (dx, dy) = cv2.cvtColor(skimage.data.coffee(), cv2.COLOR_RGB2GRAY), shift
    before, after = photo[20:-20, 20:-20], photo[20 - dy : -20 - dy, 20 - dx : -20 - dx]
    points = cv2.goodFeaturesToTrack(before, 500, 0.01, 8).reshape(-1, 2)
    stays = ((points + shift >= 0) & (points + shift < before.shape[::-1])).all(1)

    def right_and_wrong(moved, found, _):
        is_right, found = np.hypot(*(moved - points - shift).T) <= 1, found.ravel() > 0
        return found & is_right, found & ~is_right

    right, wrong = right_and_wrong(*(tracks := al.optical_flow(before, after, points)))
    their_right, their_wrong = right_and_wrong(*cv2.calcOpticalFlowPyrLK(before, after, points, None))
    assert right[stays].sum() >= their_right[stays].sum()
    assert wrong[stays].sum() <= their_wrong[stays].sum() and wrong.sum() <= their_wrong.sum()
    kept = tracks[0][tracks[1]]
    assert (kept >= -0.5).all() and (kept + 0.5 <= before.shape[::-1]).all()


def test_flow_loses_what_it_cannot_follow():
    image = GREY.copy()
    image[:100, :100] = 7
    points = np.float32([[40, 40], [np.nan, np.nan], [-50, 9], [170, 120]])
    assert al.optical_flow(image, image, points)[1].tolist() == [False, False, False, True]


def test_points_may_have_opencv_s_extra_axis(tracing_target):
    before, after, points = GREY[:60, :70], GREY[1:61, 2:72], np.float32([[30, 30], [40, 25.5], [-9, 0]])
    flat = al.optical_flow(before, after, points, guesses=points - 1)
    for got, expected in zip(al.optical_flow(before, after, points[:, None], guesses=points[:, None] - 1), flat):
        np.testing.assert_array_equal(got, expected[:, None], strict=True)
