"""Normalisation by the root mean square. A work item is one dense row."""

import functools
from collections.abc import Callable

import numpy as np
from numpy import float32

from ..simd.ops import Pointer, load_first, muladd, prefetch, splat, store_first
from ..tensors.reduce import COMBINE, make_reduce_lanes
from .norm import SUM_BLOCK


@functools.cache
def rms_norm_kernel(LANES: int) -> Callable[..., None]:
    sum_lanes = make_reduce_lanes(COMBINE["sum"], LANES)

    def rms_norm(begin: int, end: int, src: Pointer, out: Pointer, length: int, scale: Pointer, epsilon: float) -> None:
        zero = splat(0, float32, LANES)
        for row in range(begin, end):
            x, y, total = src + row * length, out + row * length, zero
            for block in range(0, length, SUM_BLOCK):
                part = zero
                for i in range(block, min(block + SUM_BLOCK, length), LANES):
                    v = load_first(x, i, length - i, LANES)
                    part = muladd(v, v, part)
                total = total + part
            factor = 1.0 / np.sqrt(sum_lanes(total) / length + epsilon)
            for i in range(0, length, LANES):
                prefetch(x, length + i)
                prefetch(y, length + i)
                normalized = load_first(x, i, length - i, LANES) * factor
                store_first(y, i, length - i, normalized * load_first(scale, i, length - i, LANES))

    return rms_norm
