"""Max and average pooling. Depthwise convolution shares their kernels."""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, cast

import numpy as np

from ..._base import symbolic
from ..._core import checks
from ..._core.checks import BadArgument
from ..._core.declaration import Example, ExtraExample
from ..._core.operator import Operator
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.per_backend import PerBackend
from ..._runtimes.spec import Spec
from ...cpu_variants.nn.epilogue import Epilogue
from ...cpu_variants.nn.pool import AxisParams, PoolKind
from ..common.composite import Term, call_operator, lower_term
from ..common.elementwise import random_values
from ..common.example_data import random_tensor, with_special_values
from ..common.layout import LayoutAgnostic, channels_last, ensure_layout, output_in_layout
from ..common.strided_copy import copy
from ..elementwise.activations import FusedActivation
from ..tensors.reduce import reduce
from . import window
from ._pool_cpu import pool_on_cpu, pool_planes_on_cpu, suits_planar_kernel, takes_bytes
from ._pool_gpu import pool_on_gles, pool_on_opencl
from .operands import ConvOperands, as_nchw
from .window import Padding, PerAxis, WindowAxis

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder

_pool = PerBackend(cpu=pool_on_cpu, opencl=pool_on_opencl, gles=pool_on_gles)
stays_planar = PerBackend(cpu=suits_planar_kernel, opencl=lambda *_: False, gles=lambda *_: False)
_takes_bytes = PerBackend(cpu=takes_bytes, opencl=lambda build, channels: False, gles=lambda build, channels: False)


def _axis_params(
    build: Builder, operands: ConvOperands, axes: Sequence[WindowAxis], factors: Sequence[np.ndarray]
) -> list[AxisParams]:
    tables = [build.table(each, "float32") for each in factors] or [operands.out, operands.out]
    return [AxisParams(axis.size, axis.stride, axis.dilation, axis.before, table) for axis, table in zip(axes, tables)]


def lower_channelwise(
    build: Builder,
    kind: PoolKind,
    operands: ConvOperands,
    axes: Sequence[WindowAxis],
    factors: Sequence[np.ndarray] = (),
) -> None:
    """Adds a 2D pooling or depthwise convolution, to an output whose channels are last.

    For a mean, `factors` has the reciprocal of each output's number of taps, along each axis.
    """
    _pool(build, kind, operands, *_axis_params(build, operands, axes, factors))


def lower_planar(
    build: Builder,
    kind: PoolKind,
    operands: ConvOperands,
    axes: Sequence[WindowAxis],
    factors: Sequence[np.ndarray] = (),
) -> None:
    """Does what `lower_channelwise` does, for maps that `stays_planar` has accepted. It takes no residual."""
    pool_planes_on_cpu(cast("CpuBuilder", build), kind, operands, *_axis_params(build, operands, axes, factors))


@symbolic.per_call
def _always_meets_source(axis: WindowAxis) -> bool:
    return bool(axis.count_taps(0, axis.length).all())


def count_taps(axis: WindowAxis, counts_padding: bool) -> np.ndarray:
    """Returns what each output's sum is divided by, along one axis."""
    low, high = (-axis.before, axis.length + axis.after) if counts_padding else (0, axis.length)
    return np.maximum(axis.count_taps(low, high), 1)


@symbolic.per_call
def _mean_factors(axis: WindowAxis, counts_padding: bool) -> np.ndarray:
    return 1 / count_taps(axis, counts_padding)


