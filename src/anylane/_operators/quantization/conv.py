"""Convolution of quantised maps."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..._core import checks
from ..._core.checks import BadArgument
from ..._core.declaration import Example
from ..._core.operator import Operator
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ..common.layout import channels_last
from ..nn import window
from ..nn.conv import correlate_reference
from ..nn.operands import as_nchw, convolution_product
from ..nn.window import Padding, PerAxis
from .example_data import random_layer
from .layer import IntegerLayer, ResultType
from .lowering import multiply_integers


class QuantizedConv(IntegerLayer):
    """Convolution of uint8 or int8, whose sums of `(src - src_zero_point) * (weights - weight_zero_point)` are exact.

    src, weights, and the options of the window: as for `conv`. Padding holds the source's zero point.
    bias: `(K,)`. If it is int32, it is added to the sums. A float32 result may instead have a float32 one, added last.
    scale, weight_zero_point: one number, or `(K,)`. The scale is the product of the factors' over the result's.
    dtype: "int32" gives the sums, "float32" the sums times the scale, and "uint8" or "int8" what `requantize` would.

    >>> quantized_conv(np.uint8([[[255, 255, 1]]]), np.int8([[[127, 127]]]))
    array([[[64770, 32512]]], dtype=int32)
    """

    name = "quantized_conv"
    channel_axis = 1

    def __init__(
        self,
        src: Spec,
        weights: Spec,
        bias: Spec | None = None,
        scale: Spec | float = 1.0,
        src_zero_point: Spec | float = 0,
        weight_zero_point: Spec | float = 0,
        zero_point: Spec | float = 0,
        *,
        dtype: ResultType = "int32",
        stride: PerAxis = 1,
        padding: Padding = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
    ) -> None:
        self.declare_factors(src=src, weights=weights)
        lengths = window.spatial_sizes("src", src, 2)
        if weights.ndim != src.ndim:
            raise BadArgument("weights", f"{src.ndim} axes, like src", f"shape {weights.shape}")
        outputs, channels, *sizes = weights.shape
        self.groups = checks.integer("groups", groups, 1, max(src.shape[1], 1))
        if outputs % self.groups:
            raise BadArgument("groups", f"a divisor of the weights' first side, {outputs}", str(groups))
        if src.shape[1] != channels * self.groups:
            raise BadArgument("src", f"{channels * self.groups} channels, to match the weights", f"shape {src.shape}")
        self.axes = window.window_axes(lengths, sizes, stride, padding, dilation)
        self.declare_result(
            (src.shape[0], outputs, *(axis.outputs for axis in self.axes)),
            math.prod(weights.shape[1:]),
            dtype,
            bias,
            scale=scale,
            src_zero_point=src_zero_point,
            weight_zero_point=weight_zero_point,
            zero_point=zero_point,
        )

    def reference_sums(self, src: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return correlate_reference(src, weights, self.axes, self.groups)

    def per_weight(self, vector: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return vector.reshape((-1,) + (1,) * (weights.ndim - 1))

    def preferred_order(self, *arrays: Operand | None) -> Sequence[int]:
        return channels_last(self.output.ndim)

    def lower(self, build: Builder, out: Operand, src: Operand, weights: Operand, *parameters: Any) -> None:
        weights = as_nchw(weights)
        grouped = weights.try_reshape((self.groups, weights.shape[0] // self.groups, *weights.shape[1:]))
        assert grouped  # Strides can always split an axis.
        product = convolution_product(as_nchw(src), grouped, *window.as_2d(self.axes))
        with product.output_matrices(build, out.permuted(channels_last(len(out.shape))), True) as result:
            multiply_integers(build, product, result, self.lower_parameters(build, *parameters), product.outputs)

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        def example(src: tuple[int, ...], weights: tuple[int, ...], **options: Any) -> Example:
            arrays, dtype = random_layer(rng, src, weights, weights[0], math.prod(weights[1:]))
            return Example(*arrays, dtype=dtype, **options)

        yield example((1, 3, 9, 19), (37, 3, 7, 7), stride=2, padding=3)
        yield example((2, 40, 6, 19), (40, 1, 3, 3), padding=1, groups=40)
        yield example((2, 2, 9), (3, 2, 3), padding="same_lower", dilation=2)
        yield example((1, 4, 5, 6), (6, 2, 2, 3), groups=2, padding=(0, 2, 3, 1), stride=(1, 2), dilation=(3, 1))
        yield example((1, 2, 3, 4), (4, 1, 1, 2), groups=2)
        yield example((1, 0, 2, 2), (3, 0, 1, 1))
        yield example((1, 16, 5, 5), (8, 16, 1, 1), stride=2, padding=1)
        for pixels, outputs in zip(itertools.cycle((1, 3, 5, 9, 17, 33, 50)), (1, 7, 8, 9, 16, 24, 32, 33, 65, 130)):
            channels = (5, 64, 96)[outputs % 3]
            yield example((1, channels, pixels, 1 + outputs % 2), (outputs, channels, 1, 1))
        yield example((2, 160, 5, 6), (70, 160, 3, 3), stride=2, padding=1)
        yield example((1, 512, 17, 17), (20, 512, 1, 1))
        for channels, size, stride, dilation, width in (
            (3, 3, 2, 1, 9),
            (32, 5, 1, 1, 7),
            (17, 3, 2, 2, 40),
            (65, 1, 1, 1, 2),
        ):
            options = {"groups": channels, "stride": stride, "padding": size // 2, "dilation": dilation}
            yield example((1, channels, 5, width), (channels, 1, size, size), **options)


quantized_conv = Operator(QuantizedConv)
