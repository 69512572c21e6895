"""Three-dimensional convolutions, as two-dimensional ones.

Each slice of the result is one image of a batch. Its channels are those of all the source slices that its window meets.
"""

from typing import Any

import numpy as np

import anylane as al

from ..._base import symbolic
from ..._core import checks
from ..._core.checks import BadArgument
from ..._core.operator import Operator
from ..._graphs.ir import Value
from ..._operators.nn import window
from ..._runtimes.operand import BoundTable
from .._importer import ImportContext


@symbolic.per_call
def _source_slices(axis: window.WindowAxis, is_transposed: bool) -> np.ndarray:
    """Returns the source slice that each result meets at each tap. The one after the last stands for padding."""
    results, taps = np.arange(axis.outputs)[:, None], np.arange(axis.size) * axis.dilation
    if is_transposed:
        slices, remainders = np.divmod(results + axis.before - taps, axis.stride)
    else:
        slices, remainders = results * axis.stride + taps - axis.before, 0 * taps
    return np.where((remainders == 0) & (slices >= 0) & (slices < axis.length), slices, axis.length).astype(np.int64)


def _transposed_axes(x: Value, weights: Value, options: dict[str, Any]) -> list[window.WindowAxis]:
    axes = window.unpadded_axes(x.shape[2:], weights.shape[2:], options["stride"], options["dilation"])
    extras = checks.integers("output_padding", options["output_padding"], 0, window.MAX_STEP, 3)
    padded = []
    for axis, extra, (before, after) in zip(axes, extras, window.parse_padding(options["padding"], [0] * 3)):
        outputs = (axis.length - 1) * axis.stride + axis.span + extra - before - after
        if outputs < 1:
            raise BadArgument("pads", "some that leave a result", checks.short_repr(options["padding"]))
        padded.append(axis._replace(before=before, after=after, outputs=outputs))
    return padded


def convolve_volume(
    ctx: ImportContext, operator: Operator, x: Value, weights: Value, bias: Value | None, **options: Any
) -> Any:
    """Adds `conv` or `conv_transpose` with three spatial axes, given that operator's options."""
    checks.tensor("W", weights.spec, "of 5 axes, like X", *[None] * 5)
    if is_transposed := operator is al.conv_transpose:
        depth, *plane = _transposed_axes(x, weights, options)
        options["output_padding"] = options["output_padding"][1:]
        weights = ctx.op(al.transpose, weights, (0, 2, 1, 3, 4))
        flat_weights = ctx.reshape(weights, (-1, *weights.shape[2:]))
    else:
        geometry = options["stride"], options["padding"], options["dilation"]
        depth, *plane = window.window_axes(x.shape[2:], weights.shape[2:], *geometry)
        flat_weights = ctx.reshape(weights, (weights.shape[0], -1, *weights.shape[3:]))
    options["stride"], options["dilation"] = [axis.stride for axis in plane], [axis.dilation for axis in plane]
    options["padding"] = [*(axis.before for axis in plane), *(axis.after for axis in plane)]

    slices = _source_slices(depth, is_transposed)
    if symbolic.is_symbolic(slices):
        slices = ctx.graph.add_constant(BoundTable(slices, np.dtype("int64"), (depth.outputs, depth.size)))  # type: ignore[assignment]
    batch, channels, _, height, width = x.shape
    met = ctx.op(al.gather, ctx.op(al.pad_tensor, x, 0, (0, 0, 1, 0, 0)), slices, 2)
    images = ctx.op(al.transpose, met, (0, 2, 1, 3, 4, 5))
    images = ctx.reshape(images, (batch * depth.outputs, channels * depth.size, height, width))
    result = ctx.op(operator, images, flat_weights, bias, **options)
    return ctx.op(al.transpose, ctx.reshape(result, (batch, depth.outputs, *result.shape[1:])), (0, 2, 1, 3, 4))
