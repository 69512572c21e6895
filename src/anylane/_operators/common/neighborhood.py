"""The neighbourhood of source pixels that a stencil operator reads, in NumPy, on the CPU and on OpenCL."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..._base import symbolic
from ..._core import checks
from ..._core.declaration import Border, Declaration
from ..._core.row_tiling import RowTiler, stencil_row_tiler
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.common.image import Image
from ...cpu_variants.common.line_buffer import LineSource
from .image import BorderMode, BorderValue, ImageShape, Padding, as_nhwc, image_argument, pixel_defines

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.opencl.builder import Kernel, OpenCLBuilder

MAX_SEPARABLE_SIZE = 1023  # The most taps on each axis of a separable filter.
MAX_MASK_SIZE = 255  # The most on each axis of any other filter.

_STRIP_BYTES = 24 << 10  # All the lines of a strip fit in this, so that they stay in L1.
_WIDE_STRIP_FACTOR = 4
_MIN_STRIP_ELEMENTS = 512
_ALIGNMENT = 64  # Strips are a multiple of this many pixels, and lines of this many elements.
_NS_PER_WORK_ITEM = 20  # The overhead, however narrow the strip.


def is_mask_shape(shape: tuple[int, ...]) -> bool:
    return len(shape) == 2 and 0 < min(shape) <= max(shape) <= MAX_MASK_SIZE


def check_anchor(anchor: Sequence[int] | None, size: tuple[int, ...]) -> Border:
    """Returns the halo of a window whose `(x, y)` lies on the pixel.

    By default that is its centre. An even size then extends further up and left, as in OpenCV.
    """
    height, width = size
    if anchor is None:
        return Border(height // 2, (height - 1) // 2, width // 2, (width - 1) // 2)
    x, y = symbolic.pin(checks.integers("anchor", anchor, 0, MAX_SEPARABLE_SIZE, 2))
    if x >= width or y >= height:
        raise checks.BadArgument("anchor", f"an (x, y) below ({width}, {height})", str((x, y)))
    return Border(y, height - 1 - y, x, width - 1 - x)


class Region(NamedTuple):
    """A source image, and the output rows and columns to compute from it."""

    image: Image
    rows: range
    columns: range


class NeighborhoodArguments(NamedTuple):
    """The arguments that `NEIGHBORHOOD` declares in kernels/common/neighborhood.cl."""

    src: Image
    rows: Operand
    columns: Operand
    border_value: Operand


class Neighborhood(NamedTuple):
    """The window of source pixels that an output reads. It surrounds `step` times the output's position."""

    halo: Border
    padding: Padding
    step: int = 1

    @classmethod
    def centered(cls, size: tuple[int, ...], padding: Padding, step: int = 1) -> Neighborhood:
        """Returns a window centred on the pixel."""
        return cls(check_anchor(None, size), padding, step)

    @property
    def size(self) -> tuple[int, int]:
        return self.halo.top + 1 + self.halo.bottom, self.halo.left + 1 + self.halo.right

    def with_previous_row(self) -> Neighborhood:
        """Adds a row at the top, which a kernel with running sums subtracts as it leaves the window."""
        return self._replace(halo=self.halo._replace(top=self.halo.top + 1))

    def _extent(self, outputs: range, axis: int) -> tuple[int, int]:
        """Returns the start and the end of the source positions that `outputs` read. They may be outside the image."""
        before, after = self.halo[2 * axis : 2 * axis + 2]
        return outputs.start * self.step - before, (outputs.stop - 1) * self.step + after + 1

    def pad(self, images: np.ndarray) -> np.ndarray:
        """Returns `(N, H, W, C)` images with their border filled in."""
        height, width = images.shape[1:3]
        y = self.padding.fold(np.arange(*self._extent(range(math.ceil(height / self.step)), 0)), height)[:, None]
        x = self.padding.fold(np.arange(*self._extent(range(math.ceil(width / self.step)), 1)), width)
        is_constant = np.minimum(y, x)[..., None] < 0
        return np.where(is_constant, self.padding.pixel, images[:, y, x])

    def _strip_width(self, region: Region, elements: int) -> int:
        """Returns the width of equal strips whose lines have about this many elements."""
        width = symbolic.length(region.columns)
        min_width = 4 * self.size[1]  # Narrower strips would mostly reload each other's halo.
        strips = math.ceil(width / symbolic.maximum(elements // (region.image.channels * self.step), min_width))
        return symbolic.minimum(math.ceil(width / (strips * _ALIGNMENT)) * _ALIGNMENT, width)

    def line_source(
        self, build: CpuBuilder, region: Region, dtype: str, extra_lines: int = 1, wide: bool = False
    ) -> LineSource:
        """Plans the strips, and allocates a line buffer of `dtype`.

        `extra_lines` is roughly how many other lines the kernel keeps in cache. It is negative if the kernel touches
        only some of the buffer for each row. `wide` suits a kernel that gains more from long runs of memory than
        from L1.
        """
        src, rows, columns = region
        window_height, window_width = self.size
        budget = _STRIP_BYTES * _WIDE_STRIP_FACTOR if wide else _STRIP_BYTES
        line_elements = budget // np.dtype(dtype).itemsize // (window_height + extra_lines)
        strip_width = self._strip_width(region, symbolic.maximum(line_elements, _MIN_STRIP_ELEMENTS))
        line_pixels = (strip_width - 1) * self.step + window_width
        overrun = 32 * build.variant.lanes  # The widest vector has eight registers of bytes.
        # An odd multiple keeps the lines out of each other's cache sets.
        pitch = _ALIGNMENT * (math.ceil((line_pixels * src.channels + overrun) / _ALIGNMENT) | 1)

        return LineSource(
            border_mode=self.padding.code,
            constant=self.padding.row_table(build, line_pixels),
            top=self._extent(rows, 0)[0],
            left=self._extent(columns, 1)[0],
            window_height=window_height,
            window_width=window_width,
            step=self.step,
            height=symbolic.length(rows),
            width=symbolic.length(columns),
            strip_width=strip_width,
            pitch=pitch,
            cleared_bytes=overrun if np.dtype(dtype).kind == "f" else 0,
            lines=build.scratch(window_height * pitch, dtype),
            border_columns=build.scratch(line_pixels, "int32"),
        )

    def opencl_arguments(self, build: OpenCLBuilder, region: Region) -> NeighborhoodArguments:
        src = region.image
        rows, columns = self._extent(region.rows, 0), self._extent(region.columns, 1)
        # One table holds both lists, since each table is uploaded for each new shape.
        indices = build.table(_source_indices(self.padding, rows, src.height, columns, src.width), "int32")
        row_count, column_count = rows[1] - rows[0], columns[1] - columns[0]
        return NeighborhoodArguments(
            src=src,
            rows=indices.reshaped([row_count]),
            columns=indices.reshaped([column_count])._replace(offset=row_count),
            border_value=build.table(self.padding.pixel),
        )


@symbolic.per_call
def _source_indices(
    padding: Padding, rows: tuple[int, int], height: int, columns: tuple[int, int], width: int
) -> np.ndarray:
    """Returns the source's row, or -1 for the constant, for each row of an extent, and then likewise for columns."""
    return np.concatenate([padding.fold(np.arange(*rows), height), padding.fold(np.arange(*columns), width)])


def run_line_buffer_kernel(
    build: CpuBuilder,
    name: str,
    function: Callable[..., None],
    ns_per_element: float,
    src: Image,
    line_source: LineSource,
    params: tuple[Any, ...],
) -> None:
    """Adds a kernel that `line_buffer_kernel` made. `params` is the record that its row function takes."""
    strips = math.ceil(line_source.width / line_source.strip_width)
    work_items = src.data.shape[0] * strips * line_source.height
    ns_per_item = _NS_PER_WORK_ITEM + line_source.strip_width * src.channels * ns_per_element
    kernel = build.kernel(name, function, (1, line_source.strip_width))
    build.run(kernel, work_items, ns_per_item, src, line_source, params)


class StencilOperator(Declaration):
    """An operator that computes each output pixel from a window of the source.

    A subclass calls `set_neighborhood` in `__init__`.
    """

    strided = True

    def set_neighborhood(
        self,
        src: Spec,
        source: ImageShape,
        size: tuple[int, ...],
        border: BorderMode,
        border_value: BorderValue,
        anchor: Sequence[int] | None = None,
    ) -> None:
        self.source = source
        self.dtype = src.dtype.name
        padding = Padding.of(border, border_value, src.dtype, source.channels)
        self.neighborhood = Neighborhood(check_anchor(anchor, size), padding)
        self.output = src
        self.border = self.neighborhood.halo
        self.whole_axes = source.channel_axes

    def row_tiler(self, arrays: Sequence[Spec | None]) -> RowTiler | None:
        wraps = self.neighborhood.padding.mode == "wrap"
        if self.whole_axes is None or wraps or self.neighborhood.step != 1:
            return None
        return stencil_row_tiler(self, arrays)

    def padded(self, src: np.ndarray) -> np.ndarray:
        """Returns the source as `(N, H, W, C)` with its border filled in."""
        return self.neighborhood.pad(src.reshape(self.source[1:]))

    def tap(self, padded: np.ndarray, row: int, column: int) -> np.ndarray:
        """Returns the pixel at `(row, column)` of every output's window."""
        return padded[:, row : row + self.source.height, column : column + self.source.width]

    def source_region(self, build: Builder, src: Operand) -> Region:
        """Returns the source with the part of the output that the builder's window asks for."""
        images, rows, columns = self.source.window(build.window)
        return Region(image_argument(as_nhwc(build, src, images)), rows, columns)

    def opencl_kernel(self, build: OpenCLBuilder, file: str, name: str, defines: Mapping[str, str | int]) -> Kernel:
        defines = pixel_defines(self.dtype, self.source.channels) | dict(defines)
        return build.kernel(file, name, defines)
