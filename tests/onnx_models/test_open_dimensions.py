"""A model with open dimensions is imported once, and agrees with ONNX Runtime at every size."""

import pickle
from unittest import mock

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import anylane as al
from anylane._commands.subjects import lowerings_of
from anylane._core.specializations import Specializations
from anylane._graphs import tiled_layers
from anylane._operators.detection.nms import random_boxes
from anylane._runtimes.cpu import buffer_pool, dry_run, loader
from anylane.onnx import InferenceSession, _executor
from support.machine import require_target
from support.networks import Net, peer
from support.replay import fenced_programs

RNG = np.random.default_rng(0)


def attention():
    """It computes shapes as exporters do."""
    net = Net()
    ids = net.input("ids", ("batch", "length"), "int64")
    batch, length = (net.Gather(net.Shape(ids), axis) for axis in (0, 1))
    sizes = [net.Unsqueeze(each, [0]) for each in (batch, length)]
    positions = net.Add(
        net.Slice(net.random(99, 32), [0], sizes[1]), net.Gather(net.random(99, 32), net.Range(0, length, 1))
    )
    x = net.Add(net.Gather(net.random(50, 32), ids), positions)
    heads = net.Transpose(net.Reshape(x, net.Concat(*sizes, [4], [-1], axis=0)), perm=[0, 2, 1, 3])
    scores = net.Div(net.MatMul(heads, net.Transpose(heads, perm=[0, 1, 3, 2])), net.Sqrt(net.Cast(length, to=1)))
    square = net.Concat([-1], sizes[1], axis=0)
    square = net.Where(net.Equal(square, [-1]), net.Concat(sizes[1], sizes[1], axis=0), square)
    mask = net.Add(net.ConstantOfShape(square), net.Cast(net.Range(0, length, 1), to=1))
    mixed = net.Transpose(net.MatMul(net.Softmax(net.Sub(scores, mask)), heads), perm=[0, 2, 1, 3])
    rows = net.Reshape(mixed, net.Concat(net.Mul(*sizes), [32], axis=0))
    return net.model(net.MatMul(rows, net.random(32, 20)), net.Shape(rows))


def detector():
    net = Net()
    x = net.Relu(net.conv(net.input("x", ("n", 3, "height", "width")), 3, 24, 3, stride=2))
    y = net.conv(net.Relu(net.conv(net.Relu(net.conv(x, 24, 48)), 48, 48, 3, 2, groups=48)), 48, 24)
    y = net.Mul(y, net.Sigmoid(net.GlobalAveragePool(y)))
    up = net.Slice(net.Resize(y, "", np.float32([1, 1, 2, 2]), mode="linear"), [0] * 4, net.Shape(x))
    y = net.Concat(net.Resize(net.MaxPool(x, kernel_shape=[1, 1]), "", np.float32([1, 1, 1, 1])), up, axis=1)
    return net.model(net.Sigmoid(net.ConvTranspose(y, net.random(48, 1, 2, 2), strides=[2, 2])))


def tokens(batch, length):
    return {"ids": RNG.integers(0, 50, (batch, length))}


def pixels(*shape):
    return {"x": RNG.standard_normal((shape[0], 3, *shape[1:]), np.float32)}


CASES = {
    "attention": (attention, [tokens(2 + n % 3, n) for n in range(5, 99, 7)], [tokens(1, 9), tokens(2, 1)]),
    "detector": (
        detector,
        [pixels(1, *each) for each in RNG.integers(40, 99, (14, 2))],
        [pixels(2, 9, 1), pixels(3, 50, 60)],
    ),
}


def counting_imports():
    return mock.patch.object(_executor, "_import", wraps=_executor._import)


def assert_agrees(session, model, feed):
    for got, expected in zip(session.run(None, feed), peer(model, feed), strict=True):
        assert_allclose(got, expected, atol=1e-4 * np.abs(expected).max(initial=1), strict=True)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("name", CASES)
def test_it_is_imported_once(name, threads, monkeypatch):
    monkeypatch.setattr(tiled_layers, "tile_bytes", lambda variant: 20_000)  # so that the number of tiles changes
    al.set_num_threads(threads)
    make, usual, unusual = CASES[name]
    session = InferenceSession(model := make())
    with (
        counting_imports() as imports,
        mock.patch.object(Specializations, "add", autospec=True, side_effect=Specializations.add) as lowerings,
    ):
        for feed in usual:
            assert_agrees(session, model, feed)
    assert imports.call_count == 1 and 1 <= lowerings.call_count <= 4
    for feed in unusual:
        assert_agrees(session, model, feed)


