"""Integer products are exact, and wrap."""

import numpy as np

import anylane as al


def test_against_pythons_integers(target):
    a, b = np.random.default_rng(0).integers(-(2**31), 2**31, (2, 9, 9), np.int32)
    exact = a.astype(object) @ b.astype(object)
    assert al.matmul(a, b).tolist() == ((exact + 2**31) % 2**32 - 2**31).tolist()
