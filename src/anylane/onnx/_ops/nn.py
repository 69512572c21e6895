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
from .._importer import Handlers, Translation
from .tensors import flatten

HANDLERS: Handlers = Handlers()
handles = HANDLERS
HANDLERS.update(
    InstanceNormalization=lambda t, x, scale, bias, *, epsilon=1e-5: t(
        al.instance_norm, x, scale, bias, epsilon=epsilon
    ),
    LpNormalization=lambda t, x, *, axis=-1, p=2: t(al.lp_normalize, x, axis, p=p),
    MeanVarianceNormalization=lambda t, x, *, axes=(0, 2, 3), epsilon=1e-9: t(
        al.mean_variance_norm, x, axes or None, epsilon=epsilon
    ),
    LRN=lambda t, x, *, size, alpha=1e-4, beta=0.75, bias=1.0: t(
        al.local_response_norm, x, size, alpha=alpha, beta=beta, bias=bias
    ),
    GlobalAveragePool=lambda t, x: t(al.reduce, x, "mean", axes=list(range(2, x.spec.ndim)), keepdims=True),
    GlobalMaxPool=lambda t, x: t(al.reduce, x, "max", axes=list(range(2, x.spec.ndim)), keepdims=True),
)


def _sliding(auto_pad: str, pads: Any, strides: Any, dilations: Any) -> dict[str, Any]:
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
    t: Translation,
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
    return t(al.conv, x, weights, bias, groups=group, **_sliding(auto_pad, pads, strides, dilations))


@handles("ConvTranspose")
def _conv_transpose(
    t: Translation,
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
    options, count = _sliding(auto_pad, pads, strides, dilations), x.spec.ndim - 2
    options |= {"groups": group, "output_padding": output_padding or [0] * count}
    if output_shape or auto_pad.startswith("SAME"):
        unpadded: dict[str, Any] = options | {"padding": 0}
        if not (status := al.conv_transpose.validate(x, weights, **unpadded, target="reference")):
            raise ValidationError(status.reason)
        wanted = output_shape[-count:] if output_shape else np.multiply(x.shape[2:], strides or 1).tolist()
        spare = [whole - side for whole, side in zip(status.output.shape[2:], wanted, strict=True)]
        before = [(max(each, 0) + (auto_pad != "SAME_UPPER")) // 2 for each in spare]
        options["padding"] = before + [max(each, 0) - first for each, first in zip(spare, before)]
        options["output_padding"] = [more - min(each, 0) for more, each in zip(options["output_padding"], spare)]
    return t(al.conv_transpose, x, weights, bias, **options)


@handles("MaxPool")
def _max_pool(
    t: Translation,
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
    options = _sliding(auto_pad, pads, strides, dilations) | {"ceil_mode": ceil_mode, "indices": t.output_count > 1}
    pooled = t(al.max_pool, x, kernel_shape, **options)
    if t.output_count < 2 or not storage_order:
        return pooled
    turned = (
        np.arange(x.spec.size).reshape(*x.shape[:2], *x.shape[:1:-1]).transpose(0, 1, *range(x.spec.ndim - 1, 1, -1))
    )
    return pooled[0], t(al.gather, turned.ravel(), pooled[1])


@handles("AveragePool")
def _average_pool(
    t: Translation,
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
    options = _sliding(auto_pad, pads, strides, dilations)
    if ceil_mode and count_include_pad and max(dilations or [1]) > 1:
        # Without dilation, that part is not counted, as in ONNX Runtime and PyTorch.
        raise ValidationError(
            "dilations together with ceil_mode and count_include_pad are not supported: "
            "ONNX and ONNX Runtime disagree on whether the part of a window beyond the padding counts"
        )
    return t(al.average_pool, x, kernel_shape, ceil_mode=ceil_mode, count_padding=count_include_pad, **options)


def _moments(t: Translation, x: Value, axes: list[int]) -> tuple[Value, Value]:
    mean = t(al.reduce, x, "mean", axes=axes, keepdims=True)
    return mean, t(al.reduce, t(al.power, t(al.subtract, x, mean), 2), "mean", axes=axes, keepdims=True)


@handles("BatchNormalization")
def _batch_norm(
    t: Translation,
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
    images = t.reshaped(x, (*x.shape, 1)) if x.spec.ndim == 1 else x
    used, running = [mean, variance], []
    if training_mode:
        used = [t.reshaped(each, mean.shape) for each in _moments(t, images, [0, *range(2, images.spec.ndim)])]
        running = [t(al.add_weighted, *pair, alpha=momentum, beta=1 - momentum) for pair in zip((mean, variance), used)]
    return [t.reshaped(t(al.batch_norm, images, scale, bias, *used, epsilon=epsilon), x.shape), *running]


@handles("LayerNormalization")
def _layer_norm(
    t: Translation,
    x: Value,
    scale: Value,
    bias: Value | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Any:
    if al.layer_norm.validate(x, scale, bias, axis=axis, target="reference"):
        result = t(al.layer_norm, x, scale, bias, axis=axis, epsilon=epsilon)
    else:  # they may differ from row to row
        result = t(al.multiply, t(al.layer_norm, x, axis=axis, epsilon=epsilon), scale)
        result = result if bias is None else t(al.add, result, bias)
    if t.output_count == 1:
        return result
    mean, variance = _moments(t, x, list(range(x.spec.ndim))[axis:])
    return result, mean, t(al.reciprocal, t(al.sqrt, t(al.add, variance, epsilon)))


def _softmax(log: bool) -> Callable[..., Any]:
    def translate(t: Translation, x: Value, *, axis: int | None = None) -> Any:
        axis = checks.axis("axis", (1 if t.opset < 13 else -1) if axis is None else axis, x.spec.ndim)
        if t.opset >= 13 or math.prod(x.shape[axis + 1 :]) == 1:
            return t(al.softmax, x, axis, log=log)
        return t.reshaped(t(al.softmax, flatten(t, x, axis=axis), log=log), x.shape)

    return translate


HANDLERS.update(Softmax=_softmax(log=False), LogSoftmax=_softmax(log=True))


@handles("Dropout")
def _dropout(
    t: Translation,
    x: Value,
    chance: Value | None = None,
    training: Value | None = None,
    *,
    ratio: float = 0.5,
    seed: int = 0,
) -> Any:
    if t.single(training, False) and t.single(chance, ratio):
        raise ValidationError("Dropout in training mode is not supported: export the model for inference")
    return [x, *(t(al.fill, x.shape, "bool" if t.opset > 9 else x.dtype.name, 1) for _ in range(t.output_count - 1))][
        :2
    ]


@handles("GridSample")
def _grid_sample(
    t: Translation, x: Value, grid: Value, *, mode: str = "linear", padding_mode: str = "zeros", align_corners: int = 0
) -> Any:
    return t(al.grid_sample, x, grid, mode=mode.removeprefix("bi"), border=padding_mode, align_corners=align_corners)


@handles("Col2Im")
def _col2im(
    t: Translation, x: Value, shape: Value, size: Value, *, pads: Any = None, strides: Any = None, dilations: Any = None
) -> Any:
    return t(al.col2im, x, t.listed(shape), t.listed(size), **_sliding("NOTSET", pads, strides, dilations))
