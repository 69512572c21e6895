"""RMS normalisation agrees with ONNX Runtime's."""

import numpy as np
from numpy.testing import assert_allclose

import anylane as al
from support.networks import Net, peer


def test_against_onnx_runtime():
    net = Net(opset=23)
    x, scale = net.random(2, 3, 40), net.random(3, 40)
    model = net.model(net.RMSNormalization(net.input("x", x.shape), scale, axis=1, epsilon=0.01))
    assert_allclose(al.rms_norm(x, scale, axis=1, epsilon=0.01), peer(model, {"x": x})[0], atol=1e-6)
    assert not np.isnan(al.rms_norm(0 * x)).any()
