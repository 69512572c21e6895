"""Rewrites the saturating arithmetic of unsigned integers, so that it stays in their own type.

Operators write it as widening and clamping. LLVM finds that pattern in one operator, but loses it in a fused chain.
"""

import numpy as np

from ..._base import symbolic
from .expression import Expression, apply, number

_UNSIGNED = ("uint8", "uint16")


def _before_widening(node: Expression, dtype: str) -> Expression | None:
    return node.children[0] if node.primitive == "cast" and node.children[0].dtype == dtype else None


def _saturating_sum(total: Expression, dtype: str) -> Expression | None:
    """Returns a wide sum or difference, saturated to a type from which its operands came."""
    left, right = total.children
    a, b = _before_widening(left, dtype), _before_widening(right, dtype)
    if a and b:
        return apply(f"saturating_{total.primitive}", a, b)
    if not a or right.primitive != "number":
        return None
    # A number may have either sign, so one of these two steps does nothing.
    addend, largest = right.value if total.primitive == "add" else -right.value, int(np.iinfo(dtype).max)
    up, down = (number(symbolic.minimum(symbolic.maximum(each, 0), largest), dtype) for each in (addend, -addend))
    return apply("saturating_subtract", apply("saturating_add", a, up), down)


def without_widening(node: Expression) -> Expression:
    primitives = [child.primitive for child in node.children]
    if node.dtype in _UNSIGNED and node.primitive == "saturate" and primitives in (["add"], ["subtract"]):
        node = _saturating_sum(node.children[0], node.dtype) or node
    return node._replace(children=tuple(map(without_widening, node.children)))
