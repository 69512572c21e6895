"""Attention agrees with ONNX Runtime's, and never holds the matrix of scores."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

import anylane as al
from support.networks import Net, peer


@pytest.mark.parametrize("queries", [1, 70])
def test_against_onnx_runtime(queries, target):
    net, rng = Net(opset=23), np.random.default_rng(0)
    query, (key, value) = rng.standard_normal((2, 4, queries, 16), "f"), rng.standard_normal((2, 2, 2, 110, 16), "f")
    mask = rng.standard_normal((2, 1, queries, 110), "f")
    mask[0, ..., :60] = -np.inf  # The first block of keys is wholly hidden.
    model = net.model(net.Attention(net.input("query", query.shape), key, value, mask))
    assert_allclose(al.attention(query, key, value, mask), peer(model, {"query": query})[0], atol=1e-5)


def test_memory_grows_with_the_length_and_not_its_square():
    x = np.ones((1, 1, 4096, 4), np.float32)
    al.attention(x[:, :, :9], x[:, :, :9], x[:, :, :9], target="cpu")  # Compiling takes memory too.
    graph = al.Graph()
    graph.output("y", al.attention(*[graph.input("x", x.shape, x.dtype)] * 3, causal=True))
    tracemalloc.start()
    try:
        result = graph.compile("cpu")(x)["y"]
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert_allclose(result, x, rtol=1e-5)
    assert peak < 4096**2 // 4
