"""Comparisons and logic at their edge cases."""

import numpy as np

import anylane as al


def test_nan_is_unordered():
    x = np.float32([np.nan, 1])
    assert al.not_equal(x, x).tolist() == [True, False]
    assert al.equal(x, x).tolist() == al.greater_equal(x, x).tolist() == al.less_equal(x, x).tolist() == [False, True]


def test_nan_is_true_and_negative_zero_is_false():
    x = np.float32([np.nan, -0.0, 2])
    assert al.logical_and(x, x).tolist() == [True, False, True]
