"""Picking along the middle axis of a dense (outer, length, inner) array: plainly, or as weighted sums.

A work item is up to `INDICES_PER_ITEM` picks of one outer position. Vectors run along the inner axis, or if that is 1
along the picks.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

from numpy import float32

from ..simd.memory import make_copy
from ..simd.ops import Pointer, load_first, maximum, minimum, splat, store_first, take, where

INDICES_PER_ITEM = 64


class GatherShape(NamedTuple):
    length: int
    inner: int
    number: int


@functools.cache
def gather_kernel(LANES: int, SIZE: int) -> Callable[..., None]:
    """Each `sharing` outer positions have one list of indices. Negative ones count back, and others are clamped."""
    copy, VECTOR = make_copy(LANES), max(4 * LANES // SIZE, LANES)

    def gather(
        begin: int, end: int, src: Pointer, out: Pointer, p: GatherShape, indices: Pointer, sharing: int
    ) -> None:
        spans = -(-p.number // INDICES_PER_ITEM)
        for item in range(begin, end):
            outer, first = item // spans, item % spans * INDICES_PER_ITEM
            row, to = src + outer * p.length * p.inner, out + outer * p.number * p.inner
            own, last = indices + outer // sharing * p.number, min(first + INDICES_PER_ITEM, p.number)
            if p.inner == 1:
                for j in range(first, last, VECTOR):
                    at = load_first(own, j, last - j, VECTOR)
                    at = minimum(maximum(where(at < 0, at + p.length, at), 0), p.length - 1)
                    store_first(to, j, last - j, take(row, at))
            else:
                for j in range(first, last):
                    index = min(max(own[j] + p.length if own[j] < 0 else own[j], 0), p.length - 1)
                    copy(to + j * p.inner, row + index * p.inner, SIZE * p.inner)

    return gather


@functools.cache
def weighted_gather_kernel(LANES: int) -> Callable[..., None]:
    """`indices` and `weights` are (taps, picks). A tap of weight 0 is passed over, whatever it points at.

    Nothing is fused, so every target gives the same bits.
    """

    def blend(
        begin: int, end: int, src: Pointer, out: Pointer, p: GatherShape, indices: Pointer, weights: Pointer, taps: int
    ) -> None:
        spans, zero = -(-p.number // INDICES_PER_ITEM), splat(0, float32, LANES)
        for item in range(begin, end):
            outer, first = item // spans, item % spans * INDICES_PER_ITEM
            row, to, last = (
                src + outer * p.length * p.inner,
                out + outer * p.number * p.inner,
                min(first + INDICES_PER_ITEM, p.number),
            )
            if p.inner == 1:
                for j in range(first, last, LANES):
                    total = zero
                    for tap in range(j, taps * p.number, p.number):
                        factors, values = (
                            load_first(weights, tap, last - j, LANES),
                            take(row, load_first(indices, tap, last - j, LANES)),
                        )
                        total = where(factors == 0.0, total, total + values * factors)
                    store_first(to, j, last - j, total)
                continue
            for j in range(first, last):
                for x in range(0, p.inner, LANES):
                    total = zero
                    for tap in range(j, taps * p.number, p.number):
                        if weights[tap] != 0:
                            total = (
                                total + load_first(row, indices[tap] * p.inner + x, p.inner - x, LANES) * weights[tap]
                            )
                    store_first(to, j * p.inner + x, p.inner - x, total)

    return blend
