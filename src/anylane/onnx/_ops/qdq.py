"""Fuses DequantizeLinear, a float operator and QuantizeLinear into one integer operator, as the last is imported.

That decides a model's results, so it happens here, for every target alike, and is no pass of a graph. The float nodes
stay behind, and are dropped if nothing else reads them. Each `_fuse_` function returns the quantised form of a float
value, given the arguments of the call that made it, or None.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import anylane as al

from ..._base import symbolic
from ..._core.operator import Operator
from ..._graphs.ir import Value
from ..._operators.common.elementwise import Elementwise
from ..._operators.quantization.arithmetic import evaluate, every_byte
from ..._operators.quantization.pool import MAX_TAPS
from .._importer import ImportContext
from .integer_layers import Quantized, as_operand, constant_array, match_quantized

_MAX_STEPS = 12  # float operators between the two nodes
_SOFTMAX_UNIT = 2**22  # the integer that stands for the exponential of 0


class Target(NamedTuple):
    """The quantisation that a value is to have."""

    scale: np.float32
    zero_point: int
    dtype: str
    steps: int = _MAX_STEPS  # that may still be followed back

    def ratio(self, scale: np.ndarray) -> np.ndarray:
        return np.asarray(scale / self.scale)

    def quantize(self, real: np.ndarray) -> np.ndarray:
        return evaluate(al.quantize, np.asarray(real, np.float32), self.scale, self.zero_point, dtype=self.dtype)


def _per_tensor(ctx: ImportContext, value: Any, dtype: str | None = None) -> Quantized | None:
    quantized = match_quantized(ctx, value)
    return quantized if quantized and quantized.is_per_tensor and dtype in (None, quantized.data.dtype.name) else None


def _fuse_dequantize(ctx: ImportContext, value: Value, arguments: dict[str, Any], to: Target) -> Value | None:
    if not (src := _per_tensor(ctx, value)):
        return None
    if (src.scale.item(), src.zero_point.item(), src.data.dtype.name) == to[:3]:
        return src.data
    return ctx.op(
        al.requantize, src.data, to.ratio(src.scale).item(), src.zero_point.item(), to.zero_point, dtype=to.dtype
    )


def _fuse_layer(ctx: ImportContext, value: Value, arguments: dict[str, Any], to: Target) -> Value | None:
    scale, bias = constant_array(arguments["scale"], np.float32), arguments.get("bias")
    if scale is None or (bias is not None and bias.dtype != np.int32):
        return None
    result = {"scale": as_operand(ctx, to.ratio(scale)), "zero_point": to.zero_point, "dtype": to.dtype}
    return ctx.op(ctx.origin(value)[0], **(arguments | result))


def _fuse_arithmetic(ctx: ImportContext, value: Value, arguments: dict[str, Any], to: Target) -> Value | None:
    a, b = (_per_tensor(ctx, arguments[name], to.dtype) for name in "ab")
    if not (a and b):
        return None
    operator, zero_points = ctx.origin(value)[0], (a.zero_point.item(), b.zero_point.item(), to.zero_point)
    if operator is al.multiply:
        return ctx.op(al.quantized_multiply, a.data, b.data, to.ratio(a.scale * b.scale).item(), *zero_points)
    b_scale = -b.scale if operator is al.subtract else b.scale
    return ctx.op(al.quantized_add, a.data, b.data, to.ratio(a.scale).item(), to.ratio(b_scale).item(), *zero_points)


def _fuse_clamp(ctx: ImportContext, value: Value, arguments: dict[str, Any], to: Target) -> Value | None:
    """Quantising is monotonic, so the bounds are quantised too. Mostly they are then the type's own."""
    bounds = (arguments["low"], arguments["high"]) if "low" in arguments else (0, np.inf)
    if any(isinstance(each, Value) or each != each for each in bounds) or symbolic.is_symbolic(bounds):
        return None
    if (inner := fuse_quantize(ctx, arguments["src"], to)) is None:
        return None
    low, high = to.quantize(np.array(bounds)).tolist()
    return (
        inner if (low, high) == (np.iinfo(to.dtype).min, np.iinfo(to.dtype).max) else ctx.op(al.clip, inner, low, high)
    )


def _fuse_movement(ctx: ImportContext, value: Value, arguments: dict[str, Any], to: Target) -> Value | None:
    """Quantising commutes with whatever only moves elements or takes their maximum."""
    inner = fuse_quantize(ctx, arguments["src"], to)
    return None if inner is None else ctx.op(ctx.origin(value)[0], **(arguments | {"src": inner}))


def _fuse_concatenate(ctx: ImportContext, value: Value, arguments: dict[str, Any], to: Target) -> Value | None:
    # Each part is followed only one step, so that the work stays linear.
    parts = [fuse_quantize(ctx, each, to._replace(steps=1)) for each in arguments["arrays"]]
    return None if any(each is None for each in parts) else ctx.op(al.concatenate, **(arguments | {"arrays": parts}))


def _fuse_average_pool(ctx: ImportContext, value: Value, arguments: dict[str, Any], to: Target) -> Value | None:
    src = _per_tensor(ctx, arguments["src"], to.dtype)
    if not src or math.prod(arguments["size"]) > MAX_TAPS:
        return None
    scaling = {
        "scale": to.ratio(src.scale).item(),
        "src_zero_point": src.zero_point.item(),
        "zero_point": to.zero_point,
    }
    return ctx.op(al.quantized_average_pool, **(arguments | scaling | {"src": src.data}))


