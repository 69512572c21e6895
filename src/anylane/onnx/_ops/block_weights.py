"""Handlers and patterns for weights that are stored in 4 or 8 bits, with a scale for each block, and used as floats."""

from typing import Any

import numpy as np

import anylane as al

from ..._core import checks
from ..._graphs.ir import Value
from ..._operators.quantization.block_gemm import BLOCK_SIZES
from .._importer import ImportContext
from .._nodes import Handlers

HANDLERS: Handlers = Handlers()


def _unpack_nibbles(ctx: ImportContext, packed: Value, count: int) -> Any:
    """Returns the first few 4-bit numbers of each row of bytes, of which each has the earlier one in its low half."""
    halves = [ctx.op(al.bitwise_and, packed, 15), ctx.op(al.shift_bits, packed, 4, "right")]
    pairs = ctx.op(al.concatenate, [ctx.reshape(each, (*packed.shape, 1)) for each in halves], -1)
    return ctx.op(
        al.strided_slice, ctx.reshape(pairs, (*packed.shape[:-1], 2 * packed.shape[-1])), [0], [count], axes=[-1]
    )


@HANDLERS.register("com.microsoft.MatMulNBits", only={"weight_prepacked": (0,)})
def _matmul_n_bits(
    ctx: ImportContext,
    a: Value,
    weights: Value,
    scales: Value,
    zero_points: Value | None = None,
    group_indices: Value | None = None,
    bias: Value | None = None,
    *,
    K: int,
    N: int,
    block_size: int,
    bits: int = 4,
    accuracy_level: int = 0,  # It is the least that is allowed, and float32 is the most.
) -> Any:
    if group_indices is not None:
        raise checks.BadArgument("g_idx", "none, since ONNX Runtime has withdrawn it", "an array")
    blocks = -(-K // checks.integer("block_size", block_size, 1, 2**30))
    if zero_points is not None:
        zero_points = ctx.reshape(zero_points, (N, zero_points.spec.size // max(N, 1)))
        if zero_points.dtype == np.uint8 and bits == 4:
            zero_points = _unpack_nibbles(ctx, zero_points, blocks)
    packed = ctx.reshape(weights, (N, blocks, weights.spec.size // max(N * blocks, 1)))
    return ctx.op(al.block_quantized_gemm, a, packed, ctx.reshape(scales, (N, blocks)), zero_points, bias, bits=bits)


def match_block_product(ctx: ImportContext, a: Value, b: Value) -> Value | None:
    """Matches a product with constant weights that DequantizeLinear makes from whole blocks along K."""
    if b not in ctx.blocked_weights or b.spec.ndim != 2:
        return None
    weights, scales, zero_points, axis, block_size = ctx.blocked_weights[b]
    k, outputs = b.shape
    if axis or k % block_size or block_size not in BLOCK_SIZES or weights.dtype.itemsize != 1:
        return None
    if scales.shape != (k // block_size, outputs) or (zero_points is not None and zero_points.shape != scales.shape):
        return None

    def unsigned_rows(x: Value) -> Any:
        rows = ctx.op(al.cast, ctx.op(al.transpose, x, (1, 0)), "uint8")
        return ctx.op(al.bitwise_xor, rows, 0x80) if x.dtype == np.int8 else rows

    zeros = ctx.op(al.fill, scales.shape, weights.dtype.name, 0) if zero_points is None else zero_points
    packed = ctx.reshape(unsigned_rows(weights), (outputs, k // block_size, block_size))
    return ctx.op(
        al.block_quantized_gemm, a, packed, ctx.op(al.transpose, scales, (1, 0)), unsigned_rows(zeros), bits=8
    )
