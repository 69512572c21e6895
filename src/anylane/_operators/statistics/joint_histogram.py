"""The operator `joint_histogram`."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from ..._base import symbolic
from ..._core import checks
from ..._core.checks import BadArgument
from ..._core.declaration import Declaration, Example, ExtraExample
from ..._core.operator import Operator
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.color.per_pixel import PixelType, scratch_elements
from ...cpu_variants.statistics import joint_histogram as cpu
from ..color.per_pixel import MAX_CHANNELS
from ..common.example_data import image_shapes, random_image, with_special_values
from ..common.image import ImageShape, band_count, kernel_image, pixel_defines
from ..common.mask import check_mask, mask_image, mask_reference, random_mask
from ..elementwise.select import fill_with

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder

MAX_BINS = 2**24  # in all

_MAX_COPIED_BINS = 4096
_MIN_BAND_PIXELS_PER_BIN = 8  # A band must repay clearing and summing its tables.
_MAX_LANES_FOR_LOOKUPS = 4  # Wider vectors compute bins as quickly as a table gives them.
_NS_PER_PIXEL = 1
_OPERATIONS_PER_PIXEL, _ROWS_PER_WORK_ITEM = 100, 32  # on OpenCL
_UNUSED = cpu.BinAxis(0.0, 0.0, 1.0, 1, 0)


@symbolic.per_call
def _bin_axes(channels: tuple[int, ...], bins: tuple[int, ...], ranges: Any) -> cpu.BinAxes:
    """Checks the ranges, and returns the axis of each of the source's channels."""
    expected = f"(low, high), or {len(channels)} such pairs"
    bounds = checks.coefficients("ranges", ranges, expected, ((2,), (len(channels), 2)).__contains__).astype(np.float32)
    axes = [_UNUSED] * MAX_CHANNELS
    for axis, (low, high) in enumerate(np.broadcast_to(bounds, (len(channels), 2))):
        if not (max(abs(low), abs(high)) <= 2.0**64 and high - low >= 2.0**-64):
            raise BadArgument("ranges", "each low below its high, within ±2**64", checks.short_repr(ranges))
        stride = math.prod(bins[axis + 1 :])
        axes[channels[axis]] = cpu.BinAxis(float(low), float(high), float(high - low), bins[axis], stride)
    return cpu.BinAxes._make(axes)


