"""The operator in `tensors/interpolate.py`, beside peers and at edge cases."""

import numpy as np
import pytest
import scipy.ndimage
from numpy.testing import assert_allclose, assert_array_equal

import anylane as al
from anylane._operators.common.example_data import random_tensor

pytestmark = pytest.mark.usefixtures("on_reference")


@pytest.mark.parametrize(("coordinates", "grid_mode"), [("half_pixel", True), ("align_corners", False)])
def test_linear_interpolation_agrees_with_scipy(coordinates, grid_mode):
    src = random_tensor(np.random.default_rng(0), 4, 10)
    peer = scipy.ndimage.zoom(src, (2.5, 0.7), order=1, mode="nearest", grid_mode=grid_mode)
    assert_allclose(al.interpolate(src, (10, 7), mode="linear", coordinates=coordinates), peer, atol=1e-6)


@pytest.mark.parametrize(("rounding", "expected"), [("round_prefer_floor", [0, 2]), ("round_prefer_ceil", [1, 3])])
def test_ties_follow_the_rounding(rounding, expected):
    assert_array_equal(al.interpolate(np.arange(4), (2,), rounding=rounding), expected)


def test_a_crop_is_filled_beyond_the_source():
    options = {"mode": "linear", "coordinates": "tf_crop_and_resize", "region": (0.5, 1.5), "outside": -1}
    assert_array_equal(al.interpolate(np.float32([0, 8]), (3,), **options), [4, 8, -1])
