"""Gathers along the middle axis of a dense (outer, length, inner) array, either plainly or as weighted sums.

A work item is up to `INDICES_PER_ITEM` results at one outer position. Vectors run along the inner axis, or along the
results if `inner` is 1.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

from numpy import float32

from ..simd.memory import make_prefetching_copy
from ..simd.ops import Pointer, load_first, maximum, minimum, splat, store_first, take, where

INDICES_PER_ITEM = 64
_PREFETCH_BYTES = 2048


class GatherShape(NamedTuple):
    length: int
    inner: int
    index_count: int


@functools.cache
def gather_kernel(LANES: int, SIZE: int) -> Callable[..., None]:
    """Returns the kernel for elements of `SIZE` bytes.

    Each `outers_per_list` outer positions share one list of indices. Negative ones count from the end, and all are
    clamped.
    """
    copy = make_prefetching_copy(LANES)
    VECTOR = max(4 * LANES // SIZE, LANES)

    def gather(
        begin: int, end: int, src: Pointer, out: Pointer, p: GatherShape, indices: Pointer, outers_per_list: int
    ) -> None:
        items_per_outer = -(-p.index_count // INDICES_PER_ITEM)
        for item in range(begin, end):
            outer, first = item // items_per_outer, item % items_per_outer * INDICES_PER_ITEM
            row, dst = src + outer * p.length * p.inner, out + outer * p.index_count * p.inner
            index_list, last = (
                indices + outer // outers_per_list * p.index_count,
                min(first + INDICES_PER_ITEM, p.index_count),
            )
            if p.inner == 1:
                for j in range(first, last, VECTOR):
                    offsets = load_first(index_list, j, last - j, VECTOR)
                    offsets = minimum(maximum(where(offsets < 0, offsets + p.length, offsets), 0), p.length - 1)
                    store_first(dst, j, last - j, take(row, offsets))
            else:
                for j in range(first, last):
                    index = min(max(index_list[j] + p.length if index_list[j] < 0 else index_list[j], 0), p.length - 1)
                    copy(dst + j * p.inner, row + index * p.inner, SIZE * p.inner, _PREFETCH_BYTES)

    return gather


@functools.cache
def weighted_gather_kernel(LANES: int) -> Callable[..., None]:
    """Returns the kernel for `indices` and `weights` of (taps, index_count).

    A tap of weight 0 is skipped, whatever it points at. No multiply is fused with its add, so every target gives the
    same bits.
    """

    def weighted_gather(
        begin: int, end: int, src: Pointer, out: Pointer, p: GatherShape, indices: Pointer, weights: Pointer, taps: int
    ) -> None:
        items_per_outer, zero = -(-p.index_count // INDICES_PER_ITEM), splat(0, float32, LANES)
        for item in range(begin, end):
            outer, first = item // items_per_outer, item % items_per_outer * INDICES_PER_ITEM
            row, dst = src + outer * p.length * p.inner, out + outer * p.index_count * p.inner
            last = min(first + INDICES_PER_ITEM, p.index_count)
            if p.inner == 1:
                for j in range(first, last, LANES):
                    total = zero
                    for tap in range(j, taps * p.index_count, p.index_count):
                        factors = load_first(weights, tap, last - j, LANES)
                        values = take(row, load_first(indices, tap, last - j, LANES))
                        total = where(factors == 0.0, total, total + values * factors)
                    store_first(dst, j, last - j, total)
                continue
            for j in range(first, last):
                for x in range(0, p.inner, LANES):
                    total = zero
                    for tap in range(j, taps * p.index_count, p.index_count):
                        if weights[tap] != 0:
                            values = load_first(row, indices[tap] * p.inner + x, p.inner - x, LANES)
                            total = total + values * weights[tap]
                    store_first(dst, j * p.inner + x, p.inner - x, total)

    return weighted_gather
