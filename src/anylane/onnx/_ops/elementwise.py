"""ONNX's element-wise operators."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

import anylane as al

from ..._core.checks import choice
from ..._graphs.ir import Value
from .._importer import Handlers, Translation, number
from .._loader import DTYPES
from . import patterns

HANDLERS: Handlers = Handlers()
handles = HANDLERS


def _unary(name: str) -> Callable[..., Any]:
    return lambda t, x: t(getattr(al, name), x)


def _operands(a: Value, b: Value) -> tuple[Any, Any]:
    return (a, b) if a.constant and b.constant else (number(a, b), number(b, a))


def _binary(name: str, pattern: Callable[..., Any] | None = None, **options: Any) -> Callable[..., Any]:
    def translate(t: Translation, a: Value, b: Value) -> Any:
        found = pattern(t, *_operands(a, b)) if pattern else None
        return t(getattr(al, name), *_operands(a, b), **options) if found is None else found

    return translate


def _chained(binary: Callable[..., Any]) -> Callable[..., Any]:
    return lambda t, first, *others: functools.reduce(functools.partial(binary, t), others, first)


_UNARY = {"Abs": "absolute", "Neg": "negative", "Round": "rint", "Not": "logical_not", "HardSwish": "hard_swish"}
_SAME_NAME = "Sqrt Reciprocal Exp Log Erf Sin Cos Floor Ceil Relu Sigmoid Softplus Tanh"
_UNARY |= {name: name.lower() for name in _SAME_NAME.split()}
_BINARY = {"Equal": "equal", "Less": "less", "Greater": "greater", "LessOrEqual": "less_equal"}
_BINARY |= {"GreaterOrEqual": "greater_equal", "And": "logical_and", "Or": "logical_or", "Xor": "logical_xor"}
HANDLERS.update({kind: _unary(name) for kind, name in _UNARY.items()})
HANDLERS.update({kind: _binary(name) for kind, name in _BINARY.items()})
HANDLERS.update(
    Add=_binary("add", patterns.total, overflow="wrap"),
    Sub=_binary("subtract", patterns.difference, overflow="wrap"),
    Mul=_binary("multiply", patterns.product, overflow="wrap"),
    Div=_binary("divide", patterns.quotient, rounding="truncate"),
    Min=_chained(_binary("minimum")),
    Max=_chained(_binary("maximum")),
    IsNaN=lambda t, x: t(al.not_equal, x, x),
    Where=lambda t, mask, a, b: t(al.select, mask, a, b),
    PRelu=lambda t, x, slope: t(al.leaky_relu, x, number(slope, x)),
    LeakyRelu=lambda t, x, *, alpha=0.01: t(al.leaky_relu, x, alpha),
    Elu=lambda t, x, *, alpha=1.0: t(al.elu, x, alpha=alpha),
    Selu=lambda t, x, *, alpha=1.67326319, gamma=1.05070102: t(al.elu, x, alpha=alpha, scale=gamma),
    HardSigmoid=lambda t, x, *, alpha=0.2, beta=0.5: t(al.hard_sigmoid, x, alpha=alpha, beta=beta),
)


def converted(t: Translation, x: Value, dtype: Any) -> Value:
    return x if x.dtype == dtype else t(al.cast, x, np.dtype(dtype).name)


def saturated(t: Translation, x: Value, dtype: np.dtype) -> Value:
    """Narrows a widened integer result to the model's type. What does not fit saturates, as in ONNX Runtime."""
    if x.dtype == dtype:
        return x
    limits = np.iinfo(dtype)
    return converted(t, t(al.maximum, t(al.minimum, x, limits.max), limits.min), dtype)


@handles("Cast")
def _cast(t: Translation, x: Value, *, to: int, saturate: int = 1, round_mode: str = "up") -> Any:
    """The last two are for types that are refused."""
    return converted(t, x, DTYPES[to])


@handles("CastLike")
def _cast_like(t: Translation, x: Value, like: Value, *, saturate: int = 1, round_mode: str = "up") -> Any:
    return converted(t, x, like.dtype)


def _stack(t: Translation, *parts: Value) -> Any:
    """Stacks integers for `reduce`, since adding them in their own type could overflow."""
    shape = (1, *np.broadcast_shapes(*(each.shape for each in parts)))
    return t(al.concatenate, [t(al.broadcast_to, each, shape) for each in parts])


@handles("Sum")
def _sum(t: Translation, first: Value, *others: Value) -> Any:
    if first.dtype.kind == "f":
        return _chained(_binary("add"))(t, first, *others)
    return saturated(t, t(al.reduce, _stack(t, first, *others), "sum", axes=0), first.dtype)


@handles("Mean")
def _mean(t: Translation, first: Value, *others: Value) -> Any:
    if first.dtype.kind == "f":
        return t(al.divide, _sum(t, first, *others), 1 + len(others))
    return t(al.reduce, _stack(t, first, *others), "mean", axes=0)


@handles("Pow")
def _power(t: Translation, x: Value, y: Value) -> Any:
    if x.dtype.kind == "f" or y.dtype.kind != "f":
        return t(al.power, *_operands(x, converted(t, y, x.dtype)))
    # float32 cannot hold every integer, so whole powers are taken in the base's own type.
    rough = converted(t, t(al.power, converted(t, x, "float32"), y), x.dtype)
    return t(al.select, t(al.equal, t(al.rint, y), y), t(al.power, x, converted(t, y, x.dtype)), rough)


@handles("Gelu")
def _gelu(t: Translation, x: Value, *, approximate: str = "none") -> Any:
    return t(al.gelu, x, approximate=choice("approximate", approximate, ("none", "tanh")) == "tanh")


@handles("Swish")
def _swish(t: Translation, x: Value, *, alpha: float = 1.0) -> Any:
    return t(al.swish, x) if alpha == 1 else t(al.multiply, x, t(al.sigmoid, t(al.multiply, x, alpha)))


@handles("Clip")
def _clip(
    t: Translation, x: Value, low: Value | None = None, high: Value | None = None, *, min: Any = None, max: Any = None
) -> Any:
    limits = (np.finfo if x.dtype.kind == "f" else np.iinfo)(x.dtype)
    bounds = (
        number(value, x) if value is not None else limit if attribute is None else attribute
        for value, attribute, limit in ((low, min, limits.min), (high, max, limits.max))
    )
    return t(al.clip, x, *bounds)
