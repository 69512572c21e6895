"""Handlers for ONNX's matrix products."""

from typing import Any

import anylane as al

from ..._core import checks
from ..._graphs.ir import Value
from .._importer import Handlers, ImportContext

HANDLERS: Handlers = Handlers()


@HANDLERS.register("MatMul")
def _matmul(ctx: ImportContext, a: Value, b: Value) -> Any:
    if b.constant and b.spec.ndim == 2:
        return ctx.op(al.fully_connected, a, b, transposed=True)
    # As in NumPy, a vector is a row on the left or a column on the right, and the result lacks that axis.
    a_is_vector, b_is_vector = a.spec.ndim == 1, b.spec.ndim == 1
    left = ctx.reshape(a, (1, *a.shape)) if a_is_vector else a
    right = ctx.reshape(b, (*b.shape, 1)) if b_is_vector else b
    product = ctx.op(al.gemm, left, right)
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
    checks.tensor("B", b.spec, "of a matrix", None, None)
    columns = b.shape[0] if transB else b.shape[1]
    c_is_bias = c is None or (beta == 1 and c.shape[-1:] == (columns,) and c.spec.size == columns)
    if b.constant and alpha == 1 and c_is_bias and not transA:
        bias = None if c is None else ctx.reshape(c, [columns])
        return ctx.op(al.fully_connected, a, b, bias, transposed=not transB)
    options = {"alpha": alpha, "beta": beta, "trans_b": bool(transB)}
    if a.spec.ndim != 1:
        return ctx.op(al.gemm, a, b, c, trans_a=bool(transA), **options)
    product = ctx.op(al.gemm, ctx.reshape(a, (1, *a.shape)), b, c, trans_a=False, **options)
    return ctx.reshape(product, product.shape[1:])
