"""Handlers for ONNX's element-wise operators."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

import anylane as al

from ..._base import symbolic
from ..._core.checks import choice
from ..._graphs.ir import Value
from .._host import HostContext
from .._importer import ImportContext, scalar_if_constant
from .._loader import DTYPES
from .._nodes import Handler, Handlers, UseFunctionBody
from . import patterns

HANDLERS: Handlers = Handlers()


def _unary(name: str) -> Handler:
    """Returns a handler that calls the operator of this name, which is imported only if a model uses it."""
    return lambda ctx, x: ctx.op(getattr(al, name), x)


def _elementary(function: Any) -> Handler:
    return lambda ctx, x: ctx.op(al.elementary, x, function)


def _operands(a: Value, b: Value) -> tuple[Value | float, Value | float]:
    """Turns a scalar constant into a number, unless both are constants: an operator needs one array."""
    if a.constant and b.constant:
        return a, b
    return scalar_if_constant(a, b), scalar_if_constant(b, a)


def _binary(
    name: str,
    match_pattern: Callable[..., Value | None] | None = None,
    pattern_dtypes: tuple[str, ...] = ("float32",),
    **options: Any,
) -> Handler:
    """Returns a handler that calls the operator of this name, unless the node completes a known pattern."""

    def handle(ctx: ImportContext, a: Value, b: Value) -> Any:
        operands = _operands(a, b)
        fused = match_pattern(ctx, *operands) if match_pattern and a.dtype.name in pattern_dtypes else None
        return ctx.op(getattr(al, name), *operands, **options) if fused is None else fused

    return handle


def _variadic(binary: Handler) -> Handler:
    """Returns a handler that folds any number of inputs from the left."""
    return lambda ctx, first, *others: functools.reduce(functools.partial(binary, ctx), others, first)


_UNARY = {
    "Abs": "absolute",
    "BitwiseNot": "bitwise_not",
    "Ceil": "ceil",
    "Cos": "cos",
    "Erf": "erf",
    "Exp": "exp",
    "Floor": "floor",
    "HardSwish": "hard_swish",
    "Log": "log",
    "Neg": "negative",
    "Not": "logical_not",
    "Reciprocal": "reciprocal",
    "Relu": "relu",
    "Round": "rint",
    "Sigmoid": "sigmoid",
    "Sin": "sin",
    "Softplus": "softplus",
    "Sqrt": "sqrt",
    "Tanh": "tanh",
}
_BINARY = {
    "And": "logical_and",
    "BitwiseAnd": "bitwise_and",
    "BitwiseOr": "bitwise_or",
    "BitwiseXor": "bitwise_xor",
    "Equal": "equal",
    "Greater": "greater",
    "GreaterOrEqual": "greater_equal",
    "Less": "less",
    "LessOrEqual": "less_equal",
    "Or": "logical_or",
    "Xor": "logical_xor",
}
_ELEMENTARY = {name: name.lower() for name in ("Tan", "Sinh", "Cosh", "Log1p", "Expm1")}
_ELEMENTARY |= {f"A{name}": f"arc{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")}
HANDLERS.update({op_type: _elementary(name) for op_type, name in _ELEMENTARY.items()})
HANDLERS.update({op_type: _unary(name) for op_type, name in _UNARY.items()})
HANDLERS.update({op_type: _binary(name) for op_type, name in _BINARY.items()})
HANDLERS.update(
    Add=_binary("add", patterns.match_add, overflow="wrap"),
    Sub=_binary("subtract", patterns.match_subtract, ("float32", "float64"), overflow="wrap"),
    Mul=_binary("multiply", patterns.match_multiply, overflow="wrap"),
    Div=_binary("divide", patterns.match_divide, rounding="truncate"),
    Min=_variadic(_binary("minimum")),
    Max=_variadic(_binary("maximum")),
    IsNaN=lambda ctx, x: ctx.op(al.not_equal, x, x),
    Where=lambda ctx, mask, a, b: ctx.op(al.select, mask, a, b),
    PRelu=lambda ctx, x, slope: ctx.op(al.leaky_relu, x, scalar_if_constant(slope, x)),
    LeakyRelu=lambda ctx, x, *, alpha=0.01: ctx.op(al.leaky_relu, x, alpha),
    Elu=lambda ctx, x, *, alpha=1.0: ctx.op(al.elu, x, alpha=alpha),
    Selu=lambda ctx, x, *, alpha=1.67326319, gamma=1.05070102: ctx.op(al.elu, x, alpha=alpha, scale=gamma),
    HardSigmoid=lambda ctx, x, *, alpha=0.2, beta=0.5: ctx.op(al.hard_sigmoid, x, alpha=alpha, beta=beta),
)


def convert(ctx: ImportContext | HostContext, x: Any, dtype: np.dtype | str) -> Any:
    return x if x.dtype == dtype else ctx.op(al.cast, x, np.dtype(dtype).name)


def saturate_to(ctx: ImportContext, x: Value, dtype: np.dtype) -> Value:
    """Narrows a widened integer result to the model's type. What does not fit saturates, as in ONNX Runtime."""
    if x.dtype == dtype:
        return x
    limits = np.iinfo(dtype)
    return convert(ctx, ctx.op(al.maximum, ctx.op(al.minimum, x, limits.max), limits.min), dtype)


