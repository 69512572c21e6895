"""The operators in `nn/pool.py`, beside their peers and at their edge cases."""

import numpy as np
import pytest
import scipy.ndimage
from numpy.testing import assert_allclose, assert_array_equal

import anylane as al
from anylane._operators.common.example_data import random_tensor

pytestmark = pytest.mark.usefixtures("on_reference")


@pytest.mark.parametrize("sizes", [(9,), (6, 7), (4, 5, 6)])
def test_pooling_agrees_with_scipy(sizes):
    src = random_tensor(np.random.default_rng(0), 2, 3, *sizes)
    window = (1, 1) + (3,) * len(sizes)
    maxima = scipy.ndimage.maximum_filter(src, window, mode="constant", cval=-np.inf)
    means = scipy.ndimage.uniform_filter(src, window, mode="constant")
    assert_array_equal(al.max_pool(src, 3, stride=1, padding=1), maxima)
    assert_allclose(al.average_pool(src, 3, stride=1, padding=1, count_padding=True), means, atol=1e-6)


def test_max_pool_finds_the_first_maximum_or_nan():
    values, indices = al.max_pool(np.float32([[[5, 5, 1, np.nan], [0, 2, 3, 1]]]), 2, indices=True)
    assert_array_equal(values, [[[5, np.nan], [2, 3]]])
    assert_array_equal(indices, [[[0, 3], [5, 6]]])


def test_ceil_mode_drops_a_window_that_starts_in_the_padding():
    src = np.float32([[[1, 2, 3]]])
    assert_array_equal(al.max_pool(src, 2, ceil_mode=True), [[[2, 3]]])
    assert_array_equal(al.max_pool(src, 2, padding=1, ceil_mode=True), [[[1, 3]]])
