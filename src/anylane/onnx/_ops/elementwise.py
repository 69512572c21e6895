"""ONNX's element-wise operators."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

import anylane as al

from ..._core.checks import choice
from ..._graphs.ir import Value
from .._importer import Handlers, ImportContext, scalar_if_constant
from .._loader import DTYPES
from . import patterns

HANDLERS: Handlers = Handlers()
handles = HANDLERS


def _unary(name: str) -> Callable[..., Any]:
    return lambda ctx, x: ctx.op(getattr(al, name), x)


def _operands(a: Value, b: Value) -> tuple[Any, Any]:
    return (a, b) if a.constant and b.constant else (scalar_if_constant(a, b), scalar_if_constant(b, a))


def _binary(name: str, pattern: Callable[..., Any] | None = None, **options: Any) -> Callable[..., Any]:
    def translate(ctx: ImportContext, a: Value, b: Value) -> Any:
        found = pattern(ctx, *_operands(a, b)) if pattern else None
        return ctx.op(getattr(al, name), *_operands(a, b), **options) if found is None else found

    return translate


def _chained(binary: Callable[..., Any]) -> Callable[..., Any]:
    return lambda ctx, first, *others: functools.reduce(functools.partial(binary, ctx), others, first)


_UNARY = {"Abs": "absolute", "Neg": "negative", "Round": "rint", "Not": "logical_not", "HardSwish": "hard_swish"}
_SAME_NAME = "Sqrt Reciprocal Exp Log Erf Sin Cos Floor Ceil Relu Sigmoid Softplus Tanh"
_UNARY |= {name: name.lower() for name in _SAME_NAME.split()}
_BINARY = {"Equal": "equal", "Less": "less", "Greater": "greater", "LessOrEqual": "less_equal"}
_BINARY |= {"GreaterOrEqual": "greater_equal", "And": "logical_and", "Or": "logical_or", "Xor": "logical_xor"}
HANDLERS.update({kind: _unary(name) for kind, name in _UNARY.items()})
HANDLERS.update({kind: _binary(name) for kind, name in _BINARY.items()})
HANDLERS.update(
    Add=_binary("add", patterns.match_add, overflow="wrap"),
    Sub=_binary("subtract", patterns.match_subtract, overflow="wrap"),
    Mul=_binary("multiply", patterns.match_multiply, overflow="wrap"),
    Div=_binary("divide", patterns.match_divide, rounding="truncate"),
    Min=_chained(_binary("minimum")),
    Max=_chained(_binary("maximum")),
    IsNaN=lambda ctx, x: ctx.op(al.not_equal, x, x),
    Where=lambda ctx, mask, a, b: ctx.op(al.select, mask, a, b),
    PRelu=lambda ctx, x, slope: ctx.op(al.leaky_relu, x, scalar_if_constant(slope, x)),
    LeakyRelu=lambda ctx, x, *, alpha=0.01: ctx.op(al.leaky_relu, x, alpha),
    Elu=lambda ctx, x, *, alpha=1.0: ctx.op(al.elu, x, alpha=alpha),
    Selu=lambda ctx, x, *, alpha=1.67326319, gamma=1.05070102: ctx.op(al.elu, x, alpha=alpha, scale=gamma),
    HardSigmoid=lambda ctx, x, *, alpha=0.2, beta=0.5: ctx.op(al.hard_sigmoid, x, alpha=alpha, beta=beta),
)


def convert(ctx: ImportContext, x: Value, dtype: Any) -> Value:
    return x if x.dtype == dtype else ctx.op(al.cast, x, np.dtype(dtype).name)


def saturate_to(ctx: ImportContext, x: Value, dtype: np.dtype) -> Value:
    """Narrows a widened integer result to the model's type. What does not fit saturates, as in ONNX Runtime."""
    if x.dtype == dtype:
        return x
    limits = np.iinfo(dtype)
    return convert(ctx, ctx.op(al.maximum, ctx.op(al.minimum, x, limits.max), limits.min), dtype)


@handles("Cast")
def _cast(ctx: ImportContext, x: Value, *, to: int, saturate: int = 1, round_mode: str = "up") -> Any:
    """The last two are for types that are refused."""
    return convert(ctx, x, DTYPES[to])


@handles("CastLike")
def _cast_like(ctx: ImportContext, x: Value, like: Value, *, saturate: int = 1, round_mode: str = "up") -> Any:
    return convert(ctx, x, like.dtype)


def _stack(ctx: ImportContext, *parts: Value) -> Any:
    """Stacks integers for `reduce`, since adding them in their own type could overflow."""
    shape = (1, *np.broadcast_shapes(*(each.shape for each in parts)))
    return ctx.op(al.concatenate, [ctx.op(al.broadcast_to, each, shape) for each in parts])


@handles("Sum")
def _sum(ctx: ImportContext, first: Value, *others: Value) -> Any:
    if first.dtype.kind == "f":
        return _chained(_binary("add"))(ctx, first, *others)
    return saturate_to(ctx, ctx.op(al.reduce, _stack(ctx, first, *others), "sum", axes=0), first.dtype)


@handles("Mean")
def _mean(ctx: ImportContext, first: Value, *others: Value) -> Any:
    if first.dtype.kind == "f":
        return ctx.op(al.divide, _sum(ctx, first, *others), 1 + len(others))
    return ctx.op(al.reduce, _stack(ctx, first, *others), "mean", axes=0)


@handles("Pow")
def _power(ctx: ImportContext, x: Value, y: Value) -> Any:
    if x.dtype.kind == "f" or y.dtype.kind != "f":
        return ctx.op(al.power, *_operands(x, convert(ctx, y, x.dtype)))
    # float32 cannot hold every integer, so whole powers are taken in the base's own type.
    rough = convert(ctx, ctx.op(al.power, convert(ctx, x, "float32"), y), x.dtype)
    return ctx.op(
        al.select, ctx.op(al.equal, ctx.op(al.rint, y), y), ctx.op(al.power, x, convert(ctx, y, x.dtype)), rough
    )


@handles("Gelu")
def _gelu(ctx: ImportContext, x: Value, *, approximate: str = "none") -> Any:
    return ctx.op(al.gelu, x, approximate=choice("approximate", approximate, ("none", "tanh")) == "tanh")


@handles("Swish")
def _swish(ctx: ImportContext, x: Value, *, alpha: float = 1.0) -> Any:
    return (
        ctx.op(al.swish, x) if alpha == 1 else ctx.op(al.multiply, x, ctx.op(al.sigmoid, ctx.op(al.multiply, x, alpha)))
    )


@handles("Clip")
def _clip(
    ctx: ImportContext,
    x: Value,
    low: Value | None = None,
    high: Value | None = None,
    *,
    min: Any = None,
    max: Any = None,
) -> Any:
    limits = (np.finfo if x.dtype.kind == "f" else np.iinfo)(x.dtype)
    bounds = (
        scalar_if_constant(value, x) if value is not None else limit if attribute is None else attribute
        for value, attribute, limit in ((low, min, limits.min), (high, max, limits.max))
    )
    return ctx.op(al.clip, x, *bounds)
