"""Quantised models, and those in float16 and bfloat16."""

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_array_equal
from onnx import TensorProto, helper
from onnxruntime.quantization import QuantFormat, QuantType, quantize_dynamic

import anylane as al
import quantize_models
from anylane._graphs.graph import ir_of
from anylane._graphs.passes.dead_code import remove_dead_nodes
from anylane.onnx import InferenceSession
from support import networks
from support.networks import Net, peer

RNG = np.random.default_rng(0)


def operators_of(session, feed):
    graph = ir_of(session.graph(feed))
    return [node.declaration.name for node in remove_dead_nodes(graph.nodes, set(graph.outputs.values()))]


def distance(got, expected):
    return np.linalg.norm(np.float64(got) - expected) / np.linalg.norm(expected)


@pytest.mark.slow
def test_a_quantised_network_has_the_same_bits_on_every_target(target):
    if target not in (al.targets()[0], "sse2", "opencl"):
        pytest.skip("the portability matrix has the other variants")
    model, feed = networks.quantized_network(), networks.quantized_network_feed()
    expected = InferenceSession(model, target="reference").run(None, feed)
    for got, own in zip(InferenceSession(model).run(None, feed), expected):
        assert_array_equal(got, own)
        assert len(np.unique(own)) > 10


def test_fusing_leaves_no_float_layer_and_stays_near_the_unfused_model():
    model, feed = networks.quantized_network(), networks.quantized_network_feed()
    session, options = InferenceSession(model, target="reference"), onnxruntime.SessionOptions()
    assert not {"dequantize", "conv", "fully_connected", "softmax", "sigmoid"} & set(operators_of(session, feed))
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    unfused = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feed)
    for got, expected in zip(session.run(None, feed), unfused):
        assert np.abs(got.astype(int) - expected).max() <= 2


@pytest.mark.slow
@pytest.mark.parametrize("form", [QuantFormat.QDQ, QuantFormat.QOperator])
def test_onnx_runtimes_tool_gives_models_that_run_as_well_as_on_it(form, tmp_path):
    onnx.save(onnx.shape_inference.infer_shapes(networks.small_mobilenet()), source := tmp_path / "float.onnx")
    arrays = RNG.standard_normal((3, 1, 3, 96, 160), np.float32)
    settings = {"quant_format": form, "activation_type": QuantType.QUInt8, "per_channel": True, "reduce_range": True}
    quantize_models.quantize(source, path := tmp_path / "int8.onnx", arrays, **settings)
    session, feed = InferenceSession(path, target="reference"), {"x": arrays[0]}
    assert not {"conv", "fully_connected"} & set(operators_of(session, feed))
    (exact,), (theirs,), (ours,) = peer(source, feed), peer(path, feed), session.run(None, feed)
    assert distance(ours, exact) <= 1.25 * distance(theirs, exact) + 0.005


@pytest.mark.slow
def test_the_hubs_quantised_minilm_is_as_near_the_float_one_as_on_onnx_runtime():
    path, exact_path = (
        networks.from_hub("Xenova/all-MiniLM-L6-v2", f"onnx/model{end}.onnx") for end in ("_quantized", "")
    )
    session = InferenceSession(path)
    for length in (24, 57):
        tokens = RNG.integers(1000, 9000, (1, length))
        feed = {"input_ids": tokens, "attention_mask": np.ones_like(tokens), "token_type_ids": np.zeros_like(tokens)}
        (exact,) = peer(exact_path, feed)
        assert distance(session.run(None, feed)[0], exact) <= 1.15 * distance(peer(path, feed)[0], exact)
    assert operators_of(session, feed).count("quantized_gemm") == 36


def test_microsofts_dynamic_product_agrees_with_onnx_runtime():
    net, x = Net(), RNG.standard_normal((2, 5, 48), np.float32)
    arrays = RNG.integers(-63, 64, (48, 9), np.int8), RNG.random(9, np.float32), np.zeros(9, np.int8), net.random(9)
    model = net.model(net.DynamicQuantizeMatMul(net.input("x", x.shape), *arrays, domain="com.microsoft"))
    session = InferenceSession(model, target="reference")
    np.testing.assert_allclose(session.run(None, {"x": x})[0], peer(model, {"x": x})[0], rtol=1e-5, atol=1e-4)
    assert operators_of(session, {"x": x}) == ["dynamic_quantize", "multiply", "quantized_gemm"]


