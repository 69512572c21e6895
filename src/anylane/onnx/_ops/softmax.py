"""Softmax for either type of float, which handlers and patterns share."""

from typing import Any

import anylane as al

from ..._graphs.ir import Value
from .._importer import ImportContext


def softmax(ctx: ImportContext, x: Value, axis: int, log: bool = False) -> Any:
    if x.dtype != "float64":
        return ctx.op(al.softmax, x, axis, log=log)

    def total(terms: Value) -> Any:
        return ctx.op(al.reduce, terms, "sum", axes=axis, keepdims=True)

    shifted = ctx.op(al.subtract, x, ctx.op(al.reduce, x, "max", axes=axis, keepdims=True))
    powers = ctx.op(al.exp, shifted)
    if not log:
        return ctx.op(al.divide, powers, total(powers))
    # The maximum's own 1 stays out of the sum, where it would swallow a small remainder.
    is_greatest = ctx.op(al.equal, shifted, 0)
    ties = ctx.op(al.subtract, total(ctx.op(al.cast, is_greatest, "float64")), 1)
    rest = ctx.op(al.add, total(ctx.op(al.select, is_greatest, 0, powers)), ties)
    return ctx.op(al.subtract, shifted, ctx.op(al.elementary, rest, "log1p"))
