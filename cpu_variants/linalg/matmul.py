"""The matrix product of integers and of float64. Nothing is packed.

A work item is `MR` rows of one product. It walks along them in tiles of `NR` columns, whose sums stay in registers.
The rows of all three matrices are dense. No multiply is fused with its add, so every target gives the same bits.
"""

import functools
from collections.abc import Callable

import numpy as np

from ..simd.ops import load_first, registers, splat, store_first
from .gemm_f32 import Matrix

MR = 4


@functools.cache
def matmul_kernel(dtype: str, NR: int) -> Callable[..., None]:
    ELEMENT = np.dtype(dtype).type

    def matmul(begin: int, end: int, a: Matrix, b: Matrix, out: Matrix, m: int, n: int, k: int) -> None:
        strips = -(-m // MR)
        for item in range(begin, end):
            batch, top = item // strips, item % strips * MR
            rows, columns = a.data + (a.offsets[batch] + top * a.stride), b.data + b.offsets[batch]
            result, last_row = out.data + (out.offsets[batch] + top * out.stride), m - 1 - top
            for j in range(0, n, NR):
                sums = registers(splat(0, ELEMENT, NR), MR)
                for step in range(k):
                    factors = load_first(columns, step * b.stride + j, n - j, NR)
                    for i in range(MR):
                        sums[i] = sums[i] + factors * rows[min(i, last_row) * a.stride + step]
                for i in range(MR):
                    store_first(result, min(i, last_row) * out.stride + j, n - j, sums[i])

    return matmul
