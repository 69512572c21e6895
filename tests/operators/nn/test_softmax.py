"""The operator in `nn/softmax.py`, beside its peer and at its edge cases."""

import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose

import anylane as al
from anylane._operators.common.example_data import random_tensor


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_softmax_agrees_with_scipy(target, axis):
    src = 10 * random_tensor(np.random.default_rng(0), 3, 5, 37)
    assert_allclose(al.softmax(src, axis), scipy.special.softmax(src, axis), rtol=1e-5)
    assert_allclose(al.softmax(src, axis, log=True), scipy.special.log_softmax(src, axis), atol=1e-5)


def test_log_softmax_keeps_a_tiny_remainder(target):
    assert_allclose(al.softmax(np.float32([0, -20]), log=True), [-np.exp(-20), -20], rtol=1e-5)