def _fuse_mean(ctx: ImportContext, value: Value, arguments: dict[str, Any], to: Target) -> Value | None:
    shape = arguments["src"].shape
    axes = sorted(axis % len(shape) for axis in arguments.get("axes") or ())
    if arguments["operation"] != "mean" or not 3 <= len(shape) <= 5 or axes != list(range(2, len(shape))):
        return None
    area = math.prod(shape[2:])
    if not area or not (src := _per_tensor(ctx, arguments["src"])):
        return None
    if not symbolic.is_symbolic(area) and area <= MAX_TAPS and src.data.dtype == to.dtype:
        pooled: Any = _fuse_average_pool(ctx, value, {"src": arguments["src"], "size": shape[2:]}, to)
        return ctx.reshape(pooled, value.shape)
    # This gives the same bits, without a window that depends on the size.
    total = ctx.op(al.reduce, src.data, "sum", axes=axes, keepdims=arguments.get("keepdims", False))
    centered = ctx.op(al.cast, ctx.op(al.subtract, total, area * src.zero_point.item()), "float32")
    mean = ctx.op(al.multiply, centered, _per_element(to.ratio(src.scale).item(), area))
    return ctx.op(al.quantize, mean, 1.0, to.zero_point, dtype=to.dtype)


@symbolic.per_call
def _per_element(scale: float, count: int) -> float:
    return float(np.float32(scale) / np.float32(count))


def _fuse_softmax(ctx: ImportContext, value: Value, arguments: dict[str, Any], to: Target) -> Value | None:
    """The exponentials come from a table of integers, whose sum is then exact."""
    src, axis = _per_tensor(ctx, arguments["src"]), arguments.get("axis", -1)
    if not src or arguments.get("log") or not value.spec.size:
        return None
    greatest = ctx.op(al.reduce, src.data, "max", axes=axis, keepdims=True)
    distances = ctx.op(al.cast, ctx.op(al.subtract, greatest, src.data, overflow="wrap"), "uint8")
    table = np.rint(_SOFTMAX_UNIT * np.exp(-np.arange(256) * src.scale.item())).astype(np.int32)
    powers = ctx.op(al.lookup, distances, ctx.constant(table))
    total = ctx.op(al.cast, ctx.op(al.reduce, powers, "sum", axes=axis, keepdims=True), "float32")
    scale = ctx.op(al.multiply, total, float(to.scale))
    return ctx.op(al.quantize, ctx.op(al.cast, powers, "float32"), scale, to.zero_point, dtype=to.dtype)


def _tabulate(ctx: ImportContext, value: Value, sources: set[Value], known: dict[Value, Any]) -> np.ndarray | None:
    """Returns a value for each byte that it may come from, if it is an element-wise function of dequantised ones."""
    if value in known or len(known) > _MAX_STEPS:
        return known.get(value)
    known[value] = None
    operator, arguments = ctx.origin(value)
    if value.constant:
        known[value] = constant_array(value, None) if value.spec.size == 1 else None
    elif src := _per_tensor(ctx, value):
        sources.add(src.data)
        known[value] = evaluate(al.dequantize, every_byte(src.data.dtype), src.scale.item(), src.zero_point.item())
    elif operator and operator.schema.is_built_in and issubclass(operator.schema.declaration_type, Elementwise):
        tables = {
            name: _tabulate(ctx, each, sources, known) for name, each in arguments.items() if isinstance(each, Value)
        }
        given = arguments | {name: each.ravel() for name, each in tables.items() if each is not None}
        if tables and not any(isinstance(each, Value) for each in given.values()) and not symbolic.is_symbolic(given):
            known[value] = evaluate(operator, **given)
    return known[value]


def _fuse_as_table(ctx: ImportContext, value: Value, to: Target) -> Value | None:
    sources: set[Value] = set()
    table = _tabulate(ctx, value, sources, {})
    if table is None or len(sources) != 1 or (src := sources.pop()).shape != value.shape:
        return None
    found = ctx.op(al.lookup, ctx.op(al.cast, src, "uint8"), ctx.constant(to.quantize(table).view(np.uint8)))
    return ctx.op(al.cast, found, to.dtype)


_FUSERS: dict[str, Callable[[ImportContext, Value, dict[str, Any], Target], Value | None]] = {
    "dequantize": _fuse_dequantize,
    "concatenate": _fuse_concatenate,
    "average_pool": _fuse_average_pool,
    "reduce": _fuse_mean,
    "softmax": _fuse_softmax,
    **dict.fromkeys(("quantized_conv", "quantized_gemm"), _fuse_layer),
    **dict.fromkeys(("add", "subtract", "multiply"), _fuse_arithmetic),
    **dict.fromkeys(("relu", "clip"), _fuse_clamp),
    **dict.fromkeys(("reshape", "transpose", "strided_slice", "broadcast_to", "gather", "max_pool"), _fuse_movement),
}


def fuse_quantize(ctx: ImportContext, value: Value, to: Target) -> Value | None:
    """Returns a float32 value quantised to 8 bits, if integer operators can compute that from what it was made of."""
    operator: Operator | None
    operator, arguments = ctx.origin(value)
    if (
        not operator
        or not operator.schema.is_built_in
        or not to.steps
        or (value.constant and operator is not al.dequantize)
    ):
        return None
    fuser = _FUSERS.get(operator.__name__)
    fused = fuser(ctx, value, arguments, to._replace(steps=to.steps - 1)) if fuser else None
    return _fuse_as_table(ctx, value, to) if fused is None else fused
