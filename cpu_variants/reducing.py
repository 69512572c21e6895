"""Sums, products and extremes along the middle axis of a dense (outer, length, inner) array.

The axis is cut into chunks, each with a result of its own, so that a long one is reduced in rounds: shared among
threads, and with little rounding. A work item is one chunk, of one vector's worth of the inner axis.
"""

import functools
from collections.abc import Callable

import numpy as np
from numpy import int32

from .elementwise import PRIMITIVES
from .vector import Pattern, Pointer, Vector, constant, load_first, shuffle, splat, store, store_first, where

Combine = Callable[[Vector, Vector], Vector]
_STEPS = {"sum": "add", "product": "multiply", "min": "minimum", "max": "maximum"}
COMBINE: dict[str, Combine] = {operation: PRIMITIVES[step] for operation, step in _STEPS.items()}
_FIRST = Pattern((0,))


@functools.cache
def across_lanes(combine: Combine, lanes: int, distance: int = 1) -> Callable[[Vector], Vector]:
    """Leaves the result in every lane."""
    if distance == lanes:
        return lambda v: v
    PARTNERS, rest = Pattern(lane ^ distance for lane in range(lanes)), across_lanes(combine, lanes, 2 * distance)
    return lambda v: rest(combine(v, shuffle(v, PARTNERS)))


@functools.cache
def filled_loader(LANES: int) -> Callable[..., Vector]:
    """`load_first`, with another value than 0 in the other lanes."""
    EACH_LANE = Pattern(range(LANES))

    def load_filled(p: Pointer, index: int, count: int, filler: Vector) -> Vector:
        v = load_first(p, index, count, LANES)
        return v if count >= LANES else where(constant(EACH_LANE, int32) < count, v, filler)

    return load_filled


@functools.cache
def reduce_kernel(operation: str, dtype: str, LANES: int) -> Callable[..., None]:
    combine, ELEMENT, load_filled = COMBINE[operation], np.dtype(dtype).type, filled_loader(LANES)
    fold = across_lanes(combine, LANES)

    def reduce(
        begin: int, end: int, src: Pointer, out: Pointer, length: int, inner: int, chunk: int, neutral: float
    ) -> None:
        chunks, columns, start = -(-length // chunk), -(-inner // LANES), splat(neutral, ELEMENT, LANES)
        for item in range(begin, end):
            row, x, total = item // columns, item % columns * LANES, start
            first = row % chunks * chunk
            own, count = src + ((row // chunks * length + first) * inner + x), min(length - first, chunk)
            if inner == 1:
                for i in range(0, count, LANES):
                    total = combine(total, load_filled(own, i, count - i, start))
                store(out, row, shuffle(fold(total), _FIRST))
            else:
                for i in range(count):
                    total = combine(total, load_first(own, i * inner, inner - x, LANES))
                store_first(out, row * inner + x, inner - x, total)

    return reduce
