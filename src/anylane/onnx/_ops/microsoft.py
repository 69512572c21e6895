"""Handlers for the nodes that ONNX Runtime's optimiser and model builder put into transformers."""

import itertools
from collections.abc import Sequence
from typing import Any

import anylane as al

from ..._base import symbolic
from ..._core.checks import BadArgument
from ..._graphs.ir import Value
from .._importer import ImportContext
from .._nodes import Handler, Handlers
from .attention import appended, join_heads, key_ranges, rotate, split_heads
from .elementwise import convert
from .linalg import matmul
from .tensors import arange

HANDLERS: Handlers = Handlers()


def _add(ctx: ImportContext, a: Value | None, b: Value | None) -> Any:
    return b if a is None else a if b is None else ctx.op(al.add, a, b)


def _split(ctx: ImportContext, x: Value, sizes: Sequence[int], axis: int = -1) -> list[Any]:
    ends = [0, *itertools.accumulate(sizes)]
    if ends[-1] != x.shape[axis]:
        raise BadArgument("inputs", f"parts of {list(sizes)} along axis {axis}", f"shape {x.shape}")
    return [ctx.op(al.strided_slice, x, [start], [stop], axes=[axis]) for start, stop in itertools.pairwise(ends)]


def _unstack(ctx: ImportContext, x: Value, axis: int) -> list[Any]:
    shape = (*x.shape[:axis], *x.shape[axis + 1 :])
    return [ctx.reshape(each, shape) for each in _split(ctx, x, [1] * x.shape[axis], axis)]


@HANDLERS.register("com.microsoft.Gelu", "com.microsoft.BiasGelu")
def _gelu(ctx: ImportContext, x: Value, bias: Value | None = None) -> Any:
    return ctx.op(al.gelu, _add(ctx, x, bias))


@HANDLERS.register("com.microsoft.FastGelu")
def _fast_gelu(ctx: ImportContext, x: Value, bias: Value | None = None) -> Any:
    return ctx.op(al.gelu, _add(ctx, x, bias), approximate=True)


@HANDLERS.register("com.microsoft.QuickGelu")
def _quick_gelu(ctx: ImportContext, x: Value, *, alpha: float = 1.702) -> Any:
    return ctx.op(al.multiply, x, ctx.op(al.sigmoid, ctx.op(al.multiply, x, alpha)))


@HANDLERS.register("com.microsoft.FusedMatMul", only={"transBatchA": (0,), "transBatchB": (0,)})
def _fused_matmul(
    ctx: ImportContext, a: Value, b: Value, *, alpha: float = 1.0, transA: int = 0, transB: int = 0
) -> Any:
    def transposed(x: Value) -> Any:
        return ctx.op(al.transpose, x, [*range(x.spec.ndim - 2), -1, -2]) if x.spec.ndim > 1 else x

    product = matmul(ctx, transposed(a) if transA else a, transposed(b) if transB else b)
    return product if alpha == 1 else ctx.op(al.multiply, product, alpha)


def _skip_norm(is_centered: bool) -> Handler:
    def handle(
        ctx: ImportContext, x: Value, skip: Value, scale: Value, *vectors: Value | None, epsilon: float = 1e-12
    ) -> Any:
        shift, bias, *_ = (*vectors, None, None) if is_centered else (None, *vectors, None)
        total = _add(ctx, _add(ctx, x, bias), skip)  # In this order, both can join the layer before.
        mean = ctx.op(al.reduce, total, "mean", axes=-1, keepdims=True)
        distances = ctx.op(al.subtract, total, mean) if is_centered else total
        variance = ctx.op(al.reduce, ctx.op(al.power, distances, 2), "mean", axes=-1, keepdims=True)
        inverse_deviation = ctx.op(al.reciprocal, ctx.op(al.sqrt, ctx.op(al.add, variance, epsilon)))
        if is_centered:
            return ctx.op(al.layer_norm, total, scale, shift, epsilon=epsilon), mean, inverse_deviation, total
        return ctx.op(al.rms_norm, total, scale, epsilon=epsilon), mean, inverse_deviation, total

    return handle


HANDLERS["com.microsoft.SkipLayerNormalization"] = _skip_norm(is_centered=True)
HANDLERS["com.microsoft.SkipSimplifiedLayerNormalization"] = _skip_norm(is_centered=False)