class Pool(LayoutAgnostic):
    supports_gles = True
    kind: PoolKind
    factors: Sequence[np.ndarray] = ()  # as `lower_channelwise` takes them

    def declare_window(
        self, src: Spec, size: PerAxis, stride: PerAxis | None, padding: Padding, dilation: PerAxis, ceil_mode: bool
    ) -> None:
        lengths = window.spatial_sizes("src", src, 3)
        sizes = checks.integers("size", size, 1, window.MAX_TAPS, len(lengths))
        stride = sizes if stride is None else stride
        self.axes = window.window_axes(lengths, sizes, stride, padding, dilation, checks.flag("ceil_mode", ceil_mode))
        for axis in self.axes:
            last_start = (axis.outputs - 1) * axis.stride - axis.before
            if axis.before >= axis.span or last_start >= axis.length:
                raise BadArgument("padding", "less than the window", checks.short_repr(padding))
        self.output = Spec((*src.shape[:2], *(axis.outputs for axis in self.axes)), src.dtype)

    def preferred_order(self, src: Operand) -> Sequence[int]:
        return channels_last(len(src.shape))

    def lower_windows(self, build: Builder, out: Operand, src: Operand) -> None:
        if len(self.axes) == 3:
            self._lower_3d(build, out, src)
            return
        factors = [np.ones(1), *self.factors] if len(self.factors) == 1 else self.factors
        self._lower_2d(build, as_nchw(out), as_nchw(src), window.as_2d(self.axes), factors)

    def _lower_2d(
        self, build: Builder, out: Operand, src: Operand, axes: Sequence[WindowAxis], factors: Sequence[np.ndarray]
    ) -> None:
        def writing(result: Operand) -> ConvOperands:
            """The result stands in for the weights, the residual, the scale and the bias, which are not read."""
            return ConvOperands(src, result, result, result, Epilogue(result, result, False, *FusedActivation()))

        if stays_planar(build, out, src, axes):
            lower_planar(build, self.kind, writing(out), axes, factors)
            return
        with output_in_layout(build, out, 1, channels_last(4)) as result:
            lower_channelwise(build, self.kind, writing(result), axes, factors)

    def _lower_3d(self, build: Builder, out: Operand, src: Operand) -> None:
        """Pools each slice, and then pools across the slices, since a box is separable."""
        batch, channels, depth = src.shape[:3]
        order = channels_last(5)

        def as_maps(operand: Operand, images: int, height: int, width: int) -> Operand:
            return operand.permuted(order).reshaped((images, height, width, channels)).permuted((0, 3, 1, 2))

        slices = build.temporary(Spec((batch, channels, depth, *out.shape[3:]), "float32")).with_order(order)
        src_maps = as_maps(ensure_layout(build, src, None, order), batch * depth, *src.shape[3:])
        self._lower_2d(build, as_maps(slices, batch * depth, *out.shape[3:]), src_maps, self.axes[1:], self.factors[1:])

        area = math.prod(out.shape[3:])
        axes = self.axes[0], WindowAxis(length=area, outputs=area)
        factors = [self.factors[0], symbolic.per_call(np.ones)(area)] if self.factors else []
        with output_in_layout(build, out, None, order) as result:
            out_maps = as_maps(result, batch, out.shape[2], area)
            self._lower_2d(build, out_maps, as_maps(slices, batch, depth, area), axes, factors)

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        yield Example(random_tensor(rng, 2, 3, 7, 9), 3, stride=2, padding=1)
        yield Example(with_special_values(rng, random_tensor(rng, 1, 19, 5, 17)), 2, ceil_mode=True)
        yield Example(random_tensor(rng, 1, 32, 6, 14), (2, 3), stride=1, padding="same_upper", dilation=(2, 1))
        for stride in (1, 2):  # wide enough to stay planar
            yield Example(with_special_values(rng, random_tensor(rng, 2, 2, 35, 37)), (3, 2), stride=stride, padding=1)
        yield Example(random_tensor(rng, 1, 2, 11), 3, stride=3, padding=(2, 1), ceil_mode=True)
        yield Example(random_tensor(rng, 2, 17, 4, 3, 5), 2, stride=1, padding=1)


