"""Functions, OpenCL kernels and reference-only extensions as nodes of a model."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import anylane as al
from anylane.extend import Declaration, OpenCLKernel, operator
from anylane.onnx import InferenceSession
from support.networks import Net

X = np.arange(-12, 12, dtype=np.float32).reshape(6, 4)
SOURCE = """kernel void gain(global const float *x, global float *y, float k)
{
    y[get_global_id(0)] = x[get_global_id(0)] * k;
}
"""
GAIN = OpenCLKernel(SOURCE, "gain")


def session_for(custom, shape=("rows", 4), **options):
    """The model is Neg, then the custom node with k=3, then Relu."""
    net = Net()
    y = net.Relu(net.Custom(net.Neg(net.input("x", shape)), domain="com.example", k=3.0))
    return InferenceSession(net.model(y), operators={"com.example.Custom": custom}, **options)


def assert_runs_at_each_size(session):
    for rows in (6, 3, 5):
        assert_array_equal(session.run(None, {"x": X[:rows]})[0], np.maximum(X[:rows] * -3, 0))


def of_operators(x, *, k):
    assert type(x.shape[0]) is int
    return al.add(al.multiply(x, k - 1).named("part"), x)


def of_a_kernel(x, *, k):
    return GAIN(x, x.spec, k, global_size=x.spec.size)


@operator
class only_a_reference(Declaration):
    def __init__(self, x: al.Spec, *, k):
        self.output, self.k = x, k

    def reference(self, x):
        return x * self.k


@pytest.mark.parametrize("custom", [of_operators, only_a_reference, lambda x, k: only_a_reference(x, k=k)])
def test_a_node_runs_at_each_size(custom):
    assert_runs_at_each_size(session_for(custom))


def test_a_function_is_pickled_with_its_session():
    assert_runs_at_each_size(pickle.loads(pickle.dumps(session_for(of_operators))))


@pytest.mark.parametrize("options", [{}, {"target": "opencl"}, {"fallback": "reference"}])
def test_a_function_that_wraps_an_opencl_kernel(opencl, options):
    assert_runs_at_each_size(session_for(of_a_kernel, **options))


def test_a_target_that_was_chosen_is_never_left():
    with al.use("cpu"), pytest.raises(al.TargetUnavailable, match="only_a_reference does not have a CPU kernel"):
        session_for(only_a_reference, X.shape)


def test_weights_absent_inputs_and_several_results():
    def split(x, absent, weights):
        assert absent is None
        return al.add(x, weights), x, np.float32([7])

    net = Net()
    outputs = net.Split3(net.input("x", X.shape), "", X[0], outputs=3, domain="com.example")
    got = InferenceSession(net.model(*outputs), operators={"com.example.Split3": split}).run(None, {"x": X})
    for result, expected in zip(got, (X + X[0], X, [7]), strict=True):
        assert_array_equal(result, expected)


@pytest.mark.parametrize(
    ("custom", "message"),
    [
        (3, "expected an anylane operator, or a function of operators, got 3"),
        (Declaration, "expected an anylane operator, or a function"),
        (lambda x: x, r"\(Custom\): <lambda> raised TypeError: .*keyword argument 'k'"),
        (lambda x, k: None, r"\(Custom\): <lambda>: expected it to return what operators make of its inputs, got None"),
        (lambda x, k: al.add(x, np.ones(9, np.float32)), r"\(Custom\): node 'add_1'"),
    ],
)
def test_mistakes_name_the_node(custom, message):
    with pytest.raises(al.ValidationError, match=message):
        session_for(custom, X.shape)