@HANDLERS.register("Cast")
def _cast(ctx: ImportContext, x: Value, *, to: int, saturate: int = 1, round_mode: str = "up") -> Any:
    # `saturate` and `round_mode` apply only to types that are refused.
    return convert(ctx, x, DTYPES[to])


@HANDLERS.register("CastLike")
def _cast_like(ctx: ImportContext, x: Value, like: Value, *, saturate: int = 1, round_mode: str = "up") -> Any:
    return convert(ctx, x, like.dtype)


@HANDLERS.register("BitCast")
def _bit_cast(ctx: ImportContext, x: Value, *, to: int) -> Any:
    bits = convert(ctx, x, "uint8") if x.dtype == bool else x
    return convert(ctx, bits, "bool") if DTYPES[to].kind == "b" else ctx.op(al.reinterpret, bits, DTYPES[to].name)


@HANDLERS.register("Mod")
def _mod(ctx: ImportContext, a: Value, b: Value, *, fmod: int = 0) -> Any:
    return ctx.op(al.remainder, *_operands(a, b), rounding="truncate" if fmod else "floor")


@HANDLERS.register("BitShift")
def _bit_shift(ctx: ImportContext, a: Value, b: Value, *, direction: str) -> Any:
    return ctx.op(al.shift_bits, *_operands(a, b), direction.lower())


@HANDLERS.register("Sign")
def _sign(ctx: ImportContext, x: Value) -> Any:
    # Zero and NaN fail both tests, and stay as they are.
    others = x if x.dtype.kind == "u" else ctx.op(al.select, ctx.op(al.less, x, 0), -1, x)
    return ctx.op(al.select, ctx.op(al.greater, x, 0), 1, others)


@HANDLERS.register("IsInf")
def _is_inf(ctx: ImportContext, x: Value, *, detect_negative: int = 1, detect_positive: int = 1) -> Any:
    if detect_negative and detect_positive:
        return ctx.op(al.equal, ctx.op(al.absolute, x), np.inf)
    return ctx.op(al.equal, x, np.inf if detect_positive else -np.inf if detect_negative else np.nan)


def _stack(ctx: ImportContext, *parts: Value) -> Any:
    """Stacks integers for `reduce`, since adding them in their own type could overflow."""
    shape = (1, *symbolic.per_call(np.broadcast_shapes)(*(each.shape for each in parts)))
    return ctx.op(al.concatenate, [ctx.op(al.broadcast_to, each, shape) for each in parts])


@HANDLERS.register("Sum")
def _sum(ctx: ImportContext, first: Value, *others: Value) -> Any:
    if first.dtype.kind == "f":
        return _variadic(_binary("add"))(ctx, first, *others)
    return saturate_to(ctx, ctx.op(al.reduce, _stack(ctx, first, *others), "sum", axes=0), first.dtype)


@HANDLERS.register("Mean")
def _mean(ctx: ImportContext, first: Value, *others: Value) -> Any:
    if first.dtype.kind == "f":
        return ctx.op(al.divide, _sum(ctx, first, *others), 1 + len(others))
    return ctx.op(al.reduce, _stack(ctx, first, *others), "mean", axes=0)


@HANDLERS.register("Pow")
def _power(ctx: ImportContext, x: Value, y: Value) -> Any:
    if x.dtype.kind == "f" or y.dtype.kind != "f":
        return ctx.op(al.power, *_operands(x, convert(ctx, y, x.dtype)))
    # float32 cannot hold every integer, so whole powers are taken in the base's own type.
    float_power = convert(ctx, ctx.op(al.power, convert(ctx, x, "float32"), y), x.dtype)
    is_whole = ctx.op(al.equal, ctx.op(al.rint, y), y)
    integer_power = ctx.op(al.power, x, convert(ctx, y, x.dtype))
    return ctx.op(al.select, is_whole, integer_power, float_power)


@HANDLERS.register("Gelu")
def _gelu(ctx: ImportContext, x: Value, *, approximate: str = "none") -> Any:
    if x.dtype == "float64":
        raise UseFunctionBody
    return ctx.op(al.gelu, x, approximate=choice("approximate", approximate, ("none", "tanh")) == "tanh")


@HANDLERS.register("Swish")
def _swish(ctx: ImportContext, x: Value, *, alpha: float = 1.0) -> Any:
    if alpha == 1:
        return ctx.op(al.swish, x)
    return ctx.op(al.multiply, x, ctx.op(al.sigmoid, ctx.op(al.multiply, x, alpha)))


@HANDLERS.register("Clip")
def _clip(
    ctx: ImportContext,
    x: Value,
    low: Value | None = None,
    high: Value | None = None,
    *,
    min: float | None = None,
    max: float | None = None,
) -> Any:
    def bound(given: Value | None, attribute: float | None, default: Any) -> Any:
        """Picks the input of opset 11 and later, or else the older attribute."""
        if given is not None:
            return scalar_if_constant(given, x)
        return default if attribute is None else attribute

    limits = np.finfo(x.dtype) if x.dtype.kind == "f" else np.iinfo(x.dtype)
    return ctx.op(al.clip, x, bound(low, min, limits.min), bound(high, max, limits.max))
