"""Recurrent layers agree with ONNX Runtime's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import anylane as al
from anylane._operators.nn import _recurrent_steps
from support.networks import Net, peer


@pytest.mark.parametrize(
    ("cell", "gates", "reset_after"), [("lstm", 4, 0), ("gru", 3, 0), ("gru", 3, 1), ("rnn", 1, 0)]
)
def test_against_onnx_runtime(cell, gates, reset_after):
    net, lengths = Net(), np.int32([6, 2, 4])
    x, state = net.random(6, 3, 5) * 4, net.random(2 if cell == "lstm" else 1, 2, 3, 7)
    arrays = net.random(2, gates * 7, 5) * 4, net.random(2, gates * 7, 7) * 4, net.random(2, 2 * gates * 7)
    peepholes = [net.random(2, 21)] if cell == "lstm" else []
    options = {"direction": "bidirectional", "clip": 0.8}
    attributes = options | ({"linear_before_reset": 1} if reset_after else {})
    inputs = net.input("x", x.shape), *arrays, lengths, *state, *peepholes
    names = getattr(net, cell.upper())(*inputs, outputs=1 + len(state), hidden_size=7, **attributes)
    expected, *expected_state = peer(net.model(*names), {"x": x})
    options |= {"cell": cell, "lengths": lengths, "peepholes": next(iter(peepholes), None), "reset_after": reset_after}
    outputs, final_state = al.recurrent(x, *arrays, state, **options, target="reference")
    assert_allclose(outputs, expected, atol=1e-5)
    assert_allclose(final_state, expected_state, atol=1e-5)


def test_a_long_sequence_is_taken_in_parts(target, monkeypatch):
    net = Net()
    weights = net.random(2, 20, 3), net.random(2, 20, 5)
    inputs = [net.random(steps, 2, 3) for steps in (9, 14, 11)]
    expected = [al.recurrent(x, *weights, direction="bidirectional")[0] for x in inputs]
    monkeypatch.setattr(_recurrent_steps, "_PRODUCTS_PER_CALL", 400)
    al.recurrent.clear_programs()
    for x, whole in zip(inputs, expected):
        assert_array_equal(al.recurrent(x, *weights, direction="bidirectional")[0], whole)
    al.recurrent.clear_programs()
