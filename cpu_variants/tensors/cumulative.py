"""Running sums and products along the middle axis of an (outer, length, inner) array.

A work item is one vector's worth of the inner axis, over the whole length. Each result is thus accumulated in order.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..simd.ops import Pointer, load_first, splat, store_first
from .reduce import COMBINE


class CumulativeParams(NamedTuple):
    length: int
    inner: int
    step: int  # from one element of the axis to the next: `inner`, or its negative to go backwards
    identity: int
    is_exclusive: int


@functools.cache
def cumulative_kernel(operation: str, dtype: str, LANES: int) -> Callable[..., None]:
    combine, ELEMENT = COMBINE[operation], np.dtype(dtype).type

    def make_accumulate(WIDTH: int) -> Callable[..., None]:
        def accumulate(src: Pointer, out: Pointer, count: int, p: CumulativeParams) -> None:
            total = splat(p.identity, ELEMENT, WIDTH)
            for i in range(p.length):
                with_element = combine(total, load_first(src, i * p.step, count, WIDTH))
                store_first(out, i * p.step, count, total if p.is_exclusive else with_element)
                total = with_element

        return accumulate

    accumulate_vectors, accumulate_scalars = make_accumulate(LANES), make_accumulate(1)

    def cumulative(begin: int, end: int, src: Pointer, out: Pointer, p: CumulativeParams) -> None:
        vectors = -(-p.inner // LANES)
        for item in range(begin, end):
            x = item % vectors * LANES
            start = item // vectors * p.length * p.inner + x
            if p.inner == 1:
                accumulate_scalars(src + start, out + start, 1, p)
            else:
                accumulate_vectors(src + start, out + start, p.inner - x, p)

    return cumulative
