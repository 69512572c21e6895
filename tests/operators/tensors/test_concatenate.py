"""The operator in `tensors/concatenate.py`, beside peers and at edge cases."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import anylane as al

pytestmark = pytest.mark.usefixtures("on_reference")


def test_concatenate_joins_in_order_and_skips_empty_parts():
    parts = [np.uint8([[1], [2]]), np.zeros((2, 0), np.uint8), np.uint8([[3, 4], [5, 6]])]
    assert_array_equal(al.concatenate(parts, -1), np.uint8([[1, 3, 4], [2, 5, 6]]), strict=True)


@pytest.mark.parametrize("other", [np.zeros((3, 2), np.uint8), np.zeros((2, 2), np.int16), np.zeros(2, np.uint8)])
def test_a_part_that_does_not_match_is_named(other):
    with pytest.raises(al.ValidationError, match=r"arrays\[1\].*except on axis 1"):
        al.concatenate([np.zeros((2, 2), np.uint8), other], 1)