class MaxPool(Pool):
    """The greatest element of each window, or NaN if it holds one. Padding is never chosen.

    src: `(N, C, ...)` with one to three spatial axes, in float32, uint8 or int8.
    stride: by default the window's size. `padding` and `dilation` are as for `conv`.
    ceil_mode: whether a last window that hangs over the end counts, unless it starts in the padding.
    indices: whether to return also the int64 index of each maximum in the flattened source. Of equals, it is the first.

    >>> max_pool(np.float32([[[1, 2, 3, 4, 5, 6, 7]]]), 2, padding=1, ceil_mode=True)
    array([[[1., 3., 5., 7.]]], dtype=float32)
    """

    name = "max_pool"
    kind = "max"

    def __init__(
        self,
        src: Spec,
        size: PerAxis,
        *,
        stride: PerAxis | None = None,
        padding: Padding = 0,
        dilation: PerAxis = 1,
        ceil_mode: bool = False,
        indices: bool = False,
    ) -> None:
        checks.dtype("src", src, "float32", "uint8", "int8")
        self.declare_window(src, size, stride, padding, dilation, ceil_mode)
        if not all(axis.dilation == 1 or _always_meets_source(axis) for axis in self.axes):
            raise BadArgument("dilation", "one with which every window meets the source", checks.short_repr(dilation))
        if checks.flag("indices", indices):
            self.output = self.output, Spec(self.output.shape, "int64")
            self.results = "values", "indices"

    def reference(self, src: np.ndarray) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
        taps = [values for _, values in window.reference_windows(src.astype(np.float32), self.axes, -np.inf)]
        maxima = functools.reduce(np.maximum, taps)
        if not self.results:
            return maxima
        tap_indices = window.reference_windows(np.arange(src.size).reshape(src.shape), self.axes, src.size)
        candidates = (
            np.where((values == maxima) | np.isnan(values), indices, src.size)
            for values, (_, indices) in zip(taps, tap_indices)
        )
        return maxima, functools.reduce(np.minimum, candidates)

    def lower(self, build: Builder, out: Operand | tuple[Operand, Operand], src: Operand) -> None:
        maxima, indices = (out, None) if isinstance(out, Operand) else out
        if src.dtype == np.float32 or (len(self.axes) < 3 and _takes_bytes(build, src.shape[1])):
            self.lower_windows(build, maxima, src)
        else:
            as_floats = build.temporary(Spec(maxima.shape, "float32"))
            self.lower_windows(build, as_floats, lower_term(build, Term(src).to("float32")))
            lower_term(build, Term(as_floats).to("int32").to(src.dtype), maxima)
        if indices:
            self._lower_indices(build, indices, maxima, src)

    def _lower_indices(self, build: Builder, out: Operand, maxima: Operand, src: Operand) -> None:
        """Finds the least index in each window whose element is the maximum, or NaN."""
        tap_axes = list(range(2, 2 + len(self.axes)))
        all_indices = build.table(symbolic.per_call(np.arange)(src.size), "int64").reshaped(src.shape)
        values = Term(window.lower_windows(build, src, self.axes, 0))
        indices = Term(window.lower_windows(build, all_indices, self.axes, src.size))
        for axis in tap_axes:
            maxima = maxima.with_axis(axis)
        candidates = lower_term(build, indices.where(values.equals(maxima) | values.differs(values), src.size))
        copy(build, out, call_operator(build, reduce, candidates, "min", axes=tap_axes))

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        yield from super().examples(rng)
        yield Example(random_values(rng, "int8", (1, 70, 5, 18)), 3, stride=2, padding=1)
        yield ExtraExample(random_values(rng, "uint8", (1, 64, 4, 4)), 2)
        yield ExtraExample(random_values(rng, "int8", (1, 3, 9, 8)), 3, padding=1)
        yield ExtraExample(
            with_special_values(rng, random_tensor(rng, 2, 3, 9, 8)), 3, stride=2, padding=1, indices=True
        )


class AveragePool(Pool):
    """The mean of each window, in float32. The options are those of `max_pool`.

    count_padding: whether the padding counts, as zeros.

    >>> average_pool(np.float32([[[2, 4, 6]]]), 2, padding=(1, 0))
    array([[[2., 5.]]], dtype=float32)
    """

    name = "average_pool"
    kind = "mean"

    def __init__(
        self,
        src: Spec,
        size: PerAxis,
        *,
        stride: PerAxis | None = None,
        padding: Padding = 0,
        dilation: PerAxis = 1,
        ceil_mode: bool = False,
        count_padding: bool = False,
    ) -> None:
        checks.dtype("src", src, "float32")
        self.declare_window(src, size, stride, padding, dilation, ceil_mode)
        counts_padding = checks.flag("count_padding", count_padding)
        self.factors = [_mean_factors(axis, counts_padding) for axis in self.axes]

    def reference(self, src: np.ndarray) -> np.ndarray:
        total = sum(values for _, values in window.reference_windows(src.astype(np.float64), self.axes, 0))
        return total * functools.reduce(np.multiply.outer, self.factors)

    def tolerance(self, src: np.ndarray) -> np.ndarray:
        roundings = math.prod(axis.size for axis in self.axes) + 8
        return roundings * 2.0**-24 * self.reference(np.nan_to_num(np.abs(src), posinf=0))

    def lower(self, build: Builder, out: Operand, src: Operand) -> None:
        self.lower_windows(build, out, src)

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        yield from super().examples(rng)
        yield Example(random_tensor(rng, 1, 2, 6, 8), 3, stride=2, padding=1, ceil_mode=True, count_padding=True)
        yield Example(with_special_values(rng, random_tensor(rng, 2, 2, 35, 37)), 3, stride=1, padding=1)  # unrolled


max_pool = Operator(MaxPool)
average_pool = Operator(AveragePool)
