"""The operators in `nn/norm.py`, beside their peers and at their edge cases."""

import numpy as np
import pytest
import scipy.ndimage
import scipy.stats
from numpy.testing import assert_allclose

import anylane as al
from anylane._operators.common.example_data import random_tensor

pytestmark = pytest.mark.usefixtures("on_reference")

SRC = random_tensor(np.random.default_rng(0), 2, 3, 4, 5)
SCALE, BIAS = np.float32([1, 2, 3]), np.float32([0, -1, 5])


def zscore(axes):
    return scipy.stats.zscore(SRC.astype(np.float64), axes)


def per_channel(values):
    return values * SCALE[:, None, None] + BIAS[:, None, None]


def test_each_norm_takes_its_statistics_over_its_own_axes():
    mean, variance = SRC.mean((0, 2, 3)), SRC.var((0, 2, 3))
    assert_allclose(
        al.batch_norm(SRC, SCALE, BIAS, mean, variance, epsilon=0), per_channel(zscore((0, 2, 3))), atol=1e-5
    )
    assert_allclose(al.normalize_planar_yuv(SRC, mean, np.sqrt(variance)), zscore((0, 2, 3)), atol=1e-5)
    assert_allclose(al.instance_norm(SRC, SCALE, BIAS, epsilon=0), per_channel(zscore((2, 3))), atol=1e-5)
    assert_allclose(al.layer_norm(SRC, axis=1, epsilon=0), zscore((1, 2, 3)), atol=1e-5)
    assert_allclose(al.mean_variance_norm(SRC, (0, 3)), zscore((0, 3)), atol=1e-5)


@pytest.mark.parametrize(("p", "expected"), [(1, [3 / 7, -4 / 7]), (2, [0.6, -0.8])])
def test_lp_normalize_leaves_zeros_alone(p, expected):
    assert_allclose(al.lp_normalize(np.float32([[3, -4], [0, 0]]), p=p), [expected, [0, 0]], rtol=1e-6)


def test_local_response_norm_agrees_with_scipy():
    mean_squares = scipy.ndimage.uniform_filter1d(SRC**2, 3, axis=1, mode="constant")
    assert_allclose(al.local_response_norm(SRC, 3, alpha=2), SRC / (1 + 2 * mean_squares) ** 0.75, rtol=1e-5)
