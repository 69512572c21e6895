"""Lays out a batch of matrix products on a device."""

import math
from typing import Any

import numpy as np

from ..._runtimes.opencl.addressing import fits_int32, is_vec4_aligned
from ..._runtimes.operand import Operand
from . import _microkernel_opencl
from .batch import batch_offsets, batched_matrix


def multiply(
    build: Any, a: Operand, b: Operand, c: Operand, out: Operand, alpha: float = 1.0, beta: float = 0.0
) -> None:
    """A is (..., M, K) and B (..., N, K), each with one of those axes dense. All four have the same batch."""
    (m, n), k, batch = out.shape[-2:], a.shape[-1], math.prod(out.shape[:-2])
    if build.hook == "on_gles":
        named = {"a": a, "b": b, "c": c, "dst": out}
        firsts = build.table(np.stack([batch_offsets(each) for each in named.values()], 1), "int32")
        grid, sizes = (-(-n // 4), -(-m // 4), batch), {"rows": m, "columns": n, "depth": k}
        build.dispatch("linalg/gemm.glsl", {}, grid, k, **named, **sizes, starts=firsts, alpha=alpha, beta=beta)
        return
    is_large = build.is_large(out.size * k // 16)
    defines: dict[str, str | int] = {
        "OUT_WIDE": is_large and is_vec4_aligned(-1, out),
        "SMALL": fits_int32(a, b, c, out),
    }
    for name, factor in (("A", a), ("B", b)):
        along_k = factor.strides[-1] == 1
        defines |= {
            f"{name}_ALONG_K": along_k,
            f"{name}_WIDE": is_large and is_vec4_aligned(-1 if along_k else -2, factor),
        }
    kernel, tile = build.grouped_kernel(
        "linalg/gemm.cl",
        "gemm",
        ((batch, m, n, k), "".join(str(int(flag)) for flag in defines.values())),
        _microkernel_opencl.candidate_tiles(
            build, m, n, k, batch, may_split=False
        ),  # which would change the bits with the window
        lambda tile: tile.defines() | defines,
    )
    operations = tile.item_rows * tile.item_columns * (k + 8)
    arguments = *(batched_matrix(build, operand) for operand in (a, b, c, out)), m, n, k, alpha, beta
    build.launch(kernel, tile.grid(m, n, batch), operations, *arguments, group=tile)
