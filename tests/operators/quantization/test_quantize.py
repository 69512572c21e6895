import numpy as np
import pytest
from numpy.testing import assert_array_equal

import anylane as al
from support.networks import Net, peer

RNG = np.random.default_rng(0)


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
def test_quantize_rounds_ties_to_even_before_an_odd_zero_point(dtype):
    real = np.float32([0.5, 1.5, 2.5, -0.5, -1.5, 1e30, -1e30, np.inf, -np.inf, 5e6 + 1, -2e7])
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    assert al.quantize(real, 1.0, 3, dtype=dtype).tolist() == [3, 5, 5, 3, 1, high, low, high, low, high, low]


def test_they_give_onnx_runtimes_bits():
    x, net = RNG.standard_normal((5, 300), np.float32), Net()
    values, scale, zero_point = net.DynamicQuantizeLinear(net.input("x", x.shape), outputs=3)
    *expected, real = peer(
        net.model(values, scale, zero_point, net.DequantizeLinear(values, scale, zero_point)), {"x": x}
    )
    got = al.dynamic_quantize(x)
    for pair in zip((*got, al.dequantize(*got)), (*expected, real), strict=True):
        assert_array_equal(*pair)


def test_a_zero_point_must_fit_its_type():
    with pytest.raises(al.ValidationError, match="zero_point: expected a whole number from -128 to 127"):
        al.quantize(np.float32([1]), 1.0, 128, dtype="int8")
