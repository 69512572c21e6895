"""Without a limit, the list of indices is whole."""

import numpy as np
from numpy.testing import assert_array_equal

import anylane as al


def test_any_number_is_found(target):
    noise = np.random.default_rng(0).random((70, 90))
    for share in (0.01, 1, 0, 0.5):
        indices, count = al.nonzero(noise < share)
        assert_array_equal(indices.T, np.nonzero(noise < share))
        assert count == len(indices)
