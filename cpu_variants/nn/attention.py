"""Attention that takes the keys a block at a time, and keeps a running maximum and sum for each query's softmax.

The tiled kernel works on transposed scores, with one query in each lane:

                         NR queries                              NR queries
                 depth [   Q^T    ]                   KC keys  [   P^T    ]
    KC keys [ K ]      [   S^T    ]     value_depth [ V^T ]    [   O^T    ]

Both products broadcast elements of K and V, so neither is transposed, and the softmax needs no sum across lanes. A work
item is `PANELS` panels of NR queries of one head, which share each block while it is in the cache.

With only a few queries, as in decoding, most lanes would be idle. The row kernel then takes one query at a time, and
its vectors run along the depth.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

from numpy import float32

from ..simd.math import INFINITY, exp_of_negative
from ..simd.memory import make_copy
from ..simd.ops import (
    Buffer,
    Pointer,
    Vector,
    gather,
    load,
    load_first,
    maximum,
    muladd,
    prefetch,
    registers,
    scatter,
    splat,
    store,
    store_first,
    sum_of,
    where,
)
from ..tensors.reduce import COMBINE, make_reduce_lanes

PANELS = 4
KC = 48  # keys in a block of the tiled kernel: a multiple of every MR
ROW_KC = 64  # and of the row kernel: a multiple of every vector
_CACHE_LINE = 16


class Heads(NamedTuple):
    """An array of (batch, heads, rows, columns)."""

    data: Buffer
    batch_stride: int
    head_stride: int
    row_stride: int
    column_stride: int  # 1, except in a mask


class Operands(NamedTuple):
    query: Heads
    key: Heads
    value: Heads
    mask: Heads
    ranges: Heads  # the first key that each query sees, and the one after its last
    out: Heads


class AttentionParams(NamedTuple):
    heads: int
    group: int  # heads of queries that share one of keys and values
    queries: int
    keys: int
    depth: int
    value_depth: int
    lookahead: int  # Query i sees no key beyond `i + lookahead`.
    has_mask: int
    scale: float
    empty_value: float


class Panel(NamedTuple):
    """Scratch for NR queries. The kernel is given that of the first panel, and the others follow in each buffer."""

    queries: Buffer  # (depth, NR), scaled
    sums: Buffer  # (value_depth + MR, NR), not yet divided by the softmax's sum
    softmax: Buffer  # (2, NR): the running maximum and sum
    ranges: Buffer  # (2, NR)
    offsets: Buffer  # (NR,), of the queries' rows in some array
    seen: Buffer  # (4,): the range of keys that any of the queries sees, and the range that all do


def _head(array: Heads, batch: int, head: int) -> Pointer:
    return array.data + (batch * array.batch_stride + head * array.head_stride)


def _key_range(ranges: Heads, batch: int, row: int, p: AttentionParams) -> tuple[int, int]:
    pair = _head(ranges, batch, 0) + row * ranges.row_stride
    return min(max(pair[0], 0), p.keys), max(min(min(pair[1], p.keys), row + p.lookahead + 1), 0)


def _finite_or_zero(maxima: Vector) -> Vector:
    """Returns what to subtract from scores. While a query has seen only -inf, subtracting that would give NaN."""
    return where(maxima == -INFINITY, 0.0, maxima)


@functools.cache
def _make_attend_block(MR: int, NR: int) -> Callable[..., None]:
    """Returns a function that adds one block of keys and values to a panel."""

    def multiply(a: Pointer, stride: int, step: int, rows: int, b: Pointer, steps: int, sums: Pointer) -> None:
        offsets = registers(0, MR)
        for m in range(MR):
            offsets[m] = min(m, rows - 1) * stride
        for k in range(steps):
            columns = load(b, k * NR, NR)
            for m in range(MR):
                sums[m] = muladd(columns, (a + offsets[m])[k * step], sums[m])

    def score(keys: Pointer, stride: int, count: int, panel: Panel, depth: int, scores: Pointer) -> None:
        for j in range(0, count, MR):
            sums = registers(splat(0, float32, NR), MR)
            multiply(keys + j * stride, stride, 1, count - j, panel.queries, depth, sums)
            for m in range(MR):
                store(scores, (j + m) * NR, sums[m])

    def add_mask(mask: Pointer, layout: Heads, count: int, panel: Panel, scores: Pointer) -> None:
        for j in range(count):
            column = mask + j * layout.column_stride
            bias = gather(column, panel.offsets, NR, 1) if layout.row_stride else splat(column[0], float32, NR)
            store(scores, j * NR, load(scores, j * NR, NR) + bias)

    def hide_unseen(start: int, count: int, panel: Panel, scores: Pointer) -> None:
        first, stop = load(panel.ranges, 0, NR), load(panel.ranges, NR, NR)
        for j in range(count):
            store(scores, j * NR, where((first <= start + j) & (stop > start + j), load(scores, j * NR, NR), -INFINITY))

    def exponentiate(count: int, panel: Panel, scores: Pointer) -> Vector:
        """Turns scores into weights, and returns the factor by which the earlier ones shrink."""
        earlier = greatest = load(panel.softmax, 0, NR)
        for j in range(count):
            greatest = maximum(load(scores, j * NR, NR), greatest)
        shift, total = _finite_or_zero(greatest), splat(0, float32, NR)
        for j in range(count):
            weights = exp_of_negative(load(scores, j * NR, NR) - shift)
            store(scores, j * NR, weights)
            total = total + weights
        decay = exp_of_negative(earlier - shift)
        store(panel.softmax, 0, greatest)
        store(panel.softmax, NR, muladd(load(panel.softmax, NR, NR), decay, total))
        return decay

    def weigh_values(values: Pointer, depth: int, count: int, decay: Vector, panel: Panel, weights: Pointer) -> None:
        for x in range(0, depth, MR):
            sums = registers(decay, MR)
            for m in range(MR):
                sums[m] = load(panel.sums, (x + m) * NR, NR) * decay
            multiply(values + x, 1, depth, MR, weights, count, sums)
            for m in range(MR):
                store(panel.sums, (x + m) * NR, sums[m])

    def attend_block(
        a: Operands,
        keys: Pointer,
        values: Pointer,
        mask: Pointer,
        block: tuple[int, int, bool],
        panel: Panel,
        p: AttentionParams,
        scores: Pointer,
    ) -> None:
        start, count, is_partly_seen = block
        score(keys + start * a.key.row_stride, a.key.row_stride, count, panel, p.depth, scores)
        if p.has_mask:
            add_mask(mask + start * a.mask.column_stride, a.mask, count, panel, scores)
        if is_partly_seen:
            hide_unseen(start, count, panel, scores)
        weigh_values(values, p.value_depth, count, exponentiate(count, panel, scores), panel, scores)

    return attend_block


@functools.cache
def tiled_attention_kernel(MR: int, NR: int) -> Callable[..., None]:
    """Returns the kernel. `values` is scratch for a block and MR more elements, and `scores` for KC rows."""
    attend_block, copy = _make_attend_block(MR, NR), make_copy(NR // 2)

    def panel_at(first: Panel, index: int, p: AttentionParams) -> Panel:
        queries, sums = first.queries + index * p.depth * NR, first.sums + index * (p.value_depth + MR) * NR
        pair = index * 2 * NR
        return Panel(
            queries, sums, first.softmax + pair, first.ranges + pair, first.offsets + index * NR, first.seen + 4 * index
        )

    def find_offsets(panel: Panel, top: int, stride: int, p: AttentionParams) -> None:
        for lane in range(NR):  # Spare lanes repeat the last query.
            panel.offsets[lane] = min(top + lane, p.queries - 1) * stride

    def start_panel(a: Operands, batch: int, head: int, top: int, panel: Panel, p: AttentionParams) -> None:
        seen = panel.seen
        find_offsets(panel, top, a.query.row_stride, p)
        for x in range(p.depth):
            store(panel.queries, x * NR, gather(_head(a.query, batch, head) + x, panel.offsets, NR, 1) * p.scale)
        for x in range(p.value_depth + MR):
            store(panel.sums, x * NR, splat(0, float32, NR))
        store(panel.softmax, 0, splat(-INFINITY, float32, NR))
        store(panel.softmax, NR, splat(0, float32, NR))
        seen[0], seen[1], seen[2], seen[3] = p.keys, 0, 0, p.keys
        for lane in range(NR):
            first, stop = _key_range(a.ranges, batch, min(top + lane, p.queries - 1), p)
            panel.ranges[lane], panel.ranges[NR + lane] = first, stop
            seen[0], seen[1] = min(seen[0], first), max(seen[1], stop)
            seen[2], seen[3] = max(seen[2], first), min(seen[3], stop)
        find_offsets(panel, top, a.mask.row_stride, p)

    def finish_panel(out: Pointer, stride: int, top: int, panel: Panel, p: AttentionParams) -> None:
        find_offsets(panel, top, stride, p)
        total = load(panel.softmax, NR, NR)
        reciprocal = 1.0 / where(total == 0.0, 1.0, total)
        for x in range(p.value_depth):
            result = where(total == 0.0, p.empty_value, load(panel.sums, x * NR, NR) * reciprocal)
            scatter(out + x, panel.offsets, result, 1)

    def copy_block(a: Operands, keys: Pointer, src: Pointer, count: int, p: AttentionParams, values: Pointer) -> None:
        """Makes the values dense, since rows that lie far apart would evict each other. Prefetches the next block."""
        for j in range(count):
            copy(values + j * p.value_depth, src + j * a.value.row_stride, 4 * p.value_depth)
            for x in range(0, max(p.depth, p.value_depth), _CACHE_LINE):
                prefetch(keys, j * a.key.row_stride + x)
                prefetch(src, (j + KC) * a.value.row_stride + x)
        store_first(values, count * p.value_depth, MR, splat(0, float32, NR))  # The last tile reads beyond its row.

    def attention(
        begin: int, end: int, a: Operands, p: AttentionParams, first: Panel, values: Pointer, scores: Pointer
    ) -> None:
        tiles, seen = -(-p.queries // (PANELS * NR)), first.seen
        for item in range(begin, end):
            batch, head, top = item // tiles // p.heads, item // tiles % p.heads, item % tiles * PANELS * NR
            keys, all_values = _head(a.key, batch, head // p.group), _head(a.value, batch, head // p.group)
            panels, low, high = min(-((top - p.queries) // NR), PANELS), p.keys, 0
            for n in range(panels):
                start_panel(a, batch, head, top + n * NR, panel_at(first, n, p), p)
                low, high = min(low, seen[4 * n]), max(high, seen[4 * n + 1])
            for start in range(low // KC * KC, high, KC):
                block_keys, block_values = keys + start * a.key.row_stride, all_values + start * a.value.row_stride
                copy_block(a, block_keys, block_values, min(high - start, KC), p, values)
                for n in range(panels):
                    stop = min(start + KC, seen[4 * n + 1])
                    if stop > max(start, seen[4 * n]):
                        block = start, stop - start, start < seen[4 * n + 2] or stop > seen[4 * n + 3]
                        attend_block(
                            a, keys, values, _head(a.mask, batch, head), block, panel_at(first, n, p), p, scores
                        )
            for n in range(panels):
                finish_panel(_head(a.out, batch, head), a.out.row_stride, top + n * NR, panel_at(first, n, p), p)

    return attention


def _greater(a: Vector, b: Vector) -> Vector:
    return maximum(a, b)


@functools.cache
def row_attention_kernel(LANES: int) -> Callable[..., None]:
    """Returns the kernel whose work item is one query. `sums` is scratch for its result, in whole vectors."""
    max_lanes, sum_lanes = make_reduce_lanes(_greater, LANES), make_reduce_lanes(COMBINE["sum"], LANES)

    def dot(a: Pointer, b: Pointer, length: int) -> float:
        total = splat(0, float32, LANES)
        for x in range(0, length, LANES):
            total = muladd(load_first(a, x, length - x, LANES), load_first(b, x, length - x, LANES), total)
        return sum_of(total)

    def weigh_values(
        values: Pointer, stride: int, depth: int, count: int, decay: Vector, weights: Pointer, sums: Pointer
    ) -> None:
        for x in range(0, depth, LANES):
            total = load(sums, x, LANES) * decay
            for j in range(count):
                total = muladd(load_first(values, j * stride + x, depth - x, LANES), weights[j], total)
            store(sums, x, total)

    def attention(begin: int, end: int, a: Operands, p: AttentionParams, sums: Pointer, scores: Pointer) -> None:
        zero, lowest = splat(0, float32, LANES), splat(-INFINITY, float32, LANES)
        for item in range(begin, end):
            batch, head, row = item // p.queries // p.heads, item // p.queries % p.heads, item % p.queries
            query = _head(a.query, batch, head) + row * a.query.row_stride
            mask = _head(a.mask, batch, head) + row * a.mask.row_stride
            keys, values = _head(a.key, batch, head // p.group), _head(a.value, batch, head // p.group)
            first, stop = _key_range(a.ranges, batch, row, p)
            greatest, total = lowest, zero
            for x in range(0, p.value_depth, LANES):
                store(sums, x, zero)
            for start in range(first, stop, ROW_KC):
                count, earlier = min(stop - start, ROW_KC), greatest
                store(scores, (count - 1) & -LANES, lowest)
                for j in range(start, start + count):
                    for x in range(0, p.value_depth, _CACHE_LINE):
                        prefetch(values, j * a.value.row_stride + x)
                    product = dot(query, keys + j * a.key.row_stride, p.depth) * p.scale
                    scores[j - start] = product + mask[j * a.mask.column_stride] if p.has_mask else product
                for j in range(0, count, LANES):
                    greatest = maximum(load(scores, j, LANES), greatest)
                greatest = max_lanes(greatest)
                shift = _finite_or_zero(greatest)
                decay = exp_of_negative(earlier - shift)
                total = total * decay
                for j in range(0, count, LANES):
                    weights = exp_of_negative(load(scores, j, LANES) - shift)
                    store(scores, j, weights)
                    total = total + weights
                stride = a.value.row_stride
                weigh_values(values + start * stride, stride, p.value_depth, count, decay, scores, sums)
            out, total = _head(a.out, batch, head) + row * a.out.row_stride, sum_lanes(total)
            for x in range(0, p.value_depth, LANES):
                result = where(total == 0.0, p.empty_value, load(sums, x, LANES) / where(total == 0.0, 1.0, total))
                store_first(out, x, p.value_depth - x, result)

    return attention
