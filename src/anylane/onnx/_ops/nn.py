"""ONNX's layers."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

import anylane as al

from ..._base.errors import ValidationError
from ..._core import checks
from ..._core.checks import BadArgument
from ..._graphs.ir import Value
from .._importer import Handlers, ImportContext
from .tensors import flatten

HANDLERS: Handlers = Handlers()
handles = HANDLERS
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


def _window_options(auto_pad: str, pads: Any, strides: Any, dilations: Any) -> dict[str, Any]:
    paddings = {"NOTSET": pads or 0, "": pads or 0, "VALID": 0, "SAME_UPPER": "same_upper", "SAME_LOWER": "same_lower"}
    return {
        "padding": paddings[checks.choice("auto_pad", auto_pad, paddings)],
        "stride": strides or 1,
        "dilation": dilations or 1,
    }


def _check_kernel(weights: Value, kernel_shape: Any) -> None:
    if kernel_shape and tuple(kernel_shape) != weights.shape[2:]:
        raise BadArgument("kernel_shape", f"the weights' {weights.shape[2:]}", checks.short_repr(kernel_shape))


@handles("Conv")
def _conv(
    ctx: ImportContext,
    x: Value,
    weights: Value,
    bias: Value | None = None,
    *,
    auto_pad: str = "NOTSET",
    pads: Any = None,
    strides: Any = None,
    dilations: Any = None,
    group: int = 1,
    kernel_shape: Any = None,
) -> Any:
    _check_kernel(weights, kernel_shape)
    return ctx.op(al.conv, x, weights, bias, groups=group, **_window_options(auto_pad, pads, strides, dilations))


@handles("ConvTranspose")
def _conv_transpose(
    ctx: ImportContext,
    x: Value,
    weights: Value,
    bias: Value | None = None,
    *,
    auto_pad: str = "NOTSET",
    pads: Any = None,
    strides: Any = None,
    dilations: Any = None,
    group: int = 1,
    kernel_shape: Any = None,
    output_padding: Any = None,
    output_shape: Any = None,
) -> Any:
    _check_kernel(weights, kernel_shape)
    options, count = _window_options(auto_pad, pads, strides, dilations), x.spec.ndim - 2
    options |= {"groups": group, "output_padding": output_padding or [0] * count}
    if output_shape or auto_pad.startswith("SAME"):
        unpadded: dict[str, Any] = options | {"padding": 0}
        if not (status := al.conv_transpose.validate(x, weights, **unpadded, target="reference")):
            raise ValidationError(status.reason)
        wanted = output_shape[-count:] if output_shape else np.multiply(x.shape[2:], strides or 1).tolist()
        spare = [whole - size for whole, size in zip(status.output.shape[2:], wanted, strict=True)]
        before = [(max(each, 0) + (auto_pad != "SAME_UPPER")) // 2 for each in spare]
        options["padding"] = before + [max(each, 0) - first for each, first in zip(spare, before)]
        options["output_padding"] = [more - min(each, 0) for more, each in zip(options["output_padding"], spare)]
    return ctx.op(al.conv_transpose, x, weights, bias, **options)


@handles("MaxPool")
def _max_pool(
    ctx: ImportContext,
    x: Value,
    *,
    kernel_shape: Any,
    auto_pad: str = "NOTSET",
    pads: Any = None,
    strides: Any = None,
    dilations: Any = None,
    ceil_mode: int = 0,
    storage_order: int = 0,
) -> Any:
    options = _window_options(auto_pad, pads, strides, dilations) | {
        "ceil_mode": ceil_mode,
        "indices": ctx.output_count > 1,
    }
    pooled = ctx.op(al.max_pool, x, kernel_shape, **options)
    if ctx.output_count < 2 or not storage_order:
        return pooled
    turned = (
        np.arange(x.spec.size).reshape(*x.shape[:2], *x.shape[:1:-1]).transpose(0, 1, *range(x.spec.ndim - 1, 1, -1))
    )
    return pooled[0], ctx.op(al.gather, turned.ravel(), pooled[1])


@handles("AveragePool")
def _average_pool(
    ctx: ImportContext,
    x: Value,
    *,
    kernel_shape: Any,
    auto_pad: str = "NOTSET",
    pads: Any = None,
    strides: Any = None,
    dilations: Any = None,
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
    mean = ctx.op(al.reduce, x, "mean", axes=axes, keepdims=True)
    return mean, ctx.op(al.reduce, ctx.op(al.power, ctx.op(al.subtract, x, mean), 2), "mean", axes=axes, keepdims=True)


@handles("BatchNormalization")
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
    used, running = [mean, variance], []
    if training_mode:
        used = [ctx.reshape(each, mean.shape) for each in _moments(ctx, images, [0, *range(2, images.spec.ndim)])]
        running = [
            ctx.op(al.add_weighted, *pair, alpha=momentum, beta=1 - momentum) for pair in zip((mean, variance), used)
        ]
    return [ctx.reshape(ctx.op(al.batch_norm, images, scale, bias, *used, epsilon=epsilon), x.shape), *running]


@handles("LayerNormalization")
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
    else:  # they may differ from row to row
        result = ctx.op(al.multiply, ctx.op(al.layer_norm, x, axis=axis, epsilon=epsilon), scale)
        result = result if bias is None else ctx.op(al.add, result, bias)
    if ctx.output_count == 1:
        return result
    mean, variance = _moments(ctx, x, list(range(x.spec.ndim))[axis:])
    return result, mean, ctx.op(al.reciprocal, ctx.op(al.sqrt, ctx.op(al.add, variance, epsilon)))


def _softmax(log: bool) -> Callable[..., Any]:
    def translate(ctx: ImportContext, x: Value, *, axis: int | None = None) -> Any:
        axis = checks.axis("axis", (1 if ctx.opset < 13 else -1) if axis is None else axis, x.spec.ndim)
        if ctx.opset >= 13 or math.prod(x.shape[axis + 1 :]) == 1:
            return ctx.op(al.softmax, x, axis, log=log)
        return ctx.reshape(ctx.op(al.softmax, flatten(ctx, x, axis=axis), log=log), x.shape)

    return translate


HANDLERS.update(Softmax=_softmax(log=False), LogSoftmax=_softmax(log=True))


@handles("Dropout")
def _dropout(
    ctx: ImportContext,
    x: Value,
    chance: Value | None = None,
    training: Value | None = None,
    *,
    ratio: float = 0.5,
    seed: int = 0,
) -> Any:
    if ctx.as_scalar(training, False) and ctx.as_scalar(chance, ratio):
        raise ValidationError("Dropout in training mode is not supported: export the model for inference")
    return [
        x,
        *(ctx.op(al.fill, x.shape, "bool" if ctx.opset > 9 else x.dtype.name, 1) for _ in range(ctx.output_count - 1)),
    ][:2]


@handles("GridSample")
def _grid_sample(
    ctx: ImportContext,
    x: Value,
    grid: Value,
    *,
    mode: str = "linear",
    padding_mode: str = "zeros",
    align_corners: int = 0,
) -> Any:
    return ctx.op(
        al.grid_sample, x, grid, mode=mode.removeprefix("bi"), border=padding_mode, align_corners=align_corners
    )


@handles("Col2Im")
def _col2im(
    ctx: ImportContext,
    x: Value,
    shape: Value,
    size: Value,
    *,
    pads: Any = None,
    strides: Any = None,
    dilations: Any = None,
) -> Any:
    return ctx.op(
        al.col2im, x, ctx.as_list(shape), ctx.as_list(size), **_window_options("NOTSET", pads, strides, dilations)
    )
