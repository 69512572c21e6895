"""Multiplies a few float32 rows by 4-bit or 8-bit weights, dequantised in registers. A work item is one output.

A row of the source is one plane for 8 bits. For 4 it is two: what goes with the low halves of the bytes, and the high.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

from numpy import float32, int32

from ..simd.ops import Buffer, Pointer, cast, load, muladd, prefetch, splat, sum_of

_PREFETCH_BYTES = 1024


class BlockWeights(NamedTuple):
    data: Buffer  # (outputs, blocks, block_bytes)
    scales: Buffer  # (outputs, blocks)
    zero_points: Buffer  # likewise, or one for all
    zero_point_step: int
    blocks: int
    block_bytes: int


@functools.cache
def block_gemm_kernel(WIDTH: int, planes: int) -> Callable[..., None]:
    HAS_NIBBLES, PLANES = planes == 2, planes

    def multiply(begin: int, end: int, src: Pointer, rows: int, w: BlockWeights, out: Pointer, outputs: int) -> None:
        row_bytes, zeros = w.blocks * w.block_bytes, splat(0, float32, WIDTH)
        for output in range(begin, end):
            for row in range(rows):
                values, weights, total = src + row * PLANES * row_bytes, w.data + output * row_bytes, zeros
                for block in range(output * w.blocks, (output + 1) * w.blocks):
                    zero_point, part = splat(w.zero_points[block * w.zero_point_step], float32, WIDTH), zeros
                    prefetch(weights, _PREFETCH_BYTES)
                    for i in range(0, w.block_bytes, WIDTH):
                        stored = cast(load(weights, i, WIDTH), int32)
                        if HAS_NIBBLES:
                            part = muladd(
                                cast(stored >> 4, float32) - zero_point, load(values, row_bytes + i, WIDTH), part
                            )
                            stored = stored & 15
                        part = muladd(cast(stored, float32) - zero_point, load(values, i, WIDTH), part)
                    total = muladd(part, w.scales[block], total)
                    values, weights = values + w.block_bytes, weights + w.block_bytes
                out[row * outputs + output] = sum_of(total)

    return multiply
