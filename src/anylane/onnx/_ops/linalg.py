"""Handlers for ONNX's matrix products."""

from typing import Any

import anylane as al

from ..._core import checks
from ..._graphs.ir import Value
from .._importer import Handlers, ImportContext

HANDLERS: Handlers = Handlers()
handles = HANDLERS


@handles("MatMul")
def _matmul(ctx: ImportContext, a: Value, b: Value) -> Any:
    if b.constant and b.spec.ndim == 2:
        return ctx.op(al.fully_connected, a, b, transposed=True)
    row, column = a.spec.ndim == 1, b.spec.ndim == 1
    product = ctx.op(al.gemm, ctx.reshape(a, (1,) * row + a.shape), ctx.reshape(b, b.shape + (1,) * column))
    *batch, rows, columns = product.shape
    return ctx.reshape(product, batch + [rows] * (not row) + [columns] * (not column))


@handles("Gemm")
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
    row, outputs = a.spec.ndim == 1, b.shape[not transB]
    is_bias = c is None or (beta == 1 and c.shape[-1:] == (outputs,) and c.spec.size == outputs)
    if b.constant and alpha == 1 and is_bias and not transA:
        return ctx.op(al.fully_connected, a, b, None if c is None else ctx.reshape(c, [outputs]), transposed=not transB)
    options = {"alpha": alpha, "beta": beta, "trans_a": bool(transA and not row), "trans_b": bool(transB)}
    product = ctx.op(al.gemm, ctx.reshape(a, (1,) * row + a.shape), b, c, **options)
    return ctx.reshape(product, product.shape[row:])
