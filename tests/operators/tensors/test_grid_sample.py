"""The operator in `tensors/grid_sample.py`, beside peers and at edge cases."""

import numpy as np
import pytest
import scipy.ndimage
from numpy.testing import assert_allclose

import anylane as al
from anylane._operators.common.example_data import random_tensor

pytestmark = pytest.mark.usefixtures("on_reference")


@pytest.mark.parametrize(
    ("border", "peer_mode"), [("zeros", "grid-constant"), ("border", "nearest"), ("reflection", "reflect")]
)
def test_linear_sampling_agrees_with_scipy(border, peer_mode):
    rng = np.random.default_rng(0)
    src, grid = random_tensor(rng, 1, 1, 5, 7), 1.5 * random_tensor(rng, 1, 6, 8, 2)
    x, y = np.moveaxis(((grid[0] + 1) * (7, 5) - 1) / 2, -1, 0)
    peer = scipy.ndimage.map_coordinates(src[0, 0], [y, x], order=1, mode=peer_mode)
    assert_allclose(al.grid_sample(src, grid, border=border)[0, 0], peer, atol=1e-5)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_aligned_corners_are_the_end_elements(mode):
    got = al.grid_sample(np.float32([[[10, 20, 40]]]), np.float32([[[-1], [0], [1]]]), mode=mode, align_corners=True)
    assert_allclose(got, [[[10, 20, 40]]])
