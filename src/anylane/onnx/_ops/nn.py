"""Handlers for ONNX's convolutions, pools, normalisations and other layers."""

import math
from typing import Any

import numpy as np

import anylane as al

from ..._base.errors import ValidationError
from ..._core import checks
from ..._core.checks import BadArgument
from ..._graphs.ir import Value
from .._importer import Handler, Handlers, ImportContext
from .tensors import flatten

HANDLERS: Handlers = Handlers()
HANDLERS.update(
    InstanceNormalization=lambda ctx, x, scale, bias, *, epsilon=1e-5: ctx.op(
        al.instance_norm, x, scale, bias, epsilon=epsilon
    ),
    LpNormalization=lambda ctx, x, *, axis=-1, p=2: ctx.op(al.lp_normalize, x, axis, p=p),
    MeanVarianceNormalization=lambda ctx, x, *, axes=(0, 2, 3), epsilon=1e-9: ctx.op(
        al.mean_variance_norm, x, axes or None, epsilon=epsilon
    ),
    LRN=lambda ctx, x, *, size, alpha=1e-4, beta=0.75, bias=1.0: ctx.op(
        al.local_response_norm, x, size, alpha=alpha, beta=beta, bias=bias
    ),
    GlobalAveragePool=lambda ctx, x: ctx.op(al.reduce, x, "mean", axes=list(range(2, x.spec.ndim)), keepdims=True),
    GlobalMaxPool=lambda ctx, x: ctx.op(al.reduce, x, "max", axes=list(range(2, x.spec.ndim)), keepdims=True),
)


def _window_options(
    auto_pad: str, pads: list[int] | None, strides: list[int] | None, dilations: list[int] | None
) -> dict[str, Any]:
    """Translates the attributes of a sliding window into the options of anylane's operators."""
    paddings = {"NOTSET": pads or 0, "": pads or 0, "VALID": 0, "SAME_UPPER": "same_upper", "SAME_LOWER": "same_lower"}
    return {
        "padding": paddings[checks.choice("auto_pad", auto_pad, paddings)],
        "stride": strides or 1,
        "dilation": dilations or 1,
    }


def _check_kernel(weights: Value, kernel_shape: list[int] | None) -> None:
    if kernel_shape and tuple(kernel_shape) != weights.shape[2:]:
        raise BadArgument("kernel_shape", f"the weights' {weights.shape[2:]}", checks.short_repr(kernel_shape))


@HANDLERS.register("Conv")
def _conv(
    ctx: ImportContext,
    x: Value,
    weights: Value,
    bias: Value | None = None,
    *,
    auto_pad: str = "NOTSET",
    pads: list[int] | None = None,
    strides: list[int] | None = None,
    dilations: list[int] | None = None,
    group: int = 1,
    kernel_shape: list[int] | None = None,
) -> Any:
    _check_kernel(weights, kernel_shape)
    return ctx.op(al.conv, x, weights, bias, groups=group, **_window_options(auto_pad, pads, strides, dilations))


