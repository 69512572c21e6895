"""Prints an expression into kernels/common/expression.glsl, and dispatches it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._core.broadcasting import outer_layout
from ..._runtimes.operand import Operand
from .expression import Expression, align_operands

if TYPE_CHECKING:
    from ..._runtimes.gles.builder import GlesBuilder


def lower_on_gles(build: GlesBuilder, name: str, expression: Expression, out: Operand, arrays: Sequence[Any]) -> None:
    out, *operands = align_operands(expression, out, arrays)
    inputs = dict(zip(expression.array_indices(), operands))
    arguments: dict[str, Any] = {f"a{index}": operand for index, operand in inputs.items()}

    def text(node: Expression) -> str:
        if node.primitive == "array":
            return f"a{node.value}(at[{1 + list(inputs).index(node.value)}])"
        if node.primitive == "number":
            name, is_long = f"n{len(arguments)}", node.dtype == "int64"
            arguments[name] = tuple(np.array([node.value], "<i8").view("<i4").tolist()) if is_long else node.value
            return name
        operands = ", ".join(map(text, node.children))
        if node.primitive == "saturate":
            return f"saturate_{node.dtype}({operands})"
        return (
            f"to_{node.dtype}({operands})"
            if node.primitive == "cast"
            else f"to_{node.dtype}(do_{node.primitive}({operands}))"
        )

    defines: dict[str, str | int] = {"FORMULA": text(expression), "ARRAYS": 1 + len(inputs)}
    sizes = build.table(outer_layout([out, *inputs.values()], 0), "int32")
    file = "common/expression.glsl"
    build.dispatch_per_element(file, defines, out, len(out.shape), sizes=sizes, axes=len(out.shape), **arguments)
