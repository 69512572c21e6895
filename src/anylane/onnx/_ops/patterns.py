"""Formulas that exporters write out node by node, recognised as their last node is translated.

The nodes before it stay in the graph, for the debugger to show, and are dropped if nothing else reads them.
"""

import math
from typing import Any

import anylane as al

from ..._graphs.ir import Value
from .._importer import ImportContext


def _is(value: Any, number: float) -> bool:
    return isinstance(value, float) and math.isclose(value, number, rel_tol=1e-6)


def _beside(call: dict[str, Any], number: float) -> Any:
    """The other operand of a sum or a product with this number."""
    return next((call[other] for own, other in ("ab", "ba") if _is(call.get(own), number)), None)


def _is_normal_distribution_doubled(ctx: ImportContext, value: Any, x: Value) -> bool:
    argument = ctx.match(_beside(ctx.match(value, al.add), 1), al.erf).get("src")
    quotient = ctx.match(argument, al.divide)
    return (quotient.get("a") is x and _is(quotient["b"], 2**0.5)) or _beside(
        ctx.match(argument, al.multiply), 0.5**0.5
    ) is x


def _activation(ctx: ImportContext, x: Any, other: Any) -> Value | None:
    if ctx.match(other, al.sigmoid).get("src") is x:
        return ctx.op(al.swish, x)
    gate = ctx.match(other, al.hard_sigmoid)
    if gate.get("src") is x and _is(gate["alpha"], 1 / 6) and _is(gate["beta"], 0.5):
        return ctx.op(al.hard_swish, x)
    inner = ctx.match(other, al.multiply)
    factors = [x, inner.get("a"), inner.get("b")]
    if inner and len(rest := [each for each in factors if not _is(each, 0.5)]) == 2:
        for src, doubled in (rest, rest[::-1]):
            if isinstance(src, Value) and _is_normal_distribution_doubled(ctx, doubled, src):
                return ctx.op(al.gelu, src)
    return None


def _extended_norm(ctx: ImportContext, norm: Any, vector: Any, role: str) -> Value | None:
    given = ctx.match(norm, al.layer_norm)
    if not given or given.get(role) is not None or given.get("bias") is not None or not isinstance(vector, Value):
        return None
    fits = vector.constant and vector.spec == al.Spec(norm.shape[-1:], "float32")
    return ctx.op(al.layer_norm, **given | {role: vector}) if fits else None


def match_multiply(ctx: ImportContext, a: Any, b: Any) -> Value | None:
    """Swish, hard swish, GELU, or a layer normalisation's scale."""
    found = (
        match for pair in ((a, b), (b, a)) for match in (_activation(ctx, *pair), _extended_norm(ctx, *pair, "scale"))
    )
    return next((match for match in found if match is not None), None)


def match_add(ctx: ImportContext, a: Any, b: Any) -> Value | None:
    """A layer normalisation's bias."""
    found = (_extended_norm(ctx, *pair, "bias") for pair in ((a, b), (b, a)))
    return next((match for match in found if match is not None), None)


def _reduced(ctx: ImportContext, value: Any, operation: str) -> tuple[Any, int]:
    """What this is a reduction of, along one axis that stays, and that axis."""
    given = ctx.match(value, al.reduce)
    if given.get("operation") == operation and given["keepdims"] and len(given["axes"] or ()) == 1:
        return given["src"], given["axes"][0] % value.spec.ndim
    return None, -1


def match_subtract(ctx: ImportContext, a: Any, b: Any) -> Value | None:
    """Log softmax, which step by step would round the logarithm of a near certainty to 0."""
    lowered, (powers, axis) = ctx.match(a, al.subtract), _reduced(ctx, ctx.match(b, al.log).get("src"), "sum")
    if (
        lowered
        and ctx.match(powers, al.exp).get("src") is a
        and _reduced(ctx, lowered["b"], "max") == (lowered["a"], axis)
    ):
        return ctx.op(al.softmax, lowered["a"], axis, log=True)
    return None


def match_divide(ctx: ImportContext, a: Any, b: Any) -> Value | None:
    """Layer normalisation."""
    centred, softened = ctx.match(a, al.subtract), ctx.match(ctx.match(b, al.sqrt).get("src"), al.add)
    if not (centred and softened and isinstance(softened["b"], float) and 0 <= softened["b"] < math.inf):
        return None
    squares, axis = _reduced(ctx, softened["a"], "mean")
    power, square = ctx.match(squares, al.power), ctx.match(squares, al.multiply)
    is_square = (power.get("a") is a and _is(power["b"], 2)) or square.get("a") is square.get("b") is a
    if is_square and axis == a.spec.ndim - 1 and _reduced(ctx, centred["b"], "mean") == (centred["a"], axis):
        return ctx.op(al.layer_norm, centred["a"], epsilon=softened["b"])
    return None
