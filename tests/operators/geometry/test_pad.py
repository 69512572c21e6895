"""The operators in `geometry/pad.py`, beside their peers and at their edge cases."""

import cv2
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import anylane as al
from support.sampling import OPENCV_MODES

IMAGE = np.random.default_rng(0).integers(0, 256, (20, 44, 3), np.uint8)


@pytest.mark.parametrize("border", ["constant", "replicate", "reflect", "reflect101", "wrap"])
@pytest.mark.usefixtures("on_reference")
def test_pad_agrees_with_opencv(border):
    widths = (1, 2, 3, 50)  # The last is more than the image's width.
    assert_array_equal(al.pad(IMAGE, widths, border=border), cv2.copyMakeBorder(IMAGE, *widths, OPENCV_MODES[border]))


@pytest.mark.usefixtures("on_reference")
def test_one_width_pads_all_round_with_a_value_for_each_channel():
    expected = cv2.copyMakeBorder(IMAGE, 2, 2, 2, 2, cv2.BORDER_CONSTANT, value=(1, 2, 3))
    assert_array_equal(al.pad(IMAGE, 2, border_value=(1, 2, 3)), expected)


@pytest.mark.parametrize("widths", [-1, (1, 2), (0, 0, 0, 1.5)])
def test_wrong_widths_are_refused(widths):
    with pytest.raises(al.ValidationError, match="pad: widths: expected a number of pixels"):
        al.pad(IMAGE, widths)
