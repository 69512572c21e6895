"""Handlers for ONNX's matrix products."""

from typing import Any

import anylane as al

from ..._core import checks
from ..._graphs.ir import Value
from .._importer import Handlers, Translation

HANDLERS: Handlers = Handlers()
handles = HANDLERS


@handles("MatMul")
def _matmul(t: Translation, a: Value, b: Value) -> Any:
    if b.constant and b.spec.ndim == 2:
        return t(al.fully_connected, a, b, transposed=True)
    row, column = a.spec.ndim == 1, b.spec.ndim == 1
    product = t(al.gemm, t.reshaped(a, (1,) * row + a.shape), t.reshaped(b, b.shape + (1,) * column))
    *batch, rows, columns = product.shape
    return t.reshaped(product, batch + [rows] * (not row) + [columns] * (not column))


@handles("Gemm")
def _gemm(
    t: Translation,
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
        return t(al.fully_connected, a, b, None if c is None else t.reshaped(c, [outputs]), transposed=not transB)
    options = {"alpha": alpha, "beta": beta, "trans_a": bool(transA and not row), "trans_b": bool(transB)}
    product = t(al.gemm, t.reshaped(a, (1,) * row + a.shape), b, c, **options)
    return t.reshaped(product, product.shape[row:])
