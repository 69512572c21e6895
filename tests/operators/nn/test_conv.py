"""The operators in `nn/conv.py`, beside their peers and at their edge cases."""

import numpy as np
import pytest
import scipy.signal
from numpy.testing import assert_allclose, assert_array_equal

import anylane as al
from anylane._operators.common.example_data import random_tensor


@pytest.mark.parametrize("stride", [1, 2])
def test_conv_agrees_with_scipy(stride):
    rng = np.random.default_rng(0)
    src, weights = random_tensor(rng, 1, 3, 8, 9), random_tensor(rng, 4, 3, 3, 2)
    padded = np.pad(src[0], ((0, 0), (1, 2), (0, 1)))
    peer = np.concatenate([scipy.signal.correlate(padded, each, "valid") for each in weights])
    got = al.conv(src, weights, stride=stride, padding=(1, 0, 2, 1), target="reference")
    assert_allclose(got[0], peer[:, ::stride, ::stride], atol=1e-5)


@pytest.mark.parametrize(("padding", "expected"), [("same_upper", [21, 32, 3]), ("same_lower", [10, 21, 32])])
def test_same_padding_puts_the_odd_element_at_the_named_end(padding, expected):
    got = al.conv(np.float32([[[1, 2, 3]]]), np.float32([[[1, 10]]]), padding=padding, target="reference")
    assert_array_equal(got[0, 0], expected)


def test_conv_transpose_is_the_adjoint_of_conv():
    rng = np.random.default_rng(1)
    x, weights = random_tensor(rng, 1, 4, 7, 9), random_tensor(rng, 6, 2, 3, 3)
    options = {"stride": 2, "padding": 1, "groups": 2, "target": "reference"}
    forward = al.conv(x, weights, **options)
    y = random_tensor(rng, *forward.shape)
    assert_allclose(np.vdot(forward, y), np.vdot(x, al.conv_transpose(y, weights, **options)), atol=1e-4)


def test_the_epilogue_scales_then_adds_then_activates(target):
    src, weights = np.float32([1, 2]), np.float32([[1, 1], [1, -1], [2, 2]])
    bias, scale, residual = np.float32([1, 0, 0]), np.float32([0.5, 2, 1]), np.float32([1, 1, 1])
    assert_array_equal(al.fully_connected(src, weights, bias, scale, residual, activation="relu6"), [3.5, 0, 6])


@pytest.mark.parametrize(
    ("shape", "weights", "options"),
    [
        ((1, 16, 9, 9), (16, 16, 1, 1), {}),
        ((1, 64, 1, 1), (128, 64, 1, 1), {}),
        ((1, 16, 12, 16), (16, 16, 3, 3), {"padding": 1}),
        ((1, 16, 9, 9), (16, 1, 3, 3), {"groups": 16}),
        ((1, 16, 9, 9), (16, 1, 2, 2), {"groups": 16}),
    ],
)
def test_denormal_weights_count_as_zero_on_the_cpu_and_only_in_the_layer(shape, weights, options):
    src, weights, tiny = np.ones(shape, np.float32), np.full(weights, 1e-40, np.float32), np.float32([1e-40])
    graph = al.Graph()
    sums = al.conv(graph.input("src", shape, "float32"), weights, **options)
    graph.output("sums", sums)
    graph.output("later", al.multiply(al.add(sums, graph.input("tiny", (1,), "float32")), 2))
    results = graph.compile("cpu", fuse=False)(src, tiny)
    assert not results["sums"].any() and (results["later"] == 2 * tiny).all()
    al.testing.check(al.conv, src * 1e30, weights, **options, targets=["cpu"])
