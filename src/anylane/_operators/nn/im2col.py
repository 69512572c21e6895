"""Unfolds windows into columns, and folds them back. Convolution uses neither."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..._base import symbolic
from ..._core import checks
from ..._core.checks import BadArgument
from ..._core.declaration import Example
from ..._core.operator import Operator
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.nn.im2col import FoldAxis, col2im_kernel
from ..common.elementwise import ALL_DTYPES
from ..common.example_data import random_tensor
from ..common.layout import LayoutAgnostic, ensure_layout, output_in_layout, reshape_or_copy
from ..common.strided_copy import copy
from ..tensors.gather import lower_weighted_gather
from . import window
from .window import Padding, PerAxis

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder

_ELEMENTS_PER_NANOSECOND = 3


class Im2col(LayoutAgnostic):
    """Every window of `(N, C, ...)` as a column: `(N, C * taps, windows)`. The options are those of `conv`.

    >>> im2col(np.float32([[[1, 2, 3]]]), 2)[0].tolist()
    [[1.0, 2.0], [2.0, 3.0]]
    """

    supports_gles = True
    name = "im2col"

    def __init__(
        self, src: Spec, size: PerAxis, *, stride: PerAxis = 1, padding: Padding = 0, dilation: PerAxis = 1
    ) -> None:
        checks.dtype("src", src, *ALL_DTYPES)
        lengths = window.spatial_sizes("src", src, 3)
        sizes = checks.integers("size", size, 1, window.MAX_TAPS, len(lengths))
        self.axes = window.window_axes(lengths, sizes, stride, padding, dilation)
        self.output = Spec(
            (src.shape[0], src.shape[1] * math.prod(sizes), math.prod(axis.outputs for axis in self.axes)), src.dtype
        )

    def reference(self, src: np.ndarray) -> np.ndarray:
        return np.stack([values for _, values in window.reference_windows(src, self.axes, 0)], 2).reshape(
            self.output.shape
        )

    def lower(self, build: Builder, out: Operand, src: Operand) -> None:
        windows = window.lower_windows(build, src, self.axes, 0)
        copy(build, out.try_reshape(windows.shape) or out, windows)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        yield Example(random_tensor(rng, 2, 3, 6, 21), (2, 3), stride=(2, 1), padding=(0, 1, 2, 1), dilation=(1, 2))


@symbolic.per_call
def _contributions(axis: window.WindowAxis) -> tuple[np.ndarray, np.ndarray]:
    """Returns, for each tap and position, the (tap, window) pair that falls there, and whether there is one."""
    taps = np.arange(axis.size)[:, None]
    windows, remainders = np.divmod(np.arange(axis.length) + axis.before - taps * axis.dilation, axis.stride)
    contributes = (remainders == 0) & (windows >= 0) & (windows < axis.outputs)
    return np.where(contributes, taps * axis.outputs + windows, 0), contributes


class Col2im(LayoutAgnostic):
    """The transpose of `im2col`: adds each column into its window of `(N, C, *shape)`, in float32.

    >>> col2im(np.float32([[[1, 2], [10, 20]]]), (3,), 2)
    array([[[ 1., 12., 20.]]], dtype=float32)
    """

    supports_gles = True
    name = "col2im"

    def __init__(
        self,
        src: Spec,
        shape: Sequence[int],
        size: PerAxis,
        *,
        stride: PerAxis = 1,
        padding: Padding = 0,
        dilation: PerAxis = 1,
    ) -> None:
        checks.tensor("src", src, "(N, C * taps, windows)", None, None, None)
        lengths = checks.integers("shape", shape, 1, 2**24, 1, 2, 3)
        sizes = checks.integers("size", size, 1, 1024, len(lengths))
        self.axes = window.window_axes(lengths, sizes, stride, padding, dilation)
        taps = math.prod(sizes)
        windows = math.prod(axis.outputs for axis in self.axes)
        if src.shape[1] % taps or src.shape[2] != windows:
            raise BadArgument("src", f"shape (N, C * {taps}, {windows})", f"shape {src.shape}")
        if any(axis.size * axis.outputs >= 2**31 for axis in self.axes):
            raise BadArgument("size", "fewer than 2**31 taps along an axis", checks.short_repr(size))
        self.output = Spec((src.shape[0], src.shape[1] // taps, *lengths), "float32")
        self.unfolded_shape = (*self.output.shape[:2], *sizes, *(axis.outputs for axis in self.axes))

    def reference(self, src: np.ndarray) -> np.ndarray:
        total = np.zeros((*self.output.shape[:2], *(axis.padded_length for axis in self.axes)))
        taps = np.moveaxis(src.reshape(self.unfolded_shape), (0, 1), (len(self.axes), len(self.axes) + 1))
        for tap in itertools.product(*(range(axis.size) for axis in self.axes)):
            total[window.tap_index(self.axes, tap)] += taps[tap]
        return total[window.interior_index(self.axes, self.output.shape[2:])]

    def tolerance(self, src: np.ndarray) -> np.ndarray:
        return sum(axis.size for axis in self.axes) * 2.0**-23 * self.reference(np.abs(src))

    def on_cpu(self, build: CpuBuilder, out: Operand, src: Operand) -> None:
        if len(self.axes) != 2 or self.axes[1].stride != 1 or not src.size:
            super().on_cpu(build, out, src)
            return
        y, x = (FoldAxis(a.length, a.outputs, a.size, a.stride, a.dilation, a.before) for a in self.axes)
        kernel = build.kernel("col2im", col2im_kernel(build.variant.lanes), (build.variant.lanes,))
        planes, columns = math.prod(out.shape[:2]), ensure_layout(build, src)
        with output_in_layout(build, out) as result:
            build.run(kernel, planes, src.size / planes / _ELEMENTS_PER_NANOSECOND, columns, result, y, x)

    def lower(self, build: Builder, out: Operand, src: Operand) -> None:
        """Folds one spatial axis at a time, as a weighted gather from its (tap, window) pairs."""
        rank = len(self.axes)
        pairs = [(2 + index, 2 + rank + index) for index in range(rank)]
        unfolded = reshape_or_copy(build, src, self.unfolded_shape)
        values = ensure_layout(build, unfolded.permuted([0, 1, *itertools.chain(*pairs)]))
        values = values.reshaped((*out.shape[:2], *(axis.size * axis.outputs for axis in self.axes)))
        with output_in_layout(build, out) as result:
            for index, axis in enumerate(self.axes):
                sources, contributes = _contributions(axis)
                values = lower_weighted_gather(
                    build, values, 2 + index, sources, contributes, result if index == rank - 1 else None
                )

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        yield Example(random_tensor(rng, 1, 6, 9), (9,), 3, padding=1)
        yield Example(
            random_tensor(rng, 2, 12, 76), (6, 21), (2, 3), stride=(2, 1), padding=(0, 1, 2, 1), dilation=(1, 2)
        )
        yield Example(random_tensor(rng, 1, 6, 15), (4, 2), (2, 3), padding=(0, 4, 2, 3), dilation=(3, 2))


im2col = Operator(Im2col)
col2im = Operator(Col2im)
