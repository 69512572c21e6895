import numpy as np
import pytest
from numpy.testing import assert_array_equal

import anylane as al
from support.networks import Net, peer


@pytest.mark.parametrize(("weights", "groups"), [((10, 6, 3, 3), 1), ((6, 1, 3, 3), 6), ((4, 3, 1, 2), 2)])
def test_it_gives_onnx_runtimes_bits(weights, groups):
    """The weights have 7 bits, with which ONNX Runtime's sums cannot saturate."""
    rng, net = np.random.default_rng(0), Net()
    x, w = rng.integers(0, 256, (2, 6, 9, 8), np.uint8), rng.integers(-63, 64, weights, np.int8)
    bias, scales = rng.integers(-5000, 5000, len(w), np.int32), rng.uniform(0.01, 0.03, len(w)).astype(np.float32)
    arrays = 0.02, np.uint8(77), w, scales, np.zeros(len(w), np.int8), 0.11, np.uint8(131), bias
    y = net.QLinearConv(net.input("x", x.shape, "uint8"), *arrays, pads=[1] * 4, strides=[2, 1], group=groups)
    scale = np.float32(0.02) * scales / np.float32(0.11)
    got = al.quantized_conv(x, w, bias, scale, 77, 0, 131, dtype="uint8", padding=1, stride=(2, 1), groups=groups)
    assert_array_equal(got, peer(net.model(y), {"x": x})[0])
