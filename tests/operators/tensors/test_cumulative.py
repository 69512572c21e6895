"""Running sums agree with ONNX Runtime's, bit for bit."""

import itertools

import numpy as np
from numpy.testing import assert_array_equal

import anylane as al
from support.networks import Net, peer


def test_against_onnx_runtime():
    x = np.random.default_rng(0).standard_normal((4, 50, 3), np.float32)
    for axis, exclusive, reverse in itertools.product(range(3), (0, 1), (0, 1)):
        net = Net()
        model = net.model(net.CumSum(net.input("x", x.shape), axis, exclusive=exclusive, reverse=reverse))
        got = al.cumulative(x, axis=axis, exclusive=exclusive, reverse=reverse, target="reference")
        assert_array_equal(got, peer(model, {"x": x})[0])
