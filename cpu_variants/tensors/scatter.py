"""Scatters along the middle axis of a dense (outer, length, inner) array, in place.

A work item is one outer position. It applies its updates in order, so those with one index neither race nor vary.
"""

import functools
from collections.abc import Callable

from ..simd.ops import Pointer, Vector, load, load_first, store, store_first
from .gather import GatherShape
from .reduce import COMBINE


def _replace(old: Vector, new: Vector) -> Vector:
    return new


@functools.cache
def scatter_kernel(operation: str, LANES: int) -> Callable[..., None]:
    """Returns the kernel, which takes its indices as `gather_kernel` does."""
    combine = COMBINE.get(operation, _replace)

    def scatter(
        begin: int, end: int, updates: Pointer, out: Pointer, p: GatherShape, indices: Pointer, outers_per_list: int
    ) -> None:
        for outer in range(begin, end):
            index_list = indices + outer // outers_per_list * p.index_count
            for j in range(p.index_count):
                index = min(max(index_list[j] + p.length if index_list[j] < 0 else index_list[j], 0), p.length - 1)
                dst, src = out + (outer * p.length + index) * p.inner, updates + (outer * p.index_count + j) * p.inner
                if p.inner == 1:
                    store(dst, 0, combine(load(dst, 0, 1), load(src, 0, 1)))
                    continue
                for x in range(0, p.inner, LANES):
                    left = p.inner - x
                    store_first(dst, x, left, combine(load_first(dst, x, left, LANES), load_first(src, x, left, LANES)))

    return scatter
