"""The steps of a recurrent layer. The products of its inputs and their weights have been made already, for all steps.

A work item is a few sequences of one direction, over a range of steps. Each step multiplies their hidden states by the
recurrent weights, and then updates them. Those weights are packed as panels of `[k][column]`, four registers wide, with
each gate padded to whole panels. The state and the products are padded in the same way.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

from numpy import float32, int64

from ..simd.math import sigmoid, tanh
from ..simd.ops import (
    Buffer,
    Pattern,
    Pointer,
    Vector,
    constant,
    load,
    load_first,
    maximum,
    minimum,
    muladd,
    registers,
    splat,
    store,
    store_first,
    take,
)

SIGMOID, TANH, RELU, HARD_SIGMOID = range(4)
GATES = {"lstm": 4, "gru": 3, "rnn": 1}
PANEL_REGISTERS = 4
ROWS = 3  # sequences that share each load of the weights


class Operands(NamedTuple):
    inputs: Buffer  # (steps, batch, directions, gates, hidden): their products, with their bias
    weights: Buffer
    bias: Buffer  # (directions, gates, hidden), of the recurrent products
    peepholes: Buffer  # (directions, 3, hidden)
    lengths: Buffer
    state: Buffer  # (1 or 2, directions, batch, padded): hidden states, and then an LSTM's cells
    out: Buffer  # (steps, directions, batch, hidden)


class RecurrentParams(NamedTuple):
    steps: int
    batch: int
    directions: int
    hidden: int
    padded: int
    first_reversed: int  # the direction from which on time runs backwards
    gate_activation: int
    candidate_activation: int
    output_activation: int
    clip: float
    has_peepholes: int
    resets_first: int  # whether a GRU's reset gate applies before the recurrent product


class Sequence(NamedTuple):
    """What one step of one sequence reads and changes."""

    inputs: Pointer
    products: Pointer
    bias: Pointer
    peepholes: Pointer
    hidden: Pointer
    cell: Pointer


def _activate(x: Vector, kind: int) -> Vector:
    if kind == SIGMOID:
        return sigmoid(x)
    if kind == TANH:
        return tanh(x)
    return maximum(0.0, x) if kind == RELU else minimum(1.0, maximum(0.0, muladd(x, 0.2, 0.5)))


def _clip_and_activate(x: Vector, kind: int, p: RecurrentParams) -> Vector:
    return _activate(minimum(p.clip, maximum(-p.clip, x)), kind)


@functools.cache
def pack_kernel(LANES: int) -> Callable[..., None]:
    """Returns the kernel that packs weights of (directions * gates, hidden, hidden). A work item is one panel."""
    WIDTH, LANE_INDICES = PANEL_REGISTERS * LANES, Pattern(range(LANES))

    def pack(begin: int, end: int, weights: Pointer, hidden: int, padded: int, packed: Pointer) -> None:
        for item in range(begin, end):
            gate, first = item * WIDTH // padded, item * WIDTH % padded
            for column in range(0, WIDTH, LANES):  # The padding repeats the last unit.
                rows = minimum(constant(LANE_INDICES, int64) + (first + column), hidden - 1) * hidden
                for k in range(hidden):
                    store(
                        packed, (item * hidden + k) * WIDTH + column, take(weights + (gate * hidden * hidden + k), rows)
                    )

    return pack


@functools.cache
def _make_multiply(LANES: int, GATE_COUNT: int) -> Callable[..., None]:
    """Returns a function that multiplies some rows by the weights of the gates from `first` up to `stop`."""
    WIDTH = PANEL_REGISTERS * LANES

    def make_tile(MR: int) -> Callable[..., None]:
        def tile(rows: Pointer, panel: Pointer, products: Pointer, p: RecurrentParams) -> None:
            sums = registers(splat(0, float32, WIDTH), MR)
            for k in range(p.hidden):
                columns = load(panel, k * WIDTH, WIDTH)
                for m in range(MR):
                    sums[m] = muladd(columns, rows[m * p.padded + k], sums[m])
            for m in range(MR):
                store(products, m * GATE_COUNT * p.padded, sums[m])

        return tile

    full_tile, single_row = make_tile(ROWS), make_tile(1)

    def multiply(
        rows: Pointer, count: int, weights: Pointer, first: int, stop: int, products: Pointer, p: RecurrentParams
    ) -> None:
        for column in range(first * p.padded, stop * p.padded, WIDTH):
            panel, row = weights + column * p.hidden, 0
            while row < count:
                src, dst = rows + row * p.padded, products + (row * GATE_COUNT * p.padded + column)
                if row + ROWS <= count:
                    full_tile(src, panel, dst, p)
                    row += ROWS
                else:
                    single_row(src, panel, dst, p)
                    row += 1

    return multiply


@functools.cache
def _make_cell(cell: str, LANES: int) -> tuple[Callable[..., Vector], Callable[..., Vector]]:
    """Returns functions that give one vector of a new hidden state, and of a GRU's reset gate."""

    def vector(values: Pointer, gate: int, x: int, p: RecurrentParams) -> Vector:
        return load_first(values, gate * p.hidden + x, p.hidden - x, LANES)

    def recurrent_part(s: Sequence, gate: int, x: int, p: RecurrentParams) -> Vector:
        return load(s.products, gate * p.padded + x, LANES) + vector(s.bias, gate, x, p)

    def total(s: Sequence, gate: int, x: int, p: RecurrentParams) -> Vector:
        return vector(s.inputs, gate, x, p) + recurrent_part(s, gate, x, p)

    def lstm_gate(s: Sequence, gate: int, x: int, cells: Vector, p: RecurrentParams) -> Vector:
        value = total(s, gate, x, p)
        if p.has_peepholes:
            value = muladd(vector(s.peepholes, gate, x, p), cells, value)
        return _clip_and_activate(value, p.gate_activation, p)

    def lstm(s: Sequence, x: int, p: RecurrentParams) -> Vector:
        cells = load(s.cell, x, LANES)
        candidate = _clip_and_activate(total(s, 3, x, p), p.candidate_activation, p)
        cells = muladd(lstm_gate(s, 2, x, cells, p), cells, lstm_gate(s, 0, x, cells, p) * candidate)
        store(s.cell, x, cells)
        return lstm_gate(s, 1, x, cells, p) * _activate(cells, p.output_activation)

    def reset_gate(s: Sequence, x: int, p: RecurrentParams) -> Vector:
        return _clip_and_activate(total(s, 1, x, p), p.gate_activation, p)

    def gru(s: Sequence, x: int, p: RecurrentParams) -> Vector:
        remembered = recurrent_part(s, 2, x, p)
        if not p.resets_first:
            remembered = remembered * reset_gate(s, x, p)
        candidate = _clip_and_activate(vector(s.inputs, 2, x, p) + remembered, p.candidate_activation, p)
        update = _clip_and_activate(total(s, 0, x, p), p.gate_activation, p)
        return muladd(update, load(s.hidden, x, LANES), (1.0 - update) * candidate)

    def rnn(s: Sequence, x: int, p: RecurrentParams) -> Vector:
        return _clip_and_activate(total(s, 0, x, p), p.candidate_activation, p)

    return {"lstm": lstm, "gru": gru, "rnn": rnn}[cell], reset_gate


