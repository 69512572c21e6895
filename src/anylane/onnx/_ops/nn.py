"""Handlers for ONNX's convolutions, pools, normalisations and other layers."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

import anylane as al

from ..._base import symbolic
from ..._base.errors import ValidationError
from ..._core import checks
from ..._core.checks import BadArgument
from ..._graphs.ir import Value
from ..._operators.nn import window
from .._importer import ImportContext
from .._nodes import Handler, Handlers, UseFunctionBody
from .elementwise import convert
from .integer_layers import add_layer
from .softmax import softmax
from .tensors import arange, flatten
from .volumes import convolve_volume

HANDLERS: Handlers = Handlers()
HANDLERS.update(
    InstanceNormalization=lambda ctx, x, scale, bias, *, epsilon=1e-5: ctx.op(
        al.instance_norm, x, scale, bias, epsilon=epsilon
    ),
    LpNormalization=lambda ctx, x, *, axis=-1, p=2: ctx.op(al.lp_normalize, x, axis, p=p),
    LRN=lambda ctx, x, *, size, alpha=1e-4, beta=0.75, bias=1.0: ctx.op(
        al.local_response_norm, x, size, alpha=alpha, beta=beta, bias=bias
    ),
    GlobalAveragePool=lambda ctx, x: ctx.op(al.reduce, x, "mean", axes=list(range(2, x.spec.ndim)), keepdims=True),
    GlobalMaxPool=lambda ctx, x: ctx.op(al.reduce, x, "max", axes=list(range(2, x.spec.ndim)), keepdims=True),
)


def window_options(
    auto_pad: str, pads: list[int] | None, strides: list[int] | None, dilations: list[int] | None
) -> dict[str, Any]:
    """Translates the attributes of a sliding window into the options of anylane's operators."""
    paddings = {"NOTSET": pads or 0, "": pads or 0, "VALID": 0, "SAME_UPPER": "same_upper", "SAME_LOWER": "same_lower"}
    return {
        "padding": paddings[checks.choice("auto_pad", auto_pad, paddings)],
        "stride": strides or 1,
        "dilation": dilations or 1,
    }


