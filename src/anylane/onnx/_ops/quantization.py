"""Handlers for ONNX's quantisation nodes, and its integer matrix product and convolution."""

from typing import Any

import numpy as np

import anylane as al

from ..._core import checks
from ..._core.checks import BadArgument
from ..._graphs.ir import Value
from .._importer import ImportContext
from .._loader import DTYPES
from .._nodes import Handlers
from .elementwise import convert
from .integer_layers import BYTES, constant_array
from .linalg import matmul
from .nn import check_kernel, window_options
from .qdq import Target, fuse_quantize

HANDLERS: Handlers = Handlers(DynamicQuantizeLinear=lambda ctx, x: ctx.op(al.dynamic_quantize, x))


def parameter(ctx: ImportContext, value: Value | None) -> Value | float:
    """Returns a scale or a zero point as one number, if it is a constant with only one, and 0 if it is left out."""
    if value is None:
        return 0
    array = constant_array(value, None)
    return array.item(0) if array is not None and array.size and (array == array.item(0)).all() else value


def _broadcast(ctx: ImportContext, value: Value | None, x: Value, axis: int, block_size: int) -> Value | float:
    """Returns a scale or a zero point, for each index or block of an axis, in a form that broadcasts over x."""
    if value is None or value.spec.size == 1:
        return parameter(ctx, None if value is None else ctx.reshape(value, ()))
    axis = checks.axis("axis", axis, x.spec.ndim)
    blocks = -(-x.shape[axis] // checks.integer("block_size", block_size or 1, 1, 2**30))
    expected = (*x.shape[:axis], blocks, *x.shape[axis + 1 :]) if block_size else (blocks,)
    if value.shape != expected:
        raise BadArgument("the scale and the zero point", f"shape {expected}", f"shape {value.shape}")
    if block_size:
        return ctx.op(al.gather, value, ctx.constant(np.arange(x.shape[axis]) // block_size), axis)
    return parameter(ctx, ctx.reshape(value, (blocks,) + (1,) * (x.spec.ndim - 1 - axis)))


@HANDLERS.register("QuantizeLinear", "com.microsoft.QuantizeLinear")
def quantize_linear(
    ctx: ImportContext,
    x: Value,
    scale: Value,
    zero_point: Value | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,  # The division is always in float32, which is at least as precise.
    saturate: int = 1,  # It applies only to types that are refused.
) -> Any:
    dtype = zero_point.dtype.name if zero_point is not None else DTYPES[output_dtype].name if output_dtype else "uint8"
    divisor, shift = (
        _broadcast(ctx, each, x, axis, block_size) for each in (convert(ctx, scale, "float32"), zero_point)
    )
    fused = None
    if dtype in BYTES and isinstance(divisor, float) and isinstance(shift, int) and 0 < divisor < np.inf:
        fused = fuse_quantize(ctx, x, Target(np.float32(divisor), shift, dtype))
    return ctx.op(al.quantize, convert(ctx, x, "float32"), divisor, shift, dtype=dtype) if fused is None else fused


@HANDLERS.register("DequantizeLinear", "com.microsoft.DequantizeLinear")
def dequantize_linear(
    ctx: ImportContext,
    x: Value,
    scale: Value,
    zero_point: Value | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Any:
    real = ctx.op(al.dequantize, x, *(_broadcast(ctx, each, x, axis, block_size) for each in (scale, zero_point)))
    if block_size and real.constant:
        ctx.blocked_weights[real] = x, scale, zero_point, axis % x.spec.ndim, block_size
    return convert(ctx, real, DTYPES[output_dtype]) if output_dtype else real


def _is_one_or_by_column(zero_point: Value | None) -> bool:
    return zero_point is None or zero_point.spec.size == 1 or zero_point.spec.ndim == 1


@HANDLERS.register("MatMulInteger")
def matmul_integer(
    ctx: ImportContext, a: Value, b: Value, a_zero_point: Value | None = None, b_zero_point: Value | None = None
) -> Any:
    has_one_for_a = a_zero_point is None or a_zero_point.spec.size == 1
    if has_one_for_a and _is_one_or_by_column(b_zero_point) and min(a.spec.ndim, b.spec.ndim) > 1:
        return ctx.op(al.quantized_gemm, a, b, None, 1.0, parameter(ctx, a_zero_point), parameter(ctx, b_zero_point))
    if a_zero_point is not None and a_zero_point.spec.ndim == 1 and not has_one_for_a:
        a_zero_point = ctx.reshape(a_zero_point, (*a_zero_point.shape, 1))
    left, right = (
        ctx.op(al.subtract, convert(ctx, x, "int32"), 0 if zero is None else convert(ctx, zero, "int32"))
        for x, zero in ((a, a_zero_point), (b, b_zero_point))
    )
    return matmul(ctx, left, right)


@HANDLERS.register("ConvInteger")
def _conv_integer(
    ctx: ImportContext,
    x: Value,
    weights: Value,
    x_zero_point: Value | None = None,
    weight_zero_point: Value | None = None,
    *,
    auto_pad: str = "NOTSET",
    pads: list[int] | None = None,
    strides: list[int] | None = None,
    dilations: list[int] | None = None,
    group: int = 1,
    kernel_shape: list[int] | None = None,
) -> Any:
    check_kernel(weights, kernel_shape)
    zero_points = parameter(ctx, x_zero_point), parameter(ctx, weight_zero_point)
    options = window_options(auto_pad, pads, strides, dilations)
    return ctx.op(al.quantized_conv, x, weights, None, 1.0, *zero_points, groups=group, **options)
