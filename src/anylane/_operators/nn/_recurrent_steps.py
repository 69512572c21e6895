"""Lowers the steps of a recurrent layer for each back end. A long sequence takes several calls, so Ctrl-C is seen."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

from ..._base import symbolic
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.per_backend import PerBackend
from ..._runtimes.spec import Spec
from ...cpu_variants.nn import recurrent as cpu
from ..common.layout import ensure_layout
from ..common.strided_copy import copy
from ..elementwise.select import fill_with

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder

_MAX_ROWS_PER_ITEM = 4 * cpu.ROWS
_PRODUCTS_PER_CALL = 2**27  # for one sequence
_PRODUCTS_PER_NANOSECOND = 20
_OPENCL_OPERATIONS_PER_PRODUCT = 4


def _for_each_range(build: Builder, steps: int, products_per_step: int, add: Callable[[int, int], None]) -> None:
    """Calls `add(first, stop)` for consecutive ranges of the steps."""
    count = max(_PRODUCTS_PER_CALL // symbolic.pin(products_per_step), 1)
    if steps <= count:  # One call binds sooner than a loop of one.
        add(0, steps)
    else:
        build.for_each(math.ceil(steps / count), lambda n: add(n * count, symbolic.minimum(n * count + count, steps)))


def _pack_weights(build: CpuBuilder, weights: Operand, hidden: int, padded: int) -> Operand:
    lanes = build.variant.lanes
    width = cpu.PANEL_REGISTERS * lanes
    weights, spec = ensure_layout(build, weights), Spec((weights.size // hidden * padded,), "float32")
    kernel = build.kernel("recurrent_pack", cpu.pack_kernel(lanes), (width,))
    call = spec.size // (hidden * width), hidden * width, weights, hidden, padded
    if weights.constant:
        return build.prepare(kernel, *call, outputs=[spec])[0]
    packed = build.temporary(spec)
    build.run(kernel, *call, packed)
    return packed


def _run_on_cpu(build: CpuBuilder, cell: str, operands: cpu.Operands, p: cpu.RecurrentParams) -> None:
    lanes, gates, hidden = build.variant.lanes, cpu.GATES[cell], symbolic.pin(p.hidden)
    width = cpu.PANEL_REGISTERS * lanes
    padded = math.ceil(hidden / width) * width
    state = padded_state = operands.state
    if padded != hidden:
        padded_state = build.temporary(Spec((*state.shape[:3], padded), "float32"))
        fill_with(build, padded_state, 0)
        copy(build, padded_state.sliced(3, range(hidden)), state)
    operands = operands._replace(weights=_pack_weights(build, operands.weights, hidden, padded), state=padded_state)
    kernel = build.kernel(cell, cpu.recurrent_kernel(cell, lanes), (cpu.ROWS, width))
    rows = symbolic.minimum(math.ceil(p.batch / math.ceil(build.threads / p.directions)), _MAX_ROWS_PER_ITEM)
    work_items, products_per_step = p.directions * math.ceil(p.batch / rows), gates * padded * hidden

    def add_steps(first: int, stop: int) -> None:
        nanoseconds = (stop - first) * rows * products_per_step / _PRODUCTS_PER_NANOSECOND
        scratch = build.scratch(rows * (gates + 1) * padded, "float32")
        build.run(kernel, work_items, nanoseconds, operands, p._replace(padded=padded), first, stop, rows, scratch)

    _for_each_range(build, p.steps, products_per_step, add_steps)
    if padded != hidden:
        copy(build, state, padded_state.sliced(3, range(hidden)))


def _run_on_opencl(build: OpenCLBuilder, cell: str, operands: cpu.Operands, p: cpu.RecurrentParams) -> None:
    gates = cpu.GATES[cell]
    spec = operands.weights.transposed().spec
    transposed = build.prepare(
        operands.weights, "transposed", spec, lambda inner, out: copy(inner, out, operands.weights.transposed())
    )
    products = build.temporary(Spec((p.directions, p.batch, gates + 1, p.hidden), "float32"))
    groups = [(size, 1) for size in (256, 128, 64, 1)]

    def add_steps(first: int, stop: int) -> None:
        kernel, group = build.grouped_kernel("nn/recurrent.cl", "recurrent", (gates, p.hidden), groups, lambda _: {})
        turns = (stop - first) * (gates * p.hidden // group[0] + 2) * (p.hidden + 2)
        arguments = operands._replace(weights=transposed), p, first, stop, gates, products
        grid, operations = (group[0], p.batch, p.directions), turns * _OPENCL_OPERATIONS_PER_PRODUCT
        build.launch(kernel, grid, operations, *arguments, group=group, loop_turns=turns)

    _for_each_range(build, p.steps, gates * p.hidden * p.hidden, add_steps)


# The operands are dense, but for the weights, which are (directions, gates * hidden, hidden). The state is updated.
lower_steps = PerBackend(cpu=_run_on_cpu, opencl=_run_on_opencl)