@pytest.mark.parametrize(("kind", "k"), [(TensorProto.INT4, 64), (TensorProto.UINT4, 64), (TensorProto.INT4, 45)])
def test_blocked_4_bit_weights(kind, k):
    net, x = Net(opset=21), RNG.standard_normal((3, k), np.float32)
    weights, scales = RNG.integers(0, 16, (k, 7)) - 8 * (kind == TensorProto.INT4), RNG.random((2, 7), np.float32)
    net.weights.append(helper.make_tensor("q", kind, weights.shape, weights.ravel().tolist()))
    y = net.MatMul(net.input("x", x.shape), net.DequantizeLinear("q", scales, axis=0, block_size=32))
    session = InferenceSession(net.model(y), target="reference")
    np.testing.assert_allclose(
        session.run(None, {"x": x})[0], x @ (weights * scales.repeat(32, 0)[:k]), rtol=1e-4, atol=1e-4
    )
    assert operators_of(session, {"x": x}) == ["block_quantized_gemm" if k == 64 else "fully_connected"]
    with pytest.raises(al.ValidationError, match=r"the type u?int4"):
        InferenceSession(net.model(net.Cast("q", to=TensorProto.FLOAT)))


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_a_model_in_halves_is_near_the_float_one(target, dtype):
    if target not in (al.targets()[0], "opencl", "reference"):
        pytest.skip("only the conversions differ between variants")
    half = al.Spec((), dtype).dtype
    for model, shape in ((networks.small_mobilenet(), (1, 3, 96, 160)), (networks.small_vit(), (1, 3, 32, 32))):
        x = RNG.standard_normal(shape, np.float32).astype(half)
        (exact,) = peer(model, {"x": x.astype(np.float32)})
        bound = 0.004 if dtype == "float16" else 0.03
        assert distance(InferenceSession(model, precision=dtype).run(None, {"x": np.float32(x)})[0], exact) < bound
        for tensor in (each for each in model.graph.initializer if each.data_type == TensorProto.FLOAT):
            tensor.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(tensor).astype(half), tensor.name))
        model.graph.input[0].type.tensor_type.elem_type = helper.np_dtype_to_tensor_dtype(half)
        (got,) = InferenceSession(model).run(None, {"x": x})
        assert got.dtype == half and distance(got.astype(np.float32), exact) < bound


def test_a_cast_to_float16_rounds_and_the_nodes_after_it_do_not():
    net = Net()
    x = net.Cast(net.input("x", [2]), to=TensorProto.FLOAT16)
    y = net.Sub(net.Add(x, np.float16(2048)), np.float16(2048))
    (got,) = InferenceSession(net.model(y), target="reference").run(None, {"x": np.float32([0.25, 4097])})
    assert got.dtype == np.float16 and got.tolist() == [0.25, 4096]


@pytest.mark.parametrize("per_channel", [False, True])
def test_what_dynamic_quantisation_makes_of_lstm_embeddings_and_attention(per_channel, tmp_path):
    net, tokens = Net(), RNG.integers(0, 50, (2, 6), np.int32)
    tables = net.random(50, 16), net.random(6, 16), net.random(2, 16), 1 + net.random(16), net.random(16)
    names = net.input("tokens", tokens.shape, "int32"), net.input("segments", tokens.shape, "int32")
    x, _ = net.EmbedLayerNormalization(*names, *tables, outputs=2, domain="com.microsoft")
    x = net.Attention(x, net.random(16, 48), net.random(48), num_heads=2, domain="com.microsoft")
    y = net.LSTM(
        x, net.random(2, 32, 16), net.random(2, 32, 8), net.random(2, 64), hidden_size=8, direction="bidirectional"
    )
    model, feed = net.model(y), {"tokens": tokens, "segments": tokens % 2}
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info(y, TensorProto.FLOAT, [2, 2, 6, 8]))
    model.graph.value_info.append(helper.make_tensor_value_info(x, TensorProto.FLOAT, [2, 6, 16]))
    settings = {
        "per_channel": per_channel,
        "reduce_range": True,
        "extra_options": {"DefaultTensorType": TensorProto.FLOAT},
    }
    onnx.save(model, source := tmp_path / "float.onnx")
    quantize_dynamic(source, path := tmp_path / "int8.onnx", **settings)
    kinds = {node.op_type for node in onnx.load(path).graph.node}
    assert {"QEmbedLayerNormalization", "QAttention", "DynamicQuantizeLSTM"} <= kinds
    (exact,), (ours,) = peer(source, feed), InferenceSession(path, target="reference").run(None, feed)
    assert distance(ours, exact) <= 1.25 * distance(peer(path, feed)[0], exact)
