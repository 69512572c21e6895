"""The operators in `geometry/flip_rotate.py`, beside their peers and at their edge cases."""

import cv2
from numpy.testing import assert_array_equal

import anylane as al
from support.photos import PHOTOS


@PHOTOS
def test_flips_and_turns(photo):
    for direction, code in (("horizontal", 1), ("vertical", 0), ("both", -1)):
        assert_array_equal(al.flip(photo, direction), cv2.flip(photo, code))
    for degrees, code in ((90, cv2.ROTATE_90_COUNTERCLOCKWISE), (180, cv2.ROTATE_180), (-90, cv2.ROTATE_90_CLOCKWISE)):
        assert_array_equal(al.rotate(photo, degrees), cv2.rotate(photo, code))