@functools.cache
def recurrent_kernel(cell: str, LANES: int) -> Callable[..., None]:
    """Returns the kernel, whose work item is `rows` sequences. `products` is scratch for them, with one more gate."""
    GATE_COUNT, IS_GRU = GATES[cell], cell == "gru"
    multiply = _make_multiply(LANES, GATE_COUNT)
    next_hidden, reset_gate = _make_cell(cell, LANES)

    def find_time(a: Operands, direction: int, row: int, step: int, p: RecurrentParams) -> tuple[int, bool]:
        """Returns the time that a step stands for, and whether the sequence has one."""
        length = min(a.lengths[row], p.steps)
        return length - 1 - step if direction >= p.first_reversed and step < length else step, step < length

    def sequence(a: Operands, direction: int, row: int, time: int, products: Pointer, p: RecurrentParams) -> Sequence:
        inputs = a.inputs + ((time * p.batch + row) * p.directions + direction) * GATE_COUNT * p.hidden
        bias, peepholes = a.bias + direction * GATE_COUNT * p.hidden, a.peepholes + direction * 3 * p.hidden
        hidden = a.state + (direction * p.batch + row) * p.padded
        return Sequence(inputs, products, bias, peepholes, hidden, hidden + p.directions * p.batch * p.padded)

    def recurrent(
        begin: int, end: int, a: Operands, p: RecurrentParams, first_step: int, stop: int, rows: int, products: Pointer
    ) -> None:
        blocks, pitch = -(-p.batch // rows), GATE_COUNT * p.padded
        reset_states = products + rows * pitch
        for item in range(begin, end):
            direction, top = item // blocks, item % blocks * rows
            count, weights = min(p.batch - top, rows), a.weights + direction * pitch * p.hidden
            states = a.state + (direction * p.batch + top) * p.padded
            for step in range(first_step, stop):
                multiply(states, count, weights, 0, GATE_COUNT - p.resets_first, products, p)
                if IS_GRU and p.resets_first:
                    for n in range(count):
                        time, _ = find_time(a, direction, top + n, step, p)
                        s = sequence(a, direction, top + n, time, products + n * pitch, p)
                        for x in range(0, p.hidden, LANES):
                            store(reset_states, n * p.padded + x, reset_gate(s, x, p) * load(s.hidden, x, LANES))
                    multiply(reset_states, count, weights, 2, 3, products, p)
                for n in range(count):
                    time, is_running = find_time(a, direction, top + n, step, p)
                    s = sequence(a, direction, top + n, time, products + n * pitch, p)
                    out = a.out + ((time * p.directions + direction) * p.batch + top + n) * p.hidden
                    for x in range(0, p.hidden, LANES):
                        hidden = splat(0, float32, LANES)
                        if is_running:
                            hidden = next_hidden(s, x, p)
                            store(s.hidden, x, hidden)
                        store_first(out, x, p.hidden - x, hidden)

    return recurrent
