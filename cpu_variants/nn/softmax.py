"""Softmax. A work item is one dense row."""

import functools
from collections.abc import Callable

from numpy import float32

from ..simd.math import INFINITY, exp_of_negative, log, log_one_plus
from ..simd.ops import Pointer, Vector, load, load_first, maximum, prefetch, splat, store, store_first, where
from ..tensors.reduce import COMBINE, across_lanes, filled_loader
from .norm import SUM_BLOCK


def _greater(a: Vector, b: Vector) -> Vector:
    return maximum(a, b)


@functools.cache
def softmax_kernel(LANES: int) -> Callable[..., None]:
    load_filled, greatest, total_of = (
        filled_loader(LANES),
        across_lanes(_greater, LANES),
        across_lanes(COMBINE["sum"], LANES),
    )

    def logarithms(x: Pointer, y: Pointer, length: int, top: Vector) -> None:
        """The greatest element's 1 stays out of the sum, which would otherwise swallow a small remainder."""
        zero, lowest = splat(0, float32, LANES), splat(-INFINITY, float32, LANES)
        rest, ties = zero, zero
        for i in range(0, length, LANES):
            lowered = load_filled(x, i, length - i, lowest) - top
            rest, ties = (
                rest + where(lowered == 0.0, 0.0, exp_of_negative(lowered)),
                where(lowered == 0.0, ties + 1.0, ties),
            )
        rest = total_of(rest) + (total_of(ties) - 1.0)
        shift = where(rest < 1.0, log_one_plus(rest), log(rest + 1.0))
        for i in range(0, length, LANES):
            store_first(y, i, length - i, load_first(x, i, length - i, LANES) - top - shift)

    def softmax(begin: int, end: int, src: Pointer, out: Pointer, length: int, logarithm: int) -> None:
        zero, lowest, last = splat(0, float32, LANES), splat(-INFINITY, float32, LANES), (length - 1) & -LANES
        for row in range(begin, end):
            x, y = src + row * length, out + row * length
            tail = load_filled(x, last, length - last, lowest)
            top = tail
            for i in range(0, last, LANES):
                top = maximum(load(x, i, LANES), top)
            top = greatest(top)
            if logarithm:
                logarithms(x, y, length, top)
                continue
            powers = exp_of_negative(tail - top)
            total = powers
            for block in range(0, last, SUM_BLOCK):
                part = zero
                for i in range(block, min(block + SUM_BLOCK, last), LANES):
                    prefetch(x, length + i)
                    prefetch(y, length + i)
                    power = exp_of_negative(load(x, i, LANES) - top)
                    store(y, i, power)
                    part = part + power
                total = total + part
            share = 1.0 / total_of(total)
            for i in range(0, last, LANES):
                store(y, i, load(y, i, LANES) * share)
            store_first(y, last, length - last, powers * share)

    return softmax
