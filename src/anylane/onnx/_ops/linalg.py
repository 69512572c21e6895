"""Handlers for ONNX's matrix products."""

from typing import Any

import anylane as al

from ..._core import checks
from ..._graphs.ir import Value
from .._importer import ImportContext
from .._nodes import Handlers
from .attention_pattern import match_attention
from .block_weights import match_block_product
from .einsum import einsum
from .integer_layers import add_layer

HANDLERS: Handlers = Handlers(Einsum=einsum)


@HANDLERS.register("MatMul")
def matmul(ctx: ImportContext, a: Value, b: Value) -> Any:
    is_float32 = a.dtype == "float32"
    if is_float32 and (blocked := match_block_product(ctx, a, b)) is not None:
        return blocked
    if is_float32 and b.constant and b.spec.ndim == 2:
        return add_layer(ctx, al.fully_connected, a, b, transposed=True)
    if is_float32 and (attention := match_attention(ctx, a, b)) is not None:
        return attention
    # As in NumPy, a vector is a row on the left or a column on the right, and the result lacks that axis.
    a_is_vector, b_is_vector = a.spec.ndim == 1, b.spec.ndim == 1
    left = ctx.reshape(a, (1, *a.shape)) if a_is_vector else a
    right = ctx.reshape(b, (*b.shape, 1)) if b_is_vector else b
    product = add_layer(ctx, al.gemm, left, right) if is_float32 else ctx.op(al.matmul, left, right)
    *shape, rows, columns = product.shape
    if not a_is_vector:
        shape.append(rows)
    if not b_is_vector:
        shape.append(columns)
    return ctx.reshape(product, shape)


@HANDLERS.register("Gemm")
def _gemm(
    ctx: ImportContext,
    a: Value,
    b: Value,
    c: Value | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Any:
    if a.dtype != "float32":
        left, right = (ctx.op(al.transpose, x, (1, 0)) if flag else x for x, flag in ((a, transA), (b, transB)))
        product = ctx.op(al.multiply, ctx.op(al.matmul, left, right), alpha, overflow="wrap")
        if c is None or not beta:
            return product
        return ctx.op(al.add, product, ctx.op(al.multiply, c, beta, overflow="wrap"), overflow="wrap")
    checks.tensor("B", b.spec, "of a matrix", None, None)
    columns = b.shape[0] if transB else b.shape[1]
    c_is_bias = c is None or (beta == 1 and c.shape[-1:] == (columns,) and c.spec.size == columns)
    if b.constant and alpha == 1 and c_is_bias and not transA:
        bias = None if c is None else ctx.reshape(c, [columns])
        return add_layer(ctx, al.fully_connected, a, b, bias, transposed=not transB)
    options = {"alpha": alpha, "beta": beta, "trans_b": bool(transB)}
    if a.spec.ndim != 1:
        return ctx.op(al.gemm, a, b, c, trans_a=bool(transA), **options)
    product = ctx.op(al.gemm, ctx.reshape(a, (1, *a.shape)), b, c, trans_a=False, **options)
    return ctx.reshape(product, product.shape[1:])
