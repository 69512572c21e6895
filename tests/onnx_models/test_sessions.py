"""`InferenceSession`: its interface, its plans, and the models and inputs that it refuses."""

import gc
import logging
import os
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import anylane as al
from anylane._operators.detection.nms import random_boxes
from anylane.onnx import InferenceSession, backend
from support.machine import python
from support.networks import Net, peer, small_unet

X = np.random.default_rng(0).standard_normal((2, 80), np.float32)


def dense_model(shape=("batch", 80)):
    net = Net()
    hidden = net.Relu(net.MatMul(net.input("x", shape), net.random(80, 100)))
    return net.model(net.Softmax(hidden), hidden)


@pytest.fixture
def path(tmp_path):
    onnx.save(dense_model(), tmp_path / "dense.onnx")
    return tmp_path / "dense.onnx"


def test_it_stands_in_for_onnx_runtime(path):
    expected = peer(str(path), {"x": X})
    for source in (path, str(path), path.read_bytes(), dense_model()):
        session = InferenceSession(source, None, providers=["CPUExecutionProvider"])
        assert [(each.name, each.shape, each.type) for each in session.get_inputs()] == [
            ("x", ["batch", 80], "tensor(float)")
        ]
        assert [each.name for each in session.get_outputs()] == ["softmax2", "relu1"]
        assert_allclose(session.run(None, {"x": X}), expected, atol=1e-5)
        assert_allclose(session.run(["relu1"], {"x": X.tolist()}), expected[1:], atol=1e-5)
    assert session.run([], {"x": X[:0]})[0].shape == (0, 100)
    assert_allclose(session.run(None, {"x": np.asfortranarray(X).astype(">f4")}), expected, atol=1e-5)


def test_the_backend(opencl):
    assert issubclass(backend, onnx.backend.base.Backend) and backend.is_compatible(dense_model())
    assert backend.supports_device("CUDA") and not backend.supports_device("TPU")
    assert_allclose(
        backend.run_model(dense_model(), [X], "CUDA").relu1, backend.prepare(dense_model()).run(X)[1], atol=1e-5
    )
    assert_array_equal(backend.run_node(onnx.helper.make_node("Relu", ["a"], ["b"]), [X])[0], np.maximum(X, 0))


def test_loading_a_model_does_not_import_all_of_onnx(path):
    script = """
        import sys, anylane.onnx
        anylane.onnx.InferenceSession(sys.argv[1])
        assert "onnx" not in sys.modules
        import onnx
        anylane.onnx.InferenceSession(onnx.load(sys.argv[1]))
    """
    python(script, path)


def test_new_shapes_are_bound_without_compiling_or_packing_again(caplog, monkeypatch):
    session = InferenceSession(dense_model())
    session.run(None, {"x": X})
    weights = session._model.constants["w0"]
    monkeypatch.setattr(weights, "_load", lambda: pytest.fail("the weights were packed again"))
    with caplog.at_level(logging.INFO, "anylane"):
        for batch in range(1, 40):
            assert_allclose(session.run(None, {"x": X[:1].repeat(batch, 0)})[0].sum(1), np.ones(batch), rtol=1e-5)
            session.run(None, {"x": X})
    assert not caplog.records
    gc.collect()
    assert "array" not in weights.derived  # Only the packed form is in memory.


def test_a_long_branching_chain_of_large_constants_folds():
    net = Net()
    constant = net.name_of(np.ones((100, 80), np.float32))
    for _ in range(400):
        constant = net.Max(net.Abs(constant), net.Neg(constant))
    session = InferenceSession(net.model(net.Add(net.input("x", [80]), constant)))
    assert_array_equal(session.run(None, {"x": X[0]})[0], np.tile(X[0] + 1, (100, 1)))


def test_threads_share_a_session():
    session, batches = InferenceSession(dense_model()), [X[:1].repeat(n, 0) * n for n in range(1, 25)] * 3
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(lambda x: session.run(None, {"x": x})[1], batches))
    for x, result in zip(batches, results):
        assert_array_equal(result, session.run(None, {"x": x})[1])


