"""The rest of ONNX Runtime's Python interface, as libraries use it."""

import pickle
from unittest import mock

import numpy as np
import onnx
import onnxruntime
import pytest

import anylane as al
import anylane.onnx as ort
from anylane._runtimes.cpu import builder
from anylane.onnx import _providers
from anylane.onnx.capi import onnxruntime_pybind11_state as errors
from support.networks import Net

X = np.float32([[1, -2]])


def make_model():
    net = Net()
    model = net.model(net.Neg(net.input("x", ["batch", 2])), net.Abs("x"))
    model.producer_name, model.model_version = "a test", 3
    onnx.helper.set_model_props(model, {"character": "a\nb"})
    return model


def test_names_and_metadata_are_onnx_runtimes():
    assert set(ort.__all__) - set(dir(onnxruntime)) == {"backend"} - set(dir(onnxruntime))
    for enum in (ort.GraphOptimizationLevel, ort.ExecutionMode, ort.ExecutionOrder):
        theirs = getattr(onnxruntime, enum.__name__).__members__
        assert all(enum[name] == int(value) for name, value in theirs.items())
    data = make_model().SerializeToString()
    ours, theirs = (each.InferenceSession(path_or_bytes=data).get_modelmeta() for each in (ort, onnxruntime))
    assert vars(ours) == {name: getattr(theirs, name) for name in vars(ours)} and ours.custom_metadata_map


def test_each_session_has_its_own_threads():
    def threads_used(session):
        with mock.patch.object(
            builder, "get_num_threads", side_effect=lambda: counts.append(al.get_num_threads()) or 1
        ):
            counts = []
            session.run(None, {"x": X})
        return set(counts)

    al.set_num_threads(2)
    options = ort.SessionOptions()
    options.intra_op_num_threads = 3
    own, plain = ort.InferenceSession(make_model(), options), ort.InferenceSession(make_model())
    assert [threads_used(each) for each in (own, pickle.loads(pickle.dumps(own)), plain)] == [{3}, {3}, {2}]
    assert al.get_num_threads() == 2 and own.get_session_options() is options


def test_without_a_gpu_its_provider_is_passed_over(monkeypatch):
    monkeypatch.setattr(_providers, "_gpu_numbers", list)
    assert (ort.get_available_providers(), ort.get_device()) == (["CPUExecutionProvider"], "CPU")
    with pytest.warns(UserWarning, match="CUDAExecutionProvider is passed over, since OpenCL has no GPU"):
        session = ort.InferenceSession(make_model(), providers=[("CUDAExecutionProvider", {}), "CPUExecutionProvider"])
    assert session.get_providers() == ["CPUExecutionProvider"]
    with pytest.raises(al.ValidationError, match="providers: expected a list"):
        ort.InferenceSession(make_model(), providers="CPUExecutionProvider")


@pytest.fixture
def gpu(opencl, monkeypatch):
    """Has the first OpenCL device count as a GPU, whatever it is."""
    monkeypatch.setattr(_providers, "_gpu_numbers", lambda: [0])
    monkeypatch.setattr("anylane._runtimes.targets.requested", lambda: None)


def test_a_gpu_provider_means_opencl(gpu):
    assert ort.get_available_providers()[0] == "OpenCLExecutionProvider" and ort.get_device() == "GPU"
    session = ort.InferenceSession(make_model(), None, ["CUDAExecutionProvider"], [{"device_id": "0"}])
    assert session.get_providers() == ["OpenCLExecutionProvider"]
    assert {kernel for layer in session.profile({"x": X}) for kernel in layer.kernels} == {"elementwise"}
    session.set_providers(["CPUExecutionProvider"])
    assert session.get_providers() == ["CPUExecutionProvider"] and session.run(None, {"x": X})[0].tolist() == [[-1, 2]]
    chosen = ort.InferenceSession(make_model(), providers=["CUDAExecutionProvider"], target="cpu")
    assert chosen.get_providers() == ["CPUExecutionProvider"]


@pytest.mark.parametrize("library", [ort, onnxruntime])
def test_binding_on_the_host(library):
    session = library.InferenceSession(make_model().SerializeToString())
    binding, x, out = session.io_binding(), X.copy(), np.zeros_like(X)
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_output("abs1")
    binding.bind_output("neg0", "cpu", 0, np.float32, out.shape, out.ctypes.data)
    session.run_with_iobinding(binding)
    assert [each.tolist() for each in (*binding.copy_outputs_to_cpu(), out)] == [[[1, 2]], [[-1, 2]], [[-1, 2]]]
    value = library.OrtValue.ortvalue_from_numpy(x)
    value.update_inplace(3 * X)
    (result,) = session.run_with_ort_values(["neg0"], {"x": value})
    assert (result.numpy().tolist(), result.shape(), result.data_type()) == ([[-3, 6]], [1, 2], "tensor(float)")


def test_binding_on_a_device(gpu):
    session = ort.InferenceSession(make_model(), providers=["CUDAExecutionProvider"])
    x, out = (
        ort.OrtValue.ortvalue_from_numpy(X, "cuda", 0),
        ort.OrtValue.ortvalue_from_shape_and_type([1, 2], 1, "cuda"),
    )
    binding = session.io_binding()
    binding.bind_input("x", x.device_name(), 0, np.float32, x.shape(), x.data_ptr())
    binding.bind_ortvalue_output("neg0", out)
    binding.bind_output("abs1", "cuda")
    session.run_with_iobinding(binding)
    assert out.numpy().tolist() == [[-1, 2]] and binding.get_outputs()[1].device_name() == "opencl"
    with pytest.raises(errors.InvalidArgument, match="cannot use another library's memory"):
        binding.bind_input("x", "cuda", 0, np.float32, [1, 2], 4096)
    binding.bind_cpu_input("x", np.tile(X, (2, 1)))
    with pytest.raises(errors.InvalidArgument, match=r"output 'neg0': expected float32 of shape \(1, 2\)"):
        session.run_with_iobinding(binding)


def test_errors_have_onnx_runtimes_kinds(tmp_path):
    net = Net()
    x = net.input("x", [None, 2])
    unsupported, reshaping = net.model(net.Det(x)), Net()
    reshaping = reshaping.model(reshaping.Reshape(reshaping.input("x", [None, 2]), [3]))
    for kind, model, feed in (
        (errors.NoSuchFile, tmp_path / "none.onnx", X),
        (errors.InvalidProtobuf, b"text", X),
        (errors.NotImplemented, unsupported, X),
        (errors.InvalidGraph, Net().model("nothing"), X),
        (errors.InvalidArgument, make_model(), X[0]),
        (errors.Fail, reshaping, X),
    ):
        with pytest.raises(kind) as raised:
            ort.InferenceSession(model).run(None, {"x": feed})
        assert isinstance(raised.value, al.ValidationError) and type(pickle.loads(pickle.dumps(raised.value))) is kind


def test_options_that_could_matter_are_refused():
    options = ort.SessionOptions()
    options.enable_profiling = False
    with pytest.raises(al.ValidationError, match="enable_profiling is not supported"):
        options.enable_profiling = True
    (run_options := ort.RunOptions()).add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
    with pytest.raises(al.ValidationError, match="the entry 'other' is not supported"):
        run_options.add_run_config_entry("other", "1")
