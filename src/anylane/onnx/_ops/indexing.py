"""Handlers for ONNX's operators that gather, scatter, or choose elements by their position."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

import anylane as al

from ..._base import symbolic
from ..._core import checks
from ..._graphs.ir import Value
from ..._runtimes.spec import MAX_ELEMENTS
from .._importer import ImportContext
from .._loader import DTYPES
from .._nodes import Handlers
from .elementwise import convert
from .tensors import arange

_OPERATIONS = {"none": "replace", "add": "sum", "mul": "product", "min": "min", "max": "max", "mean": "sum"}

HANDLERS: Handlers = Handlers(Gather=lambda ctx, x, indices, *, axis=0: ctx.op(al.gather, x, indices, axis))


def _order_with_last(axis: int, rank: int) -> tuple[list[int], list[int]]:
    """Returns the order of axes that moves one to the end, and the order that moves it back."""
    order = [*(each for each in range(rank) if each != axis), axis]
    return order, [order.index(each) for each in range(rank)]


@HANDLERS.register("GatherElements")
def _gather_elements(ctx: ImportContext, x: Value, indices: Value, *, axis: int = 0) -> Any:
    # With `axis` moved to the end, this is a gather whose other axes are all batch axes.
    order, restored = _order_with_last(checks.axis("axis", axis, x.spec.ndim), x.spec.ndim)
    others = order[:-1]
    cropped = ctx.op(al.strided_slice, x, [0] * len(others), [indices.shape[each] for each in others], axes=others)
    rows, row_indices = (ctx.op(al.transpose, each, order) for each in (cropped, indices))
    return ctx.op(al.transpose, ctx.op(al.gather, rows, row_indices, -1, batch_axes=len(others)), restored)


def _flat_indices(ctx: ImportContext, indices: Value, sizes: Sequence[int]) -> Any:
    """Turns each tuple of indices along the last axis into one index, for axes of these sizes that are flattened."""
    if len(sizes) == 1:
        return ctx.reshape(indices, indices.shape[:-1])
    flat = None
    for column, size in enumerate(sizes):
        # Gathering from a range checks each index, and resolves negative ones.
        index = ctx.op(al.gather, arange(ctx, size), ctx.op(al.gather, indices, np.array(column), -1))
        flat = index if flat is None else ctx.op(al.add, ctx.op(al.multiply, flat, size), index)
    return flat


@HANDLERS.register("GatherND")
def _gather_nd(ctx: ImportContext, x: Value, indices: Value, *, batch_dims: int = 0) -> Any:
    first = checks.integer("batch_dims", batch_dims, 0, min(x.spec.ndim, indices.spec.ndim) - 1)
    last = first + checks.integer("the last dimension of indices", indices.shape[-1], 1, x.spec.ndim - first)
    rows = ctx.reshape(x, (*x.shape[:first], math.prod(x.shape[first:last]), *x.shape[last:]))
    return ctx.op(al.gather, rows, _flat_indices(ctx, indices, x.shape[first:last]), first, batch_axes=first)


def _scatter(ctx: ImportContext, x: Value, indices: Value, updates: Value, reduction: str, **options: int) -> Any:
    operation = _OPERATIONS[checks.choice("reduction", reduction, _OPERATIONS)]
    result = ctx.op(al.scatter, x, indices, updates, operation=operation, **options)
    if reduction != "mean":
        return result
    ones, more_ones = (ctx.op(al.fill, each.shape, x.dtype.name, 1) for each in (x, updates))
    counts = ctx.op(al.scatter, ones, indices, more_ones, operation="sum", **options)
    if x.dtype.kind != "f":  # A mean of integers is rounded down.
        result = ctx.op(al.subtract, result, ctx.op(al.remainder, result, counts), overflow="wrap")
    return ctx.op(al.divide, result, counts, rounding="truncate")


@HANDLERS.register("ScatterElements", "Scatter")
def _scatter_elements(
    ctx: ImportContext, x: Value, indices: Value, updates: Value, *, axis: int = 0, reduction: str = "none"
) -> Any:
    order, restored = _order_with_last(checks.axis("axis", axis, x.spec.ndim), x.spec.ndim)
    if all(indices.shape[each] == x.shape[each] for each in order[:-1]):
        x, indices, updates = (ctx.op(al.transpose, each, order) for each in (x, indices, updates))
        scattered = _scatter(ctx, x, indices, updates, reduction, axis=-1, batch_axes=len(order) - 1)
        return ctx.op(al.transpose, scattered, restored)
    # The indices cover only a corner of the other axes, so they become positions in the flattened array.
    positions = _gather_elements(ctx, ctx.reshape(arange(ctx, x.spec.size), x.shape), indices, axis=axis)
    flat = _scatter(ctx, ctx.reshape(x, [x.spec.size]), positions, updates, reduction)
    return ctx.reshape(flat, x.shape)


@HANDLERS.register("ScatterND")
def _scatter_nd(ctx: ImportContext, x: Value, indices: Value, updates: Value, *, reduction: str = "none") -> Any:
    depth = checks.integer("the last dimension of indices", indices.shape[-1], 1, x.spec.ndim)
    rows = ctx.reshape(x, (math.prod(x.shape[:depth]), *x.shape[depth:]))
    positions = _flat_indices(ctx, indices, x.shape[:depth])
    return ctx.reshape(_scatter(ctx, rows, positions, updates, reduction), x.shape)


@HANDLERS.register("TensorScatter")
def _tensor_scatter(
    ctx: ImportContext,
    cache: Value,
    update: Value,
    starts: Value | None = None,
    *,
    axis: int = -2,
    mode: str = "linear",
) -> Any:
    axis = checks.axis("axis", axis, cache.spec.ndim)
    positions = arange(ctx, update.shape[axis])
    if starts is None:
        return ctx.op(al.scatter, cache, positions, update, axis)
    positions = ctx.op(al.add, ctx.reshape(starts, (cache.shape[0], 1)), positions)
    if checks.choice("mode", mode, ("linear", "circular")) == "circular":
        positions = ctx.op(al.remainder, positions, cache.shape[axis])
    return ctx.op(al.scatter, cache, positions, update, axis, batch_axes=1)


@HANDLERS.register("ReverseSequence")
def _reverse_sequence(ctx: ImportContext, x: Value, lengths: Value, *, batch_axis: int = 1, time_axis: int = 0) -> Any:
    order = [*checks.axes("batch_axis and time_axis", [batch_axis, time_axis], 2), *range(2, x.spec.ndim)]
    times, ends = arange(ctx, x.shape[time_axis]), ctx.reshape(lengths, (x.shape[batch_axis], 1))
    mirrored = ctx.op(al.subtract, ctx.op(al.subtract, ends, 1), times)
    sources = ctx.op(al.select, ctx.op(al.less, times, ends), mirrored, times)
    return ctx.op(al.transpose, ctx.op(al.gather, ctx.op(al.transpose, x, order), sources, 1, batch_axes=1), order)


def _diagonal_numbers(ctx: ImportContext, rows: int, columns: int) -> Any:
    """Returns each element's column minus its row."""
    return ctx.op(al.subtract, arange(ctx, columns), ctx.reshape(arange(ctx, rows), (rows, 1)))


