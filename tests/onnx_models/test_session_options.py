"""Session and run options that could change a result are honoured or refused."""

import pickle

import numpy as np
import onnx
import onnxruntime
import pytest

import anylane as al
from anylane.onnx import InferenceSession, SessionOptions, backend
from support.networks import Net

FEED = {"x": np.float32([[1, 1]])}
REPLACEMENT = np.float32([5, 7])


def make_model():
    net = Net()
    model = net.model(net.Mul(net.input("x", ["batch", 2]), np.float32([2, 3])))
    model.graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    return model


def run(model, options):
    return InferenceSession(model, options, target="reference").run(None, FEED)[0].tolist()


@pytest.mark.parametrize("wrap", [np.asarray, onnxruntime.OrtValue.ortvalue_from_numpy])
def test_an_added_initializer_replaces_the_models(wrap):
    options = SessionOptions()
    options.add_initializer("w0", wrap(REPLACEMENT))
    session = InferenceSession(make_model(), options)
    for each in (session, pickle.loads(pickle.dumps(session))):
        assert each.run(None, FEED)[0].tolist() == [[5, 7]]
    assert backend.prepare(make_model(), sess_options=options).run(FEED)[0].tolist() == [[5, 7]]


def test_external_initializers_need_no_file():
    model, options = make_model(), SessionOptions()
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], "missing.bin")
    options.add_external_initializers(["w0"], [REPLACEMENT])
    assert run(model.SerializeToString(), options) == [[5, 7]]


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("w", REPLACEMENT, "no initializer called 'w'"),
        ("w0", REPLACEMENT[:1], r"'w0': expected float32 of shape \(2,\), got float32 of shape \(1,\)"),
        ("w0", np.int64([5, 7]), "'w0': expected float32 .* got int64"),
    ],
)
def test_an_initializer_that_does_not_fit_is_refused(name, value, message):
    options = SessionOptions()
    options.add_initializer(name, value)
    with pytest.raises(al.ValidationError, match=message):
        InferenceSession(make_model(), options)


@pytest.mark.parametrize(("by", "key"), [("name", "batch"), ("denotation", "DATA_BATCH")])
def test_a_dimension_can_be_fixed(by, key):
    options = SessionOptions()
    getattr(options, f"add_free_dimension_override_by_{by}")(key, 4)
    assert InferenceSession(make_model(), options, target="reference").get_inputs()[0].shape == [4, 2]


def test_tuning_is_accepted_and_other_settings_are_refused():
    options = SessionOptions()
    options.intra_op_num_threads = 2
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    assert run(make_model(), options) == [[2, 3]]
    with pytest.raises(al.ValidationError, match=r"set_denormal_as_zero' is not supported"):
        options.add_session_config_entry("session.set_denormal_as_zero", "1")
    with pytest.raises(al.ValidationError, match="optimized_model_filepath is not supported"):
        options.optimized_model_filepath = "optimised.onnx"


def test_onnx_runtimes_own_options_are_refused_where_they_could_hide_weights():
    options, net = onnxruntime.SessionOptions(), Net()
    assert run(make_model(), options) == [[2, 3]]
    options.add_initializer("w0", value := onnxruntime.OrtValue.ortvalue_from_numpy(REPLACEMENT))
    assert value.shape() == [2]
    with pytest.raises(al.ValidationError, match=r"on an anylane\.onnx\.SessionOptions"):
        InferenceSession(make_model(), options)
    assert run(net.model(net.Neg(net.input("x", [1, 2]))), options) == [[-1, -1]]
    with pytest.raises(al.ValidationError, match="sess_options: expected None or"):
        InferenceSession(make_model(), {"w0": REPLACEMENT})


def test_run_options():
    model, options = make_model(), onnxruntime.RunOptions()
    session = InferenceSession(model, target="reference")
    assert session.run(None, FEED, options)[0].tolist() == [[2, 3]]
    model.graph.input.append(onnx.helper.make_tensor_value_info("w0", 1, [2]))
    with pytest.raises(al.ValidationError, match="may hold an adapter"):
        InferenceSession(model, target="reference").run(None, FEED, options)
    options.terminate = True
    with pytest.raises(al.ValidationError, match="terminate is set"):
        session.run(None, FEED, options)
