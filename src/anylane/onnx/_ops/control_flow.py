"""Handlers for ONNX's branches and loops.

A branch is inlined once its condition is known, so it fuses with the nodes around it. A loop runs on the host, and its
body is planned once, like a model of its own.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

import anylane as al

from ..._core import checks
from ..._core.checks import BadArgument
from ..._graphs.ir import Value
from .._host import HostContext
from .._importer import ImportContext
from .._nodes import Handlers, Subgraph
from .sequences import stack

HANDLERS: Handlers = Handlers()


@HANDLERS.register("If")
def _if(ctx: ImportContext, condition: Value, *, then_branch: Subgraph, else_branch: Subgraph) -> Subgraph:
    if then_branch.inputs or else_branch.inputs:
        raise BadArgument("then_branch and else_branch", "graphs without inputs", "some inputs")
    (is_true,) = ctx.as_list(condition)
    return then_branch if is_true else else_branch


def _stacked(ctx: HostContext, body: Subgraph, name: str, rows: Sequence[Any], axis: int = 0) -> Any:
    """Returns one of a loop's scan outputs. If the loop never ran, that takes the shape that its body declares."""
    if rows:
        return stack(ctx, rows, axis)
    spec = body.declared.get(name, al.Spec((), "float32"))
    axis = checks.axis("axis", axis, spec.ndim + 1)
    return np.empty((*spec.shape[:axis], 0, *spec.shape[axis:]), spec.dtype)


def _check_body(body: Subgraph, inputs: int, least_outputs: int) -> None:
    if len(body.inputs) != inputs or len(body.outputs) < least_outputs:
        got = f"{len(body.inputs)} and {len(body.outputs)}"
        raise BadArgument("body", f"{inputs} inputs and at least {least_outputs} outputs", got)


@HANDLERS.register("Loop", on_host=True)
def _loop(ctx: HostContext, trip_count: Any = None, condition: Any = None, *initial: Any, body: Subgraph) -> Any:
    _check_body(body, 2 + len(initial), 1 + len(initial))
    index_shape, condition_shape = (
        (1,) * body.declared[name].ndim if name in body.declared else () for name in body.inputs[:2]
    )
    limit, goes_on = ctx.as_scalar(trip_count, math.inf), ctx.as_scalar(condition, True)
    carried, true = list(initial), np.ones(condition_shape, bool)
    scanned: list[list[Any]] = [[] for _ in body.outputs[1 + len(initial) :]]
    index = 0
    while goes_on and index < limit:
        flag, *results = ctx.run_subgraph(body, [np.full(index_shape, index, np.int64), true, *carried])
        goes_on, carried, index = ctx.as_scalar(flag), results[: len(initial)], index + 1
        for rows, row in zip(scanned, results[len(initial) :]):
            rows.append(row)
    return [*carried, *(_stacked(ctx, body, *pair) for pair in zip(body.outputs[1 + len(initial) :], scanned))]


def _slice_at(ctx: HostContext, x: Any, axis: int, index: int) -> Any:
    if isinstance(x, np.ndarray):  # A view saves sending the whole array to a device for each slice.
        return np.moveaxis(x, axis, 0)[index, ...]
    return ctx.op(al.gather, x, np.array(index), axis)


def _scan_once(
    ctx: HostContext,
    body: Subgraph,
    state: Sequence[Any],
    inputs: Sequence[tuple[Any, int, int]],
    outputs: Sequence[Any],
) -> list[Any]:
    """Runs a scan. Each input comes with its axis and whether it is reversed. `outputs` has such pairs too."""
    lengths = [x.shape[axis] for x, axis, _ in inputs]
    if len(set(lengths)) != 1:
        raise BadArgument("the scanned inputs", "one length", str(lengths))
    count = len(state)
    scanned: list[list[Any]] = [[] for _ in outputs]
    for index in range(lengths[0]):
        slices = [_slice_at(ctx, x, axis, -1 - index if is_reversed else index) for x, axis, is_reversed in inputs]
        results = ctx.run_subgraph(body, [*state, *slices])
        state = results[:count]
        for rows, row in zip(scanned, results[count:]):
            rows.append(row)
    stacks = (
        _stacked(ctx, body, name, rows[::-1] if is_reversed else rows, axis)
        for name, rows, (axis, is_reversed) in zip(body.outputs[count:], scanned, outputs)
    )
    return [*state, *stacks]


@HANDLERS.register("Scan", on_host=True)
def _scan(
    ctx: HostContext,
    *values: Any,
    body: Subgraph,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
    directions: Sequence[int] = (),
) -> Any:
    if has_batch := ctx.opset < 9:  # Every value then has a batch axis first, and the first input has the lengths.
        if values[0] is not None:
            raise BadArgument("sequence_lens", "none, or a model of opset 9 or later", "an input")
        values = values[1:]
    count = len(values) - checks.integer("num_scan_inputs", num_scan_inputs, 1, len(values))
    _check_body(body, len(values), count)
    input_defaults, output_defaults = [0] * num_scan_inputs, [0] * (len(body.outputs) - count)
    outputs = list(zip(scan_output_axes or output_defaults, scan_output_directions or output_defaults, strict=True))

    def scan(arrays: Sequence[Any]) -> list[Any]:
        axes = [
            checks.axis("scan_input_axes", axis, x.ndim)
            for x, axis in zip(arrays[count:], scan_input_axes or input_defaults)
        ]
        inputs = zip(arrays[count:], axes, scan_input_directions or directions or input_defaults, strict=True)
        return _scan_once(ctx, body, arrays[:count], list(inputs), outputs)

    if not has_batch:
        return scan(values)
    rows = [scan([_slice_at(ctx, x, 0, index) for x in values]) for index in range(values[-1].shape[0])]
    return [stack(ctx, each, 0) for each in zip(*rows)]
