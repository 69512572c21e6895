"""Lowers a batch of matrix products on OpenCL and GLES.

Both functions add `out = alpha * a @ b.T + beta * c`. A is (..., M, K) and B is (..., N, K), each with one of those
axes dense. All four operands have the same batch.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from ..._runtimes.opencl.addressing import fits_int32, is_vec4_aligned
from ..._runtimes.operand import Operand
from ._microkernel_opencl import candidate_tiles, flags_key
from .batch import batch_offsets, batched_matrix

if TYPE_CHECKING:
    from ..._runtimes.gles.builder import GlesBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder

_EPILOGUE_STEPS = 8  # storing a sum takes about as long as this many steps of K


def gemm_on_opencl(
    build: OpenCLBuilder, a: Operand, b: Operand, c: Operand, out: Operand, alpha: float, beta: float
) -> None:
    m, n = out.shape[-2:]
    k = a.shape[-1]
    batch = math.prod(out.shape[:-2])
    is_large = build.is_large(out.size * k // 16)
    flags = {"OUT_WIDE": is_large and is_vec4_aligned(-1, out), "SMALL": fits_int32(a, b, c, out)}
    for name, operand in (("A", a), ("B", b)):
        along_k = operand.strides[-1] == 1
        flags[f"{name}_ALONG_K"] = along_k
        flags[f"{name}_WIDE"] = is_large and is_vec4_aligned(-1 if along_k else -2, operand)
    # Split-K would make the bits of a result depend on the window that it is computed in.
    tiles = candidate_tiles(build, m, n, k, batch, may_split_k=False)
    kernel, tile = build.grouped_kernel(
        "linalg/gemm.cl", "gemm", ((batch, m, n, k), flags_key(flags)), tiles, lambda tile: tile.defines() | flags
    )
    operations = tile.mr * tile.nr * (k + _EPILOGUE_STEPS)
    matrices = [batched_matrix(build, operand) for operand in (a, b, c, out)]
    build.launch(kernel, tile.grid(m, n, batch), operations, *matrices, m, n, k, alpha, beta, group=tile)


def gemm_on_gles(
    build: GlesBuilder, a: Operand, b: Operand, c: Operand, out: Operand, alpha: float, beta: float
) -> None:
    m, n = out.shape[-2:]
    k = a.shape[-1]
    offsets = build.table(np.stack([batch_offsets(operand) for operand in (a, b, c, out)], 1), "int32")
    grid = math.ceil(n / 4), math.ceil(m / 4), math.prod(out.shape[:-2])
    operands = {"a": a, "b": b, "c": c, "dst": out}
    sizes = {"rows": m, "columns": n, "k_size": k}
    build.dispatch("linalg/gemm.glsl", {}, grid, k, **operands, **sizes, offsets=offsets, alpha=alpha, beta=beta)
