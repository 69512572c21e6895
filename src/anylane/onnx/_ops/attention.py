"""Handlers for ONNX's attention and rotary embeddings, and the steps that they share with ONNX Runtime's own nodes."""

import math
from typing import Any

import anylane as al

from ..._core import checks
from ..._core.checks import BadArgument
from ..._graphs.ir import Value
from .._importer import ImportContext
from .._nodes import Handlers, UseFunctionBody
from .elementwise import convert
from .tensors import arange

_UNBOUNDED = 2**40  # A window this wide holds every key.

HANDLERS: Handlers = Handlers()


def split_heads(ctx: ImportContext, x: Value, heads: int) -> Any:
    """Turns (batch, length, heads * depth) into (batch, heads, length, depth). Four axes stay as they are."""
    if x.spec.ndim == 4:
        return x
    batch, length, width = x.shape
    depth = width // checks.integer("the number of heads", heads, 1, width)
    return ctx.op(al.transpose, ctx.reshape(x, (batch, length, heads, depth)), (0, 2, 1, 3))


def join_heads(ctx: ImportContext, x: Value) -> Value:
    batch, heads, length, depth = x.shape
    return ctx.reshape(ctx.op(al.transpose, x, (0, 2, 1, 3)), (batch, length, heads * depth))


def appended(ctx: ImportContext, past: Value | None, new: Value) -> Any:
    return new if past is None else ctx.op(al.concatenate, [past, new], 2)


def key_ranges(ctx: ImportContext, positions: Value, before: int, after: int, valid: Value | None) -> Any:
    """Returns the `ranges` of `attention`, for queries at these positions among the keys.

    Each sees so many keys before and after its own, or all if that is negative. `valid` has each sequence's length.
    """
    reach = [-(before if before >= 0 else _UNBOUNDED), 1 + (after if after >= 0 else _UNBOUNDED)]
    ranges = ctx.op(al.add, ctx.reshape(positions, (*positions.shape, 1)), ctx.constant(reach, "int64"))
    return ranges if valid is None else ctx.op(al.minimum, ranges, ctx.reshape(valid, (valid.spec.size, 1, 1)))


@HANDLERS.register("Attention")
def _attention(
    ctx: ImportContext,
    query: Value,
    key: Value,
    value: Value,
    mask: Value | None = None,
    past_key: Value | None = None,
    past_value: Value | None = None,
    valid_lengths: Value | None = None,
    *,
    q_num_heads: int = 0,
    kv_num_heads: int = 0,
    scale: float | None = None,
    is_causal: int = 0,
    left_window_size: int = -1,
    right_window_size: int = -1,
    softcap: float = 0.0,
    softmax_precision: int | None = None,
    qk_matmul_output_mode: int = 0,
) -> Any:
    if softcap or ctx.output_count > 3 or query.dtype == "float64":  # The fourth output is the matrix of scores.
        raise UseFunctionBody
    heads = split_heads(ctx, query, q_num_heads)
    keys = appended(ctx, past_key, split_heads(ctx, key, kv_num_heads))
    values = appended(ctx, past_value, split_heads(ctx, value, kv_num_heads))
    query_count, key_count = heads.shape[2], keys.shape[2]
    if mask is not None:
        mask = mask if mask.dtype == bool else convert(ctx, mask, query.dtype)
        if missing := key_count - mask.shape[-1]:
            after = [*[0] * (mask.spec.ndim - 1), missing]
            mask = ctx.op(al.pad_tensor, mask, 0, after, value=False if mask.dtype == bool else -math.inf)
    first = 0 if past_key is None else past_key.shape[2]
    has_window = left_window_size >= 0 or right_window_size >= 0
    if has_window or valid_lengths is not None or (is_causal and first != key_count - query_count):
        positions = arange(ctx, query_count, first)
        if valid_lengths is not None and past_key is None:
            ends = ctx.reshape(valid_lengths, (valid_lengths.spec.size, 1))
            positions = ctx.op(al.add, ends, arange(ctx, query_count, -query_count))
        ranges = key_ranges(ctx, positions, left_window_size, 0 if is_causal else right_window_size, valid_lengths)
        result = ctx.op(al.attention, heads, keys, values, mask, ranges, scale=scale)
    else:
        result = ctx.op(al.attention, heads, keys, values, mask, scale=scale, causal=is_causal)
    return result if query.spec.ndim == 4 else join_heads(ctx, result), keys, values


def rotate(ctx: ImportContext, x: Value, cosines: Value, sines: Value, interleaved: int) -> Any:
    """Rotates pairs of the first elements of each head. The angles are (batch or 1, length, pairs)."""
    pairs, depth = cosines.shape[-1], x.shape[3]
    if 2 * pairs > depth:
        raise BadArgument("cos_cache", f"at most {depth // 2} angles for each position", f"shape {cosines.shape}")

    def part(start: int, stop: int, step: int = 1) -> Any:
        return ctx.op(al.strided_slice, x, [start], [stop], [step], axes=[3])

    cosines, sines = (ctx.reshape(each, (each.shape[0], 1, *each.shape[1:])) for each in (cosines, sines))
    a, b = (part(0, 2 * pairs, 2), part(1, 2 * pairs, 2)) if interleaved else (part(0, pairs), part(pairs, 2 * pairs))
    parts = [
        ctx.op(al.subtract, ctx.op(al.multiply, a, cosines), ctx.op(al.multiply, b, sines)),
        ctx.op(al.add, ctx.op(al.multiply, a, sines), ctx.op(al.multiply, b, cosines)),
    ]
    if interleaved:
        woven = ctx.op(al.concatenate, [ctx.reshape(each, (*each.shape, 1)) for each in parts], 4)
        parts = [ctx.reshape(woven, (*x.shape[:3], 2 * pairs))]
    if 2 * pairs < depth:
        parts.append(part(2 * pairs, depth))
    return parts[0] if len(parts) == 1 else ctx.op(al.concatenate, parts, 3)


@HANDLERS.register("RotaryEmbedding")
def _rotary_embedding(
    ctx: ImportContext,
    x: Value,
    cosines: Value,
    sines: Value,
    positions: Value | None = None,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
) -> Any:
    heads = split_heads(ctx, x, num_heads)
    if (pairs := (rotary_embedding_dim or heads.shape[3]) // 2) != cosines.shape[-1]:
        raise BadArgument("cos_cache", f"{pairs} angles for each position", f"shape {cosines.shape}")
    if positions is not None:
        cosines, sines = (ctx.op(al.gather, each, positions) for each in (cosines, sines))
    rotated = rotate(ctx, heads, cosines, sines, interleaved)
    return rotated if x.spec.ndim == 4 else join_heads(ctx, rotated)