@pytest.mark.parametrize("target", ["cpu", "opencl"])
def test_shapes_that_depend_on_data(target, opencl):
    net = Net()
    boxes, scores = net.input("boxes", [1, None, 4]), net.input("scores", [1, 1, None])
    chosen = net.Gather(net.NonMaxSuppression(boxes, scores, [50], np.float32([0.3]), np.float32([0.5])), 2, axis=1)
    kept = net.Gather(net.Identity(boxes), chosen, axis=1)
    counted = net.Range(0, net.ReduceSum(net.Cast(net.Greater(scores, 0.5), to=7), keepdims=0), 1)
    model = net.model(kept, counted, net.Shape(chosen), net.name_of(np.float32([7])), scores)
    for output, kind in zip(model.graph.output[3:], (1, 1)):
        output.type.tensor_type.elem_type = kind
    session, rng = InferenceSession(model, target=target), np.random.default_rng(0)
    for count, top in ((30, 1), (30, 1), (9, 1), (30, 0.4)):
        feed = {"boxes": random_boxes(rng, 1, count), "scores": rng.random((1, 1, count), np.float32) * np.float32(top)}
        for got, expected in zip(session.run(None, feed), peer(model, feed), strict=True):
            assert_array_equal(got, expected, strict=True)
            got[...] = 0  # This must not reach the model.
    with pytest.raises(al.ValidationError, match=r"cannot be one graph.*NonMaxSuppression"):
        session.graph(feed)


def test_an_input_may_be_a_shape():
    net = Net()
    session = InferenceSession(net.model(net.Reshape(net.input("x", [2, 80]), net.input("shape", [2], "int64"))))
    for shape in ([4, 40], [16, 10], [4, 40], [-1, 5], [160, 1], [8, 20]):
        assert_array_equal(session.run(None, {"x": X, "shape": np.array(shape)})[0], X.reshape(shape))


def test_an_initializer_that_is_also_an_input_can_be_replaced():
    net = Net()
    model = net.model(net.Add(net.input("x", [2, 80]), np.float32([1])))
    model.graph.input.append(onnx.helper.make_tensor_value_info("w0", 1, [1]))
    session = InferenceSession(model)
    assert [each.name for each in session.get_inputs()] == ["x"]
    assert_array_equal(session.run(None, {"x": X})[0], X + 1)
    assert_array_equal(session.run(None, {"x": X, "w0": np.float32([5])})[0], X + 5)


def test_device_tensors_stay_on_the_device(opencl):
    result = InferenceSession(dense_model(), target="opencl").run(["relu1"], {"x": al.to_device(X)})[0]
    assert isinstance(result, al.DeviceTensor)
    assert_allclose(result.numpy(), peer(dense_model(), {"x": X})[1], atol=1e-5)


def test_the_debugger_works_on_a_model(tmp_path):
    session, feed = InferenceSession(small_unet()), {"x": np.ones((2, 3, 24, 32), np.float32)}
    assert al.debug.compare(session.graph(), feed, "cpu", "reference") is None
    debugger = al.debug.Debugger(session.graph(), feed)
    debugger.break_at("maxpool4")
    assert debugger.run().reason == "breakpoint" and debugger["relu3"].shape == (2, 16, 24, 32)
    debugger["relu3"] = np.full((2, 16, 24, 32), np.nan, np.float32)
    stop = debugger.run()
    assert (stop.reason, stop.node.name, stop.node.source) == ("nan", "maxpool4", "node 4 (MaxPool)")
    debugger.save("maxpool4", tmp_path / "node.npz")
    assert al.debug.replay(tmp_path / "node.npz").run().reason == "nan"


def test_a_graph_can_hold_a_model_twice():
    session, graph = InferenceSession(dense_model()), al.Graph()
    x = graph.input("x", X.shape, "float32")
    graph.output("sum", al.add(session(x)["relu1"], session(x=al.negative(x))["relu1"]))
    assert_allclose(graph.compile()(X)["sum"], sum(peer(dense_model(), {"x": x})[1] for x in (X, -X)), atol=1e-5)


def test_a_custom_node_runs_an_extension():
    @al.extend.operator
    class Stretch(al.extend.Declaration):
        def __init__(self, src: al.Spec, *, factor: float, mode: str):
            self.output, self.factor = src, factor if mode == "up" else 1 / factor

        def reference(self, src):
            return src * self.factor

    net = Net()
    y = net.Stretch(net.input("x", [2, 80]), domain="com.example", factor=3.0, mode="up")
    y = net.Bend(net.shift(y, domain="anylane", offsets=[0, 1]), domain="com.example")
    with pytest.raises(al.ValidationError, match=r"support: com\.example\.Bend$"):
        InferenceSession(net.model(y))
    session = InferenceSession(net.model(y), target="reference", operators={"com.example.Bend": al.relu})
    assert_array_equal(session.run(None, {"x": X})[0][:, 1:], np.maximum(3 * X[:, :-1], 0))
    with pytest.raises(al.TargetUnavailable, match=r"Stretch.* does not have a CPU kernel"):
        InferenceSession(net.model(y), target="cpu", operators={"com.example.Bend": al.relu})


