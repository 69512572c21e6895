"""Softmax. A work item is one dense row."""

import functools
from collections.abc import Callable

from numpy import float32

from ..simd.math import INFINITY, exp_of_negative, log, log_one_plus
from ..simd.ops import Pointer, Vector, load, load_first, maximum, prefetch, registers, splat, store, store_first, where
from ..tensors.reduce import COMBINE, make_load_filled, make_reduce_lanes
from .norm import SUM_BLOCK

_CHAINS = 4


def _max(a: Vector, b: Vector) -> Vector:
    return maximum(a, b)


@functools.cache
def softmax_kernel(LANES: int) -> Callable[..., None]:
    load_filled = make_load_filled(LANES)
    max_lanes, sum_lanes = make_reduce_lanes(_max, LANES), make_reduce_lanes(COMBINE["sum"], LANES)

    def log_softmax(x: Pointer, y: Pointer, length: int, row_max: Vector) -> None:
        # The maximum's own 1 stays out of the sum, where it would swallow a small remainder.
        zero, lowest = splat(0, float32, LANES), splat(-INFINITY, float32, LANES)
        rest, ties = zero, zero
        for i in range(0, length, LANES):
            shifted = load_filled(x, i, length - i, lowest) - row_max
            rest = rest + where(shifted == 0.0, 0.0, exp_of_negative(shifted))
            ties = where(shifted == 0.0, ties + 1.0, ties)
        rest = sum_lanes(rest) + (sum_lanes(ties) - 1.0)
        log_sum = where(rest < 1.0, log_one_plus(rest), log(rest + 1.0))
        for i in range(0, length, LANES):
            store_first(y, i, length - i, load_first(x, i, length - i, LANES) - row_max - log_sum)

    def find_max(x: Pointer, length: int, start: Vector) -> Vector:
        """Takes whole vectors in several chains, so that each maximum need not wait for the last."""
        maxima = registers(start, _CHAINS)
        for i in range(0, length, _CHAINS * LANES):
            for chain in range(_CHAINS):
                maxima[chain] = maximum(load(x, min(i + chain * LANES, length - LANES), LANES), maxima[chain])
        for chain in range(_CHAINS):
            start = maximum(maxima[chain], start)
        return max_lanes(start)

    def softmax(begin: int, end: int, src: Pointer, out: Pointer, length: int, is_log: int) -> None:
        zero, lowest = splat(0, float32, LANES), splat(-INFINITY, float32, LANES)
        last = (length - 1) & -LANES
        for row in range(begin, end):
            x, y = src + row * length, out + row * length
            tail = load_filled(x, last, length - last, lowest)
            row_max = find_max(x, last, tail)
            if is_log:
                log_softmax(x, y, length, row_max)
                continue
            powers = exp_of_negative(tail - row_max)
            total = powers
            for block in range(0, last, SUM_BLOCK):
                part = zero
                for i in range(block, min(block + SUM_BLOCK, last), LANES):
                    prefetch(x, length + i)
                    prefetch(y, length + i)
                    power = exp_of_negative(load(x, i, LANES) - row_max)
                    store(y, i, power)
                    part = part + power
                total = total + part
            reciprocal = 1.0 / sum_lanes(total)
            for i in range(0, last, LANES):
                store(y, i, load(y, i, LANES) * reciprocal)
            store_first(y, last, length - last, powers * reciprocal)

    return softmax
