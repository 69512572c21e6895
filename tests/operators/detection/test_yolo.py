"""The operators in `detection/yolo.py`, beside their peers and at their edge cases."""

import pytest
from numpy.testing import assert_allclose, assert_array_equal

import anylane as al
from anylane._operators.common.example_data import random_tensor


@pytest.mark.parametrize("softmax", [False, True])
def test_yolo(openvino, rng, softmax):
    src = random_tensor(rng, 2, 36, 6, 8) * 4
    (expected,) = openvino("region_yolo", src, 4, 7, 3, softmax, [0, 1, 2], 1, 3)
    assert_allclose(al.region_yolo(src, 7, softmax=softmax), expected.reshape(src.shape), atol=1e-6)
    assert_array_equal(al.reorg_yolo(src, 2), openvino("reorg_yolo", src, [2])[0])
