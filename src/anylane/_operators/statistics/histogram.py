"""`histogram` and `equalize_histogram`."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..._base import symbolic
from ..._core import checks
from ..._core.checks import BadArgument
from ..._core.declaration import Declaration, Example, ExtraExample
from ..._core.lowering import lower_into
from ..._core.operator import Operator
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.common.image import Image
from ...cpu_variants.statistics import histogram as cpu
from ..common.example_data import image_shapes, random_image
from ..common.image import (
    ImageShape,
    as_nhwc,
    band_count,
    image_argument,
    kernel_image,
    pixel_defines,
    pixel_grid,
)
from ..common.layout import ensure_layout
from ..common.mask import check_mask, mask_image, mask_reference, random_mask, spread_mask
from ..elementwise.select import fill_with

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder

_OPENCL_FILE = "statistics/histogram.cl"
_MIN_BAND_PIXELS_PER_VALUE = 8  # A band must repay clearing and summing its 16-bit tables.
_COUNT_NS_PER_ELEMENT = 0.5
_EQUALIZE_NS_PER_PIXEL = 0.25
_ROWS_PER_WORK_ITEM = 32  # On OpenCL.
_COUNT_OPERATIONS = 1500
_TABLE_ENTRY_OPERATIONS = 600
_LOOKUP_OPERATIONS = 10


def _bin_of(values: np.ndarray, bins: int, low: int, high: int) -> np.ndarray:
    """Returns each value's bin, or -1 if it is out of range."""
    values = values.astype(np.int64)
    return np.where((values >= low) & (values < high), (values - low) * bins // (high - low), -1)


@symbolic.per_call
def _bin_table(dtype: np.dtype, bins: int, low: int, high: int) -> np.ndarray:
    """Returns the bin for each bit pattern of a type."""
    return _bin_of(np.arange(256**dtype.itemsize).astype(dtype), bins, low, high)


def _bit_patterns(build: Builder, src: Operand) -> Image:
    """Returns the images viewed as unsigned integers."""
    return image_argument(as_nhwc(build, src).viewed_as(f"uint{8 * src.dtype.itemsize}"))


class Histogram(Declaration):
    """Counts the pixels in each of some equal bins, as int32 of shape `(bins,)`, `(C, bins)` or `(N, C, bins)`.

    src: uint8, uint16 or int16. For floats, there is `joint_histogram`.
    bins: up to 65536.
    range: `(low, high)`, whole numbers. Values from `low` up to, but not including, `high` count. By default all do.
    mask: as for `norm`.

    >>> histogram(np.uint8([[0, 1, 70, 255]]), 4)
    array([2, 1, 0, 1], dtype=int32)
    """

    name = "histogram"
    strided = True

    def __init__(
        self, src: Spec, bins: int = 256, *, range: Sequence[int] | None = None, mask: Spec | None = None
    ) -> None:
        self.source = ImageShape.of("src", src, ("uint8", "uint16", "int16")).counted("src")
        self.bins = checks.integer("bins", bins, 1, 65536)
        limits = np.iinfo(src.dtype)
        if range is not None and not (isinstance(range, list | tuple) and len(range) == 2):
            raise BadArgument("range", "(low, high)", checks.short_repr(range))
        low, high = range or (limits.min, limits.max + 1)
        self.low = checks.integer("range", low, -(2**31), 2**31 - 1)
        self.high = checks.integer("range", high, self.low + 1, 2**31)
        check_mask(mask, self.source)
        self.output = Spec((*self.source.per_channel, self.bins), "int32")

    def reference(self, src: np.ndarray, mask: np.ndarray | None = None) -> np.ndarray:
        planes = np.moveaxis(src.reshape(self.source[1:]), 3, 1)
        counts = [
            np.bincount(_bin_of(plane[counted], self.bins, self.low, self.high) + 1, minlength=self.bins + 1)[1:]
            for image, counted in zip(planes, mask_reference(mask, self.source))
            for plane in image
        ]
        return np.reshape(counts, self.output.shape)

    def on_cpu(self, build: CpuBuilder, out: Operand, src: Operand, mask: Operand | None = None) -> None:
        out = build.dense(out, len(out.shape))
        if not src.size:
            return fill_with(build, out, 0)
        lanes = build.variant.lanes
        batch, channels = self.source.batch, self.source.channels
        image = _bit_patterns(build, src)
        values = 256**src.dtype.itemsize
        is_8_bit = values == 256
        bands = band_count(build, self.source, 0 if is_8_bit else _MIN_BAND_PIXELS_PER_VALUE * values)
        unrolled = cpu.TABLES if is_8_bit and cpu.TABLES % channels == 0 else 0
        tables = unrolled or channels
        counts = build.temporary(Spec((batch * bands * tables, values + cpu.TABLE_GAP), "int32"))

        counted = mask_image(build, mask, self.source)
        if mask is not None:
            counted = image_argument(ensure_layout(build, spread_mask(build, counted.data, channels), 2))
        name = f"count_{values}_{unrolled or 'n'}" + ("_masked" if mask else "")
        kernel = build.kernel(name, cpu.count_kernel(lanes, values, unrolled, mask is not None), (1, tables))
        ns_per_band = src.size / batch / bands * _COUNT_NS_PER_ELEMENT
        build.run(kernel, batch * bands, ns_per_band, image, counted, bands, tables, counts)

        kernel = build.kernel(f"bin_{values}", cpu.bin_kernel(lanes, values), (lanes,))
        sums = build.scratch(values, "int32")
        ns_per_channel = values * bands
        limits = np.iinfo(src.dtype)
        bins = symbolic.per_call(cpu.equal_bins)(self.bins, self.low, self.high, limits.min, limits.max)
        build.run(kernel, batch * channels, ns_per_channel, counts, bands * tables, channels, bins, sums, out)

    def on_opencl(self, build: OpenCLBuilder, out: Operand, src: Operand, mask: Operand | None = None) -> None:
        fill_with(build, out, 0)
        if not src.size:
            return
        image = _bit_patterns(build, src)
        bin_of = build.table(_bin_table(src.dtype, self.bins, self.low, self.high), "int32")
        kernel = build.kernel(_OPENCL_FILE, "count", pixel_defines(image.data.dtype))
        row_step = math.ceil(image.height / _ROWS_PER_WORK_ITEM)
        grid = (image.width, row_step, self.source.batch * image.channels)
        counted = mask_image(build, mask, self.source)
        build.launch(kernel, grid, _COUNT_OPERATIONS, image, counted, row_step, bin_of, out, self.bins)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        sizes = image_shapes(1, 3, 5, 2)
        for bins, span in ((256, None), (256, None), (7, (10, 200)), (1, None), (300, (-5, 300)), (16, None)):
            yield Example(random_image(rng, next(sizes), "uint8"), bins, range=span)
        yield Example(random_image(rng, (70, 35), "uint16"), 2000)
        yield Example(random_image(rng, (5, 35, 2), "int16"), 10, range=(-9000, 20000))
        yield Example(random_image(rng, (2, 5, 37, 3), "uint8"), 9, mask=random_mask(rng, (5, 37)))
        yield ExtraExample(random_image(rng, (5, 37, 5), "uint16"), 9, mask=random_mask(rng, (5, 37)))


class EqualizeHistogram(Declaration):
    """Spreads an image's grey levels so that each is about as common as any other. The darkest becomes 0.

    src: uint8, with one channel.

    >>> equalize_histogram(np.uint8([[50, 51, 52, 90]]))
    array([[  0,  85, 170, 255]], dtype=uint8)
    """

    name = "equalize_histogram"
    strided = True

    def __init__(self, src: Spec) -> None:
        self.source = ImageShape.of_gray("src", src)
        self.output = src
        self.histogram = Histogram(src)

    def reference(self, src: np.ndarray) -> np.ndarray:
        out = src.reshape(self.source[1:]).copy()
        for image, counts in zip(out, self.histogram.reference(src).reshape(-1, 256)):
            totals = counts.cumsum() - counts[image.min()]
            if totals[-1]:
                scale = np.float32(255) / np.float32(totals[-1])
                image[...] = np.rint(totals.astype(np.float32) * scale).clip(0, 255)[image]
        return out.reshape(src.shape)

    def _lower_histogram(self, build: Builder, src: Operand) -> Operand:
        counts = build.temporary(self.histogram.output)
        lower_into(build, self.histogram, [counts], [src])
        return counts

    def on_cpu(self, build: CpuBuilder, out: Operand, src: Operand) -> None:
        counts = self._lower_histogram(build, src)
        lanes = build.variant.lanes
        kernel = build.kernel("equalize", cpu.equalize_kernel(lanes), (1, 4 * lanes))
        rows = self.source.batch * self.source.height
        ns_per_row = self.source.width * _EQUALIZE_NS_PER_PIXEL
        table = build.scratch(256, "uint8")
        build.run(kernel, rows, ns_per_row, kernel_image(build, src), kernel_image(build, out), counts, table)

    def on_opencl(self, build: OpenCLBuilder, out: Operand, src: Operand) -> None:
        counts = self._lower_histogram(build, src)
        batch = self.source.batch
        defines = pixel_defines("uint8")
        tables = build.temporary(Spec((batch, 256), "uint8"))
        kernel = build.kernel(_OPENCL_FILE, "equalize_table", defines)
        build.launch(kernel, (256, 1, batch), _TABLE_ENTRY_OPERATIONS, counts, src.size // batch, tables)

        dst = kernel_image(build, out)
        kernel = build.kernel(_OPENCL_FILE, "equalize", defines)
        build.launch(kernel, pixel_grid(dst), _LOOKUP_OPERATIONS, kernel_image(build, src), dst, tables)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        for spread, shape in zip((256, 9, 40, 200, 1, 100), image_shapes(1)):
            yield Example((255 - rng.integers(0, spread, shape)).astype(np.uint8))


histogram = Operator(Histogram)
equalize_histogram = Operator(EqualizeHistogram)