@HANDLERS.register("Trilu")
def _trilu(ctx: ImportContext, x: Value, k: Value | None = None, *, upper: int = 1) -> Any:
    bound = 0 if k is None else ctx.reshape(k, ())
    is_kept = ctx.op(al.greater_equal if upper else al.less_equal, _diagonal_numbers(ctx, *x.shape[-2:]), bound)
    return ctx.op(al.select, is_kept, x, 0)


@HANDLERS.register("EyeLike")
def _eye_like(ctx: ImportContext, x: Value, *, dtype: int | None = None, k: int = 0) -> Any:
    return convert(ctx, ctx.op(al.equal, _diagonal_numbers(ctx, *x.shape), k), DTYPES[dtype] if dtype else x.dtype)


@HANDLERS.register("OneHot")
def _one_hot(ctx: ImportContext, indices: Value, depth: Value, values: Value, *, axis: int = -1) -> Any:
    axis = checks.axis("axis", axis, indices.spec.ndim + 1)
    count = checks.integer("depth", symbolic.to_int(ctx.as_scalar(depth)), 1, MAX_ELEMENTS)
    chosen = ctx.reshape(convert(ctx, indices, "int64"), (*indices.shape[:axis], 1, *indices.shape[axis:]))
    chosen = ctx.op(al.select, ctx.op(al.less, chosen, 0), ctx.op(al.add, chosen, count), chosen)
    classes = ctx.reshape(arange(ctx, count), (count, *[1] * (indices.spec.ndim - axis)))
    off, on = (ctx.op(al.gather, values, np.array(index)) for index in (0, 1))
    return ctx.op(al.select, ctx.op(al.equal, chosen, classes), on, off)