@HANDLERS.register("com.microsoft.EmbedLayerNormalization", only={"mask_index_type": (0, 1)})
def _embed_layer_norm(
    ctx: ImportContext,
    tokens: Value,
    segments: Value | None,
    token_table: Value,
    position_table: Value,
    segment_table: Value | None,
    scale: Value,
    bias: Value,
    mask: Value | None = None,
    positions: Value | None = None,
    *,
    epsilon: float = 1e-12,
) -> Any:
    positions = arange(ctx, tokens.shape[1]) if positions is None else positions
    total = _add(ctx, ctx.op(al.gather, token_table, tokens), ctx.op(al.gather, position_table, positions))
    if segments is not None:
        total = _add(ctx, total, ctx.op(al.gather, segment_table, segments))
    if mask is None:
        lengths = ctx.op(al.fill, tokens.shape[:1], "int32", 0)
    else:
        lengths = convert(ctx, ctx.op(al.reduce, mask, "sum", axes=1), "int32")
    return ctx.op(al.layer_norm, total, scale, bias, epsilon=epsilon), lengths, total


def _padding_bias(ctx: ImportContext, mask: Value | None, batch: int, keys: int, hidden_value: float) -> Any:
    """Returns what to add to the scores, for a mask that has flags, or each sequence's end and perhaps its start."""
    if mask is None:
        return None
    if mask.spec.ndim == 1:
        columns, positions = ctx.reshape(mask, (mask.spec.size, 1)), arange(ctx, keys, dtype=mask.dtype)
        ends, *starts = _split(ctx, columns, [batch] if mask.spec.size == batch else [batch, batch], axis=0)
        is_seen = ctx.op(al.less, positions, ends)
        if starts:
            is_seen = ctx.op(al.logical_and, is_seen, ctx.op(al.greater_equal, positions, *starts))
    else:
        is_seen = ctx.op(al.greater, mask, 0)
    bias = ctx.op(al.select, is_seen, ctx.constant(0, "float32"), hidden_value)
    return ctx.reshape(bias, (bias.shape[0], *[1] * (4 - bias.spec.ndim), *bias.shape[1:]))


@HANDLERS.register(
    "com.microsoft.Attention", only={"do_rotary": (0,), "rotary_embedding_dim": (0,), "past_present_share_buffer": (0,)}
)
def _attention(
    ctx: ImportContext,
    x: Value,
    weights: Value,
    bias: Value | None = None,
    mask: Value | None = None,
    past: Value | None = None,
    attention_bias: Value | None = None,
    *,
    num_heads: int,
    qkv_hidden_sizes: Sequence[int] = (),
    unidirectional: int = 0,
    mask_filter_value: float = -10000.0,
    scale: float = 0.0,
) -> Any:
    projected = ctx.op(al.fully_connected, x, weights, bias, transposed=True)
    options: dict[str, Any] = {"unidirectional": unidirectional, "mask_filter_value": mask_filter_value, "scale": scale}
    return attend_projected(
        ctx, projected, mask, past, attention_bias, qkv_hidden_sizes, num_heads=num_heads, **options
    )


