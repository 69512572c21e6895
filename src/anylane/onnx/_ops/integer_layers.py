"""Turns layers whose factors are dequantised, or are integers already, into integer layers with float32 results.

qdq.py then moves a quantisation of such a result into the layer.
"""

from typing import Any, NamedTuple

import numpy as np

import anylane as al

from ..._core.operator import Operator
from ..._graphs.ir import Value
from .._importer import ImportContext

BYTES = ("uint8", "int8")

_SCALE_TOLERANCE = 1e-6  # within which a bias has the scale of its layer's sums


class Quantized(NamedTuple):
    """Integers, with the constant scale and zero point that dequantise them. Those broadcast with the data."""

    data: Value
    scale: np.ndarray
    zero_point: np.ndarray

    @property
    def is_per_tensor(self) -> bool:
        return self.scale.size == self.zero_point.size == 1

    def varies_only_along(self, axis: int) -> bool:
        shapes = self.scale.shape, self.zero_point.shape
        ndim = self.data.spec.ndim
        return all(
            size == 1 or index == axis % ndim for shape in shapes for index, size in enumerate(shape, ndim - len(shape))
        )


def constant_array(operand: Value | float, dtype: Any) -> np.ndarray | None:
    """Returns a number or a constant as an array, or None if it is known only later."""
    if not isinstance(operand, Value):
        return np.array(operand, dtype)
    return operand.constant.array if operand.constant and not operand.constant.is_table else None


def as_operand(ctx: ImportContext, array: np.ndarray) -> Value | float:
    """Returns a parameter as operators take it: one number if all its elements are equal, and otherwise a constant."""
    return array.item(0) if array.size and (array == array.item(0)).all() else ctx.constant(array)


def match_quantized(ctx: ImportContext, value: Any, dtypes: tuple[str, ...] = BYTES) -> Quantized | None:
    """Returns what a value was dequantised from, if its scales are constant, finite and positive."""
    operator, arguments = ctx.origin(value)
    if (
        operator is not al.dequantize
        or arguments["src"].dtype.name not in dtypes
        or arguments["src"].shape != value.shape
    ):
        return None
    data = arguments["src"]
    scale, zero_point = (
        constant_array(arguments["scale"], np.float32),
        constant_array(arguments["zero_point"], data.dtype),
    )
    if scale is None or zero_point is None or not (np.isfinite(scale) & (scale > 0)).all():
        return None
    return Quantized(data, scale, zero_point)


def _match_factor(ctx: ImportContext, value: Value, views_left: int = 4) -> Quantized | None:
    """Does what `match_quantized` does, and also looks through reshapes and transposes."""
    operator, arguments = ctx.origin(value)
    if views_left and (operator is al.reshape or operator is al.transpose):
        inner = _match_factor(ctx, arguments["src"], views_left - 1)
        if inner and inner.is_per_tensor:
            data = ctx.op(operator, **(arguments | {"src": inner.data}))
            return Quantized(data, inner.scale.reshape(()), inner.zero_point.reshape(()))
    return match_quantized(ctx, value)


def _integer_bias(ctx: ImportContext, bias: Value | None, scale: np.ndarray) -> Value | None:
    """Returns a bias's integers, if those can be added to the sums, or else the bias as it is."""
    quantized = match_quantized(ctx, bias, ("int32",))
    if (
        quantized
        and not quantized.zero_point.any()
        and np.allclose(quantized.scale.ravel(), scale, _SCALE_TOLERANCE, 0)
    ):
        return quantized.data
    return bias


def add_layer(
    ctx: ImportContext, operator: Operator, src: Value, weights: Value, bias: Value | None = None, **options: Any
) -> Any:
    """Adds `conv`, `fully_connected` or a plain `gemm`, on integers if both factors are dequantised."""
    a, b = _match_factor(ctx, src), _match_factor(ctx, weights)
    has_outputs_first = operator is al.conv or (operator is al.fully_connected and not options.get("transposed"))
    if not (a and b and a.is_per_tensor and src.spec.ndim > 1 and b.varies_only_along(0 if has_outputs_first else -1)):
        return ctx.op(operator, src, weights, *([bias] if bias is not None else []), **options)
    scale = a.scale.ravel() * b.scale.ravel()
    parameters = as_operand(ctx, scale), a.zero_point.item(), as_operand(ctx, b.zero_point.ravel())
    arrays = a.data, b.data, _integer_bias(ctx, bias, scale), *parameters
    if operator is al.conv:
        return ctx.op(al.quantized_conv, *arrays, dtype="float32", **options)
    return ctx.op(al.quantized_gemm, *arrays, dtype="float32", trans_b=has_outputs_first)


def match_integer_layer(ctx: ImportContext, value: Any, dtype: str) -> tuple[Operator, dict[str, Any]] | None:
    """Returns the call of the integer layer that made a value of this type."""
    operator, arguments = ctx.origin(value)
    is_layer = operator is al.quantized_conv or operator is al.quantized_gemm
    return (operator, arguments) if operator and is_layer and value.dtype == dtype else None


def _per_channel(ctx: ImportContext, operator: Operator, result: Value, operand: Any) -> Value | float | None:
    """Returns what is broadcast over a layer's result as one number or a vector, if it varies only by channel."""
    if not isinstance(operand, Value):
        return operand
    axis, ndim = 1 if operator is al.quantized_conv else result.spec.ndim - 1, result.spec.ndim
    sizes = enumerate(operand.shape, ndim - operand.spec.ndim)
    if operand.spec.ndim > ndim or any(
        size != 1 and (index != axis or size != result.shape[axis]) for index, size in sizes
    ):
        return None
    return ctx.reshape(operand, [operand.spec.size])


def match_scaled_sums(ctx: ImportContext, sums: Any, factor: Any) -> Value | None:
    """Matches `float(integer sums) * scale`, which follows MatMulInteger and ConvInteger."""
    layer = match_integer_layer(ctx, ctx.match(sums, al.cast).get("src"), "int32")
    if not layer or (scale := _per_channel(ctx, layer[0], sums, factor)) is None:
        return None
    return ctx.op(layer[0], **(layer[1] | {"scale": scale, "dtype": "float32"}))


def match_biased_sums(ctx: ImportContext, scaled: Any, addend: Any) -> Value | None:
    """Matches a constant bias after an integer layer that has a float32 result and none of its own."""
    layer = match_integer_layer(ctx, scaled, "float32")
    if not layer or layer[1].get("bias") is not None or not (isinstance(addend, Value) and addend.constant):
        return None
    bias = _per_channel(ctx, layer[0], scaled, addend)
    channels = scaled.shape[1 if layer[0] is al.quantized_conv else -1]
    return (
        ctx.op(layer[0], **(layer[1] | {"bias": bias}))
        if isinstance(bias, Value) and bias.shape == (channels,)
        else None
    )
