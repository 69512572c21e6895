"""Recurrent layers: LSTM, GRU and the plain RNN."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, get_args

import numpy as np

from ..._core import checks
from ..._core.checks import BadArgument, short_repr
from ..._core.declaration import Example, ExtraExample
from ..._core.operator import Operator
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.nn import recurrent as cpu
from ..common.composite import call_operator, constant_table
from ..common.example_data import random_tensor
from ..common.layout import LayoutAgnostic, ensure_layout, output_in_layout, reshape_or_copy
from ..common.strided_copy import copy
from ..elementwise.math import ULP
from ..elementwise.select import fill_with
from ..tensors.gather import check_indices, lower_index_check
from ._recurrent_steps import lower_steps
from .conv import fully_connected

Cell = Literal["lstm", "gru", "rnn"]
Direction = Literal["forward", "reverse", "bidirectional"]
CellActivation = Literal["sigmoid", "tanh", "relu", "hard_sigmoid"]  # in the order of the kernels' numbers for them

_MAX_HIDDEN = 2**14
_DEFAULT_ACTIVATIONS = {"lstm": ("sigmoid", "tanh", "tanh"), "gru": ("sigmoid", "tanh"), "rnn": ("tanh",)}
_FUNCTIONS: dict[int, Callable[[np.ndarray], np.ndarray]] = {
    cpu.SIGMOID: lambda x: 1 / (1 + np.exp(-x)),
    cpu.TANH: np.tanh,
    cpu.RELU: lambda x: np.maximum(x, 0),
    cpu.HARD_SIGMOID: lambda x: np.clip(0.2 * x + 0.5, 0, 1),
}


def _check_activations(cell: str, activations: Any) -> list[int]:
    """Returns the kernels' numbers for the activations of the gates, the candidate and the output."""
    defaults = _DEFAULT_ACTIVATIONS[cell]
    names = defaults if activations is None else activations
    if not isinstance(names, list | tuple) or len(names) != len(defaults):
        raise BadArgument("activations", f"{len(defaults)} names", short_repr(activations))
    choices = get_args(CellActivation)
    numbers = [choices.index(checks.choice("activations", name, choices)) for name in names]
    return (numbers * 3)[:3]