@HANDLERS.register("ConvTranspose")
def _conv_transpose(
    ctx: ImportContext,
    x: Value,
    weights: Value,
    bias: Value | None = None,
    *,
    auto_pad: str = "NOTSET",
    pads: list[int] | None = None,
    strides: list[int] | None = None,
    dilations: list[int] | None = None,
    group: int = 1,
    kernel_shape: list[int] | None = None,
    output_padding: list[int] | None = None,
    output_shape: list[int] | None = None,
) -> Any:
    _check_kernel(weights, kernel_shape)
    spatial_axes = x.spec.ndim - 2
    options = _window_options(auto_pad, pads, strides, dilations)
    options |= {"groups": group, "output_padding": output_padding or [0] * spatial_axes}
    if output_shape or auto_pad.startswith("SAME"):
        # The size of the result is given, and the padding follows from how far the unpadded result exceeds it.
        unpadded: dict[str, Any] = options | {"padding": 0}
        status = al.conv_transpose.validate(x, weights, **unpadded, target="reference")
        if not status:
            raise ValidationError(status.reason)
        wanted = (
            output_shape[-spatial_axes:]
            if output_shape
            else [size * step for size, step in zip(x.shape[2:], strides or [1] * spatial_axes)]
        )
        excess = [full - size for full, size in zip(status.output.shape[2:], wanted, strict=True)]
        totals = [max(each, 0) for each in excess]
        before = [total // 2 if auto_pad == "SAME_UPPER" else (total + 1) // 2 for total in totals]
        after = [total - first for total, first in zip(totals, before)]
        options["padding"] = before + after
        # A result that is too small grows at its end.
        options["output_padding"] = [extra + max(-each, 0) for extra, each in zip(options["output_padding"], excess)]
    return ctx.op(al.conv_transpose, x, weights, bias, **options)


@HANDLERS.register("MaxPool")
def _max_pool(
    ctx: ImportContext,
    x: Value,
    *,
    kernel_shape: list[int],
    auto_pad: str = "NOTSET",
    pads: list[int] | None = None,
    strides: list[int] | None = None,
    dilations: list[int] | None = None,
    ceil_mode: int = 0,
    storage_order: int = 0,
) -> Any:
    options = _window_options(auto_pad, pads, strides, dilations)
    with_indices = ctx.output_count > 1
    pooled = ctx.op(al.max_pool, x, kernel_shape, ceil_mode=ceil_mode, indices=with_indices, **options)
    if not with_indices or not storage_order:
        return pooled
    # A table turns each row-major index into the column-major one.
    values, indices = pooled
    column_major = np.arange(x.spec.size).reshape(*x.shape[:2], *reversed(x.shape[2:]))
    table = column_major.transpose(0, 1, *reversed(range(2, x.spec.ndim))).ravel()
    return values, ctx.op(al.gather, table, indices)


@HANDLERS.register("AveragePool")
def _average_pool(
    ctx: ImportContext,
    x: Value,
    *,
    kernel_shape: list[int],
    auto_pad: str = "NOTSET",
    pads: list[int] | None = None,
    strides: list[int] | None = None,
    dilations: list[int] | None = None,
    ceil_mode: int = 0,
    count_include_pad: int = 0,
) -> Any:
    options = _window_options(auto_pad, pads, strides, dilations)
    if ceil_mode and count_include_pad and max(dilations or [1]) > 1:
        # Without dilation, that part is not counted, as in ONNX Runtime and PyTorch.
        raise ValidationError(
            "dilations together with ceil_mode and count_include_pad are not supported: "
            "ONNX and ONNX Runtime disagree on whether the part of a window beyond the padding counts"
        )
    return ctx.op(al.average_pool, x, kernel_shape, ceil_mode=ceil_mode, count_padding=count_include_pad, **options)


def _moments(ctx: ImportContext, x: Value, axes: list[int]) -> tuple[Value, Value]:
    """Returns the mean and the variance along these axes, which are kept."""
    mean = ctx.op(al.reduce, x, "mean", axes=axes, keepdims=True)
    squares = ctx.op(al.power, ctx.op(al.subtract, x, mean), 2)
    return mean, ctx.op(al.reduce, squares, "mean", axes=axes, keepdims=True)


@HANDLERS.register("BatchNormalization")
def _batch_norm(
    ctx: ImportContext,
    x: Value,
    scale: Value,
    bias: Value,
    mean: Value,
    variance: Value,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
) -> Any:
    images = ctx.reshape(x, (*x.shape, 1)) if x.spec.ndim == 1 else x
    statistics = [mean, variance]
    running_statistics = []
    if training_mode:
        moments = _moments(ctx, images, [0, *range(2, images.spec.ndim)])
        statistics = [ctx.reshape(each, mean.shape) for each in moments]
        running_statistics = [
            ctx.op(al.add_weighted, old, new, alpha=momentum, beta=1 - momentum)
            for old, new in zip((mean, variance), statistics)
        ]
    normalized = ctx.op(al.batch_norm, images, scale, bias, *statistics, epsilon=epsilon)
    return [ctx.reshape(normalized, x.shape), *running_statistics]


@HANDLERS.register("LayerNormalization")
def _layer_norm(
    ctx: ImportContext,
    x: Value,
    scale: Value,
    bias: Value | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Any:
    if al.layer_norm.validate(x, scale, bias, axis=axis, target="reference"):
        result = ctx.op(al.layer_norm, x, scale, bias, axis=axis, epsilon=epsilon)
    else:  # ONNX broadcasts the scale and the bias, so they may differ from row to row.
        result = ctx.op(al.multiply, ctx.op(al.layer_norm, x, axis=axis, epsilon=epsilon), scale)
        result = result if bias is None else ctx.op(al.add, result, bias)
    if ctx.output_count == 1:
        return result
    mean, variance = _moments(ctx, x, list(range(x.spec.ndim))[axis:])
    return result, mean, ctx.op(al.reciprocal, ctx.op(al.sqrt, ctx.op(al.add, variance, epsilon)))


def _softmax(log: bool) -> Handler:
    def handle(ctx: ImportContext, x: Value, *, axis: int | None = None) -> Any:
        # Before opset 13, it works on all the axes from `axis` on, as if they were one.
        flattens = ctx.opset < 13
        if axis is None:
            axis = 1 if flattens else -1
        axis = checks.axis("axis", axis, x.spec.ndim)
        if not flattens or math.prod(x.shape[axis + 1 :]) == 1:
            return ctx.op(al.softmax, x, axis, log=log)
        return ctx.reshape(ctx.op(al.softmax, flatten(ctx, x, axis=axis), log=log), x.shape)

    return handle


HANDLERS.update(Softmax=_softmax(log=False), LogSoftmax=_softmax(log=True))


@HANDLERS.register("Dropout")
def _dropout(
    ctx: ImportContext,
    x: Value,
    ratio_input: Value | None = None,
    training: Value | None = None,
    *,
    ratio: float = 0.5,
    seed: int = 0,
) -> Any:
    if ctx.as_scalar(training, False) and ctx.as_scalar(ratio_input, ratio):
        raise ValidationError("Dropout in training mode is not supported: export the model for inference")
    if ctx.output_count < 2:
        return x
    mask_dtype = "bool" if ctx.opset > 9 else x.dtype.name
    return x, ctx.op(al.fill, x.shape, mask_dtype, 1)


@HANDLERS.register("GridSample")
def _grid_sample(
    ctx: ImportContext,
    x: Value,
    grid: Value,
    *,
    mode: str = "linear",
    padding_mode: str = "zeros",
    align_corners: int = 0,
) -> Any:
    mode = mode.removeprefix("bi")  # Before opset 20, the modes were "bilinear" and "bicubic".
    return ctx.op(al.grid_sample, x, grid, mode=mode, border=padding_mode, align_corners=align_corners)


@HANDLERS.register("Col2Im")
def _col2im(
    ctx: ImportContext,
    x: Value,
    shape: Value,
    size: Value,
    *,
    pads: list[int] | None = None,
    strides: list[int] | None = None,
    dilations: list[int] | None = None,
) -> Any:
    image_shape, block_shape = ctx.as_list(shape), ctx.as_list(size)
    return ctx.op(al.col2im, x, image_shape, block_shape, **_window_options("NOTSET", pads, strides, dilations))
