"""Sums, means, products and norms of integers are exact, and saturate only where the result's type cannot hold them."""

import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import anylane as al
from anylane.onnx import InferenceSession
from support.networks import Net, peer

MIN, MAX = -(2**63), 2**63 - 1
DEFINITIONS = {
    "sum": sum,
    "mean": lambda row: abs(sum(row)) // len(row) * (1 if sum(row) > 0 else -1),
    "product": math.prod,
    "l1": lambda row: sum(map(abs, row)),
    "l2": lambda row: math.isqrt(sum(x * x for x in row)),
}
NODES = {"sum": "ReduceSum", "mean": "ReduceMean", "product": "ReduceProd", "l1": "ReduceL1", "l2": "ReduceL2"}


def make_rows(dtype, length):
    """Returns rows with magnitudes of every size, then rows of the type's extremes among ones."""
    rng, limits = np.random.default_rng(length), np.iinfo(dtype)
    noise = rng.integers(limits.min, limits.max, (limits.bits, length), dtype, endpoint=True)
    scaled = noise >> np.arange(limits.bits, dtype=dtype)[:, None]
    extremes = [limits.min, limits.max, 0, 1, max(limits.min, -1)]
    pairs = [[a, *[1] * (length - 2), b][:length] for a in extremes for b in extremes]
    return np.concatenate([scaled, np.array([*pairs, *([each] * length for each in extremes)], dtype)])


def test_a_sum_of_bytes_is_widened(target):
    assert_array_equal(al.reduce(np.uint8([200, 100]), "sum"), np.int64(300), strict=True)


@pytest.mark.parametrize("operation", DEFINITIONS)
@pytest.mark.parametrize("dtype", ["uint8", "int16", "int32", "int64"])
@pytest.mark.slow
@pytest.mark.compiles_much
def test_results_are_exact(target, operation, dtype):
    for length in (1, 2, 3, 300):
        rows = make_rows(dtype, length)
        exact = [min(max(DEFINITIONS[operation](row), MIN), MAX) for row in rows.tolist()]
        expected = np.array(exact, dtype if operation == "mean" else "int64")
        assert_array_equal(al.reduce(rows, operation, axes=1), expected, strict=True)
        assert_array_equal(al.reduce(rows.T.copy(), operation, axes=0), expected, strict=True)


@pytest.mark.parametrize("operation", DEFINITIONS)
def test_scalars_and_empty_arrays(target, operation):
    assert al.reduce(np.array(-7, "int32"), operation) == DEFINITIONS[operation]([-7])
    assert al.reduce(np.zeros((2, 0), "int32"), operation, axes=1).tolist() == [int(operation == "product")] * 2
    assert al.reduce(np.zeros((2, 0), "int32"), operation, axes=0).shape == (0,)


def test_the_mean_of_a_large_image(target):
    net = Net()
    model = net.model(net.ReduceMean(net.input("x", [4000, 3000], "int32"), keepdims=0))
    (mean,) = InferenceSession(model).run(None, {"x": np.full((4000, 3000), 200, np.int32)})
    assert_array_equal(mean, np.int32(200), strict=True)


@pytest.mark.parametrize("operation", NODES)
def test_onnx_keeps_its_types_and_agrees_with_onnx_runtime(target, operation):
    net, feed = Net(), {"x": make_rows("int32", 3)}
    model = net.model(getattr(net, NODES[operation])(net.input("x", [None, 3], "int32"), [1]))
    assert_array_equal(InferenceSession(model).run(None, feed)[0], peer(model, feed)[0], strict=True)


@pytest.mark.parametrize("dtype", ["uint8", "int32", "int64"])
def test_the_mean_and_sum_nodes_do_not_wrap(target, dtype):
    net, top = Net(), np.iinfo(dtype).max
    x = net.input("x", [2], dtype)
    model = net.model(net.Mean(x, np.array(top, dtype), x), net.Sum(x, x))
    mean, total = InferenceSession(model).run(None, {"x": np.array([top, top - 3], dtype)})
    assert_array_equal(mean, np.array([top, top - 2], dtype), strict=True)
    assert_array_equal(total, np.array([top, top], dtype), strict=True)


def test_a_count_that_could_overflow_is_refused():
    status = al.reduce.validate(al.Spec((2**29 + 1,), "int32"), "l2")
    assert "at most 536870912 elements in each l2 of int32" in status.reason


@pytest.mark.parametrize("operation", DEFINITIONS)
def test_opengl_es_refuses_them_by_name(gles, operation):
    with pytest.raises(al.TargetUnavailable, match=r"reduce.*OpenGL ES"):
        al.reduce(np.uint8([200, 100]), operation, target="gles")
