"""Scaled dot-product attention."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from ..._base.halves import HALVES, Precision
from ..._core import checks
from ..._core.broadcasting import broadcast_shapes
from ..._core.checks import BadArgument
from ..._core.declaration import Example, ExtraExample
from ..._core.operator import Operator
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.per_backend import PerBackend
from ..._runtimes.spec import Spec
from ...cpu_variants.nn import attention as cpu
from ..common.composite import Term, call_operator, lower_term
from ..common.example_data import random_tensor
from ..common.expression import number
from ..common.layout import RESULT, LayoutAgnostic, ensure_layout, output_in_layout
from ..elementwise.math import TINY, ULP
from ..elementwise.select import fill_with
from ..linalg.gemm import gemm
from ..linalg.precision import check_precision, rounding_bound
from ._attention_half import attend_on_tensor_cores, max_depth
from .softmax import softmax

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.gles.builder import GlesBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder

_MAX_SIZE = 2**30
_MAX_SINGLE_QUERIES = 3  # Up to so many are taken one at a time.
_TILE_HEIGHTS = {"avx512": 8, "avx2": 6, "neon": 8}  # whose sums fit the registers
_SSE_TILE_HEIGHT = 4
_OPENCL_QUERIES_PER_GROUP = 16

# Rough costs, which only choose the number of threads.
_SOFTMAX_STEPS = 16  # A score's softmax takes as long as this many multiply-adds.
_TILED_VECTORS_PER_NANOSECOND, _ROW_ELEMENTS_PER_NANOSECOND = 2.5, 5
_OPENCL_OPERATIONS_PER_STEP = 4


def _attend_on_cpu(build: CpuBuilder, operands: cpu.Operands, p: cpu.AttentionParams, batch: int) -> None:
    nr = 2 * build.variant.lanes
    steps_per_query = p.keys * (p.depth + p.value_depth + _SOFTMAX_STEPS)
    if p.queries <= _MAX_SINGLE_QUERIES:
        kernel = build.kernel("attention_rows", cpu.row_attention_kernel(nr), (1, nr))
        scratch = build.scratch(p.value_depth + nr, "float32"), build.scratch(cpu.ROW_KC, "float32")
        nanoseconds = steps_per_query / _ROW_ELEMENTS_PER_NANOSECOND
        build.run(kernel, batch * p.heads * p.queries, nanoseconds, operands, p, *scratch)
        return
    mr, lanes = _TILE_HEIGHTS.get(build.variant.name, _SSE_TILE_HEIGHT), cpu.PANELS * nr
    panels = cpu.Panel(
        queries=build.scratch(lanes * p.depth, "float32"),
        sums=build.scratch(lanes * (p.value_depth + mr), "float32"),
        softmax=build.scratch(lanes * 2, "float32"),
        ranges=build.scratch(lanes * 2, "int32"),
        offsets=build.scratch(lanes, "int64"),
        seen=build.scratch(4 * cpu.PANELS, "int64"),
    )
    scratch = build.scratch(cpu.KC * p.value_depth + mr, "float32"), build.scratch(cpu.KC * nr, "float32")
    tiles = math.ceil(p.queries / lanes)
    nanoseconds = math.ceil(p.queries / nr) / tiles * steps_per_query / _TILED_VECTORS_PER_NANOSECOND
    kernel = build.kernel("attention", cpu.tiled_attention_kernel(mr, nr), (mr, nr))
    build.run(kernel, batch * p.heads * tiles, nanoseconds, operands, p, panels, *scratch)


def _attend_on_opencl(build: OpenCLBuilder, operands: cpu.Operands, p: cpu.AttentionParams, batch: int) -> None:
    rows = 1 if p.queries <= _MAX_SINGLE_QUERIES else _OPENCL_QUERIES_PER_GROUP
    if rows > 1:  # Neighbouring work-items read neighbouring keys, so their loads coalesce if those are transposed.
        key = ensure_layout(build, operands.key.data, None, (0, 1, 3, 2))
        operands = operands._replace(key=cpu.Heads(key, *key.strides))
    # Each work-group scores all the keys for its own columns, so one should span a whole value.
    sizes = (128, 64, 32, 1) if p.value_depth > 64 else (64, 32, 128, 1) if p.value_depth > 32 else (32, 64, 1)
    problem = [(batch * p.heads, p.queries, p.keys, p.depth, p.value_depth)]
    groups = [(size, 1) for size in sizes]
    kernel, group = build.grouped_kernel("nn/attention.cl", "attention", problem, groups, lambda _: {"ROWS": rows})
    turns = (p.keys // group[0] + 1) * (2 * p.depth + 3 * group[0])
    grid = p.value_depth, math.ceil(p.queries / rows), batch * p.heads
    build.launch(kernel, grid, turns * rows * _OPENCL_OPERATIONS_PER_STEP, operands, p, group=group, loop_turns=turns)


_attend = PerBackend(cpu=_attend_on_cpu, opencl=_attend_on_opencl)


class Attention(LayoutAgnostic):
    """`softmax(query @ key.T * scale + mask) @ value` for each head, in float32, without storing the matrix of scores.

    query, key, value: `(B, H, Q, D)`, `(B, G, K, D)` and `(B, G, K, E)`, for a result of `(B, H, Q, E)`. If G is less
        than H, each `H / G` consecutive heads share their keys and values.
    mask: broadcasts to `(B, H, Q, K)`. A float32 one is added, and a boolean one is true where a key is seen.
    ranges: int64 that broadcasts to `(B, Q, 2)`: the first key that each query sees, and the one after its last. Unlike
        a mask, this saves the work on the others. It suits padding and sliding windows.
    scale: by default `1 / sqrt(D)`.
    causal: whether a query sees no key after its own. The last query belongs to the last key, as with a cache.
    empty_value: the result for a query that sees no key.
    precision: "float16" or "bfloat16" lets tensor cores round the queries, keys, values and softmax weights to it.

    >>> values = np.float32([[[[2], [4]]]])
    >>> attention(0 * values, 0 * values, values, causal=True).ravel()
    array([2., 3.], dtype=float32)
    """

    name = "attention"

    def __init__(
        self,
        query: Spec,
        key: Spec,
        value: Spec,
        mask: Spec | None = None,
        ranges: Spec | None = None,
        *,
        scale: float | None = None,
        causal: bool = False,
        empty_value: float = 0.0,
        precision: Precision = "float32",
    ) -> None:
        self.precision = check_precision(precision)
        checks.tensor("query", query, "(B, H, Q, D)", None, None, None, None)
        batch, heads, queries, depth = query.shape
        checks.tensor("key", key, lambda: f"({batch}, G, K, {depth})", batch, None, None, depth)
        _, key_heads, keys, _ = key.shape
        checks.tensor("value", value, lambda: f"({batch}, {key_heads}, {keys}, E)", batch, key_heads, keys, None)
        if not key_heads or heads % key_heads:
            raise BadArgument("key", f"heads that divide the query's {heads}", f"shape {key.shape}")
        if not depth or any(size > _MAX_SIZE for size in (*query.shape, *value.shape)):
            raise BadArgument("query", "a depth of at least 1, and sides up to 2**30", f"shape {query.shape}")
        self.scores_shape = batch, heads, queries, keys
        for name, spec, dtypes, shape in (
            ("mask", mask, ("float32", "bool"), self.scores_shape),
            ("ranges", ranges, ("int64",), (batch, queries, 2)),
        ):
            if spec:
                checks.dtype(name, spec, *dtypes)
                if broadcast_shapes(spec.shape, shape) != shape:
                    raise BadArgument(name, f"a shape that broadcasts to {shape}", str(spec.shape))
        self.params = cpu.AttentionParams(
            heads=heads,
            group=heads // key_heads,
            queries=queries,
            keys=keys,
            depth=depth,
            value_depth=value.shape[3],
            lookahead=keys - queries if checks.flag("causal", causal) else keys,
            has_mask=mask is not None,
            scale=depth**-0.5 if scale is None else checks.finite_number("scale", scale),
            empty_value=checks.float32("empty_value", empty_value),
        )
        self.output = Spec((batch, heads, queries, value.shape[3]), "float32")
        # OpenGL ES takes the plain formula, which is what a model that spells attention out has.
        is_plain = not ranges and not causal and heads == key_heads and not (mask and mask.dtype == bool)
        self.supports_gles = is_plain and self.params.empty_value != self.params.empty_value

    def _products(self, query: np.ndarray, key: np.ndarray) -> np.ndarray:
        return query.astype(np.float64) @ key.repeat(self.params.group, 1).swapaxes(2, 3) * self.params.scale

    def _scores(self, query: np.ndarray, key: np.ndarray, mask: Any, ranges: Any) -> np.ndarray:
        scores, keys = self._products(query, key), np.arange(self.params.keys)
        if mask is not None:
            scores = scores + (np.where(mask, 0, -np.inf) if mask.dtype == bool else mask)
        is_seen = keys <= np.arange(self.params.queries)[:, None] + self.params.lookahead
        if ranges is not None:
            ranges = np.broadcast_to(ranges, (len(query), self.params.queries, 2))[:, None]
            is_seen = is_seen & (ranges[..., :1] <= keys) & (keys < ranges[..., 1:])
        return np.where(is_seen, scores, -np.inf)

    def _weigh(self, scores: np.ndarray, value: np.ndarray, empty_value: float) -> np.ndarray:
        greatest = scores.max(3, keepdims=True, initial=-np.inf)
        weights = np.exp(scores - np.where(greatest == -np.inf, 0, greatest))
        total = weights.sum(3, keepdims=True)
        return np.where(total == 0, empty_value, weights @ value.repeat(self.params.group, 1) / (total + (total == 0)))

    def reference(self, query: np.ndarray, key: np.ndarray, value: np.ndarray, mask: Any, ranges: Any) -> np.ndarray:
        return self._weigh(self._scores(query, key, mask, ranges), value, self.params.empty_value)

    def tolerance(self, query: np.ndarray, key: np.ndarray, value: np.ndarray, mask: Any, ranges: Any) -> np.ndarray:
        scores = self._scores(query, key, mask, ranges)
        magnitudes = np.abs(self._products(np.abs(query), np.abs(key))).max(3, keepdims=True, initial=0)
        greatest = np.nan_to_num(np.abs(scores.max(3, keepdims=True, initial=-np.inf)), posinf=0)
        units = (self.params.depth + 8) * magnitudes + 2 * greatest + self.params.keys + 64
        size = self._weigh(scores, np.abs(value), 0)
        if not (half := HALVES.get(self.precision)):
            return units * ULP * size + TINY
        moved = rounding_bound(self.precision, np.abs(query, dtype=float), np.abs(key, dtype=float), self._products)
        relative = np.expm1(2 * np.abs(moved).max(3, keepdims=True, initial=0)) + 3 * half.rounding_error
        tiny = half.tiny_error * (1 + np.abs(value).sum(2, keepdims=True).repeat(self.params.group, 1))
        return (4 * units * ULP + relative) * size + tiny + TINY

    def _uses_tensor_cores(self, build: Builder) -> bool:
        p = self.params
        if not build.has_tensor_cores or self.precision == "float32":
            return False
        limit = max_depth(cast("OpenCLBuilder", build))
        return bool(p.keys and p.queries > _MAX_SINGLE_QUERIES and p.depth <= limit and p.value_depth <= limit)

    def half_positions(self, build: Builder) -> Collection[int]:
        return (RESULT, 0, 1, 2) if self._uses_tensor_cores(build) else ()

    def preferred_order(self, *arrays: Operand | None) -> Sequence[int]:
        return 0, 2, 1, 3  # Joining the heads, which nearly always follows, is then a view.

    def lower(
        self, build: Builder, out: Operand, query: Operand, key: Operand, value: Operand, mask: Any, ranges: Any
    ) -> None:
        batch, _, queries, keys = self.scores_shape
        if not keys:
            fill_with(build, out, self.params.empty_value)
            return
        if mask and mask.dtype == bool:
            mask = lower_term(build, Term(number(0, "float32")).where(Term(mask), -math.inf))
        ranges = ranges or build.table([0, _MAX_SIZE], "int64")
        ranges = ensure_layout(build, ranges.broadcast((batch, queries, 2)), 1).with_axis(1)
        query, key, value = (ensure_layout(build, each, 1) for each in (query, key, value))
        # Without a mask, the query stands in for it, and is not read.
        arrays = query, key, value, mask.broadcast(self.scores_shape) if mask else query, ranges
        with output_in_layout(build, out, 1) as result:
            if self._uses_tensor_cores(build):
                attend_on_tensor_cores(cast("OpenCLBuilder", build), self.precision, arrays, result, self.params)
                return
            operands = cpu.Operands(*(cpu.Heads(each, *each.strides) for each in (*arrays, result)))
            _attend(build, operands, self.params, batch)

    def on_gles(self, build: GlesBuilder, out: Operand, *arrays: Any) -> None:
        query, key, value, mask, _ = arrays
        scores = call_operator(build, gemm, query, key, mask, alpha=self.params.scale, trans_b=True)
        call_operator(build, gemm, call_operator(build, softmax, scores), value, out=out)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        def arrays(heads: int, key_heads: int, queries: int, keys: int, depth: int, value_depth: int) -> list[Any]:
            shapes = (heads, queries, depth), (key_heads, keys, depth), (key_heads, keys, value_depth)
            return [random_tensor(rng, 2, *shape) * 2 for shape in shapes]

        yield Example(*arrays(2, 2, 21, 21, 5, 7), random_tensor(rng, 21, 21), scale=0.7, empty_value=np.nan)
        yield Example(*arrays(4, 2, 2, 70, 35, 33), random_tensor(rng, 2, 1, 1, 70), causal=True)
        yield Example(*arrays(1, 1, 131, 99, 3, 4), causal=True)
        yield Example(*arrays(2, 1, 9, 60, 66, 17), random_tensor(rng, 60), rng.integers(-5, 70, (2, 9, 2)))
        yield Example(*arrays(1, 1, 3, 5, 2, 2), None, rng.integers(0, 6, (3, 2)), empty_value=9.0)
        yield ExtraExample(*arrays(2, 1, 70, 150, 64, 64), causal=True, precision="float16")
        yield ExtraExample(*arrays(2, 2, 17, 50, 8, 130), rng.random((2, 17, 50)) < 0.05)


attention = Operator(Attention)
