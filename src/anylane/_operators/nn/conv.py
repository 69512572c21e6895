"""Convolution, transposed convolution, and the fully connected layer."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..._base import symbolic
from ..._base.halves import Precision
from ..._core import checks
from ..._core.checks import BadArgument
from ..._core.declaration import Example, ExtraExample
from ..._core.operator import Operator
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.per_backend import PerBackend
from ..._runtimes.spec import Spec
from ..common.example_data import random_tensor
from ..common.layout import channels_last, ensure_layout, output_in_layout, reshape_or_copy
from ..common.strided_copy import copy
from ..linalg.precision import check_precision
from ..linalg.product import fills_tiles
from . import _conv_direct_cpu, _conv_gpu, _conv_winograd_cpu, _conv_winograd_opencl, window
from ._conv_half import try_half_convolution
from .epilogue import ACTIVATIONS, ActivationName, Layer
from .operands import ConvOperands, Taps, as_nchw
from .pool import lower_channelwise, lower_planar, stays_planar
from .window import Padding, PerAxis, WindowAxis

_MAX_PHASES = 4096
_MAX_NARROW_OUTPUTS = 4  # half a register of AVX2

_convolve = PerBackend(
    cpu=_conv_direct_cpu.convolve, opencl=_conv_gpu.convolve_on_opencl, gles=_conv_gpu.convolve_on_gles
)
_try_winograd = PerBackend(
    cpu=_conv_winograd_cpu.try_convolve,
    opencl=_conv_winograd_opencl.try_convolve,
    gles=lambda build, operands, top, left: False,
)


def _with_random_epilogue(
    rng: "np.random.Generator", operator: Operator, *arrays: np.ndarray, **options: Any
) -> Example:
    """Returns an example with a random choice of bias, scale, residual and activation."""
    layer = operator.schema.declare(operator.schema.bind(arrays, options))
    assert isinstance(layer, Layer)
    per_channel = (layer.output.shape[layer.channel_axis],)
    shapes = per_channel, per_channel, layer.output.shape
    epilogue = [random_tensor(rng, *shape) if rng.random() < 0.6 else None for shape in shapes]
    activations = [None, None, "relu", *ACTIVATIONS]
    return Example(*arrays, *epilogue, **options, activation=activations[rng.integers(len(activations))])


def _weights_at(weights: np.ndarray, tap: tuple[int, ...]) -> np.ndarray:
    return np.moveaxis(weights, (0, 1), (-2, -1))[tap]


def correlate_reference(src: np.ndarray, weights: np.ndarray, axes: Sequence[WindowAxis], groups: int) -> np.ndarray:
    """Returns a convolution's sums, in the type of its arguments."""
    batch, (outputs, channels), sizes = len(src), weights.shape[:2], [axis.outputs for axis in axes]
    total = np.zeros((batch, groups, outputs // groups, math.prod(sizes)), src.dtype)
    for tap, values in window.reference_windows(src, axes, 0):
        matrices = _weights_at(weights, tap).reshape(groups, outputs // groups, channels)
        total += matrices @ values.reshape(batch, groups, channels, math.prod(sizes))
    return total.reshape(batch, outputs, *sizes)


class _Convolution(Layer):
    """What `conv` and `conv_transpose` share: groups, and a window of one or two axes."""

    axes: list[WindowAxis]
    is_depthwise = False

    def declare_inputs(self, src: Spec, weights: Spec, groups: int) -> tuple[int, ...]:
        """Checks the source, the weights and the groups, and returns the source's spatial sizes."""
        checks.dtype("src", src, "float32")
        lengths = window.spatial_sizes("src", src, 2)
        checks.tensor("weights", weights, f"of {src.ndim} axes, like src", *[None] * src.ndim)
        self.groups = checks.integer("groups", groups, 1, max(src.shape[1], 1))
        if weights.shape[0] % self.groups:
            raise BadArgument("groups", f"a divisor of the weights' first side, {weights.shape[0]}", str(groups))
        return lengths

    def preferred_order(self, *arrays: Operand | None) -> Sequence[int]:
        return channels_last(self.output.ndim)

    def lower_2d(self, build: Builder, operands: ConvOperands, y: WindowAxis, x: WindowAxis) -> None:
        raise NotImplementedError

    def lower(
        self,
        build: Builder,
        out: Operand,
        src: Operand,
        weights: Operand,
        bias: Operand | None,
        scale: Operand | None,
        residual: Operand | None,
    ) -> None:
        weights = as_nchw(weights)
        grouped = weights.try_reshape((self.groups, weights.shape[0] // self.groups, *weights.shape[1:]))
        assert grouped  # Strides can always split an axis.
        out, src, axes = as_nchw(out), as_nchw(src), window.as_2d(self.axes)
        epilogue = self.lower_epilogue(build, bias, scale, residual)
        if self.is_depthwise and not residual and stays_planar(build, out, src, axes):
            lower_planar(build, "weighted", ConvOperands(src, grouped, out, out, epilogue), axes)
            return
        with output_in_layout(build, out, 1, channels_last(4)) as result:
            addend = ensure_layout(build, as_nchw(residual), 1, channels_last(4)) if residual else result
            self.lower_2d(build, ConvOperands(src, grouped, addend, result, epilogue), *axes)


class Conv(_Convolution):
    """Convolution as networks and ONNX define it: `activation(correlation * scale + bias + residual)`, in float32.

    src: `(N, C, W)` or `(N, C, H, W)`.
    weights: `(K, C / groups, ...)`, with the window's axes last. Constant ones are packed once.
    bias, scale: `(K,)`. Together they can be a batch normalisation.
    residual: shaped like the result.
    stride, dilation: one number, or one for each axis.
    padding: likewise, or those before each axis and then those after, or "same_upper" or "same_lower".
    activation: "relu", "relu6", "hard_swish", "sigmoid", "swish" or "gelu".
    winograd: whether a target may use Winograd's algorithm for a 3×3 window. That is up to three times as fast. Its
        rounding errors are relative to the largest values in a tile of up to 6×6, rather than in the window.
    precision: "float16" or "bfloat16" lets a target that has a unit for that type round both factors to it.

    >>> conv(np.float32([[[1, 2, 3, 4]]]), np.float32([[[1, 10]]]), stride=2)
    array([[[21., 43.]]], dtype=float32)
    """

    name = "conv"

    def __init__(
        self,
        src: Spec,
        weights: Spec,
        bias: Spec | None = None,
        scale: Spec | None = None,
        residual: Spec | None = None,
        *,
        stride: PerAxis = 1,
        padding: Padding = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
        activation: ActivationName | None = None,
        winograd: bool = True,
        precision: Precision = "float32",
    ) -> None:
        self.precision = check_precision(precision)
        lengths = self.declare_inputs(src, weights, groups)
        outputs, channels, *sizes = weights.shape
        if src.shape[1] != channels * self.groups:
            raise BadArgument("src", f"{channels * self.groups} channels, to match the weights", f"shape {src.shape}")
        self.axes = window.window_axes(lengths, sizes, stride, padding, dilation)
        self.k = math.prod(weights.shape[1:])
        self.output = Spec((src.shape[0], outputs, *(axis.outputs for axis in self.axes)), "float32")
        self.declare_epilogue(bias, scale, residual, activation)
        self.is_depthwise = bool(self.groups > 1 and outputs == self.groups and channels == 1)
        is_dense_3x3 = sizes == [3, 3] and all(axis.stride == axis.dilation == 1 for axis in self.axes)
        has_enough_channels = self.groups == 1 and min(outputs, channels) >= _conv_winograd_cpu.MIN_CHANNELS
        self.winograd = checks.flag("winograd", winograd) and is_dense_3x3 and has_enough_channels

    def reference_sums(self, src: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return correlate_reference(src, weights, self.axes, self.groups)

    @property
    def suits_half_units(self) -> bool:
        return super().suits_half_units and fills_tiles(self.groups, self.output.shape[1] // self.groups)

    def error_magnitudes(self, src: np.ndarray, weights: np.ndarray) -> np.ndarray:
        if not self.winograd:
            return self.reference_sums(src, weights)
        # Winograd's errors depend on a whole tile, which each channel's maximum bounds.
        bounds = src.max((2, 3)) @ weights.sum((2, 3)).T
        return np.broadcast_to(bounds[..., None, None], self.output.shape)

    def lower_2d(self, build: Builder, operands: ConvOperands, y: WindowAxis, x: WindowAxis) -> None:
        def taps(axis: WindowAxis) -> Taps:
            offsets = [tap * axis.dilation - axis.before for tap in range(axis.size)]
            return Taps(symbolic.span(axis.outputs), axis.stride, offsets, range(axis.size))

        if self.suits_half_units and try_half_convolution(build, self.precision, operands, y, x):
            return
        if self.is_depthwise:
            lower_channelwise(build, "weighted", operands, (y, x))
            return
        if self.winograd and _try_winograd(build, operands, y.before, x.before):
            return
        _convolve(build, operands, [taps(y)], [taps(x)])

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        def example(src: tuple[int, ...], weights: tuple[int, ...], **options: Any) -> Example:
            return _with_random_epilogue(rng, conv, random_tensor(rng, *src), random_tensor(rng, *weights), **options)

        yield example((1, 3, 7, 19), (5, 3, 3, 3), stride=2, padding=1)
        yield example((2, 2, 9), (3, 2, 3), padding="same_lower", dilation=2)
        yield example((1, 4, 5, 6), (6, 2, 2, 3), groups=2, padding=(0, 2, 3, 1), stride=(1, 2), dilation=(3, 1))
        yield example((1, 2, 3, 4), (4, 1, 1, 2), groups=2)
        yield example((1, 0, 2, 2), (3, 0, 1, 1))
        output_counts = (1, 4, 7, 8, 9, 16, 17, 24, 33, 48, 64, 65, 130)
        for pixels, outputs in zip(itertools.cycle((1, 3, 5, 6, 7, 13, 50)), output_counts):
            channels = (1, 5, 16)[outputs % 3]
            yield example((1, channels, pixels, 1 + outputs % 2), (outputs, channels, 1, 1))
        yield example((2, 150, 5, 6), (70, 150, 3, 3), stride=2, padding=1)  # with several blocks of K
        yield example((1, 1100, 15, 15), (20, 1100, 1, 1))
        for stride in (1, 2):  # depthwise, and wide enough to stay planar
            arrays = random_tensor(rng, 2, 3, 35, 37), random_tensor(rng, 3, 1, 3, 5), *random_tensor(rng, 2, 3)
            yield Example(*arrays, groups=3, stride=stride, padding=(1, 3, 2, 0), activation="relu")
        for batch, channels, size, stride, dilation, width in (  # depthwise
            (1, 3, 3, 1, 1, 9),
            (2, 16, 3, 1, 1, 7),
            (1, 17, 5, 2, 1, 30),
            (1, 40, 3, 2, 2, 13),
            (1, 33, 1, 1, 1, 2),
        ):
            options = {"groups": channels, "stride": stride, "padding": size // 2, "dilation": dilation}
            yield example((batch, channels, 5, width), (channels, 1, size, size), **options)
        for size, stride, activation in itertools.product((3, 5, 7), (1, 2), ("relu6", "hard_swish")):
            for width, padding in ((1, size // 2), (9, (0, 0, 2, 1)), (14, (1, 6, 6, 5))):
                arrays = (
                    random_tensor(rng, 1, 19, 6, width),
                    random_tensor(rng, 19, 1, size, size),
                    *random_tensor(rng, 2, 19),
                )
                is_quick = (size, stride, activation) in ((3, 2, "relu6"), (5, 1, "hard_swish"))
                kind = Example if is_quick else ExtraExample
                yield kind(*arrays, groups=19, stride=stride, padding=padding, activation=activation)
        for precision in ("float16", "bfloat16"):
            yield example((2, 12, 7, 9), (40, 12, 3, 3), stride=2, padding=1, precision=precision)
            yield example((1, 64, 5, 9), (18, 32, 1, 1), groups=2, precision=precision)
        # These reach Winograd's kernels.
        for src, outputs in (((1, 16, 12, 16), 16), ((2, 21, 17, 22), 35), ((1, 64, 6, 7), 83), ((1, 48, 6, 8), 112)):
            yield example(src, (outputs, src[1], 3, 3), padding=1 if src[0] == 1 else (0, 2, 1, 0))
        # This reaches the planar kernel with its window unrolled, which a residual would rule out.
        yield Example(random_tensor(rng, 2, 3, 35, 37), random_tensor(rng, 3, 1, 3, 3), groups=3, padding=1)


def _convolve_all_taps(build: Builder, operands: ConvOperands) -> None:
    """Adds a transposed convolution whose windows do not overlap, as a pointwise one and a pixel shuffle.

    The taps become output channels, so a layer with only a few of its own still fills a register.
    """
    src, weights, _, out, epilogue = operands
    batch, channels, height, width = src.shape
    window_shape = (out.shape[1], *weights.shape[3:])
    outputs = math.prod(window_shape)

    def for_each_tap(vector: Operand) -> Operand:
        return ensure_layout(build, vector.reshaped((window_shape[0], 1, 1)).broadcast(window_shape))

    matrix = reshape_or_copy(build, weights.permuted((0, 1, 3, 4, 2)), (1, outputs, channels))
    sums = build.temporary(Spec((batch, outputs, height, width), "float32")).with_order(channels_last(4))
    epilogue = epilogue._replace(scale=for_each_tap(epilogue.scale), bias=for_each_tap(epilogue.bias))
    pointwise = ConvOperands(src, matrix.with_axis(3).with_axis(4), sums, sums, epilogue)
    _convolve(build, pointwise, [Taps(symbolic.span(height))], [Taps(symbolic.span(width))])
    windows = sums.reshaped((batch, height, width, *window_shape)).permuted((0, 3, 1, 4, 2, 5))
    copy(build, out.try_reshape(windows.shape) or out, windows)


class ConvTranspose(_Convolution):
    """The transpose of `conv`, which enlarges: each source element adds a weighted window to the result.

    weights: `(C, K / groups, ...)`.
    padding: as for `conv`, but it is cut from the result.
    output_padding: how many more results there are at the end of each axis.

    >>> conv_transpose(np.float32([[[1, 2]]]), np.float32([[[1, 10, 100]]]), stride=2)
    array([[[  1.,  10., 102.,  20., 200.]]], dtype=float32)
    """

    name = "conv_transpose"

    def __init__(
        self,
        src: Spec,
        weights: Spec,
        bias: Spec | None = None,
        scale: Spec | None = None,
        residual: Spec | None = None,
        *,
        stride: PerAxis = 1,
        padding: Padding = 0,
        output_padding: PerAxis = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
        activation: ActivationName | None = None,
    ) -> None:
        lengths = self.declare_inputs(src, weights, groups)
        channels, outputs, *sizes = weights.shape
        if src.shape[1] != channels:
            raise BadArgument("src", f"{channels} channels, to match the weights", f"shape {src.shape}")
        unpadded = window.unpadded_axes(lengths, sizes, stride, dilation)
        if math.prod(axis.stride for axis in unpadded) > _MAX_PHASES:
            raise BadArgument("stride", "a product of at most 4096", checks.short_repr(stride))
        extras = checks.integers("output_padding", output_padding, 0, window.MAX_STEP, len(unpadded))
        same_totals = [max(axis.span + extra - axis.stride, 0) for axis, extra in zip(unpadded, extras)]
        self.axes = []
        for axis, extra, (before, after) in zip(unpadded, extras, window.parse_padding(padding, same_totals)):
            uncropped = (axis.length - 1) * axis.stride + axis.span + extra
            self.axes.append(axis._replace(before=before, outputs=uncropped - before - after))
        if not all(0 < axis.outputs <= window.MAX_SIZE for axis in self.axes):
            raise BadArgument("padding", "one that leaves sides of 1 to 2**30", checks.short_repr(padding))
        self.k = channels // self.groups * math.prod(sizes)
        self.output = Spec((src.shape[0], outputs * self.groups, *(axis.outputs for axis in self.axes)), "float32")
        self.declare_epilogue(bias, scale, residual, activation)

    def reference_sums(self, src: np.ndarray, weights: np.ndarray) -> np.ndarray:
        batch, channels, *lengths = src.shape
        groups = self.groups
        # The source scatters to where the outputs of a convolution would gather from.
        forward_axes = [axis._replace(outputs=axis.length) for axis in self.axes]
        uncropped = [
            max(forward.padded_length, axis.before + axis.outputs) for forward, axis in zip(forward_axes, self.axes)
        ]
        total = np.zeros((*self.output.shape[:2], *uncropped), src.dtype)
        for tap in itertools.product(*map(range, weights.shape[2:])):
            matrices = _weights_at(weights, tap).reshape(groups, channels // groups, weights.shape[1]).swapaxes(1, 2)
            products = matrices @ src.reshape(batch, groups, channels // groups, math.prod(lengths))
            total[window.tap_index(forward_axes, tap)] += products.reshape(*total.shape[:2], *lengths)
        return total[window.interior_index(self.axes, self.output.shape[2:])]

    def lower_2d(self, build: Builder, operands: ConvOperands, y: WindowAxis, x: WindowAxis) -> None:
        def phases(axis: WindowAxis) -> Iterator[Taps]:
            """Yields an ordinary convolution for each set of outputs that are a stride apart, and so share taps."""
            for first in range(symbolic.minimum(axis.stride, axis.outputs)):
                distances = {tap: first + axis.before - tap * axis.dilation for tap in reversed(range(axis.size))}
                indices = [tap for tap, distance in distances.items() if distance % axis.stride == 0]
                offsets = [distances[tap] // axis.stride for tap in indices]
                yield Taps(symbolic.span(first, axis.outputs, axis.stride), 1, offsets, indices)

        operands = operands._replace(weights=operands.weights.permuted((0, 2, 1, 3, 4)))
        windows_tile_result = all(
            (axis.size, axis.dilation, axis.before) == (axis.stride, 1, 0) and axis.outputs == axis.length * axis.stride
            for axis in (y, x)
        )
        is_narrow = self.groups == 1 and operands.out.shape[1] <= _MAX_NARROW_OUTPUTS and y.size * x.size > 1
        if is_narrow and windows_tile_result and not operands.epilogue.has_residual:
            _convolve_all_taps(build, operands)
        else:
            _convolve(build, operands, list(phases(y)), list(phases(x)))

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        for src, weights, options in (
            ((1, 5, 4, 6), (5, 17, 2, 2), {"stride": 2}),
            ((2, 4, 3, 5), (4, 3, 4, 3), {"stride": (2, 3), "padding": (1, 0, 2, 1), "groups": 2, "output_padding": 1}),
            ((1, 3, 4, 4), (3, 2, 3, 3), {"stride": 2, "dilation": 2, "padding": "same_upper"}),
            ((1, 2, 7), (2, 9, 1), {"stride": 3}),
        ):
            yield _with_random_epilogue(
                rng, conv_transpose, random_tensor(rng, *src), random_tensor(rng, *weights), **options
            )
        for outputs, stride in ((1, (2, 2)), (3, (2, 3))):  # The taps become channels.
            arrays = random_tensor(rng, 2, 5, 3, 7), random_tensor(rng, 5, outputs, *stride)
            yield Example(*arrays, *random_tensor(rng, 2, outputs), stride=stride, activation="sigmoid")


class FullyConnected(Layer):
    """The fully connected layer `activation(src @ weights.T * scale + bias + residual)`, in float32.

    The epilogue and `precision` are as for `conv`.

    src: `(..., K)`.
    weights: `(N, K)`, or with `transposed=True` `(K, N)`. Constant ones are packed once.

    >>> fully_connected(np.float32([1, 2]), np.float32([[3, 4], [-5, 0]]), activation="relu")
    array([11.,  0.], dtype=float32)
    """

    name = "fully_connected"

    def __init__(
        self,
        src: Spec,
        weights: Spec,
        bias: Spec | None = None,
        scale: Spec | None = None,
        residual: Spec | None = None,
        *,
        transposed: bool = False,
        activation: ActivationName | None = None,
        precision: Precision = "float32",
    ) -> None:
        self.precision = check_precision(precision)
        checks.dtype("src", src, "float32")
        checks.tensor("weights", weights, "of a matrix", None, None)
        self.transposed = checks.flag("transposed", transposed)
        outputs, self.k = reversed(weights.shape) if transposed else weights.shape
        if src.shape[-1:] != (self.k,) or math.prod(src.shape[:-1]) > window.MAX_SIZE:
            raise BadArgument("src", f"up to 2**30 rows of {self.k}, to match the weights", f"shape {src.shape}")
        self.output = Spec((*src.shape[:-1], outputs), "float32")
        self.channel_axis = src.ndim - 1
        self.declare_epilogue(bias, scale, residual, activation)

    def reference_sums(self, src: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return src @ (weights if self.transposed else weights.T)

    def lower(
        self,
        build: Builder,
        out: Operand,
        src: Operand,
        weights: Operand,
        bias: Operand | None,
        scale: Operand | None,
        residual: Operand | None,
    ) -> None:
        """Adds a pointwise convolution of a map of height 1, whose pixels are the rows."""
        rows = math.prod(out.shape[:-1])

        def as_map(operand: Operand) -> Operand:
            matrix = ensure_layout(build, reshape_or_copy(build, operand, (rows, operand.shape[-1])), 1)
            return matrix.transposed().with_axis(1).with_axis(0)

        matrix = weights.transposed() if self.transposed else weights
        pointwise_weights = matrix.with_axis(2).with_axis(3).with_axis(0)
        dense_axes = 1 if out.try_reshape((rows, out.shape[-1])) else None
        with output_in_layout(build, out, dense_axes) as result:
            operands = ConvOperands(
                src=as_map(src),
                weights=pointwise_weights,
                residual=as_map(residual or result),
                out=as_map(result),
                epilogue=self.lower_epilogue(build, bias, scale, residual),
            )
            axes = WindowAxis(), WindowAxis(length=rows, outputs=rows)
            if not (self.suits_half_units and try_half_convolution(build, self.precision, operands, *axes)):
                _convolve(build, operands, [Taps(range(1))], [Taps(symbolic.span(rows))])

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        for src, outputs, transposed in (
            ((7, 9), 19, False),
            ((700,), 70, True),
            ((2, 3, 16), 64, True),
            ((2, 0), 3, False),
        ):
            weights = random_tensor(rng, src[-1], outputs) if transposed else random_tensor(rng, outputs, src[-1])
            yield _with_random_epilogue(rng, fully_connected, random_tensor(rng, *src), weights, transposed=transposed)
        yield Example(random_tensor(rng, 2, 19, 70), random_tensor(rng, 35, 70), precision="bfloat16")


conv: Operator = Operator(Conv)
conv_transpose: Operator = Operator(ConvTranspose)
fully_connected: Operator = Operator(FullyConnected)
