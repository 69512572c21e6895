"""Attention in each of its spellings, ONNX Runtime's transformer nodes, and decoding with a key-value cache."""

from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose

from anylane._core.specializations import Specializations
from anylane.onnx import InferenceSession, _executor
from support.machine import require_target
from support.networks import Net, peer

MS = {"domain": "com.microsoft"}
LOWEST = np.finfo(np.float32).min
RNG = np.random.default_rng(0)


def normal(*shape):
    return RNG.standard_normal(shape, np.float32)


def check(model, feed, target="reference", session=None):
    session = session or InferenceSession(model, target=target)
    results = session.run(None, feed)
    for got, expected in zip(results, peer(model, feed), strict=True):
        assert_allclose(got, expected, atol=2e-5, rtol=1e-4, strict=True)
    return results


def feeding(net, **arrays):
    """Declares inputs like these arrays, and returns them as the feed."""
    for name, array in arrays.items():
        net.input(name, array.shape, array.dtype)
    return arrays


def scaled_and_selected(net, transposed_key):
    scores = net.Div(net.MatMul("q", transposed_key), 3.0)
    return net.Softmax(net.Add(net.Where(np.tri(7, dtype=bool), scores, LOWEST), normal(2, 1, 1, 7)))


def as_pytorch_exports(net, transposed_key):
    mask = np.where(np.tri(7, k=-1), 0, -np.inf).astype(np.float32)  # The first query sees no key.
    weights = net.Softmax(net.Add(mask, net.MatMul(net.Mul("q", 0.6), net.Mul(transposed_key, 0.6))))
    return net.Where(net.IsNaN(weights), 0.0, weights)


def selecting_a_moderate_number(net, transposed_key):
    return net.Softmax(net.Where(np.tri(7, dtype=bool), net.MatMul("q", transposed_key), -2.0))


def over_the_queries(net, transposed_key):
    return net.Softmax(net.MatMul("q", transposed_key), axis=2)


@pytest.mark.parametrize(
    ("make_weights", "is_fused"),
    [
        (scaled_and_selected, True),
        (as_pytorch_exports, True),
        (selecting_a_moderate_number, False),
        (over_the_queries, False),
    ],
)
def test_spelt_out_attention_is_fused_only_where_that_is_the_same(make_weights, is_fused):
    net = Net()
    feed = feeding(net, q=normal(2, 4, 7, 8), k=normal(2, 2, 7, 8), v=normal(2, 2, 7, 8))
    key, value = (net.Reshape(net.Expand(net.Unsqueeze(each, [2]), [2, 2, 2, 7, 8]), [2, 4, 7, 8]) for each in "kv")
    weights = make_weights(net, net.Transpose(key, perm=[0, 1, 3, 2]))
    result = net.MatMul(weights, value)
    for outputs, expected in (([result], is_fused), ([result, weights], False)):
        session = InferenceSession(model := net.model(*outputs), target="reference")
        check(model, feed, session=session)
        operators = {layer.operator for layer in session.profile(feed)}
        assert (
            ("attention" in operators) == expected == ("softmax" not in operators) == ("broadcast_to" not in operators)
        )


def rotary_tables(positions, pairs):
    angles = np.outer(np.arange(positions), 0.5 ** np.arange(pairs)).astype(np.float32)
    return np.cos(angles), np.sin(angles)


def small_llama():
    """A decoder of one layer, as ONNX Runtime's model builder writes it."""
    net = Net()
    tokens, mask = net.input("tokens", [1, "new"], "int64"), net.input("mask", [1, "total"], "int64")
    past = [net.input(name, [1, 2, "past", 16]) for name in ("key", "value")]
    last = net.Cast(net.Sub(net.ReduceSum(mask, [1]), 1), to=6)
    total = net.Cast(net.Gather(net.Shape(mask), 1), to=6)
    x = net.Gather(normal(50, 64), tokens)
    packed = net.MatMul(net.SimplifiedLayerNormalization(x, normal(64)), net.random(64, 128))
    options = {"num_heads": 4, "kv_num_heads": 2, "do_rotary": 1, "local_window_size": 20, "softcap": 0.0}
    y, *present = net.GroupQueryAttention(
        packed, "", "", *past, last, total, *rotary_tables(99, 8), outputs=3, **options, **MS
    )
    y = net.SkipSimplifiedLayerNormalization(y, x, normal(64), **MS)
    return net.model(net.MatMul(y, net.random(64, 50)), *present)


@pytest.mark.parametrize("target", ["cpu", "opencl"])
def test_decoding_plans_nothing_for_each_token(target):
    if target == "opencl":
        require_target(target)
    session = InferenceSession(model := small_llama(), target=target)
    tokens, key = np.array([[3, 1, 4, 1, 5]]), np.zeros((1, 2, 0, 16), np.float32)
    value, plans = key, []
    with (
        mock.patch.object(_executor, "_import", wraps=_executor._import) as imports,
        mock.patch.object(Specializations, "add", autospec=True, side_effect=Specializations.add) as traces,
    ):
        for total in range(5, 35):
            feed = {"tokens": tokens, "mask": np.ones((1, total), np.int64), "key": key, "value": value}
            logits, key, value = check(model, feed, session=session)
            tokens = logits[:, -1:].argmax(2)
            plans.append(imports.call_count + traces.call_count)
    assert plans[-1] <= 8 and (target == "opencl" or plans[2] == plans[-1])  # OpenCL has a few classes of size.