class Recurrent(LayoutAgnostic):
    """An LSTM, a GRU or a plain recurrent layer, as ONNX defines them, in float32: `(outputs, state)`.

    There are T steps, B sequences, D directions, H hidden units and G gates. An LSTM's gates are the input, output and
    forget gates and the candidate. A GRU's are the update and reset gates and the candidate.

    src: `(T, B, I)`. The outputs are `(T, D, B, H)`.
    weights, recurrent_weights: `(D, G * H, I)` and `(D, G * H, H)`. Constant ones are packed once.
    bias: `(D, 2 * G * H)`: for the product with the input, and then for that with the hidden state.
    state: `(1, D, B, H)`, or `(2, D, B, H)` with an LSTM's cells. By default it starts as zeros.
    lengths: of each sequence, as int32 or int64. Beyond it the outputs are 0, and the state stays.
    peepholes: `(D, 3 * H)`, for an LSTM's gates.
    activations: of the gates, the candidate, and an LSTM's cells, as far as the cell has those. By default the gates
        take "sigmoid" and the others "tanh". "hard_sigmoid" has a slope of 0.2.
    clip: a bound on the argument of each gate and candidate.
    reset_after: whether a GRU's reset gate applies after the recurrent product, as in PyTorch, or before it.

    >>> ones = np.ones((1, 1, 1), np.float32)
    >>> recurrent(np.ones((3, 1, 1), np.float32), ones, ones, cell="rnn", activations=["relu"])[0].ravel()
    array([1., 2., 3.], dtype=float32)
    """

    name = "recurrent"
    results = ("outputs", "state")

    def __init__(
        self,
        src: Spec,
        weights: Spec,
        recurrent_weights: Spec,
        bias: Spec | None = None,
        state: Spec | None = None,
        *,
        lengths: Spec | None = None,
        peepholes: Spec | None = None,
        cell: Cell = "lstm",
        direction: Direction = "forward",
        activations: Sequence[CellActivation] | None = None,
        clip: float | None = None,
        reset_after: bool = False,
    ) -> None:
        self.cell = checks.choice("cell", cell, get_args(Cell))
        order = checks.choice("direction", direction, get_args(Direction))
        gates, directions = cpu.GATES[self.cell], 2 if order == "bidirectional" else 1
        checks.tensor("src", src, "(T, B, I)", None, None, None)
        checks.tensor("recurrent_weights", recurrent_weights, f"({directions}, {gates} * H, H)", directions, None, None)
        (steps, batch, inputs), (_, columns, hidden) = src.shape, recurrent_weights.shape
        if not 0 < hidden <= _MAX_HIDDEN or columns != gates * hidden:
            expected = f"shape ({directions}, {gates} * H, H), with an H of 1 to 2**14"
            raise BadArgument("recurrent_weights", expected, f"shape {recurrent_weights.shape}")
        state_shape = (2 if self.cell == "lstm" else 1, directions, batch, hidden)
        for name, spec, shape in (
            ("weights", weights, (directions, columns, inputs)),
            ("bias", bias, (directions, 2 * columns)),
            ("state", state, state_shape),
            ("peepholes", peepholes, (directions, 3 * hidden)),
        ):
            if spec:
                checks.tensor(name, spec, None, *shape)
        if peepholes and self.cell != "lstm":
            raise BadArgument("peepholes", "none, since only an LSTM has them", f"shape {peepholes.shape}")
        if lengths:
            checks.dtype("lengths", lengths, "int32", "int64")
            if lengths.shape != (batch,):
                raise BadArgument("lengths", f"shape ({batch},)", f"shape {lengths.shape}")
        gate_activation, candidate_activation, output_activation = _check_activations(self.cell, activations)
        self.params = cpu.RecurrentParams(
            steps=steps,
            batch=batch,
            directions=directions,
            hidden=hidden,
            padded=hidden,
            first_reversed=0 if order == "reverse" else 1,
            gate_activation=gate_activation,
            candidate_activation=candidate_activation,
            output_activation=output_activation,
            clip=math.inf if clip is None else checks.finite_number("clip", clip, 0),
            has_peepholes=peepholes is not None,
            resets_first=not checks.flag("reset_after", reset_after) and self.cell == "gru",
        )
        self.output = Spec((steps, directions, batch, hidden), "float32"), Spec(state_shape, "float32")

    def _next_state(
        self, inputs: np.ndarray, state: np.ndarray, weights: np.ndarray, bias: np.ndarray, peepholes: np.ndarray
    ) -> np.ndarray:
        """Takes one step in one direction. All the arrays but the state have their gates on the first axis."""
        p = self.params

        def gate(value: np.ndarray, activation: int = p.gate_activation) -> np.ndarray:
            return _FUNCTIONS[activation](np.clip(value, -p.clip, p.clip))

        hidden, cells = state[0], state[-1]
        products = hidden @ weights.swapaxes(1, 2) + bias[:, None]
        totals = inputs + products
        if self.cell == "rnn":
            return gate(totals, p.candidate_activation)
        if self.cell == "gru":
            update, reset = gate(totals[:2])
            remembered = (reset * hidden) @ weights[2].T + bias[2] if p.resets_first else reset * products[2]
            return (update * hidden + (1 - update) * gate(inputs[2] + remembered, p.candidate_activation))[None]
        admitted = gate(totals[0] + peepholes[0] * cells) * gate(totals[3], p.candidate_activation)
        cells = gate(totals[2] + peepholes[2] * cells) * cells + admitted
        return np.stack([gate(totals[1] + peepholes[1] * cells) * _FUNCTIONS[p.output_activation](cells), cells])

    def reference(self, src: np.ndarray, *arrays: Any) -> tuple[np.ndarray, np.ndarray]:
        weights, recurrent_weights, bias, state, lengths, peepholes = arrays
        (steps, batch, directions, hidden), gates = self.params[:4], cpu.GATES[self.cell]

        def in_float64(array: np.ndarray | None, *shape: int) -> np.ndarray:
            return np.zeros(shape) if array is None else array.astype(np.float64).reshape(shape)

        lengths = np.full(batch, steps) if lengths is None else lengths
        check_indices("recurrent: lengths", lengths, 0, steps)
        weights = in_float64(weights, directions, gates, hidden, src.shape[2])
        recurrent_weights = in_float64(recurrent_weights, directions, gates, hidden, hidden)
        bias, peepholes = in_float64(bias, directions, 2, gates, hidden), in_float64(peepholes, directions, 3, hidden)
        outputs, state = np.zeros(self.output[0].shape), in_float64(state, *self.output[1].shape)
        for d in range(directions):
            for time in range(steps)[:: -1 if d >= self.params.first_reversed else 1]:
                inputs = src[time] @ weights[d].swapaxes(1, 2) + bias[d, 0, :, None]
                stepped = self._next_state(inputs, state[:, d], recurrent_weights[d], bias[d, 1], peepholes[d])
                is_running = (time < lengths)[:, None]
                state[:, d] = np.where(is_running, stepped, state[:, d])
                outputs[time, d] = np.where(is_running, stepped[0], 0)
        return outputs, state

    def tolerance(self, src: np.ndarray, *arrays: Any) -> float:
        """Holds for weights under which a step does not amplify the errors of the one before."""
        largest = max(np.abs(each).max(initial=1) for each in (src, *self.reference(src, *arrays)))
        return float((src.shape[2] + self.params.hidden + 32) * self.params.steps * ULP * largest)

    def lower(self, build: Builder, out: tuple[Operand, Operand], src: Operand, *arrays: Any) -> None:
        weights, recurrent_weights, bias, state, lengths, peepholes = arrays
        p, columns = self.params, weights.shape[1]
        with output_in_layout(build, out[0]) as outputs, output_in_layout(build, out[1]) as final_state:
            if state:
                copy(build, final_state, state)
            else:
                fill_with(build, final_state, 0)
            if not p.steps:
                return
            all_columns = p.directions * columns
            if bias:
                halves = reshape_or_copy(build, bias, (p.directions, 2, columns))
                input_bias, bias = (ensure_layout(build, halves.at(1, n)).reshaped([all_columns]) for n in (0, 1))
            else:
                input_bias, bias = None, constant_table(build, all_columns, 0, "float32")
            if lengths:
                lengths = ensure_layout(build, lower_index_check(build, "recurrent: lengths", lengths, 0, p.steps))
            matrix = reshape_or_copy(build, weights, (all_columns, src.shape[2]))
            operands = cpu.Operands(
                inputs=call_operator(build, fully_connected, src, matrix, input_bias),
                weights=recurrent_weights,
                bias=bias,
                peepholes=ensure_layout(build, peepholes) if peepholes else bias,  # Absent ones are not read.
                lengths=lengths or constant_table(build, p.batch, p.steps, "int64"),
                state=final_state,
                out=outputs,
            )
            lower_steps(build, self.cell, operands, p)

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        def arrays(cell: str, steps: int, batch: int, directions: int, hidden: int) -> list[np.ndarray]:
            columns, states = cpu.GATES[cell] * hidden, 2 if cell == "lstm" else 1
            return [
                random_tensor(rng, steps, batch, 3),
                random_tensor(rng, directions, columns, 3),
                random_tensor(rng, directions, columns, hidden) / np.float32(hidden**0.5),
                random_tensor(rng, directions, 2 * columns),
                random_tensor(rng, states, directions, batch, hidden),
            ]

        yield Example(*arrays("lstm", 9, 1, 2, 5)[:3], direction="bidirectional")
        options = {"lengths": np.array([2, 0, 1, 2], np.int32), "peepholes": random_tensor(rng, 1, 96), "clip": 0.9}
        yield Example(*arrays("lstm", 2, 4, 1, 32), direction="reverse", **options)
        yield Example(*arrays("gru", 3, 4, 2, 17), cell="gru", direction="bidirectional")
        yield Example(*arrays("gru", 3, 2, 1, 7), cell="gru", reset_after=True, activations=["hard_sigmoid", "relu"])
        yield ExtraExample(*arrays("rnn", 4, 14, 1, 65), cell="rnn", lengths=rng.integers(0, 5, 14))


recurrent = Operator(Recurrent)
