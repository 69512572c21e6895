"""Handlers for the QLinear operators, and the other quantised nodes that ONNX Runtime's tools write.

Each spells its node out as DequantizeLinear, a float operator and QuantizeLinear, which qdq.py fuses again.
"""

import inspect
from typing import Any

import numpy as np

import anylane as al

from ..._base import symbolic
from ..._graphs.ir import Value
from .._importer import ImportContext
from .._nodes import Handler, Handlers
from . import elementwise, linalg, microsoft, nn, recurrent, tensors
from .quantization import dequantize_linear, matmul_integer, quantize_linear

HANDLERS: Handlers = Handlers()


def _known(ctx: ImportContext, value: Value | None) -> Any:
    """Returns a scale or a zero point as a constant. One that is an input is treated like an option."""
    if value is None or value.constant:
        return value
    return ctx.constant(np.reshape(symbolic.pin(ctx.as_list(value)), value.shape), value.dtype)


def _real(ctx: ImportContext, x: Value, scale: Value, zero_point: Value | None, axis: int = 1) -> Any:
    return dequantize_linear(ctx, x, _known(ctx, scale), _known(ctx, zero_point), axis=axis)


def _quantized(ctx: ImportContext, y: Value, scale: Value, zero_point: Value | None, like: Value) -> Any:
    shift = ctx.constant(0, like.dtype) if zero_point is None else _known(ctx, zero_point)
    return quantize_linear(ctx, y, _known(ctx, scale), shift)


def _real_bias(ctx: ImportContext, bias: Value | None, a_scale: Value, b_scale: Value) -> Any:
    if bias is None:
        return None
    return _real(ctx, bias, ctx.op(al.multiply, _known(ctx, a_scale), _known(ctx, b_scale)), None, -1)


def _with_attributes_of(inner: Handler, handler: Handler, **only: tuple[int, ...]) -> Handler:
    """Lets a handler that takes `**attributes` show those of a float operator's, which are checked at load."""
    own, others = (inspect.signature(each).parameters.values() for each in (handler, inner))
    keywords = [each for each in others if each.kind == each.KEYWORD_ONLY]
    signature = inspect.Signature([*(each for each in own if each.kind != each.VAR_KEYWORD), *keywords])
    vars(handler).update(__signature__=signature, neutral_attributes=only)
    return handler


def _unary(inner: Handler, **only: tuple[int, ...]) -> Handler:
    def handle(
        ctx: ImportContext,
        x: Value,
        x_scale: Value,
        x_zero_point: Value | None,
        scale: Value,
        zero_point: Value | None = None,
        **attributes: Any,
    ) -> Any:
        return _quantized(ctx, inner(ctx, _real(ctx, x, x_scale, x_zero_point), **attributes), scale, zero_point, x)

    return _with_attributes_of(inner, handle, **only)


def _binary(inner: Handler, b_axis: int = -1, **only: tuple[int, ...]) -> Handler:
    def handle(
        ctx: ImportContext,
        a: Value,
        a_scale: Value,
        a_zero_point: Value | None,
        b: Value,
        b_scale: Value,
        b_zero_point: Value | None,
        scale: Value,
        zero_point: Value | None = None,
        bias: Value | None = None,
        **attributes: Any,
    ) -> Any:
        operands = [_real(ctx, a, a_scale, a_zero_point, -2), _real(ctx, b, b_scale, b_zero_point, b_axis)]
        if bias is not None:
            operands.append(_real_bias(ctx, bias, a_scale, b_scale))
        return _quantized(ctx, inner(ctx, *operands, **attributes), scale, zero_point, a)

    return _with_attributes_of(inner, handle, **only)


def _softmax(ctx: ImportContext, x: Value, *, opset: int, axis: int = -1) -> Any:
    ctx.opset = opset
    return nn.HANDLERS["Softmax"](ctx, x, axis=axis)


def _reduce_mean(ctx: ImportContext, x: Value, *, axes: list[int], keepdims: int) -> Any:
    return ctx.op(al.reduce, x, "mean", axes=axes or None, keepdims=bool(keepdims))


HANDLERS.update(
    {
        "QLinearConv": _binary(nn.HANDLERS["Conv"], 0),
        "QLinearMatMul": _binary(linalg.matmul),
        "com.microsoft.QLinearConv": _binary(nn.HANDLERS["Conv"], 0, channels_last=(0,)),
        "com.microsoft.QLinearAdd": _binary(elementwise.HANDLERS["Add"]),
        "com.microsoft.QLinearMul": _binary(elementwise.HANDLERS["Mul"]),
        "com.microsoft.QLinearSigmoid": _unary(elementwise.HANDLERS["Sigmoid"]),
        "com.microsoft.QLinearLeakyRelu": _unary(elementwise.HANDLERS["LeakyRelu"]),
        "com.microsoft.QLinearSoftmax": _unary(_softmax),
        "com.microsoft.QLinearReduceMean": _unary(_reduce_mean),
        "com.microsoft.QLinearAveragePool": _unary(nn.HANDLERS["AveragePool"], channels_last=(0,)),
        "com.microsoft.QLinearGlobalAveragePool": _unary(nn.HANDLERS["GlobalAveragePool"], channels_last=(0,)),
    }
)