def attend_projected(
    ctx: ImportContext,
    projected: Value,
    mask: Value | None,
    past: Value | None,
    attention_bias: Value | None = None,
    sizes: Sequence[int] = (),
    *,
    num_heads: int,
    unidirectional: int = 0,
    mask_filter_value: float = -10000.0,
    scale: float = 0.0,
) -> Any:
    """Returns the outputs of Attention, given its queries, keys and values side by side."""
    parts = _split(ctx, projected, sizes or [projected.shape[-1] // 3] * 3)
    query, keys, values = (split_heads(ctx, each, num_heads) for each in parts)
    if past is not None:
        keys, values = (appended(ctx, *pair) for pair in zip(_unstack(ctx, past, 0), (keys, values), strict=True))
    addend = _add(ctx, _padding_bias(ctx, mask, projected.shape[0], keys.shape[2], mask_filter_value), attention_bias)
    result = ctx.op(al.attention, query, keys, values, addend, scale=scale or None, causal=unidirectional)
    if ctx.output_count == 1:
        return join_heads(ctx, result)
    return join_heads(ctx, result), ctx.op(
        al.concatenate, [ctx.reshape(each, (1, *each.shape)) for each in (keys, values)]
    )


@HANDLERS.register("com.microsoft.MultiHeadAttention")
def _multi_head_attention(
    ctx: ImportContext,
    query: Value,
    key: Value,
    value: Value,
    bias: Value | None = None,
    mask: Value | None = None,
    attention_bias: Value | None = None,
    past_key: Value | None = None,
    past_value: Value | None = None,
    *,
    num_heads: int,
    unidirectional: int = 0,
    mask_filter_value: float = -10000.0,
    scale: float = 0.0,
) -> Any:
    parts = [query, key, value]
    if bias is not None:  # Keys and values that are split into heads come from a cache, and have their bias already.
        width = query.shape[2]
        biases = _split(ctx, bias, [width, width, bias.shape[0] - 2 * width])
        parts = [part if part.spec.ndim == 4 else _add(ctx, part, each) for part, each in zip(parts, biases)]
    heads, keys, values = (split_heads(ctx, each, num_heads) for each in parts)
    keys, values = appended(ctx, past_key, keys), appended(ctx, past_value, values)
    addend = _add(ctx, _padding_bias(ctx, mask, query.shape[0], keys.shape[2], mask_filter_value), attention_bias)
    result = ctx.op(al.attention, heads, keys, values, addend, scale=scale or None, causal=unidirectional)
    return join_heads(ctx, result), keys, values


def _rotate_at(ctx: ImportContext, x: Value, positions: Value, tables: Sequence[Value | None], interleaved: int) -> Any:
    cosines, sines = (ctx.op(al.gather, each, positions) for each in tables)
    return rotate(ctx, x, cosines, sines, interleaved)


@HANDLERS.register("com.microsoft.RotaryEmbedding", only={"is_packed_batching": (0,), "scale": (1.0,)})
def _rotary_embedding(
    ctx: ImportContext,
    x: Value,
    positions: Value,
    cosines: Value,
    sines: Value,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
) -> Any:
    if rotary_embedding_dim not in (0, 2 * cosines.shape[1]):
        raise BadArgument(
            "cos_cache", f"{rotary_embedding_dim // 2} angles for each position", f"shape {cosines.shape}"
        )
    heads = split_heads(ctx, x, num_heads or x.shape[-1] // (2 * cosines.shape[1]))
    if positions.spec.ndim < 2:  # It is the position of the first token.
        positions = ctx.op(al.add, ctx.reshape(positions, (1, 1)), arange(ctx, heads.shape[2]))
    rotated = _rotate_at(ctx, heads, positions, (cosines, sines), interleaved)
    return rotated if x.spec.ndim == 4 else join_heads(ctx, rotated)


@HANDLERS.register(
    "com.microsoft.GroupQueryAttention",
    only={"softcap": (0,), "smooth_softmax": (0, -1), "qk_output": (0,), "causal": (1,), "sliding_window_cache": (0,)},
)
def _group_query_attention(
    ctx: ImportContext,
    query: Value,
    key: Value | None,
    value: Value | None,
    past_key: Value | None,
    past_value: Value | None,
    last_positions: Value,
    total_length: Value,
    cosines: Value | None = None,
    sines: Value | None = None,
    position_ids: Value | None = None,
    attention_bias: Value | None = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    scale: float = 0.0,
    local_window_size: int = -1,
    do_rotary: int = 0,
    rotary_interleaved: int = 0,
) -> Any:
    if key is None or value is None:  # All three are in one array.
        packed = split_heads(ctx, query, num_heads + 2 * kv_num_heads)
        heads, keys, values = _split(ctx, packed, [num_heads, kv_num_heads, kv_num_heads], axis=1)
    else:
        heads, keys, values = map(split_heads, [ctx] * 3, (query, key, value), (num_heads, kv_num_heads, kv_num_heads))
    batch, _, count, _ = heads.shape
    total = ctx.as_scalar(total_length)
    valid = ctx.op(al.add, ctx.reshape(convert(ctx, last_positions, "int64"), (batch, 1)), 1)
    # A first prompt starts at 0, and may be padded at its end. Later tokens end their sequences.
    is_first_prompt = count == total
    starts = ctx.op(al.fill, (batch, 1), "int64", 0) if is_first_prompt else ctx.op(al.subtract, valid, count)
    positions = ctx.op(al.add, starts, arange(ctx, count))
    if do_rotary:
        angles = positions if position_ids is None else position_ids
        heads, keys = (_rotate_at(ctx, each, angles, (cosines, sines), rotary_interleaved) for each in (heads, keys))

    def updated(past: Value | None, new: Value) -> Any:
        cache = ctx.op(al.strided_slice, new, [0], [0], axes=[2]) if past is None else past
        return ctx.op(
            al.scatter, cache, positions, new, 2, batch_axes=1, length=symbolic.maximum(cache.shape[2], total)
        )

    keys, values = updated(past_key, keys), updated(past_value, values)
    seen = [ctx.op(al.strided_slice, each, [0], [total], axes=[2]) for each in (keys, values)]
    ranges = key_ranges(ctx, positions, local_window_size - 1 if local_window_size > 0 else -1, 0, valid)
    return (
        join_heads(ctx, ctx.op(al.attention, heads, *seen, attention_bias, ranges, scale=scale or None)),
        keys,
        values,
    )
