"""Mathematical functions at their edge cases."""

import numpy as np
from numpy.testing import assert_array_equal

import anylane as al


def test_the_ends_of_exp_and_log():
    assert_array_equal(al.exp(np.float32([-np.inf, 0, 89, np.nan])), [0, 1, np.inf, np.nan])
    assert_array_equal(al.log(np.float32([-1, 0, 1, np.inf])), [np.nan, -np.inf, 0, np.inf])


def test_cast_truncates_and_saturates_at_int64():
    assert al.cast(np.float32([-1.9, np.nan, 1e30, -1e30]), "int64").tolist() == [-1, 0, 2**63 - 1, -(2**63)]