class JointHistogram(Declaration):
    """Counts the pixels in each combination of equal bins of several channels, as int32 with an axis for each.

    src: 1 to 4 channels. A batch gives the result one more axis at the front.
    bins: one number, or one for each chosen channel; up to 2**24 combinations.
    channels: the channels to count, in the order of the axes; by default all.
    ranges: `(low, high)`, or such a pair for each chosen channel. Values from `low` up to, but not including, `high`
        count. By default that is all of an integer type, and from 0 to 1 for float32.
    mask: as for `norm`.

    >>> joint_histogram(np.uint8([[[0, 9, 200], [170, 9, 0], [100, 9, 3]]]), 2, channels=(0, 2), ranges=(0, 256))
    array([[1, 1],
           [1, 0]], dtype=int32)
    """

    name = "joint_histogram"
    strided = True

    def __init__(
        self,
        src: Spec,
        bins: int | Sequence[int],
        *,
        channels: Sequence[int] | None = None,
        ranges: ArrayLike | None = None,
        mask: Spec | None = None,
    ) -> None:
        self.source = source = ImageShape.of("src", src).counted("src")
        if not 1 <= source.channels <= MAX_CHANNELS:
            raise BadArgument("src", f"1 to {MAX_CHANNELS} channels", f"shape {src.shape}")
        chosen = symbolic.pin(checks.axes("channels", channels, source.channels))
        if not chosen:
            raise BadArgument("channels", "at least one", checks.short_repr(channels))
        shape = checks.integers("bins", bins, 1, MAX_BINS, len(chosen))
        self.bins = math.prod(shape)
        if self.bins > MAX_BINS:
            raise BadArgument("bins", "at most 2**24 combinations", checks.short_repr(bins))
        if ranges is None:
            ranges = (0, 1) if src.dtype.kind == "f" else (np.iinfo(src.dtype).min, np.iinfo(src.dtype).max + 1)
        self.axes = _bin_axes(chosen, shape, ranges)
        check_mask(mask, source)
        self.output = Spec((*source.batch_shape, *shape), "int32")

    def reference(self, src: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
        index = np.where(mask_reference(mask, self.source), 0, -(2**30))
        for values, axis in zip(np.moveaxis(src.reshape(self.source[1:]).astype(np.float32), 3, 0), self.axes):
            index = cpu.add_axis(index, values, axis)
        return np.reshape([np.bincount(each[each >= 0], minlength=self.bins) for each in index], self.output.shape)

    def on_cpu(self, build: CpuBuilder, out: Operand, src: Operand, mask: Operand | None) -> None:
        out = build.dense(out, len(out.shape))
        if not src.size:
            return fill_with(build, out, 0)
        lanes, batch, source = build.variant.lanes, self.source.batch, PixelType(src.dtype.name, self.source.channels)
        copies = cpu.COPIES if self.bins <= _MAX_COPIED_BINS else 1
        bands = band_count(build, self.source, _MIN_BAND_PIXELS_PER_BIN * self.bins)
        pitch = self.bins // 32 * 32 + 48  # An odd number of cache lines keeps the tables out of each other's sets.
        counts = build.temporary(Spec((batch * bands * copies, pitch), "int32"))
        tables = cpu.Tables(counts, self.bins, pitch, copies, bands)
        looks_up = source.dtype == "uint8" and lanes <= _MAX_LANES_FOR_LOOKUPS
        function = cpu.count_kernel(lanes, source, looks_up)
        scratch = (256 * source.channels, "int32") if looks_up else (scratch_elements(lanes), source.dtype)
        build.run(
            build.kernel(f"joint_count_{source.dtype}_c{source.channels}", function, (1, 2 * lanes)),
            batch * bands,
            self.source.height * self.source.width / bands * _NS_PER_PIXEL,
            kernel_image(build, src),
            mask_image(build, mask, self.source),
            self.axes,
            tables,
            build.scratch(*scratch),
            build.scratch(cpu.RUN, "int32"),
        )
        build.run(build.kernel("joint_sum", cpu.sum_kernel(lanes), (lanes,)), batch, self.bins * bands, tables, out)

    def on_opencl(self, build: OpenCLBuilder, out: Operand, src: Operand, mask: Operand | None) -> None:
        fill_with(build, out, 0)
        if not src.size:
            return
        image = kernel_image(build, src)
        kernel = build.kernel("statistics/joint_histogram.cl", "joint_count", pixel_defines(src.dtype, image.channels))
        row_step = -(-image.height // _ROWS_PER_WORK_ITEM)
        arguments = image, mask_image(build, mask, self.source), self.axes, row_step, out, self.bins
        grid = image.width, row_step, self.source.batch
        build.launch(kernel, grid, _OPERATIONS_PER_PIXEL * _ROWS_PER_WORK_ITEM, *arguments)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        for bins, shape in zip((4, (30, 2, 5), 17, 3, 2), image_shapes(3)):
            yield Example(random_image(rng, shape, "uint8"), bins)
        src = random_image(rng, (2, 5, 37, 3), "uint8")
        yield Example(src, (6, 4), channels=(2, 0), ranges=((0, 180), (9.5, 300)), mask=random_mask(rng, src.shape))
        for dtype, channels in (("float32", 1), ("int16", 4), ("uint16", 2)):
            src = with_special_values(rng, random_image(rng, (5, 37, channels), dtype))
            yield ExtraExample(src, 5, ranges=(-900.5, 30000))


joint_histogram = Operator(JointHistogram)
