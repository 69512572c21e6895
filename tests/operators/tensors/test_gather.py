"""The operator in `tensors/gather.py`, beside peers and at edge cases."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import anylane as al

SRC = np.float32([[10, 11, 12], [20, 21, 22]])


def test_each_batch_position_has_its_own_indices(target):
    assert_array_equal(al.gather(SRC, np.array([[2, 0], [-2, 1]]), 1, batch_axes=1), [[12, 10], [21, 21]])


@pytest.mark.parametrize("index", [3, -4])
def test_an_index_out_of_range_is_reported(target, index):
    with pytest.raises(al.ValidationError, match=f"from -3 to 2, got {index}"):
        al.gather(SRC, np.array([0, index]), 1)
