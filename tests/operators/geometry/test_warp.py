"""The operators in `geometry/warp.py`, beside their peers and at their edge cases."""

import cv2
import numpy as np

import anylane as al
from support.photos import PHOTOS, assert_near


@PHOTOS
def test_warps(photo):
    turn = cv2.getRotationMatrix2D((150, 140), 25, 1.2)
    tilt = np.array([[1.1, 0.1, -9], [0.05, 1, 4], [3e-4, 8e-4, 1]])
    assert_near(al.warp_affine(photo, turn, (280, 400)), cv2.warpAffine(photo, turn, (400, 280)), 1)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    backwards = cv2.warpAffine(photo, turn, photo.shape[1::-1], flags=flags, borderMode=cv2.BORDER_REFLECT)
    assert_near(al.warp_affine(photo, turn, inverse=True, border="reflect"), backwards, 1)
    assert_near(al.warp_perspective(photo, tilt, (280, 400)), cv2.warpPerspective(photo, tilt, (400, 280)), 1)


def test_a_perspective_divisor_of_zero_gives_the_border(target):
    src = np.full((5, 40), 200, np.uint8)
    assert (al.warp_perspective(src, [[1, 0, 0], [0, 1, 0], [0, 0, 0]], inverse=True, border_value=9) == 9).all()
    crossing = al.warp_perspective(src, [[0, 0, 1], [0, 0, 0], [1, 0, -20]], inverse=True, border_value=9)
    assert (crossing[:, 20] == 9).all() and (crossing[:, 21:] == 200).all()
