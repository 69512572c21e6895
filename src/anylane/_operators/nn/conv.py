"""Convolution, transposed convolution, and the fully connected layer."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..._core import checks
from ..._core.checks import BadArgument
from ..._core.declaration import Example, ExtraExample
from ..._core.operator import Operator
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ..common.example_data import random_tensor
from ..common.layout import channels_last, ensure_layout, output_in_layout, reshape_or_copy
from . import _conv_direct_cpu, _conv_winograd_cpu as winograd, _conv_winograd_opencl, _pool_cpu, window as sliding
from ._conv_winograd_cpu import FEWEST_CHANNELS
from .epilogue import ACTIVATIONS, Layer
from .operands import ConvOperands, Taps, as_nchw
from .window import WindowAxis

_MOST_PHASES = 4096


def _endings(rng: "np.random.Generator", operator: Operator, *arrays: np.ndarray, **options: Any) -> Example:
    """An example with a random choice of bias, scale, residual and activation."""
    declaration: Any = operator.schema.declare(operator.schema.bind(arrays, options))
    shape = declaration.output.shape
    channels = shape[declaration.channel_axis]
    ending = [random_tensor(rng, *sides) if rng.random() < 0.6 else None for sides in ((channels,), (channels,), shape)]
    return Example(*arrays, *ending, **options, activation=[None, None, "relu", *ACTIVATIONS][rng.integers(9)])


class _Spatial(Layer):
    axes: list[WindowAxis]

    def check(self, src: Spec, weights: Spec, groups: Any) -> tuple[int, ...]:
        checks.dtype("src", src, "float32")
        lengths = sliding.spatial_sizes("src", src, 2)
        checks.tensor("weights", weights, f"of {src.ndim} axes, like src", *[None] * src.ndim)
        self.groups = checks.integer("groups", groups, 1, max(src.shape[1], 1))
        if weights.shape[0] % self.groups:
            raise BadArgument("groups", f"a divisor of the weights' first side, {weights.shape[0]}", str(groups))
        return lengths

    def preferred_order(self, *arrays: Any) -> Sequence[int]:
        return channels_last(self.output.ndim)

    def lower_2d(self, build: Any, work: ConvOperands, down: WindowAxis, across: WindowAxis) -> None:
        raise NotImplementedError

    def lower(self, build: Any, out: Operand, src: Operand, weights: Operand, *ending: Any) -> None:
        order, residual = channels_last(4), ending[-1]
        grouped = as_nchw(weights).try_reshape(
            (self.groups, weights.shape[0] // self.groups, *as_nchw(weights).shape[1:])
        )
        assert grouped
        with output_in_layout(build, as_nchw(out), 1, order) as result:
            addend = ensure_layout(build, as_nchw(residual), 1, order) if residual else result
            work = ConvOperands(as_nchw(src), grouped, addend, result, self.ending(build, *ending))
            self.lower_2d(build, work, *[WindowAxis(), *self.axes][-2:])


class Conv(_Spatial):
    """Convolution as networks and ONNX mean it: `activation(correlation * scale + bias + residual)`, in float32.

    src: `(N, C, W)` or `(N, C, H, W)`.
    weights: `(K, C / groups, ...)`, with the window's sides last. Constant ones are packed once.
    bias, scale: `(K,)`. Together they can be a batch normalisation.
    residual: shaped like the result.
    stride, dilation: one number, or one for each axis.
    padding: likewise, or those before each axis and then those after, or "same_upper" or "same_lower".
    activation: "relu", "relu6", "hard_swish", "sigmoid", "swish" or "gelu".
    winograd: whether a target may use Winograd's algorithm for a 3×3 window. That is up to three times as fast. Its
        rounding errors are relative to the largest values in a tile of up to 6×6, rather than in the window.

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
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        activation: str | None = None,
        winograd: bool = True,
    ) -> None:
        lengths = self.check(src, weights, groups)
        outputs, channels, *sizes = weights.shape
        if src.shape[1] != channels * self.groups:
            raise BadArgument("src", f"{channels * self.groups} channels, to match the weights", f"shape {src.shape}")
        self.axes, self.depth = (
            sliding.window_axes(lengths, sizes, stride, padding, dilation),
            math.prod(weights.shape[1:]),
        )
        self.output = Spec((src.shape[0], outputs, *(s.outputs for s in self.axes)), "float32")
        self.end(bias, scale, residual, activation)
        plain = [(s.size, s.stride, s.dilation) for s in self.axes] == [(3, 1, 1)] * 2 and self.groups == 1
        self.winograd = checks.flag("winograd", winograd) and plain and min(outputs, channels) >= FEWEST_CHANNELS

    def sums(self, src: np.ndarray, weights: np.ndarray) -> np.ndarray:
        (batch, outputs, *sides), groups, channels = self.output.shape, self.groups, weights.shape[1]
        total = np.zeros((batch, groups, outputs // groups, math.prod(sides)), src.dtype)
        for tap, window in sliding.reference_windows(src, self.axes, 0):
            factors = np.moveaxis(weights, (0, 1), (-2, -1))[tap].reshape(groups, outputs // groups, channels)
            total += factors @ window.reshape(batch, groups, channels, math.prod(sides))
        return total.reshape(self.output.shape)

    def magnitudes(self, src: np.ndarray, weights: np.ndarray) -> np.ndarray:
        if not self.winograd:
            return self.sums(src, weights)
        return np.broadcast_to((src.max((2, 3)) @ weights.sum((2, 3)).T)[..., None, None], self.output.shape)

    def lower_2d(self, build: Any, work: ConvOperands, down: WindowAxis, across: WindowAxis) -> None:
        quicker: Any = (
            {"on_cpu": winograd, "on_opencl": _conv_winograd_opencl}.get(build.hook) if self.winograd else None
        )
        if self.groups > 1 and work.weights.shape[1:3] == (1, 1):
            _pool_cpu.slide(build, "weighted", work, (down, across))
        elif quicker and (side := quicker.choose_tile_size(build, work)) > 1:
            quicker.convolve(build, work, side, down.before, across.before)
        else:
            taps = (
                [Taps(range(s.outputs), s.stride, range(-s.before, s.span - s.before, s.dilation), range(s.size))]
                for s in (down, across)
            )
            _conv_direct_cpu.convolve(build, work, *taps)

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        def example(src: tuple[int, ...], weights: tuple[int, ...], **options: Any) -> Example:
            return _endings(rng, conv, random_tensor(rng, *src), random_tensor(rng, *weights), **options)

        yield example((1, 3, 7, 19), (5, 3, 3, 3), stride=2, padding=1)
        yield example((2, 2, 9), (3, 2, 3), padding="same_lower", dilation=2)
        yield example((1, 4, 5, 6), (6, 2, 2, 3), groups=2, padding=(0, 2, 3, 1), stride=(1, 2), dilation=(3, 1))
        yield example((1, 2, 3, 4), (4, 1, 1, 2), groups=2)
        yield example((1, 0, 2, 2), (3, 0, 1, 1))
        for pixels, outputs in zip(
            itertools.cycle((1, 3, 5, 6, 7, 13, 50)), (1, 4, 7, 8, 9, 16, 17, 24, 33, 48, 64, 65, 130)
        ):
            yield example(
                (1, (1, 5, 16)[outputs % 3], pixels, 1 + outputs % 2), (outputs, (1, 5, 16)[outputs % 3], 1, 1)
            )
        yield example((2, 150, 5, 6), (70, 150, 3, 3), stride=2, padding=1)  # in chunks
        yield example((1, 1100, 15, 15), (20, 1100, 1, 1))
        for channels, size, stride, width in (
            (3, 3, 1, 9),
            (16, 3, 1, 7),
            (17, 5, 2, 30),
            (40, 3, 2, 13),
            (33, 1, 1, 2),
        ):
            options = {"groups": channels, "stride": stride, "padding": size // 2, "dilation": 1 + (width == 13)}
            yield example((1 + (width == 7), channels, 5, width), (channels, 1, size, size), **options)
        for size, stride, activation in itertools.product((3, 5), (1, 2), ("relu6", "hard_swish")):
            for width, padding in ((1, size // 2), (9, (0, 0, 2, 1)), (14, (1, 6, 6, 5))):
                arrays = (
                    random_tensor(rng, 1, 19, 6, width),
                    random_tensor(rng, 19, 1, size, size),
                    *random_tensor(rng, 2, 19),
                )
                kind = (
                    Example if (size, stride, activation) in ((3, 2, "relu6"), (5, 1, "hard_swish")) else ExtraExample
                )
                yield kind(*arrays, groups=19, stride=stride, padding=padding, activation=activation)
        for src, outputs in (((1, 16, 12, 16), 16), ((2, 21, 17, 22), 35), ((1, 64, 6, 7), 83), ((1, 48, 6, 8), 112)):
            yield example(src, (outputs, src[1], 3, 3), padding=1 if src[0] == 1 else (0, 2, 1, 0))


class ConvTranspose(_Spatial):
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
        stride: Any = 1,
        padding: Any = 0,
        output_padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        activation: str | None = None,
    ) -> None:
        lengths = self.check(src, weights, groups)
        channels, outputs, *sizes = weights.shape
        if src.shape[1] != channels:
            raise BadArgument("src", f"{channels} channels, to match the weights", f"shape {src.shape}")
        bare = sliding.unpadded_axes(lengths, sizes, stride, dilation)
        if math.prod(s.stride for s in bare) > _MOST_PHASES:
            raise BadArgument("stride", "a product of at most 4096", checks.short_repr(stride))
        extras = checks.integers("output_padding", output_padding, 0, sliding.MAX_STEP, len(bare))
        same = [max(s.span + extra - s.stride, 0) for s, extra in zip(bare, extras)]
        self.axes = [
            s._replace(before=before, outputs=(s.length - 1) * s.stride + s.span + extra - before - after)
            for s, extra, (before, after) in zip(bare, extras, sliding.parse_padding(padding, len(bare), same))
        ]
        if not all(0 < s.outputs <= sliding.MAX_SIZE for s in self.axes):
            raise BadArgument("padding", "one that leaves sides of 1 to 2**30", checks.short_repr(padding))
        self.depth = channels // self.groups * math.prod(sizes)
        self.output = Spec((src.shape[0], outputs * self.groups, *(s.outputs for s in self.axes)), "float32")
        self.end(bias, scale, residual, activation)

    def sums(self, src: np.ndarray, weights: np.ndarray) -> np.ndarray:
        (batch, channels, *lengths), groups = src.shape, self.groups
        scattered = [s._replace(outputs=s.length) for s in self.axes]
        sides = (max(s.reach, s.before + own.outputs) for s, own in zip(scattered, self.axes))
        total = np.zeros((*self.output.shape[:2], *sides), src.dtype)
        for tap in itertools.product(*map(range, weights.shape[2:])):
            factors = (
                np.moveaxis(weights, (0, 1), (-2, -1))[tap]
                .reshape(groups, channels // groups, weights.shape[1])
                .swapaxes(1, 2)
            )
            products = factors @ src.reshape(batch, groups, channels // groups, math.prod(lengths))
            total[sliding.tap_index(scattered, tap)] += products.reshape(*total.shape[:2], *lengths)
        return total[sliding.interior_index(self.axes, self.output.shape[2:])]

    def lower_2d(self, build: Any, work: ConvOperands, down: WindowAxis, across: WindowAxis) -> None:
        def phases(s: WindowAxis) -> Iterator[Taps]:
            for first in range(min(s.stride, s.outputs)):
                indices = [t for t in reversed(range(s.size)) if (first + s.before - t * s.dilation) % s.stride == 0]
                offsets = [(first + s.before - t * s.dilation) // s.stride for t in indices]
                yield Taps(range(first, s.outputs, s.stride), 1, offsets, indices)

        work = work._replace(weights=work.weights.permuted((0, 2, 1, 3, 4)))
        _conv_direct_cpu.convolve(build, work, list(phases(down)), list(phases(across)))

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        for src, weights, options in (
            ((1, 5, 4, 6), (5, 17, 2, 2), {"stride": 2}),
            ((2, 4, 3, 5), (4, 3, 4, 3), {"stride": (2, 3), "padding": (1, 0, 2, 1), "groups": 2, "output_padding": 1}),
            ((1, 3, 4, 4), (3, 2, 3, 3), {"stride": 2, "dilation": 2, "padding": "same_upper"}),
            ((1, 2, 7), (2, 9, 1), {"stride": 3}),
        ):
            yield _endings(rng, conv_transpose, random_tensor(rng, *src), random_tensor(rng, *weights), **options)


class FullyConnected(Layer):
    """`activation(src @ weights.T * scale + bias + residual)`, in float32. The ending is as for `conv`.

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
        activation: str | None = None,
    ) -> None:
        checks.dtype("src", src, "float32")
        checks.tensor("weights", weights, "of a matrix", None, None)
        self.transposed = checks.flag("transposed", transposed)
        outputs, self.depth = weights.shape[:: -1 if transposed else 1]
        if src.shape[-1:] != (self.depth,) or math.prod(src.shape[:-1]) > sliding.MAX_SIZE:
            raise BadArgument("src", f"up to 2**30 rows of {self.depth}, to match the weights", f"shape {src.shape}")
        self.output, self.channel_axis = Spec((*src.shape[:-1], outputs), "float32"), src.ndim - 1
        self.end(bias, scale, residual, activation)

    def sums(self, src: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return src @ (weights if self.transposed else weights.T)

    def lower(self, build: Any, out: Operand, src: Operand, weights: Operand, *ending: Any) -> None:
        rows, residual = math.prod(out.shape[:-1]), ending[-1]

        def as_line(operand: Operand) -> Operand:
            matrix = ensure_layout(build, reshape_or_copy(build, operand, (rows, operand.shape[-1])), 1)
            return matrix.transposed().with_axis(1).with_axis(0)

        matrix = (weights.transposed() if self.transposed else weights).with_axis(2).with_axis(3).with_axis(0)
        with output_in_layout(build, out, 1 if out.try_reshape((rows, out.shape[-1])) else None) as result:
            work = ConvOperands(
                as_line(src), matrix, as_line(residual or result), as_line(result), self.ending(build, *ending)
            )
            _conv_direct_cpu.convolve(build, work, [Taps(range(1))], [Taps(range(rows))])

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        for src, outputs, flag in (((7, 9), 19, False), ((700,), 70, True), ((2, 3, 16), 64, True), ((2, 0), 3, False)):
            weights = random_tensor(rng, *(outputs, src[-1])[:: -1 if flag else 1])
            yield _endings(rng, fully_connected, random_tensor(rng, *src), weights, transposed=flag)


conv: Operator = Operator(Conv)
conv_transpose: Operator = Operator(ConvTranspose)
fully_connected: Operator = Operator(FullyConnected)