def test_all_that_is_unsupported_is_listed_at_load():
    net = Net()
    x = net.Relu(net.Det(net.ImageDecoder(net.input("x", [None], "complex64"))), surprise=1)
    model = net.model(net.relu(net.Cast(x, to=11), domain="com.other"))
    listed = "Det, ImageDecoder, Relu with surprise, com.other.relu, the type complex64"
    with pytest.raises(al.ValidationError, match=f"support: {listed}$"):
        InferenceSession(model)
    assert not backend.is_compatible(model)
    for opset in (4, 999):
        net = Net(opset)
        with pytest.raises(al.ValidationError, match=f"Reshape of opset {opset}"):
            InferenceSession(net.model(net.Reshape(net.input("x", [1]))))


@pytest.mark.parametrize(
    ("feed", "message"),
    [
        ({"y": X}, r"inputs \['x'\]: \['x'\] missing; \['y'\] unknown"),
        ({"x": X[:, :5]}, r"input 'x': expected shape \['batch', 80\], got \[2, 5\]"),
        ({"x": X[0]}, r"input 'x': expected shape \['batch', 80\], got \[80\]"),
        ({"x": X.astype(float)}, "input 'x': expected float32, got float64"),
        ({"x": "text"}, "input 'x': expected an array of numbers"),
        ([X], "input_feed: expected a dictionary"),
        ({"x": np.broadcast_to(X[0], (2**29, 80))}, "input 'x'.* would take 160 GiB|at most"),
    ],
)
def test_a_wrong_input_is_named(feed, message, monkeypatch):
    monkeypatch.setattr("anylane._hardware.memory.limit", lambda: 2**34)
    with pytest.raises(al.ValidationError, match=message):
        InferenceSession(dense_model()).run(None, feed)


def test_a_wrong_output_is_named():
    with pytest.raises(al.ValidationError, match=r"output_names: expected .*'relu1'.*, got \['y'\]"):
        InferenceSession(dense_model()).run(["y"], {"x": X})


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda net, x: net.Expand(x, [2**20, 2**20, 2, 80]), r"\(Expand\).* at most 2\*\*36"),
        (lambda net, x: net.Tile(x, [2**14, 2**14]), r"\(Tile\).* would take 160 GiB"),
        (lambda net, x: net.ConstantOfShape([2**18, 2**17]), r"\(ConstantOfShape\).* would take 128 GiB"),
        (lambda net, x: net.Range(0, 2**34, 1), r"\(Range\).* would take"),
        (lambda net, x: net.Range(0, 5, 0), r"\(Range\).* with a step"),
        (lambda net, x: net.Resize(x, "", np.float32([1e9, 1e9])), r"\(Resize\).* from 0 to 16777216"),
        (lambda net, x: net.Gather(x, [0, 2]), r"\(Gather\).* expected indices from -2 to 1, got 2"),
        (lambda net, x: net.Reshape(x, [7, -1]), r"\(Reshape\).* the 160 elements"),
        (lambda net, x: net.Add(x, np.int64([1])), r"\(Add\).* expected float32, got int64"),
        (lambda net, x: net.Relu(x, x), r"\(Relu\): too many"),
        (lambda net, x: net.Concat(x), r"\(Concat\): missing .*'axis'"),
        (lambda net, x: net.Softmax(x, axis="last"), r"\(Softmax\): axis: expected"),
        (lambda net, x: net.Relu(x, outputs=2)[1], r"\(Relu\): expected at most 1 outputs"),
        (lambda net, x: net.Relu("elsewhere"), "reads 'elsewhere', which no node writes"),
        (lambda net, x: "nothing", "no node writes the model's output 'nothing'"),
    ],
)
def test_an_absurd_or_malformed_model_is_refused(make, message, monkeypatch):
    monkeypatch.setattr("anylane._hardware.memory.limit", lambda: 2**34)
    net = Net()
    with pytest.raises(al.ValidationError, match=message):
        InferenceSession(net.model(make(net, net.input("x", [2, 80]))))


