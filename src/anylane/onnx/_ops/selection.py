"""Handlers for ONNX's operators that keep as many elements as the data says. They run between two stages."""

import math
from typing import Any

import numpy as np

import anylane as al

from ..._core import checks
from .._host import HostContext
from .._nodes import Handlers
from .elementwise import convert

HANDLERS: Handlers = Handlers()


def _flattened(ctx: HostContext, x: Any) -> Any:
    return ctx.reshape(x, [math.prod(x.shape)])


def _true_positions(ctx: HostContext, flags: Any) -> Any:
    return _flattened(ctx, ctx.op(al.nonzero, _flattened(ctx, flags))[0])


@HANDLERS.register("NonZero", on_host=True)
def _non_zero(ctx: HostContext, x: Any) -> Any:
    return ctx.op(al.transpose, ctx.op(al.nonzero, x if x.ndim else _flattened(ctx, x))[0], (1, 0))


@HANDLERS.register("Compress", on_host=True)
def _compress(ctx: HostContext, x: Any, condition: Any, *, axis: int | None = None) -> Any:
    return ctx.op(al.gather, _flattened(ctx, x) if axis is None else x, _true_positions(ctx, condition), axis or 0)


def _sorting_order(ctx: HostContext, keys: Any) -> Any:
    return ctx.op(al.top_k, keys, keys.shape[0], largest=False)[1]


def _sort_rows(ctx: HostContext, rows: Any) -> Any:
    """Returns the order that sorts the rows of a matrix. Each column has a stable sort, from the last to the first."""
    order = ctx.constant(range(rows.shape[0]), "int64")
    for column in reversed(range(rows.shape[1])):
        keys = ctx.op(al.gather, ctx.op(al.gather, rows, np.array(column), 1), order)
        order = ctx.op(al.gather, order, _sorting_order(ctx, keys))
    return order


def _run_starts(ctx: HostContext, rows: Any) -> Any:
    """Returns whether each row of a sorted matrix differs from the one before. NaN counts as equal to itself."""
    earlier, later = ctx.op(al.strided_slice, rows, [0], [-1]), ctx.op(al.strided_slice, rows, [1], [rows.shape[0]])
    differs = ctx.op(al.not_equal, earlier, later)
    if rows.dtype.kind == "f":
        has_number = ctx.op(al.logical_or, *(ctx.op(al.equal, each, each) for each in (earlier, later)))
        differs = ctx.op(al.logical_and, differs, has_number)
    return ctx.op(al.pad_tensor, ctx.op(al.reduce, differs, "max", axes=1), min(rows.shape[0], 1), 0, value=True)


@HANDLERS.register("Unique", on_host=True)
def _unique(ctx: HostContext, x: Any, *, axis: int | None = None, sorted: int = 1) -> Any:
    if axis is None:
        x, axis = _flattened(ctx, x), 0
    axis = checks.axis("axis", axis, x.ndim)
    others, length = [each for each in range(x.ndim) if each != axis], x.shape[axis]
    slices = ctx.op(al.transpose, convert(ctx, x, "uint8" if x.dtype == bool else x.dtype), [axis, *others])
    rows = ctx.reshape(slices, (length, math.prod(slices.shape[1:])))
    order = _sort_rows(ctx, rows)
    is_start = _run_starts(ctx, ctx.op(al.gather, rows, order))
    starts = _true_positions(ctx, is_start)
    firsts = ctx.op(al.gather, order, starts)
    counts = ctx.op(al.subtract, ctx.op(al.shift, starts, -1, value=length), starts)
    runs = ctx.op(al.subtract, ctx.op(al.cumulative, convert(ctx, is_start, "int64")), 1)
    inverse = ctx.op(al.scatter, order, order, runs)
    if not sorted:
        appearance = _sorting_order(ctx, firsts)
        firsts, counts = (ctx.op(al.gather, each, appearance) for each in (firsts, counts))
        inverse = ctx.op(al.gather, _sorting_order(ctx, appearance), inverse)
    return ctx.op(al.gather, x, firsts, axis), firsts, inverse, counts