@pytest.mark.parametrize(("count", "past", "lengths"), [(5, 0, [5, 5]), (1, 9, [4, 7])], ids=["prompt", "fixed cache"])
def test_grouped_query_attention(count, past, lengths):
    net, lengths = Net(), np.int32(lengths)
    is_cached = (np.arange(past) < lengths[:, None] - count)[:, None, :, None]
    feed = feeding(net, q=normal(2, count, 64), k=normal(2, count, 32), v=normal(2, count, 32))
    feed |= feeding(net, pk=normal(2, 2, past, 16) * is_cached, pv=normal(2, 2, past, 16) * is_cached, last=lengths - 1)
    options = {"num_heads": 4, "kv_num_heads": 2, "do_rotary": 1, "rotary_interleaved": 1, "scale": 0.4}
    check(
        net.model(*net.GroupQueryAttention(*feed, lengths.max(), *rotary_tables(9, 8), outputs=3, **options, **MS)),
        feed,
    )


MASKS = {"lengths": np.int32([7, 3]), "flags": np.int32(np.arange(7) > [[0], [2]]), "square": np.int32([np.tri(7)] * 2)}


@pytest.mark.parametrize("kind", MASKS)
def test_the_attention_nodes_of_optimised_encoders(kind):
    net = Net()
    feed = feeding(net, x=normal(2, 7, 12), mask=MASKS[kind])
    options = {"num_heads": 3, **MS}
    fused = net.Attention("x", net.random(12, 30), normal(30), "mask", qkv_hidden_sizes=[12, 12, 6], **options)
    apart = net.MultiHeadAttention("x", normal(2, 7, 12), "x", normal(36), "mask", normal(1, 3, 7, 7), **options)
    check(net.model(fused, apart), feed)


def test_the_attention_nodes_with_a_past():
    net = Net()
    feed, options = feeding(net, x=normal(2, 3, 12)), {"num_heads": 3, "unidirectional": 1, **MS}
    fused = net.Attention("x", net.random(12, 36), normal(36), "", normal(2, 2, 3, 4, 4), outputs=2, **options)
    apart = net.MultiHeadAttention("x", "x", "x", "", "", "", *normal(2, 2, 3, 4, 4), outputs=3, **options)
    check(net.model(*fused, *apart), feed)


def test_the_other_nodes_of_optimised_transformers():
    net = Net()
    feed = feeding(net, ids=np.int32([[1, 4, 2], [3, 0, 0]]), mask=np.int32([[1, 1, 1], [1, 0, 0]]))
    tables = normal(5, 16), normal(9, 16), normal(2, 16)
    x, lengths = net.EmbedLayerNormalization("ids", "mask", *tables, *normal(2, 16), "mask", outputs=2, **MS)
    y, _, _, total = net.SkipLayerNormalization(x, normal(2, 3, 16), *normal(3, 16), outputs=4, **MS)
    activations = net.BiasGelu(y, normal(16), **MS), net.FastGelu(y, normal(16), **MS), net.QuickGelu(y, **MS)
    rotated = [
        net.RotaryEmbedding(net.Gelu(y, **MS), positions, *rotary_tables(9, 4), interleaved=flag, **MS)
        for flag, positions in enumerate(([2], [[0, 5, 1], [8, 2, 2]]))
    ]
    check(net.model(lengths, total, *activations, *rotated, net.FusedMatMul(x, y, transB=1, alpha=0.3, **MS)), feed)


def small_voice():
    """Has what Silero VAD, Piper and Kokoro have: an LSTM with a state, predicted durations, and a spectrogram."""
    net = Net()
    x, state = net.input("x", ["length", 1, 6]), [net.input(name, [2, 1, 8]) for name in "hc"]
    weights = net.random(2, 32, 6) * 4, net.random(2, 32, 8) * 4, net.random(2, 64)
    y, *state = net.LSTM(x, *weights, "", *state, outputs=3, hidden_size=8, direction="bidirectional")
    y = net.Reshape(y, [-1, 16])
    ends = net.CumSum(net.Cast(net.Add(net.Mul(net.Abs(net.Gather(x, 0, axis=2)), 2.0), 1.0), to=7), 0)
    frames = net.Range(0, net.ReduceMax(ends, keepdims=0), 1)
    samples = net.Reshape(net.Gather(y, net.ReduceSum(net.Cast(net.LessOrEqual(ends, frames), to=7), [0])), [1, -1, 1])
    loud = net.Transpose(net.NonZero(net.Greater(samples, 0.1)))
    samples = net.ScatterND(samples, loud, net.Atan(net.GatherND(samples, loud)))
    return net.model(net.STFT(samples, 5, np.hanning(20).astype(np.float32), 20), *state)


@pytest.mark.parametrize("target", ["cpu", "opencl"])
def test_a_small_voice_streams_with_its_state(target):
    if target == "opencl":
        require_target(target)
    session, (h, c) = InferenceSession(model := small_voice(), target=target), np.zeros((2, 2, 1, 8), np.float32)
    for length in (5, 9, 4, 12):
        _, h, c = check(model, {"x": normal(length, 1, 6), "h": h, "c": c}, session=session)