@pytest.mark.parametrize(
    ("dims", "message"), [([2**20, 2**20], r"2\*\*36"), ([80, 101], "expected 32320 bytes"), ([-80, -100], "negative")]
)
def test_weights_must_be_what_they_claim(dims, message):
    model = dense_model()
    model.graph.initializer[0].dims[:] = dims
    for source in (model, model.SerializeToString()):
        with pytest.raises(al.ValidationError, match=f"the tensor 'w0'.*{message}"):
            InferenceSession(source)


def test_a_truncated_or_foreign_file_is_refused(path, tmp_path):
    whole = path.read_bytes()
    for data in (
        *(whole[:length] for length in (0, 1, 9, 200, len(whole) // 2, len(whole) - 1)),
        b"\x89PNG" * 99,
        bytes(10**6),
    ):
        path.write_bytes(data)
        with pytest.raises(al.ValidationError, match=r"dense\.onnx: it is cut short, or damaged, or not an ONNX model"):
            InferenceSession(path)
    for data, message in ((b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"), (b"\x14\0\0\0ORTM", r"\.ort")):
        with pytest.raises(al.ValidationError, match=message):
            InferenceSession(data)
    for source, message in ((tmp_path / "none.onnx", "No such file"), (tmp_path, "not a file"), (5, "expected a path")):
        with pytest.raises(al.ValidationError, match=message):
            InferenceSession(source)


def test_damage_anywhere_gives_an_error_or_a_result(monkeypatch, count=400):
    monkeypatch.setattr("anylane._hardware.memory.limit", lambda: 2**22)  # A damaged padding may be valid, and huge.
    net, rng, refused = Net(), np.random.default_rng(0), 0
    x = net.MaxPool(net.conv(net.input("x", [1, 2, 6, 6]), 2, 2, 3, 2), kernel_shape=[2, 2])
    x = net.Slice(net.Pad(net.Resize(x, "", np.float32([1, 1, 2, 2])), [0, 0, 1, 1] * 2, mode="edge"), [1], [5], [2])
    whole = net.model(net.Gather(net.Softmax(net.Reshape(net.Transpose(x), [4, -1])), [1, 0])).SerializeToString()
    for _ in range(count):
        data = bytearray(whole)
        data[rng.integers(len(data))] = rng.integers(256)
        try:
            InferenceSession(data, target="reference").run(None, {"x": np.ones((1, 2, 6, 6), np.float32)})
        except al.Error:
            refused += 1
    assert count / 4 < refused < count


def save_with_external_data(folder, location=None, **entries):
    folder.mkdir(exist_ok=True)
    onnx.save(dense_model(), folder / "model.onnx", save_as_external_data=True, location="weights.bin")
    model = onnx.load(folder / "model.onnx", load_external_data=False)
    for entry in model.graph.initializer[0].external_data:
        entry.value = str((entries | {"location": location or "weights.bin"}).get(entry.key, entry.value))
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


def test_external_weights_load_also_through_a_hub_caches_links(tmp_path):
    path = save_with_external_data(tmp_path / "blobs")
    (tmp_path / "snapshot").mkdir()
    for name in ("model.onnx", "weights.bin"):
        (tmp_path / "snapshot" / name).symlink_to(tmp_path / "blobs" / name)
    for each in (path, tmp_path / "snapshot" / "model.onnx"):
        assert_allclose(InferenceSession(each).run(None, {"x": X}), peer(dense_model(), {"x": X}), atol=1e-5)
    with pytest.raises(al.ValidationError, match="must be given as a path"):
        InferenceSession(path.read_bytes())


@pytest.mark.parametrize(
    "location", ["../model-other/private.bin", "{outside}", "link.bin", "a/../../model-other/private.bin"]
)
def test_external_data_outside_the_folder_is_refused(tmp_path, location):
    (outside := tmp_path / "model-other" / "private.bin").parent.mkdir()
    outside.write_bytes(bytes(32000))
    path = save_with_external_data(tmp_path / "model", location.format(outside=outside))
    (tmp_path / "model" / "link.bin").symlink_to(outside)
    with pytest.raises(al.ValidationError, match="expected external data inside the model's folder"):
        InferenceSession(path)


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"offset": 8}, "has 32000 bytes"),
        ({"offset": -8}, "has 32000 bytes"),
        ({"length": 8}, "expected 32000 bytes"),
        ({"location": "gone"}, "No such file"),
    ],
)
def test_wrong_external_data_is_refused(tmp_path, entries, message):
    with pytest.raises(al.ValidationError, match=message):
        InferenceSession(save_with_external_data(tmp_path, **entries))


