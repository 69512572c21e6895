"""The operators in `color/channels.py`, beside their peers and at their edge cases."""

import cv2
from numpy.testing import assert_array_equal

import anylane as al
from support.photos import RGB


def test_channels():
    assert_array_equal([al.extract_channel(RGB, k) for k in range(3)], cv2.split(RGB))
    assert_array_equal(al.combine_channels(cv2.split(RGB)[::-1]), RGB[..., ::-1])
