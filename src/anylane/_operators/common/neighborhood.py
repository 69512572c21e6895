"""What local operators share: the pixels around each one, in NumPy, on the CPU and on OpenCL."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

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

MAX_SEPARABLE_SIZE = 1023  # taps on each axis of a separable filter
MAX_MASK_SIZE = 255  # and of any other

_STRIP_BYTES = 24 << 10  # for all the lines of a strip, so that they stay in L1
_MIN_STRIP_ELEMENTS = 512  # elements


def is_mask_shape(shape: tuple[int, ...]) -> bool:
    return len(shape) == 2 and 0 < min(shape) <= max(shape) <= MAX_MASK_SIZE


class Region(NamedTuple):
    """A source, and the rows and columns of the output that are wanted from it."""

    image: Image
    rows: range
    columns: range


class Neighborhood(NamedTuple):
    """The source pixels around `step` times an output's position."""

    halo: Border
    padding: Padding
    step: int = 1

    @classmethod
    def centered(cls, size: tuple[int, ...], padding: Padding, step: int = 1) -> Neighborhood:
        """An even side reaches further before than after, as in OpenCV."""
        height, width = size
        return cls(Border(height // 2, (height - 1) // 2, width // 2, (width - 1) // 2), padding, step)

    @property
    def size(self) -> tuple[int, int]:
        return self.halo.top + 1 + self.halo.bottom, self.halo.left + 1 + self.halo.right

    def with_previous_row(self) -> Neighborhood:
        """For a kernel that keeps running totals: with the row that has just left, at the top."""
        return self._replace(halo=self.halo._replace(top=self.halo.top + 1))

    def _indices(self, outputs: range, axis: int, side: int, spare: int = 0) -> np.ndarray:
        before, after = self.halo[2 * axis : 2 * axis + 2]
        positions = np.arange(outputs.start * self.step - before, (outputs.stop - 1) * self.step + after + 1 + spare)
        return self.padding.fold(positions, side)

    def pad(self, images: np.ndarray) -> np.ndarray:
        """`(N, H, W, C)`, with the border written out."""
        y, x = (self._indices(range(-(-side // self.step)), axis, side) for axis, side in enumerate(images.shape[1:3]))
        return np.where(np.minimum(y[:, None], x)[..., None] < 0, self.padding.pixel, images[:, y[:, None], x])

    def line_source(
        self, build: CpuBuilder, region: Region, dtype: str, more_lines: int = 1, wide: bool = False
    ) -> LineSource:
        """For lines of `dtype`. The kernel uses about `more_lines` besides them, or fewer if that is negative.

        Strips are `wide` for a kernel that gains more from long runs of memory than from L1.
        """
        (src, rows, columns), (depth, breadth), itemsize = region, self.size, np.dtype(dtype).itemsize
        elements = max(_STRIP_BYTES * (4 if wide else 1) // itemsize // (depth + more_lines), _MIN_STRIP_ELEMENTS)
        strips = math.ceil(len(columns) / max(elements // (src.channels * self.step), 4 * breadth))
        strip = min(math.ceil(len(columns) / strips / 64) * 64, len(columns))
        span = (strip - 1) * self.step + breadth
        pitch = 64 * (math.ceil((span * src.channels + 32 * build.variant.lanes) / 64) | 1)
        left, right = columns.start * self.step - self.halo.left, (columns.stop - 1) * self.step + self.halo.right
        outside = np.r_[min(left, 0) : 0, src.width : max(right, src.width) + 1]
        return LineSource(
            build.table(self._indices(rows, 0, src.height, 1), "int32"),
            build.table(self.padding.fold(outside, src.width), "int32"),
            max(-left, 0),
            build.table(np.tile(self.padding.pixel, span if self.padding.mode == "constant" else 1)),
            *(left, depth, breadth, self.step, len(rows), len(columns), strip, pitch),
            build.scratch(depth * pitch, dtype),
        )

    def opencl_arguments(self, build: OpenCLBuilder, region: Region) -> tuple[Any, ...]:
        """The arguments for `NEIGHBORHOOD` in kernels/common/neighborhood.cl."""
        indices = (
            self._indices(region.rows, 0, region.image.height),
            self._indices(region.columns, 1, region.image.width),
        )
        return region.image, *(build.table(each, "int32") for each in indices), build.table(self.padding.pixel)


def run_line_buffer_kernel(
    build: CpuBuilder,
    name: str,
    function: Callable[..., None],
    cost: float,
    src: Image,
    line_source: LineSource,
    params: tuple[Any, ...],
) -> None:
    """Adds a kernel that was made by `sliding`. `cost` is nanoseconds for an element."""
    items = src.data.shape[0] * math.ceil(line_source.width / line_source.strip_width) * line_source.height
    kernel = build.kernel(name, function, (1, line_source.strip_width))
    build.run(kernel, items, 20 + line_source.strip_width * src.channels * cost, src, line_source, params)


class StencilOperator(Declaration):
    """An operator whose result has the size of its source. A subclass calls `surround`."""

    strided = True

    def set_neighborhood(
        self, src: Spec, source: ImageShape, size: tuple[int, ...], border: BorderMode, value: BorderValue
    ) -> None:
        self.source, self.dtype = source, src.dtype.name
        self.neighborhood = Neighborhood.centered(size, Padding.of(border, value, src.dtype, source.channels))
        self.output, self.border, self.whole_axes = src, self.neighborhood.halo, source.channel_axes

    def row_tiler(self, arrays: Sequence[Spec | None]) -> RowTiler | None:
        is_local = (
            self.whole_axes is not None and self.neighborhood.padding.mode != "wrap" and self.neighborhood.step == 1
        )
        return stencil_row_tiler(self, arrays) if is_local else None

    def padded(self, src: np.ndarray) -> np.ndarray:
        return self.neighborhood.pad(src.reshape(self.source[1:]))

    def tap(self, padded: np.ndarray, row: int, column: int) -> np.ndarray:
        """One tap of every pixel."""
        return padded[:, row : row + self.source.height, column : column + self.source.width]

    def source_region(self, build: Builder, src: Operand) -> Region:
        images, rows, columns = self.source.window(build.window)
        return Region(image_argument(as_nhwc(build, src, images)), rows, columns)

    def opencl_kernel(self, build: OpenCLBuilder, file: str, name: str, defines: Mapping[str, str | int]) -> Kernel:
        defines = pixel_defines(self.dtype, self.source.channels) | dict(defines)
        return build.kernel(file, name, defines)
