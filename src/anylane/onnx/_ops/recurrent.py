"""Handlers for ONNX's recurrent layers."""

from collections.abc import Sequence
from typing import Any

import anylane as al

from ..._core import checks
from ..._core.checks import BadArgument
from ..._graphs.ir import Value
from .._importer import ImportContext, optional_inputs
from .._nodes import Handler, Handlers

_ACTIVATIONS = {"sigmoid": "sigmoid", "tanh": "tanh", "relu": "relu", "hardsigmoid": "hard_sigmoid"}
_ACTIVATION_COUNTS = {"lstm": 3, "gru": 2, "rnn": 1}
_HARD_SIGMOID = {"activation_alpha": 0.2, "activation_beta": 0.5}

HANDLERS: Handlers = Handlers()


def _check_activations(cell: str, names: Sequence[str], **parameters: Sequence[float]) -> list[str]:
    """Returns the activations of one direction, which the other must share."""
    chosen = [_ACTIVATIONS[checks.choice("activations", name.lower(), _ACTIVATIONS)] for name in names]
    count = _ACTIVATION_COUNTS[cell]
    if chosen[count:] not in ([], chosen[:count]):
        raise BadArgument("activations", "the same ones in both directions", checks.short_repr(names))
    for name, values in parameters.items():
        if any(abs(value - _HARD_SIGMOID[name]) > 1e-7 for value in values[: chosen.count("hard_sigmoid")]):
            raise BadArgument(name, f"{_HARD_SIGMOID[name]} for HardSigmoid", checks.short_repr(values))
    return chosen[:count]


def _recurrent_layer(cell: Any) -> Handler:
    def handle(
        ctx: ImportContext,
        x: Value,
        weights: Value,
        recurrent_weights: Value,
        *inputs: Value | None,
        hidden_size: int | None = None,
        direction: Any = "forward",
        layout: int = 0,
        activations: Sequence[str] = (),
        activation_alpha: Sequence[float] = (),
        activation_beta: Sequence[float] = (),
        clip: float | None = None,
        linear_before_reset: int = 0,
    ) -> Any:
        def time_or_direction_first(value: Value) -> Any:
            return ctx.op(al.transpose, value, (1, 0, 2)) if layout else value

        bias, lengths, hidden, cells, peepholes = optional_inputs(inputs, 5)
        parts = [hidden, cells] if cell == "lstm" else [hidden]
        state = None
        if given := [each for each in parts if each is not None]:
            zeros = ctx.op(al.fill, given[0].shape, given[0].dtype.name, 0)
            initial = [time_or_direction_first(zeros if each is None else each) for each in parts]
            state = ctx.op(al.concatenate, [ctx.reshape(each, (1, *each.shape)) for each in initial])
        names = _check_activations(
            cell, activations, activation_alpha=activation_alpha, activation_beta=activation_beta
        )
        options = {"cell": cell, "direction": direction, "activations": names or None, "clip": clip}
        options |= {"lengths": lengths, "peepholes": peepholes, "reset_after": bool(linear_before_reset)}
        outputs, state = ctx.op(
            al.recurrent, time_or_direction_first(x), weights, recurrent_weights, bias, state, **options
        )
        finals = [ctx.op(al.strided_slice, state, [index], [index + 1]) for index in range(len(parts))]
        finals = [time_or_direction_first(ctx.reshape(each, state.shape[1:])) for each in finals]
        return [ctx.op(al.transpose, outputs, (2, 0, 1, 3)) if layout else outputs, *finals]

    return handle


for _name in ("LSTM", "GRU", "RNN"):
    HANDLERS.register(_name, only={"input_forget": (0,)})(_recurrent_layer(_name.lower()))
