"""Scattering undoes a gather, and applies repeated indices in order."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import anylane as al


def test_it_undoes_a_gather(target):
    rng = np.random.default_rng(0)
    x, indices = rng.random((3, 2, 9, 5), np.float32), np.array([rng.permutation(9) for _ in range(3)])
    assert_array_equal(al.scatter(0 * x, indices, al.gather(x, indices, 2, batch_axes=1), 2, batch_axes=1), x)


def test_order_growth_and_wrong_indices(target):
    src, updates = np.float32([1, 2]), np.float32([7, 8, 9])
    assert al.scatter(src, np.array([0, -1, 0]), updates, length=4).tolist() == [9, 2, 0, 8]
    with pytest.raises(al.ValidationError, match="expected indices from -2 to 1, got 2"):
        al.scatter(src, np.array([0, 2, 1]), updates)
