"""The operator `pad`."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._base import symbolic
from ..._core import checks
from ..._core.checks import BadArgument
from ..._core.declaration import Declaration, Example, ExtraExample
from ..._core.operator import Operator
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.geometry.pad import pad_kernel
from ...cpu_variants.geometry.resize_tables import Axis
from ..common.elementwise import ALL_DTYPES, random_values
from ..common.example_data import random_image
from ..common.image import (
    BORDERS,
    DTYPES,
    BorderMode,
    BorderValue,
    ImageShape,
    Padding,
    as_nhwc,
    image_argument,
    require_pixels,
)
from . import _resize_gpu
from ._resize_cpu import bordered_line

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.gles.builder import GlesBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder


_BYTES_PER_NS = 10


@symbolic.per_call
def _checked_widths(widths: Any) -> tuple[int, int, int, int]:
    try:
        given = widths if isinstance(widths, list | tuple) or np.ndim(widths) else [widths] * 4
        top, bottom, left, right = map(operator.index, given)
    except (TypeError, ValueError):
        top = bottom = left = right = -1
    if min(top, bottom, left, right) < 0:
        raise BadArgument("widths", "a number of pixels, or (top, bottom, left, right)", checks.short_repr(widths))
    return top, bottom, left, right


def _shifted_axis(part: range, border: int, source_size: int) -> Axis:
    """Returns the axis of a resize that only moves the source on by `border` pixels."""
    return Axis(part.start - border, step=1, unit=1, pixels=symbolic.length(part), taps=1, source_size=source_size)


class Pad(Declaration):
    """Adds a border around an image of any type.

    widths: one number, or `(top, bottom, left, right)` such as a plan's `border`.
    border, border_value: as for `remap`.

    >>> pad(np.uint8([[1, 2, 3]]), (0, 0, 2, 1), border="reflect101")
    array([[3, 2, 1, 2, 3, 2]], dtype=uint8)
    """

    name = "pad"
    strided = True

    def __init__(
        self, src: Spec, widths: int | Sequence[int], *, border: BorderMode = "constant", border_value: BorderValue = 0
    ) -> None:
        self.source = source = ImageShape.of("src", src, ALL_DTYPES)
        self.supports_gles = src.dtype.name in DTYPES
        top, bottom, left, right = _checked_widths(widths)
        self.top, self.left = top, left
        self.padding = Padding.of(border, border_value, src.dtype, source.channels)
        self.result = source.resized("widths", top + source.height + bottom, left + source.width + right)
        self.output = Spec(self.result.shape, src.dtype)
        self.whole_axes = source.channel_axes
        require_pixels("src", source, self.output)

    def reference(self, src: np.ndarray) -> np.ndarray:
        y = self.padding.fold(np.arange(self.result.height) - self.top, self.source.height)[:, None]
        x = self.padding.fold(np.arange(self.result.width) - self.left, self.source.width)
        is_constant = np.minimum(y, x)[..., None] < 0
        return np.where(is_constant, self.padding.pixel, src.reshape(self.source[1:])[:, y, x]).reshape(
            self.output.shape
        )

    def _as_resize(self, build: Builder, out: Operand, src: Operand) -> tuple[Operand, Operand, Axis, Axis]:
        """Returns the operands and the axes of a nearest-neighbour resize that pads, which is how GPUs do it."""
        images, rows, columns = self.source.window(build.window)
        source = as_nhwc(build, src, images)
        y_axis = _shifted_axis(rows, self.top, self.source.height)
        return as_nhwc(build, out), source, y_axis, _shifted_axis(columns, self.left, self.source.width)

    def on_cpu(self, build: CpuBuilder, out: Operand, src: Operand) -> None:
        result, source, rows, columns = self._as_resize(build, out, src)
        image, dst = image_argument(source.as_bytes()), image_argument(result.as_bytes())
        padding = self.padding._replace(pixel=self.padding.repeated(1).view(np.uint8))
        lanes = build.variant.lanes
        kernel = build.kernel("pad", pad_kernel(lanes), (1, 4 * lanes))
        line = bordered_line(build, image, columns.start, columns.start + dst.width, padding, "uint8")
        ns_per_row = dst.width * dst.channels / _BYTES_PER_NS
        build.run(kernel, source.shape[0] * dst.height, ns_per_row, image, dst, line, rows.start, padding.code)

    def on_opencl(self, build: OpenCLBuilder, out: Operand, src: Operand) -> None:
        _resize_gpu.lower_on_opencl(build, *self._as_resize(build, out, src), "nearest", self.padding)

    def on_gles(self, build: GlesBuilder, out: Operand, src: Operand) -> None:
        _resize_gpu.lower_on_gles(build, *self._as_resize(build, out, src), "nearest", self.padding)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        for border, dtype, width in zip(BORDERS * 2, itertools.cycle(DTYPES), (1, 2, 5, 15, 16, 17, 33, 64, 65, 9)):
            src = random_image(rng, (2, 3, width, 3), dtype)
            yield Example(src, rng.integers(0, 9, 4).tolist(), border=border, border_value=(1, 2, 3))
        for dtype in ("float64", "bool", "int32"):
            yield (Example if dtype == "float64" else ExtraExample)(
                random_values(rng, dtype, (3, 9)), 2, border_value=1
            )


pad = Operator(Pad)