@pytest.mark.parametrize("name", CASES)
def test_bound_programs_stay_inside_their_buffers_and_ignore_history(name, monkeypatch):
    monkeypatch.setattr(tiled_layers, "tile_bytes", lambda variant: 20_000)
    make, usual, _ = CASES[name]
    forwards, backwards = InferenceSession(make()), InferenceSession(make())
    with fenced_programs():
        results = [forwards.run(None, feed)[0] for feed in usual]
        for feed, result in reversed(list(zip(usual, results))):
            assert_array_equal(backwards.run(None, feed)[0], result)


@pytest.mark.parametrize("target", ["opencl", "reference"])
@pytest.mark.parametrize("name", CASES)
def test_other_targets(name, target):
    require_target(target)
    make, usual, _ = CASES[name]
    session = InferenceSession(model := make(), target=target)
    for feed in usual[:3]:
        assert_agrees(session, model, feed)


def test_stages_after_a_data_dependent_shape_are_bound_too():
    net = Net()
    boxes, scores = net.input("boxes", [1, "count", 4]), net.input("scores", [1, 1, "count"])
    options = [999], np.float32([0.3]), net.input("threshold", [1])
    kept = net.Gather(boxes, net.Gather(net.NonMaxSuppression(boxes, scores, *options), 2, axis=1), axis=1)
    rows = net.Reshape(net.Mul(kept, 2.0), net.input("shape", [2], "int64"))
    model = net.model(rows, net.Range(0, net.ReduceSum(net.Cast(net.Greater(scores, 0.5), to=7), keepdims=0), 1))

    def run(counts):
        with counting_imports() as imports:
            for count in counts:
                feed = {"boxes": random_boxes(RNG, 1, count), "scores": RNG.random((1, 1, count), np.float32)}
                feed |= {"threshold": np.float32([count / 999]), "shape": np.array([-1, 2 + count % 2 * 2])}
                assert_agrees(session, model, feed)
        return imports.call_count

    session = InferenceSession(model)
    assert run(range(60, 70)) > 0 and run(range(70, 100)) == 0


@pytest.mark.slow
@pytest.mark.parametrize(("name", "example"), [("attention", "ids=2x64"), ("detector", "x=1x3x64x64")])
def test_a_bundle_has_the_kernels_of_the_traces(name, example, tmp_path):
    make, usual, unusual = CASES[name]
    onnx.save(make(), path := tmp_path / "model.onnx")
    bundled = dry_run.find_kernels(lowerings_of([str(path)], [example], exact=False), [al.current_target()])
    with mock.patch.object(loader, "address", wraps=loader.address) as address:
        session = InferenceSession(path)
        for feed in (*usual, *unusual):
            session.run(None, feed)
    used = {call.args[0][1:] for call in address.call_args_list if call.args[0].parameters}
    assert len(used) > 5 and used <= {request[1:] for request in bundled}


def test_a_wrong_size_is_refused_as_it_is_at_first():
    session, messages = InferenceSession(attention()), []
    for _ in range(2):
        for feed in (tokens(2, 100), {"ids": np.full((2, 7), 50)}):
            with pytest.raises(al.ValidationError) as error:
                session.run(None, feed)
            messages.append(str(error.value))
        session.run(None, tokens(3, 20))
    assert messages[:2] == messages[2:] and "from -50 to 49, got 50" in messages[1]


def test_smaller_shapes_reuse_the_largest_workspace():
    al.set_num_threads(1)
    buffer_pool._recent.clear()
    session = InferenceSession(detector())
    session.run(None, pixels(1, 480, 480))
    largest = buffer_pool.total_bytes()
    for size in range(200, 400, 10):
        session.run(None, pixels(1, size, size))
    assert buffer_pool.total_bytes() == largest > 10 << 20


def test_a_model_in_a_graph_with_open_dimensions():
    model = onnx.shape_inference.infer_shapes(detector())
    g = al.Graph()
    frames = g.input("frames", (1, 3, "height", "width"), "uint8")
    (scores,) = InferenceSession(model)(al.convert_depth(frames, "float32", scale=1 / 255)).values()
    g.output("y", al.multiply(scores, 2))
    compiled = pickle.loads(pickle.dumps(g.compile()))
    for shape in ((1, 3, 20, 30), (1, 3, 44, 18)):
        image = RNG.integers(0, 256, shape, np.uint8)
        expected = peer(model, {"x": image * np.float32(1 / 255)})[0] * 2
        assert_allclose(compiled(image)["y"], expected, atol=1e-4, strict=True)
