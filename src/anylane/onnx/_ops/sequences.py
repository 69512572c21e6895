"""Handlers for ONNX's sequences and optional values.

A sequence is a list, and an empty optional is None. Where such a value is made inside a stage, these handlers only
arrange that graph's values. Where it comes from outside, they run on the host, on arrays.
"""

import itertools
from collections.abc import Sequence
from typing import Any

import anylane as al

from ..._base import symbolic
from ..._core import checks
from ..._core.checks import BadArgument
from ..._core.schema import MAX_LIST_LENGTH
from .._host import HostContext
from .._importer import ImportContext
from .._nodes import Handlers, Subgraph, TensorSequence

_MAX_PARTS = 2**16  # that one tensor is split into

_Context = ImportContext | HostContext

HANDLERS: Handlers = Handlers(
    SequenceEmpty=lambda ctx, *, dtype=1: TensorSequence(),
    SequenceConstruct=lambda ctx, *items: TensorSequence(items),
    SequenceLength=lambda ctx, sequence: ctx.constant(len(_check_sequence(sequence)), "int64"),
    Optional=lambda ctx, x=None, *, type=None: x,
    OptionalHasElement=lambda ctx, x=None: ctx.constant(x is not None),
)


def _check_sequence(value: Any) -> TensorSequence:
    if not isinstance(value, TensorSequence):
        raise BadArgument("input", "a sequence", "None" if value is None else "a tensor")
    return value


def _position(ctx: _Context, sequence: Any, position: Any, may_be_end: bool = False) -> int:
    """Returns an index into a sequence, which by default is the last that is allowed."""
    length = len(_check_sequence(sequence))
    last = length if may_be_end else length - 1
    index = symbolic.pin(checks.integer("position", ctx.as_scalar(position, last), -length, last))
    return index + length if index < 0 else index


@HANDLERS.register("SequenceAt")
def _sequence_at(ctx: _Context, sequence: Any, position: Any) -> Any:
    return sequence[_position(ctx, sequence, position)]


@HANDLERS.register("SequenceInsert")
def _sequence_insert(ctx: _Context, sequence: Any, item: Any, position: Any = None) -> Any:
    index = _position(ctx, sequence, position, may_be_end=True)
    return TensorSequence([*sequence[:index], item, *sequence[index:]])


@HANDLERS.register("SequenceErase")
def _sequence_erase(ctx: _Context, sequence: Any, position: Any = None) -> Any:
    index = _position(ctx, sequence, position)
    return TensorSequence([*sequence[:index], *sequence[index + 1 :]])


@HANDLERS.register("OptionalGetElement")
def _optional_get_element(ctx: _Context, x: Any) -> Any:
    if x is None:
        raise BadArgument("input", "a value", "an empty optional")
    return x


@HANDLERS.register("SplitToSequence")
def _split_to_sequence(ctx: _Context, x: Any, split: Any = None, *, axis: int = 0, keepdims: int = 1) -> Any:
    axis = checks.axis("axis", axis, len(x.shape))
    length = x.shape[axis]
    if split is not None and split.shape:
        sizes = ctx.as_list(split)
    else:
        size = checks.integer("split", ctx.as_scalar(split, 1), 1, 2**63)
        count = symbolic.pin(checks.integer("the number of parts", -(-length // size), 0, _MAX_PARTS))
        sizes = [symbolic.minimum(size, length - index * size) for index in range(count)]
    if sum(sizes) != length or any(size < 0 for size in sizes):
        raise BadArgument("split", f"sizes that add up to {length}", checks.short_repr(sizes))
    ends = itertools.pairwise([0, *itertools.accumulate(sizes)])
    parts = [ctx.op(al.strided_slice, x, [start], [stop], axes=[axis]) for start, stop in ends]
    if split is None and not keepdims:
        parts = [ctx.reshape(each, (*x.shape[:axis], *x.shape[axis + 1 :])) for each in parts]
    return TensorSequence(parts)


def concatenate(ctx: _Context, parts: Sequence[Any], axis: int) -> Any:
    """Joins any number of tensors."""
    while len(parts) > MAX_LIST_LENGTH:
        starts = range(0, len(parts), MAX_LIST_LENGTH)
        parts = [ctx.op(al.concatenate, list(parts[start : start + MAX_LIST_LENGTH]), axis) for start in starts]
    return ctx.op(al.concatenate, list(parts), axis)


def stack(ctx: _Context, parts: Sequence[Any], axis: int) -> Any:
    axis = checks.axis("axis", axis, len(parts[0].shape) + 1)
    return concatenate(ctx, [ctx.reshape(x, (*x.shape[:axis], 1, *x.shape[axis:])) for x in parts], axis)


@HANDLERS.register("ConcatFromSequence")
def _concat_from_sequence(ctx: _Context, sequence: Any, *, axis: int, new_axis: int = 0) -> Any:
    if not _check_sequence(sequence):
        raise BadArgument("input", "at least one tensor", "an empty sequence")
    return (stack if new_axis else concatenate)(ctx, sequence, axis)


@HANDLERS.register("SequenceMap", on_host=True)
def _sequence_map(ctx: HostContext, first: Any, *others: Any, body: Subgraph) -> Any:
    length = len(_check_sequence(first))
    columns = [each if isinstance(each, TensorSequence) else [each] * length for each in (first, *others)]
    rows = [ctx.run_subgraph(body, inputs) for inputs in zip(*columns, strict=True)]
    return [TensorSequence(row[index] for row in rows) for index in range(len(body.outputs))]
