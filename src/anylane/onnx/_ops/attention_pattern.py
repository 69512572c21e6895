"""Recognises attention that an exporter has written out, when its second matrix product is imported.

The scores may be scaled before or after the first product, and then masked by sums or by selections.
"""

import math
from typing import Any, NamedTuple

import anylane as al

from ..._base import symbolic
from ..._graphs.ir import Value
from .._importer import ImportContext, scalar_if_constant

_MAX_MASKS = 3
_ABSORBING = -1e30  # Adding a score to a number below this changes nothing, so a selection of it equals a sum.


class _Scores(NamedTuple):
    query: Value
    transposed_key: Value
    scale: float
    masks: tuple[tuple[Any, ...], ...] = ()  # in order: an addend, or a condition and the two values that it selects


def _is_fixed_number(operand: object) -> bool:
    return isinstance(operand, float) and not symbolic.is_symbolic(operand)


def _without_scale(ctx: ImportContext, value: Any) -> tuple[Any, float]:
    """Returns what a value is a multiple of, and the factor."""
    scale = 1.0
    while True:
        product, quotient = ctx.match(value, al.multiply), ctx.match(value, al.divide)
        if _is_fixed_number(quotient.get("b")) and quotient["b"]:
            value, scale = quotient["a"], scale / quotient["b"]
        elif _is_fixed_number(product.get("b")):
            value, scale = product["a"], scale * product["b"]
        elif _is_fixed_number(product.get("a")):
            value, scale = product["b"], scale * product["a"]
        else:
            return value, scale


def _match_scores(ctx: ImportContext, value: Any, masks_left: int) -> _Scores | None:
    unscaled, scale = _without_scale(ctx, value)
    if (product := ctx.match(unscaled, al.gemm)).keys() == {"a", "b"}:
        (query, query_scale), (key, key_scale) = (_without_scale(ctx, product[name]) for name in "ab")
        return _Scores(query, key, scale * query_scale * key_scale) if unscaled.shape == value.shape else None
    if not masks_left:
        return None
    total, choice = ctx.match(value, al.add), ctx.match(value, al.select)
    for own, other in ("ab", "ba") if total or choice else ():
        inner, operand = (total or choice)[own], (total or choice)[other]
        scores = _match_scores(ctx, inner, masks_left - 1)
        if scores is None or inner.shape != value.shape or not isinstance(operand, Value):
            continue
        if total:
            return scores._replace(masks=(*scores.masks, (operand,)))
        fill: Any = scalar_if_constant(operand, value)
        if _is_fixed_number(fill) and fill < _ABSORBING:
            return scores._replace(masks=(*scores.masks, (choice["mask"], own, fill)))
    return None


def _combine_masks(ctx: ImportContext, masks: tuple[tuple[Any, ...], ...]) -> Value | None:
    """Returns the one addend that has the effect of all the masks."""
    addend = None
    for first, *choice in masks:
        if choice:
            side, fill = choice
            kept = ctx.constant(0, "float32") if addend is None else addend
            addend = ctx.op(al.select, first, *((kept, fill) if side == "a" else (fill, kept)))
        else:
            addend = first if addend is None else ctx.op(al.add, addend, first)
    return addend


def _match_softmax(ctx: ImportContext, weights: Value) -> tuple[Value | None, float]:
    """Returns the scores behind weights that nothing else reads, and the result for a row that is wholly masked."""
    empty_value, readers = math.nan, 1
    if choice := ctx.match(weights, al.select):  # PyTorch replaces the NaNs of such a row with zeros.
        test, zero = ctx.match(choice["mask"], al.not_equal), choice["a"]
        is_zero = (
            isinstance(zero, Value) and _is_fixed_number(number := scalar_if_constant(zero, weights)) and not number
        )
        if not (is_zero and test and test["a"] is test["b"] is choice["b"] and ctx.reader_count(weights) == 1):
            return None, empty_value
        weights, empty_value, readers = choice["b"], 0.0, 2
    softmax = ctx.match(weights, al.softmax)
    is_plain = softmax and not softmax["log"] and softmax["axis"] == weights.spec.ndim - 1
    return softmax["src"] if is_plain and ctx.reader_count(weights) == readers else None, empty_value


def _untransposed(ctx: ImportContext, key: Value) -> Any:
    swapped = [*range(key.spec.ndim - 2), key.spec.ndim - 1, key.spec.ndim - 2]
    transposition = ctx.match(key, al.transpose)
    return (
        transposition["src"] if list(transposition.get("axes", ())) == swapped else ctx.op(al.transpose, key, swapped)
    )


def _without_repeated_heads(ctx: ImportContext, x: Value) -> Value:
    """Returns the heads of which grouped-query attention has made `x`, by repeating each, or else `x`."""
    repeated = ctx.match(x, al.reshape).get("src")
    source = ctx.match(repeated, al.broadcast_to).get("src")
    if source is None or repeated is None or repeated.spec.ndim != 5:
        return x
    shape = (x.shape[0], repeated.shape[1], *x.shape[2:])
    is_grouped = source.shape == (*shape[:2], 1, *shape[2:]) and repeated.shape[1] * repeated.shape[2] == x.shape[1]
    return ctx.reshape(source, shape) if is_grouped else x


def match_attention(ctx: ImportContext, weights: Value, value: Value) -> Value | None:
    """Returns `weights @ value` as one operator, if the weights are a softmax of scaled products."""
    logits, empty_value = _match_softmax(ctx, weights)
    rank = weights.spec.ndim
    scores = _match_scores(ctx, logits, _MAX_MASKS) if logits is not None and rank in (3, 4) else None
    if scores is None or not abs(scores.scale) < -_ABSORBING or not all(scores.query.shape):
        return None
    if any(each.shape[:-2] != weights.shape[:-2] for each in (scores.query, scores.transposed_key, value)):
        return None
    if value.shape[-2] != weights.shape[-1]:
        return None
    query, key = scores.query, _untransposed(ctx, scores.transposed_key)
    if rank == 3:  # The batch and the heads are one axis.
        query, key, value = (ctx.reshape(each, (1, *each.shape)) for each in (query, key, value))
    shared_key, shared_value = _without_repeated_heads(ctx, key), _without_repeated_heads(ctx, value)
    if shared_key.shape[1] == shared_value.shape[1]:
        key, value = shared_key, shared_value
    mask = _combine_masks(ctx, scores.masks)
    result = ctx.op(al.attention, query, key, value, mask, scale=scores.scale, empty_value=empty_value)
    return ctx.reshape(result, result.shape[-rank:])
