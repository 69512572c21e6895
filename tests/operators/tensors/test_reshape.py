"""The operators in `tensors/reshape.py`, beside peers and at edge cases."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import anylane as al

pytestmark = pytest.mark.usefixtures("on_reference")

SRC = np.arange(6).reshape(2, 3)


def test_reshape_infers_one_size_and_follows_the_logical_order():
    assert_array_equal(al.reshape(SRC.T, (-1, 3)), [[0, 3, 1], [4, 2, 5]])


@pytest.mark.parametrize("shape", [(-1, -1), (4, -1), (0, -1), (5,)])
def test_reshape_refuses_a_shape_of_another_size(shape):
    with pytest.raises(al.ValidationError, match="the 6 elements"):
        al.reshape(SRC, shape)


def test_strided_slice_clamps_its_bounds():
    assert_array_equal(al.strided_slice(SRC, [99], [-99], [-2], axes=[-1]), [[2, 0], [5, 3]])


def test_broadcast_to_only_grows():
    assert_array_equal(al.broadcast_to(SRC[:, :1], (1, 2, 2)), [[[0, 0], [3, 3]]])
    with pytest.raises(al.ValidationError, match="broadcasts to"):
        al.broadcast_to(SRC, (2, 1))
