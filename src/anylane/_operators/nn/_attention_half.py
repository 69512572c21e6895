"""Lowers attention to kernels/nn/attention_tensor_cores.cl."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..._base.halves import as_dtype, is_half
from ..._runtimes.opencl.addressing import is_vec4_aligned
from ..._runtimes.operand import Operand
from ...cpu_variants.nn.attention import AttentionParams
from ..linalg._tensor_cores import in_bytes, mma_defines, source_in_chunks

if TYPE_CHECKING:
    from ..._runtimes.opencl.builder import OpenCLBuilder

ROWS = 64  # the queries of a work-group, and the keys of a block
_SHORT_DEPTH, _LONG_DEPTH = 64, 128
_OPERATIONS_PER_KEY = 16  # of a work-item


def max_depth(build: OpenCLBuilder) -> int:
    """Returns the greatest depth at which a tile each of queries, keys and values fits in local memory."""
    return _LONG_DEPTH if build.usable_local_bytes >= 3 * ROWS * _LONG_DEPTH * 2 else _SHORT_DEPTH


def attend_on_tensor_cores(
    build: OpenCLBuilder, precision: str, arrays: Sequence[Operand], out: Operand, p: AttentionParams
) -> None:
    """`arrays` are the queries, keys, values, mask and ranges, each with four axes."""
    dtype = as_dtype(precision)
    factors = [in_bytes(source_in_chunks(build, each, dtype)) for each in arrays[:3]]
    defines = {
        "ROWS": ROWS,
        "DEPTH": _SHORT_DEPTH if p.depth <= _SHORT_DEPTH and p.value_depth <= _SHORT_DEPTH else _LONG_DEPTH,
        "HAS_MASK": p.has_mask,
        "IS_BFLOAT": precision == "bfloat16",
        "OUT_IS_HALF": is_half(out.dtype),
        "OUT_WIDE": is_vec4_aligned(-1, out),
    }
    build.launch(
        build.kernel("nn/attention_tensor_cores.cl", "attention_tensor_cores", defines | mma_defines((dtype, dtype))),
        (2 * ROWS, math.ceil(p.queries / ROWS), out.shape[0] * p.heads),
        p.keys * _OPERATIONS_PER_KEY,
        *((each, *each.strides) for each in (*factors, *arrays[3:], in_bytes(out))),
        p,
        group=(2 * ROWS, 1),
    )
