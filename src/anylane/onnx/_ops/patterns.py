"""Recognises formulas that exporters write out node by node, when their last node is imported.

The earlier nodes stay in the graph, for the debugger to show, and are dropped if nothing else reads them. Each `match_`
function takes the operands of a binary node, which are values or numbers. It returns the value of one operator that
computes the whole formula, or None.
"""

import math
from typing import Any

import anylane as al

from ..._base import symbolic
from ..._core.operator import Operator
from ..._graphs.ir import Value
from .._importer import ImportContext
from .integer_layers import match_biased_sums, match_scaled_sums
from .softmax import softmax


def match_multiply(ctx: ImportContext, a: Any, b: Any) -> Value | None:
    """Matches swish, hard swish, GELU, RMS normalisation, or the scale of a normalisation or of integer sums."""
    for first, second in ((a, b), (b, a)):
        if (scaled := match_scaled_sums(ctx, first, second)) is not None:
            return scaled
        activation = _match_gated_activation(ctx, first, second)
        if activation is not None:
            return activation
        for norm in (al.layer_norm, al.rms_norm):
            if (scaled := _extend_norm(ctx, norm, first, second, "scale")) is not None:
                return scaled
        quotient = ctx.match(second, al.divide)
        root = quotient["b"] if _is_close(quotient.get("a"), 1) else ctx.match(second, al.reciprocal).get("src")
        if root is not None and (normalized := match_divide(ctx, first, root)) is not None:
            return normalized
    return None


def match_add(ctx: ImportContext, a: Any, b: Any) -> Value | None:
    """Matches the bias of a layer normalisation or of an integer layer."""
    for first, second in ((a, b), (b, a)):
        if (biased := _extend_norm(ctx, al.layer_norm, first, second, "bias")) is not None:
            return biased
        if (biased := match_biased_sums(ctx, first, second)) is not None:
            return biased
    return None


def match_subtract(ctx: ImportContext, a: Any, b: Any) -> Value | None:
    """Matches log softmax: `a - log(sum(exp(a)))`, where `a = x - max(x)`.

    Step by step, that would round the logarithm of a near certainty to 0.
    """
    shift = ctx.match(a, al.subtract)
    exponentials, axis = _match_reduction(ctx, ctx.match(b, al.log).get("src"), "sum")
    if not shift or ctx.match(exponentials, al.exp).get("src") is not a:
        return None
    x = shift["a"]
    if _match_reduction(ctx, shift["b"], "max") != (x, axis):
        return None
    return softmax(ctx, x, axis, log=True)


def match_divide(ctx: ImportContext, a: Any, b: Any) -> Value | None:
    """Matches RMS normalisation on the last axis: `a / sqrt(mean(a ** 2) + epsilon)`.

    If `a` is `x - mean(x)`, that is layer normalisation.
    """
    radicand = ctx.match(ctx.match(b, al.sqrt).get("src"), al.add)
    epsilon = radicand.get("b")
    if not (isinstance(a, Value) and isinstance(epsilon, float) and 0 <= epsilon < math.inf):
        return None
    squares, axis = _match_reduction(ctx, radicand["a"], "mean")
    if not _is_square_of(ctx, squares, a) or axis != a.spec.ndim - 1:
        return None
    centering = ctx.match(a, al.subtract)
    if centering and _match_reduction(ctx, centering["b"], "mean") == (centering["a"], axis):
        return ctx.op(al.layer_norm, centering["a"], epsilon=epsilon)
    return ctx.op(al.rms_norm, a, epsilon=epsilon)


def _is_close(operand: object, number: float) -> bool:
    return (
        isinstance(operand, float) and not symbolic.is_symbolic(operand) and math.isclose(operand, number, rel_tol=1e-6)
    )


def _other_operand(arguments: dict[str, Any], number: float) -> Any:
    """Returns the other operand of a sum or a product that has this number as one, or None."""
    if _is_close(arguments.get("a"), number):
        return arguments["b"]
    if _is_close(arguments.get("b"), number):
        return arguments["a"]
    return None


def _is_square_of(ctx: ImportContext, value: object, x: Value) -> bool:
    power = ctx.match(value, al.power)
    if power.get("a") is x and _is_close(power["b"], 2):
        return True
    product = ctx.match(value, al.multiply)
    return product.get("a") is x and product.get("b") is x


def _is_twice_normal_cdf(ctx: ImportContext, value: object, x: Value) -> bool:
    """Returns whether a value is `1 + erf(x / sqrt(2))`."""
    erf = _other_operand(ctx.match(value, al.add), 1)
    argument = ctx.match(erf, al.erf).get("src")
    quotient = ctx.match(argument, al.divide)
    if quotient.get("a") is x and _is_close(quotient["b"], 2**0.5):
        return True
    return _other_operand(ctx.match(argument, al.multiply), 0.5**0.5) is x


def _match_gated_activation(ctx: ImportContext, x: Any, gate: Any) -> Value | None:
    """Matches `x * gate` as swish, hard swish or GELU."""
    if ctx.match(gate, al.sigmoid).get("src") is x:
        return ctx.op(al.swish, x)
    hard_sigmoid = ctx.match(gate, al.hard_sigmoid)
    if (
        hard_sigmoid.get("src") is x
        and _is_close(hard_sigmoid["alpha"], 1 / 6)
        and _is_close(hard_sigmoid["beta"], 0.5)
    ):
        return ctx.op(al.hard_swish, x)
    # GELU is the product of 0.5, its source and twice the normal distribution function, in any order.
    product = ctx.match(gate, al.multiply)
    if not product:
        return None
    factors = [each for each in (x, product.get("a"), product.get("b")) if not _is_close(each, 0.5)]
    if len(factors) == 2:
        for src, twice_cdf in (factors, factors[::-1]):
            if isinstance(src, Value) and _is_twice_normal_cdf(ctx, twice_cdf, src):
                return ctx.op(al.gelu, src)
    return None


def _extend_norm(ctx: ImportContext, operator: Operator, norm: Any, vector: Any, role: str) -> Value | None:
    """Returns the normalisation `norm` with a constant vector as its "scale" or "bias", if it can take one."""
    arguments = ctx.match(norm, operator)
    if not arguments or arguments.get(role) is not None or arguments.get("bias") is not None:
        return None
    if not isinstance(vector, Value) or not vector.constant or vector.spec != al.Spec(norm.shape[-1:], "float32"):
        return None
    return ctx.op(operator, **(arguments | {role: vector}))


def _match_reduction(ctx: ImportContext, value: Any, operation: str) -> tuple[Value | None, int]:
    """Returns the source and the axis of a reduction along one axis that is kept, or (None, -1)."""
    arguments = ctx.match(value, al.reduce)
    if arguments.get("operation") == operation and arguments["keepdims"] and len(arguments["axes"] or ()) == 1:
        return arguments["src"], arguments["axes"][0] % value.spec.ndim
    return None, -1