@pytest.mark.parametrize("length", [0, 32000])
def test_an_external_length_of_zero_is_the_tensors_size(tmp_path, length):
    path = save_with_external_data(tmp_path, length=length)
    with (tmp_path / "weights.bin").open("ab") as file:
        file.write(bytes(100))
    assert_allclose(InferenceSession(path).run(None, {"x": X}), peer(str(path), {"x": X}), atol=1e-5)


@pytest.mark.parametrize("change", ["touch", "overwrite", "delete"])
@pytest.mark.parametrize("is_external", [False, True])
def test_a_session_depends_on_no_file(tmp_path, is_external, change):
    net = Net()
    table = net.Constant(value=onnx.numpy_helper.from_array(net.random(100, 100), "table"))
    model = net.model(net.MatMul(net.MatMul(net.input("x", [None, 80]), net.random(80, 100)), table))
    expected = peer(model, {"x": X})
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=is_external, convert_attribute=True)
    session = InferenceSession(tmp_path / "model.onnx")
    descriptors = Path("/proc/self/fd").glob("*")  # Windows shows an open file by refusing to delete it.
    assert not any(each.resolve().parent == tmp_path.resolve() for each in descriptors)
    for file in tmp_path.iterdir():
        status = file.stat()
        if change == "delete":
            file.unlink()
        elif change == "touch":
            os.utime(file, (1, 1))
        else:
            file.write_bytes(bytes(status.st_size))
            os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    for each in (session, pickle.loads(pickle.dumps(session))):
        assert_allclose(each.run(None, {"x": X}), expected, atol=1e-5)


def test_a_session_does_not_follow_later_changes_to_its_proto():
    model = dense_model()
    session = InferenceSession(model)
    model.graph.initializer[0].raw_data, model.graph.node[1].op_type = bytes(32000), "Neg"
    assert_allclose(pickle.loads(pickle.dumps(session)).run(None, {"x": X}), peer(dense_model(), {"x": X}), atol=1e-5)


def test_weights_are_held_once(tmp_path):
    net = Net()
    x = net.input("x", [1, 512])
    for _ in range(16):
        x = net.MatMul(x, net.random(512, 512))
    onnx.save(net.model(x), path := tmp_path / "model.onnx")
    InferenceSession(path, target="cpu")  # Compiling kernels takes memory too.
    tracemalloc.start()
    try:
        InferenceSession(path, target="cpu")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert 2**24 < peak < 1.25 * 2**24


@pytest.mark.parametrize(
    ("shape", "make", "is_released"),
    [
        ((70, 75), lambda net, x, w: net.MatMul(net.Reshape(x, [-1, 70]), w), True),
        ((75, 70), lambda net, x, w: net.Gemm(net.Reshape(x, [-1, 70]), w, transB=1), True),
        ((37, 10, 5, 3), lambda net, x, w: net.Conv(x, w, strides=[2, 1]), True),
        ((74, 5, 5, 3), lambda net, x, w: net.Conv(x, w, group=2, dilations=[1, 2]), True),
        ((490, 1, 3, 3), lambda net, x, w: net.Conv(net.Reshape(x, [1, 490, 2, 2]), w, group=490, pads=[1] * 4), True),
        ((10, 50, 3, 3), lambda net, x, w: net.ConvTranspose(x, w), True),
        ((10, 50, 3, 3), lambda net, x, w: net.ConvTranspose(x, w, strides=[2, 2]), False),
        ((32, 20, 3, 3), lambda net, x, w: net.Conv(net.Concat(x, x, axis=1), w), False),
    ],
)
def test_weights_come_back_from_their_packed_form(shape, make, is_released):
    net = Net()
    name = net.name_of(weights := net.random(*shape))
    session = InferenceSession(net.model(make(net, net.input("x", [1, 10, 14, 14]), name)), target="cpu")
    constant = session._model.constants[name]
    assert ("array" not in constant.derived) == is_released
    assert_array_equal(constant.array, weights, strict=True)
