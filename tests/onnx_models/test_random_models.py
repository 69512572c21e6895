"""Random ONNX models agree with ONNX Runtime, at sizes that are tiled, and with results that are scalars or empty."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from anylane._graphs.tiled_images import TILE_BYTES
from anylane.onnx import InferenceSession
from support.machine import require_target
from support.networks import Net, peer

CHANNELS = 8
# Each keeps the number of channels.
LAYERS = [
    lambda net, x: net.Relu(x),
    lambda net, x: net.Mul(x, net.random(CHANNELS, 1, 1)),
    lambda net, x: net.Sub(x, net.ReduceMean(x, keepdims=0)),
    lambda net, x: net.Add(x, net.GlobalMaxPool(x)),
    lambda net, x: net.conv(x, CHANNELS, CHANNELS),
    lambda net, x: net.conv(x, CHANNELS, CHANNELS, 3, groups=CHANNELS),
    lambda net, x: net.conv(net.Relu(net.conv(x, CHANNELS, 64)), 64, CHANNELS, 3, stride=2),
    lambda net, x: net.MaxPool(x, kernel_shape=[3, 3], pads=[1] * 4),
    lambda net, x: net.Transpose(x, perm=[0, 1, 3, 2]),
    lambda net, x: net.Resize(x, "", np.float32([1, 1, 1.1, 0.8])),
    lambda net, x: net.Pad(x, [0, 0, 1, 0, 0, 0, 2, 1]),
]
SCALARS = [
    lambda net, x: net.ReduceMean(x, keepdims=0),
    lambda net, x: net.Relu(net.Squeeze(net.ReduceMax(x))),
    lambda net, x: net.Gather(net.Reshape(x, [-1]), 5),
    lambda net, x: net.ReduceSum(net.Cast(net.Greater(x, -1e9), to=7), keepdims=0),
]
# Each is applied to an empty slice.
ON_EMPTY = [
    lambda net, x: net.Relu(x),
    lambda net, x: net.ReduceSum(x, keepdims=0),
    lambda net, x: net.Add(x, x),
    lambda net, x: net.Concat(x, x, axis=1),
    lambda net, x: net.Transpose(x),
    lambda net, x: net.Softmax(x),
    lambda net, x: net.Flatten(x),
]


def make_model(seed):
    net = Net(seed=seed)
    rng, shape = net.rng, (1 + (seed % 5 == 4), CHANNELS, *net.rng.integers(110, 150, 2).tolist())
    values = [net.Relu(net.input("x", shape))]
    for index in rng.integers(len(LAYERS), size=4):
        values.append(LAYERS[index](net, values[-1]))
    empty = net.Slice(values[rng.integers(len(values))], [0], [0], [rng.integers(4)])
    outputs = SCALARS[seed % len(SCALARS)](net, values[-1]), ON_EMPTY[seed % len(ON_EMPTY)](net, empty)
    if seed % 2:
        outputs += (values[-1],)
    return net.model(*outputs), {"x": rng.standard_normal(shape, np.float32)}


@pytest.mark.parametrize("target", ["cpu", "opencl"])
def test_random_models(target, seeds=range(14)):
    if target == "opencl":
        require_target(target)
    for seed in seeds:
        model, feed = make_model(seed)
        assert feed["x"].nbytes > TILE_BYTES
        for got, expected in zip(
            InferenceSession(model, target=target).run(None, feed), peer(model, feed), strict=True
        ):
            atol = 1e-4 * np.abs(expected).max(initial=1)
            assert_allclose(got, expected, atol=atol, strict=True, err_msg=f"seed {seed}")


def test_the_mean_of_an_activation(target):
    net, x = Net(), np.random.default_rng(0).standard_normal((1, 3, 224, 224), np.float32)
    session = InferenceSession(net.model(net.ReduceMean(net.Relu(net.input("x", x.shape)), keepdims=0)))
    assert_allclose(session.run(None, {"x": x})[0], np.maximum(x, 0).mean(), rtol=1e-5, strict=True)
