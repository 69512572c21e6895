"""Layer normalisation and local response normalisation. A work item is one dense row."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy import float32

from ..simd.math import exp, log
from ..simd.memory import make_copy
from ..simd.ops import Pointer, Vector, load, load_first, muladd, prefetch, splat, store_first
from ..tensors.reduce import COMBINE, make_load_filled, make_reduce_lanes

SUM_BLOCK = 4096  # a longer row is summed block by block, to round less


@functools.cache
def layer_norm_kernel(LANES: int) -> Callable[..., None]:
    """Returns the kernel for layer normalisation, with a scale and a bias for each element of a row.

    With `channels` it is instance normalisation: row r has the one scale and bias at `r % channels`.
    """
    load_filled, sum_lanes = make_load_filled(LANES), make_reduce_lanes(COMBINE["sum"], LANES)

    def moment(x: Pointer, length: int, center: Vector, squared: bool) -> Vector:
        zero = splat(0, float32, LANES)
        total = zero
        for block in range(0, length, SUM_BLOCK):
            part = zero
            for i in range(block, min(block + SUM_BLOCK, length), LANES):
                v = load_filled(x, i, length - i, center) - center
                part = part + (v * v if squared else v)
            total = total + part
        return sum_lanes(total) / length

    def layer_norm(
        begin: int,
        end: int,
        src: Pointer,
        out: Pointer,
        length: int,
        scale: Pointer,
        bias: Pointer,
        epsilon: float,
        channels: int,
    ) -> None:
        for row in range(begin, end):
            x, y = src + row * length, out + row * length
            mean = moment(x, length, splat(0, float32, LANES), False)
            channel = row % channels if channels else 0
            factor = 1.0 / np.sqrt(moment(x, length, mean, True) + epsilon)
            for i in range(0, length, LANES):
                prefetch(x, length + i)
                prefetch(y, length + i)
                v = (load_first(x, i, length - i, LANES) - mean) * factor
                if channels:
                    v = muladd(v, scale[channel], bias[channel])
                else:
                    v = muladd(v, load_first(scale, i, length - i, LANES), load_first(bias, i, length - i, LANES))
                store_first(y, i, length - i, v)

    return layer_norm


class LocalResponseParams(NamedTuple):
    size: int
    factor: float  # alpha / size
    beta: float
    bias: float


@functools.cache
def local_response_kernel(LANES: int) -> Callable[..., None]:
    """Returns the kernel, whose `padded` is scratch for a row, `size` more elements, and a vector."""
    copy = make_copy(4)

    def local_response(
        begin: int, end: int, src: Pointer, out: Pointer, length: int, params: LocalResponseParams, padded: Pointer
    ) -> None:
        zero = splat(0, float32, LANES)
        interior = padded + ((params.size - 1) >> 1)
        for i in range(0, length + params.size + LANES, LANES):
            store_first(padded, i, length + params.size + LANES - i, zero)
        for row in range(begin, end):
            copy(interior, src + row * length, 4 * length)
            for i in range(0, length, LANES):
                total = zero
                for k in range(params.size):
                    v = load(padded, i + k, LANES)
                    total = muladd(v, v, total)
                base = muladd(total, params.factor, params.bias)
                root = np.sqrt(base)
                divisor = root * np.sqrt(root) if params.beta == 0.75 else exp(log(base) * params.beta)
                store_first(out, row * length + i, length - i, load(interior, i, LANES) / divisor)

    return local_response
