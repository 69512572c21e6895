"""Rewrites the saturating arithmetic of unsigned integers, so that it stays in their own type.

Operators write it as widening and clamping. LLVM finds that pattern in one operator, but loses it in a fused chain.
"""

import numpy as np

from ..._base import symbolic
from .expression import Expression, apply, number

_UNSIGNED = ("uint8", "uint16")


def _before_widening(node: Expression, dtype: str) -> Expression | None:
    return node.children[0] if node.primitive == "cast" and node.children[0].dtype == dtype else None


def _cannot_wrap(node: Expression, greatest: int) -> bool:
    """Whether a node's type is signed and holds this. In a fused chain it may be any type that the user chose."""
    return np.dtype(node.dtype).kind == "i" and bool(greatest <= int(np.iinfo(node.dtype).max))


def _saturating_sum(total: Expression, dtype: str) -> Expression | None:
    """Returns a wide sum or difference, saturated to a type from which its operands came."""
    left, right = total.children
    a, b, largest = _before_widening(left, dtype), _before_widening(right, dtype), int(np.iinfo(dtype).max)
    if not a or not _cannot_wrap(total, 2 * largest):
        return None
    if b:
        return apply(f"saturating_{total.primitive}", a, b)
    if right.primitive != "number":
        return None
    addend = right.value if total.primitive == "add" else -right.value
    if not _cannot_wrap(total, largest + addend):
        return None
    # A number may have either sign, so one of these two steps does nothing.
    up, down = (number(symbolic.minimum(symbolic.maximum(each, 0), largest), dtype) for each in (addend, -addend))
    return apply("saturating_subtract", apply("saturating_add", a, up), down)


def _saturating_product(product: Expression) -> Expression | None:
    a, b = (_before_widening(factor, "uint8") for factor in product.children)
    return apply("multiply_bytes", a, b) if a and b and _cannot_wrap(product, 255 * 255) else None


def without_widening(node: Expression) -> Expression:
    saturated = node.children[0].primitive if node.primitive == "saturate" else None
    if node.dtype in _UNSIGNED and saturated in ("add", "subtract"):
        node = _saturating_sum(node.children[0], node.dtype) or node
    elif node.dtype == "uint8" and saturated == "multiply":
        node = _saturating_product(node.children[0]) or node
    return node._replace(children=tuple(map(without_widening, node.children)))