@HANDLERS.register("com.microsoft.QLinearConcat")
def _concat(ctx: ImportContext, scale: Value, zero_point: Value, *triples: Value, axis: int) -> Any:
    parts = [_real(ctx, *triple) for triple in zip(triples[::3], triples[1::3], triples[2::3], strict=True)]
    return _quantized(ctx, tensors.HANDLERS["Concat"](ctx, *parts, axis=axis), scale, zero_point, triples[0])


@HANDLERS.register("com.microsoft.QLinearWhere")
def _where(ctx: ImportContext, mask: Value, *inputs: Value) -> Any:
    *triples, scale, zero_point = inputs
    a, b = (
        _quantized(ctx, _real(ctx, x, own_scale, own_zero), scale, zero_point, x)
        for x, own_scale, own_zero in (triples[:3], triples[3:])
    )
    return ctx.op(al.select, mask, a, b)


@HANDLERS.register("com.microsoft.QGemm")
def _gemm(
    ctx: ImportContext,
    a: Value,
    a_scale: Value,
    a_zero_point: Value,
    b: Value,
    b_scale: Value,
    b_zero_point: Value,
    c: Value | None = None,
    scale: Value | None = None,
    zero_point: Value | None = None,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Any:
    factors = _real(ctx, a, a_scale, a_zero_point), _real(ctx, b, b_scale, b_zero_point, 0 if transB else 1)
    bias = _real_bias(ctx, c, a_scale, b_scale)
    product = linalg.HANDLERS["Gemm"](ctx, *factors, bias, alpha=alpha, beta=alpha, transA=transA, transB=transB)
    return product if scale is None else _quantized(ctx, product, scale, zero_point, a)


@HANDLERS.register("com.microsoft.MatMulIntegerToFloat")
def matmul_integer_to_float(
    ctx: ImportContext,
    a: Value,
    b: Value,
    a_scale: Value,
    b_scale: Value,
    a_zero_point: Value | None = None,
    b_zero_point: Value | None = None,
    bias: Value | None = None,
) -> Any:
    sums = ctx.op(al.cast, matmul_integer(ctx, a, b, a_zero_point, b_zero_point), "float32")
    scaled = elementwise.HANDLERS["Mul"](ctx, sums, ctx.op(al.multiply, a_scale, b_scale))
    return scaled if bias is None else elementwise.HANDLERS["Add"](ctx, scaled, bias)


@HANDLERS.register("com.microsoft.DynamicQuantizeMatMul")
def _dynamic_matmul(
    ctx: ImportContext, a: Value, b: Value, b_scale: Value, b_zero_point: Value | None = None, bias: Value | None = None
) -> Any:
    values, scale, zero_point = ctx.op(al.dynamic_quantize, a)
    return matmul_integer_to_float(ctx, values, b, scale, b_scale, zero_point, b_zero_point, bias)


def _attention(
    ctx: ImportContext,
    x: Value,
    weights: Value,
    bias: Value,
    x_scale: Value,
    weight_scale: Value,
    mask: Value | None = None,
    x_zero_point: Value | None = None,
    weight_zero_point: Value | None = None,
    past: Value | None = None,
    **attributes: Any,
) -> Any:
    projected = matmul_integer_to_float(ctx, x, weights, x_scale, weight_scale, x_zero_point, weight_zero_point, bias)
    return microsoft.attend_projected(ctx, projected, mask, past, **attributes)


HANDLERS["com.microsoft.QAttention"] = _with_attributes_of(
    microsoft.attend_projected, _attention, do_rotary=(0,), past_present_share_buffer=(0,)
)


@HANDLERS.register("com.microsoft.QEmbedLayerNormalization")
def _embed_layer_norm(
    ctx: ImportContext, tokens: Value, segments: Value | None, *inputs: Any, epsilon: float = 1e-12
) -> Any:
    """The inputs are three tables, a scale and a bias; a mask; and then those five's scales, and their zero points."""
    triples = zip(inputs[:5], inputs[6:11], inputs[11:16], strict=True)
    real = [None if x is None else _real(ctx, x, scale, zero_point) for x, scale, zero_point in triples]
    return microsoft.HANDLERS["com.microsoft.EmbedLayerNormalization"](
        ctx, tokens, segments, *real, inputs[5], epsilon=epsilon
    )


def _dynamic_lstm(
    ctx: ImportContext, x: Value, weights: Value, recurrent_weights: Value, *inputs: Any, **attributes: Any
) -> Any:
    """Only the weights are dequantised: the layer runs in float32. They have their outputs last."""

    def real(stored: Value, *parameters: Value) -> Any:
        scale, zero_point = (
            ctx.reshape(each, (each.shape[0], 1, each.spec.size // each.shape[0])) for each in parameters
        )
        return ctx.op(al.transpose, ctx.op(al.dequantize, stored, scale, zero_point), (0, 2, 1))

    dequantized = real(weights, *inputs[5:7]), real(recurrent_weights, *inputs[7:9])
    return recurrent.HANDLERS["LSTM"](ctx, x, *dequantized, *inputs[:5], **attributes)


HANDLERS["com.microsoft.DynamicQuantizeLSTM"] = _with_attributes_of(
    recurrent.HANDLERS["LSTM"], _dynamic_lstm, input_forget=(0,)
)