def check_kernel(weights: Value, kernel_shape: list[int] | None) -> None:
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
    check_kernel(weights, kernel_shape)
    options = window_options(auto_pad, pads, strides, dilations) | {"groups": group}
    if x.spec.ndim == 5:
        return convolve_volume(ctx, al.conv, x, weights, bias, **options)
    return add_layer(ctx, al.conv, x, weights, bias, **options)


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
    check_kernel(weights, kernel_shape)
    spatial_axes = x.spec.ndim - 2
    options = window_options(auto_pad, pads, strides, dilations)
    options |= {"groups": group, "output_padding": output_padding or [0] * spatial_axes}
    if output_shape or auto_pad.startswith("SAME"):
        # The size of the result is given, and the padding follows from how far the unpadded result exceeds it.
        axes = window.unpadded_axes(x.shape[2:], weights.shape[2:], options["stride"], options["dilation"])
        extras = options["output_padding"]
        unpadded = [
            (each.length - 1) * each.stride + each.span + extra for each, extra in zip(axes, extras, strict=True)
        ]
        wanted = (
            output_shape[-spatial_axes:]
            if output_shape
            else [size * step for size, step in zip(x.shape[2:], strides or [1] * spatial_axes)]
        )
        excess = [full - size for full, size in zip(unpadded, wanted, strict=True)]
        totals = [max(each, 0) for each in excess]
        before = [total // 2 if auto_pad == "SAME_UPPER" else (total + 1) // 2 for total in totals]
        after = [total - first for total, first in zip(totals, before)]
        options["padding"] = before + after
        # A result that is too small grows at its end.
        options["output_padding"] = [extra + max(-each, 0) for extra, each in zip(options["output_padding"], excess)]
    if x.spec.ndim == 5:
        return convolve_volume(ctx, al.conv_transpose, x, weights, bias, **options)
    return ctx.op(al.conv_transpose, x, weights, bias, **options)


def _fit_window(x: Value, sizes: list[int], options: dict[str, Any]) -> tuple[list[int], list[int] | None]:
    """Cuts a pool's window to a padded source that is narrower, for which ONNX Runtime rounds its size towards zero.

    Returns the window's sizes, and the shape of the result if that is empty.
    """
    if isinstance(options["padding"], str) or len(sizes) != x.spec.ndim - 2:
        return sizes, None
    axes = window.unpadded_axes(x.shape[2:], sizes, options["stride"], options["dilation"])
    margins = window.parse_padding(options["padding"], [0] * len(axes))
    excesses = [axis.span - axis.length - sum(margin) for axis, margin in zip(axes, margins)]
    if not any(excess > 0 for excess in excesses) or any(
        excess >= 2 * axis.stride for excess, axis in zip(excesses, axes)
    ):
        return sizes, None
    outputs = [
        1 - excess // axis.stride if excess > 0 else 1 + -excess // axis.stride for excess, axis in zip(excesses, axes)
    ]
    fitted = [axis.size + min(-excess, 0) // axis.dilation for excess, axis in zip(excesses, axes)]
    return symbolic.pin(fitted), None if all(outputs) else [*x.shape[:2], *outputs]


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
    options = window_options(auto_pad, pads, strides, dilations)
    with_indices = ctx.output_count > 1
    sizes, empty_shape = _fit_window(x, kernel_shape, options)
    if empty_shape:
        return [ctx.op(al.fill, empty_shape, dtype, 0) for dtype in (x.dtype.name, "int64")]
    pooled = ctx.op(al.max_pool, x, sizes, ceil_mode=ceil_mode, indices=with_indices, **options)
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
    options = window_options(auto_pad, pads, strides, dilations)
    if ceil_mode and count_include_pad and max(dilations or [1]) > 1:
        # Without dilation, that part is not counted, as in ONNX Runtime and PyTorch.
        raise ValidationError(
            "dilations together with ceil_mode and count_include_pad are not supported: "
            "ONNX and ONNX Runtime disagree on whether the part of a window beyond the padding counts"
        )
    sizes, empty_shape = _fit_window(x, kernel_shape, options)
    if empty_shape:
        return ctx.op(al.fill, empty_shape, x.dtype.name, 0)
    return ctx.op(al.average_pool, x, sizes, ceil_mode=ceil_mode, count_padding=count_include_pad, **options)


def _powers(ctx: ImportContext, x: Value, p: int) -> Any:
    return ctx.op(al.power, ctx.op(al.absolute, x), checks.integer("p", p, 1, 2**16))


@HANDLERS.register("LpPool")
def _lp_pool(
    ctx: ImportContext,
    x: Value,
    *,
    kernel_shape: list[int],
    auto_pad: str = "NOTSET",
    pads: list[int] | None = None,
    strides: list[int] | None = None,
    dilations: list[int] | None = None,
    ceil_mode: int = 0,
    p: int = 2,
) -> Any:
    options = window_options(auto_pad, pads, strides, dilations)
    axes = window.window_axes(x.shape[2:], kernel_shape, **options, ceil_mode=bool(ceil_mode))
    # With the padding made explicit, every window is whole, and its sum is its mean times the number of taps.
    before = [0, 0, *(axis.before for axis in axes)]
    after = [0, 0, *(axis.padded_length - axis.before - axis.length for axis in axes)]
    padded = ctx.op(al.pad_tensor, _powers(ctx, x, p), before, after)
    means = ctx.op(al.average_pool, padded, kernel_shape, **options | {"padding": 0})
    return ctx.op(al.power, ctx.op(al.multiply, means, math.prod(kernel_shape)), 1 / p)


@HANDLERS.register("GlobalLpPool")
def _global_lp_pool(ctx: ImportContext, x: Value, *, p: int = 2) -> Any:
    sums = ctx.op(al.reduce, _powers(ctx, x, p), "sum", axes=list(range(2, x.spec.ndim)), keepdims=True)
    return ctx.op(al.power, sums, 1 / p)


@HANDLERS.register("MaxUnpool")
def _max_unpool(
    ctx: ImportContext,
    x: Value,
    indices: Value,
    output_shape: Value | None = None,
    *,
    kernel_shape: list[int],
    pads: list[int] | None = None,
    strides: list[int] | None = None,
) -> Any:
    axes = window.unpadded_axes(x.shape[2:], kernel_shape, strides or 1, 1)
    margins = window.parse_padding(pads or 0, [0] * len(axes))
    sizes = [(axis.length - 1) * axis.stride + axis.span - sum(margin) for axis, margin in zip(axes, margins)]
    shape = ctx.as_list(output_shape, [*x.shape[:2], *sizes])
    flat = ctx.op(al.scatter, ctx.constant([], x.dtype), indices, x, length=math.prod(shape))
    return ctx.reshape(flat, shape)


def _moments(ctx: ImportContext, x: Value, axes: list[int]) -> tuple[Value, Value]:
    """Returns the mean and the variance along these axes, which are kept."""
    mean = ctx.op(al.reduce, x, "mean", axes=axes, keepdims=True)
    squares = ctx.op(al.power, ctx.op(al.subtract, x, mean), 2)
    return mean, ctx.op(al.reduce, squares, "mean", axes=axes, keepdims=True)


@HANDLERS.register("BatchNormalization", only={"spatial": (1,)})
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
    if x.dtype == "float64":
        raise UseFunctionBody
    if al.layer_norm.validate(x, scale, bias, axis=axis, target="reference"):
        result = ctx.op(al.layer_norm, x, scale, bias, axis=axis, epsilon=epsilon)
    else:  # ONNX broadcasts the scale and the bias, so they may differ from row to row.
        result = ctx.op(al.multiply, ctx.op(al.layer_norm, x, axis=axis, epsilon=epsilon), scale)
        result = result if bias is None else ctx.op(al.add, result, bias)
    if ctx.output_count == 1:
        return result
    mean, variance = _moments(ctx, x, list(range(x.spec.ndim))[axis:])
    return result, mean, ctx.op(al.reciprocal, ctx.op(al.sqrt, ctx.op(al.add, variance, epsilon)))


@HANDLERS.register("RMSNormalization", "SimplifiedLayerNormalization")
def _rms_norm(
    ctx: ImportContext, x: Value, scale: Value, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Any:
    if x.dtype == "float64":
        raise UseFunctionBody
    if al.rms_norm.validate(x, scale, axis=axis, target="reference"):
        return ctx.op(al.rms_norm, x, scale, axis=axis, epsilon=epsilon)
    return ctx.op(al.multiply, ctx.op(al.rms_norm, x, axis=axis, epsilon=epsilon), scale)


@HANDLERS.register("GroupNormalization")
def _group_norm(
    ctx: ImportContext,
    x: Value,
    scale: Value,
    bias: Value,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Any:
    if x.dtype == "float64":
        raise UseFunctionBody
    groups = ctx.reshape(x, (x.shape[0], checks.integer("num_groups", num_groups, 1, x.shape[1]), -1))
    normalized = ctx.op(al.layer_norm, groups, epsilon=epsilon)
    # Before opset 21, the scale and the bias are those of each group, and not of each channel.
    rows = normalized if ctx.opset < 21 else ctx.reshape(normalized, (*x.shape[:2], -1))
    scaled = ctx.op(al.multiply, rows, ctx.reshape(scale, (-1, 1)))
    return ctx.reshape(ctx.op(al.add, scaled, ctx.reshape(bias, (-1, 1))), x.shape)


@HANDLERS.register("MeanVarianceNormalization")
def _mean_variance_norm(ctx: ImportContext, x: Value, *, axes: Any = (0, 2, 3), epsilon: float = 1e-9) -> Any:
    if x.dtype == "float64":
        raise UseFunctionBody
    return ctx.op(al.mean_variance_norm, x, axes or None, epsilon=epsilon)


def _along_an_axis(function: Callable[[ImportContext, Value, int], Value]) -> Handler:
    def handle(ctx: ImportContext, x: Value, *, axis: int | None = None) -> Any:
        # Before opset 13, it works on all the axes from `axis` on, as if they were one.
        flattens = ctx.opset < 13
        if axis is None:
            axis = 1 if flattens else -1
        axis = checks.axis("axis", axis, x.spec.ndim)
        if not flattens or math.prod(x.shape[axis + 1 :]) == 1:
            return function(ctx, x, axis)
        return ctx.reshape(function(ctx, flatten(ctx, x, axis=axis), 1), x.shape)

    return handle


def _hardmax(ctx: ImportContext, x: Value, axis: int) -> Any:
    positions = ctx.reshape(arange(ctx, x.shape[axis]), [-1, *[1] * (x.spec.ndim - 1 - axis)])
    return convert(ctx, ctx.op(al.equal, positions, ctx.op(al.argmax, x, axis, keepdims=True)), x.dtype)


HANDLERS.update(
    Softmax=_along_an_axis(softmax),
    LogSoftmax=_along_an_axis(functools.partial(softmax, log=True)),
    Hardmax=_along_an_axis(_hardmax),
)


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
    return ctx.op(al.col2im, x, image_shape, block_shape, **window_options("NOTSET", pads, strides, dilations))
