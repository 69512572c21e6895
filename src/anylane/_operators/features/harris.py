"""`harris_response` and `harris_corners`."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..._base import symbolic
from ..._core import checks
from ..._core.declaration import Example, ExtraExample
from ..._core.lowering import lower_into
from ..._core.operator import Operator
from ..._runtimes.base import Builder
from ..._runtimes.opencl.addressing import fits_int32
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.common.image import Image
from ...cpu_variants.features.harris import HarrisParams, MirroredAxis, harris_kernel
from ...cpu_variants.features.select_corners import SpacingGrid, select_corners_kernel
from ..common.composite import Term, lower_term
from ..common.example_data import border_options, image_shapes, random_scene
from ..common.image import (
    BorderMode,
    BorderValue,
    ImageShape,
    as_nhwc,
    element_grid,
    image_argument,
    kernel_image,
    pixel_defines,
    pixel_grid,
)
from ..common.launches import group_for
from ..common.neighborhood import Region, StencilOperator, run_line_buffer_kernel
from ..elementwise.select import fill_with
from ..filters.rank import SuppressNonMaxima
from ..geometry.pad import Pad
from ..gradients.derivatives import Sobel, check_aperture_size
from ..regions.runs import check_mask
from ..statistics.min_max import MinMax
from .keypoints import Detector, launch_sort, mask_image

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder


_RESPONSE_NS_PER_BLOCK_ROW = 0.3
_RESPONSE_OPERATIONS_PER_TAP = 12
_ROWS_PER_WORK_ITEM, _ROW_ALIGNMENT = 4, 16  # on OpenCL
_SELECT_NS_PER_PEAK = 2
_FIND_PEAKS_OPERATIONS = 30
_MIN_CELL_SIZE = 8


class _Grid(NamedTuple):
    """The cells in which selected peaks are kept, so that a new peak is compared only with those nearby."""

    min_distance_squared: int
    cell_size: int
    columns: int
    rows: int


class _Peaks(NamedTuple):
    """The arguments that `PEAKS` declares in kernels/features/select_corners.cl."""

    peaks: Operand
    counts: Operand
    max_peaks: int


class HarrisResponse(StencilOperator):
    """Returns Harris's corner response at each pixel, in float32: `det(M) - k * trace(M)²`, scaled as in OpenCV.

    src: uint8, with one channel.
    block: the size of the square over which `M` sums products of derivatives; up to 31.
    size: the size of Sobel's kernels; 3, 5 or 7.
    border, border_value: as for `remap`.

    >>> image = np.zeros((7, 7), np.uint8)
    >>> image[3:, 3:] = 255
    >>> min_max(harris_response(image))[3]
    array([3, 3], dtype=int32)
    """

    name = "harris_response"
    is_eigenvalue = False  # whether the response is instead the smaller eigenvalue of `M`

    def __init__(
        self,
        src: Spec,
        block: int = 3,
        *,
        size: int = 3,
        k: float = 0.04,
        border: BorderMode = "reflect101",
        border_value: BorderValue = 0,
    ) -> None:
        source = ImageShape.of_gray("src", src)
        self.block = symbolic.pin(checks.integer("block", block, 1, 31))
        self.size = check_aperture_size(size)
        window = self.block + self.size - 1
        self.set_neighborhood(src, source, (window, window), border, border_value)
        self.border_mode = border
        self.k = checks.finite_number("k", k, 0, 1)
        self.scale = (255 * self.block * 2 ** (self.size - 1)) ** -2
        self.sobel = Sobel(src, self.size, border=border, border_value=border_value)
        self.output = Spec(src.shape, "float32")

    def _mirrored_axes(self, top: int, left: int, height: int, width: int) -> tuple[MirroredAxis, MirroredAxis]:
        """Describes an image's rows and columns, for the outputs from `(left, top)` on."""
        mode = self.neighborhood.padding.mode

        def axis(start: int, size: int) -> MirroredAxis:
            period = {"reflect": 2 * size, "reflect101": 2 * size - 2}.get(mode, 0) if self.is_eigenvalue else 0
            return MirroredAxis(start - self.block // 2, size, period)

        return axis(top, height), axis(left, width)

    def _region_axes(self, region: Region) -> tuple[MirroredAxis, MirroredAxis]:
        return self._mirrored_axes(region.rows.start, region.columns.start, region.image.height, region.image.width)

    def reference(self, src: np.ndarray) -> np.ndarray:
        def signs(axis: MirroredAxis) -> np.ndarray:
            positions = axis.first + np.arange(axis.size + self.block - 1)
            return np.where(positions % max(axis.period, 1) >= axis.size, np.float32(-1), np.float32(1))

        def block_sums(products: np.ndarray) -> np.ndarray:
            row_sums = np.asarray(sum(products[:, :, x : x + self.source.width] for x in range(self.block)))
            sums = np.asarray(sum(row_sums[:, y : y + self.source.height] for y in range(self.block)))
            return sums * np.float32(self.scale)

        padded = self.padded(src)
        radius = self.size // 2
        derivatives = Sobel(Spec(padded.shape, "uint8"), self.size).reference(padded)
        dx, dy = (each[:, radius:-radius, radius:-radius].astype(np.float32) for each in derivatives)
        row_signs, column_signs = map(signs, self._mirrored_axes(0, 0, *self.source[2:4]))
        a, b, c = map(block_sums, (dx * dx, dx * dy * np.outer(row_signs, column_signs)[..., None], dy * dy))
        if self.is_eigenvalue:
            half_difference = (a - c) / 2
            return np.reshape((a + c) / 2 - np.sqrt(half_difference * half_difference + b * b), src.shape)
        return np.reshape(a * c - b * b - (a + c) * (a + c) * np.float32(self.k), src.shape)

    def on_cpu(self, build: CpuBuilder, out: Operand, src: Operand) -> None:
        region = self.source_region(build, src)
        # Each row of the block keeps three float32 lines, which take as much cache as six of int16.
        line_source = self.neighborhood.line_source(build, region, "int16", extra_lines=6 * self.block)
        params = HarrisParams(
            kernel_image(build, out),
            self.block,
            self.scale,
            self.k,
            int(self.is_eigenvalue),
            *self._region_axes(region),
            temp=build.scratch(2 * line_source.pitch, "int16"),
            products=build.scratch(3 * (self.block + 1) * line_source.pitch, "float32"),
        )
        function = harris_kernel(build.variant.lanes, self.sobel.weights)
        ns_per_pixel = _RESPONSE_NS_PER_BLOCK_ROW * self.block
        run_line_buffer_kernel(build, f"harris_{self.size}", function, ns_per_pixel, region.image, line_source, params)

    def on_opencl(self, build: OpenCLBuilder, out: Operand, src: Operand) -> None:
        dst = kernel_image(build, out)
        image, rows, columns = region = self.source_region(build, src)
        # The derivatives extend half a block beyond the outputs, so they are taken of a padded copy. Its rows are
        # rounded up to suit the vectorised filter.
        top, bottom, left, right = self.neighborhood.halo
        padding = self.neighborhood.padding
        widths = top, bottom, left, right + _ROW_ALIGNMENT
        pad = Pad(image.data.spec, widths, border=self.border_mode, border_value=padding.pixel)
        width = -(-(dst.width + left + right) // _ROW_ALIGNMENT) * _ROW_ALIGNMENT
        padded = build.temporary(Spec((dst.data.shape[0], dst.height + top + bottom, width, 1), "uint8"))
        corner = 0, rows.start, columns.start, 0
        window = [symbolic.span(start, start + size) for start, size in zip(corner, padded.shape)]
        lower_into(build, pad, [padded], [image.data], window)
        sobel = Sobel(padded.spec, self.size, border="replicate")
        derivatives = [build.temporary(spec) for spec in sobel.outputs]
        lower_into(build, sobel, derivatives, [padded])
        margin = self.size // 2 * (width + 1)
        dx, dy = (image_argument(each._replace(offset=each.offset + margin)) for each in derivatives)

        defines = pixel_defines(dx.data.dtype) | {"BLOCK": self.block, "ROWS": _ROWS_PER_WORK_ITEM}
        kernel = build.kernel("features/harris.cl", "harris", defines | {"SMALL": fits_int32(padded, dst.data)})
        operations = _RESPONSE_OPERATIONS_PER_TAP * self.block * (self.block + _ROWS_PER_WORK_ITEM)
        options = self.scale, self.k, int(self.is_eigenvalue)
        build.launch(
            kernel,
            element_grid(dst, _ROWS_PER_WORK_ITEM),
            operations,
            dst,
            dx,
            dy,
            *options,
            *self._region_axes(region),
        )

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        for block, shape, border in zip((3, 2, 5, 1, 3, 8), image_shapes(1), border_options()):
            yield Example(random_scene(rng, shape), block, **border)
        yield Example(random_scene(rng, (4, 600)), k=0.1)
        yield from (ExtraExample(random_scene(rng, (12, 40)), size=size) for size in (5, 7))


class HarrisCorners(Detector):
    """Returns the peaks of `harris_response` as `(points, scores, count)`, strongest first, with ties in raster order.

    src: uint8, with one channel. Pixels in its outermost rows and columns are never corners.
    max_corners: by default all are returned. With a limit the lists have that length, and hold the strongest.
    quality, threshold: a corner's response exceeds `quality` times the image's maximum, and also `threshold`.
    min_distance: a peak is skipped if it is nearer than this to a stronger one that was kept.
    block, size, k: as for `harris_response`.
    mask: uint8 or bool. Only pixels that are set in it may be corners, or count for the image's maximum.

    >>> image = np.zeros((7, 9), np.uint8)
    >>> image[3:, 4:] = 255
    >>> points, scores, count = harris_corners(image)
    >>> points
    array([[4., 3.]], dtype=float32)
    """

    name = "harris_corners"
    limit_name, default_capacity = "max_corners", 1000

    def __init__(
        self,
        src: Spec,
        max_corners: int | None = None,
        *,
        quality: float = 0.01,
        threshold: float = 0.0,
        min_distance: float = 1.0,
        block: int = 3,
        size: int = 3,
        k: float = 0.04,
        mask: Spec | None = None,
    ) -> None:
        self.set_source(src)
        check_mask(mask, self.source)
        self.response = HarrisResponse(src, block, size=size, k=k)
        self.set_selection(max_corners, quality, threshold, min_distance)

    def set_selection(self, max_corners: int | None, quality: float, threshold: float, min_distance: float) -> None:
        """Checks the options that choose among the peaks, and sets `output`."""
        self.quality = checks.finite_number("quality", quality, 0, 1)
        self.threshold = checks.finite_number("threshold", threshold, 0)
        distance = checks.finite_number("min_distance", min_distance, 0, 2**24)
        height, width = self.source.height, self.source.width
        cell = symbolic.maximum(math.ceil(distance), _MIN_CELL_SIZE)
        self.grid = _Grid(math.ceil(distance * distance), cell, math.ceil(width / cell), math.ceil(height / cell))
        # No two peaks are neighbours.
        max_peaks = math.prod(symbolic.maximum((size - 1) // 2, 0) for size in (height, width))
        self.set_limit(max_corners, max_peaks)

    def _reference_corners(self, response: np.ndarray, allowed: np.ndarray) -> tuple[np.ndarray, ...]:
        peaks = SuppressNonMaxima(Spec(response.shape, "float32")).reference(response)[1:-1, 1:-1]
        height, width = peaks.shape
        lowest = max((response * allowed).max() * np.float32(self.quality), np.float32(self.threshold))
        ys, xs = np.nonzero((peaks > lowest) & allowed[1:-1, 1:-1])
        radius = math.isqrt(self.grid.min_distance_squared)
        crowded = np.zeros(peaks.shape, bool)
        kept: list[int] = []
        for index in np.argsort(-peaks[ys, xs], kind="stable"):
            if len(kept) == self.capacity:
                break
            y, x = ys[index], xs[index]
            if not crowded[y, x]:
                kept.append(index)
                near_rows = slice(max(y - radius, 0), min(y + radius + 1, height))
                near_columns = slice(max(x - radius, 0), min(x + radius + 1, width))
                rows, columns = np.ogrid[near_rows, near_columns]
                is_too_close = (rows - y) ** 2 + (columns - x) ** 2 < self.grid.min_distance_squared
                crowded[near_rows, near_columns] |= is_too_close
        return xs[kept] + 1, ys[kept] + 1, peaks[ys[kept], xs[kept]]

    def reference(self, src: np.ndarray, mask: np.ndarray | None) -> tuple[np.ndarray, ...]:
        if not self.max_entries:
            return self.pack_results(())
        responses = self.response.reference(src).reshape(self.source[1:4])
        allowed = np.ones(responses.shape, bool) if mask is None else mask.reshape(responses.shape) != 0
        return self.pack_results(map(self._reference_corners, responses, allowed))

    def _lower_response(self, build: Builder, src: Operand, mask: Operand | None) -> tuple[Image, Operand]:
        """Adds the kernels for the response and for each image's maximum of it, and returns both."""
        response = build.temporary(self.response.output)
        lower_into(build, self.response, [response], [src])
        counted = as_nhwc(build, response)
        if mask:
            counted = lower_term(build, Term(counted).where(Term(as_nhwc(build, mask)).differs(0), 0))
        min_max = MinMax(counted.spec)
        extrema = [build.temporary(spec) for spec in min_max.outputs]
        lower_into(build, min_max, extrema, [counted])
        return kernel_image(build, response), extrema[1]

    def on_cpu(self, build: CpuBuilder, outs: tuple[Operand, ...], src: Operand, mask: Operand | None) -> None:
        if not self.max_entries:
            return self.fill_empty(build, outs)
        lanes = build.variant.lanes
        response, maxima = self._lower_response(build, src, mask)
        lists = self.allocate_lists(build, 1, self.max_entries)
        heads = build.scratch(self.grid.rows * self.grid.columns, "int32")
        previous = build.scratch(self.capacity, "int32")
        grid = SpacingGrid(*self.grid, heads, previous)
        heap = build.scratch(self.max_entries, "int64")
        kernel = build.kernel("strongest_peaks", select_corners_kernel(lanes), (1, 2 * lanes))
        ns_per_image = _SELECT_NS_PER_PEAK * self.max_entries
        candidates = response, mask_image(build, mask), maxima, self.quality, self.threshold
        build.run(kernel, self.source.batch, ns_per_image, *candidates, heap, grid, lists)
        self.join_lists(build, lists, outs)

    def on_opencl(self, build: OpenCLBuilder, outs: tuple[Operand, ...], src: Operand, mask: Operand | None) -> None:
        if not self.max_entries:
            return self.fill_empty(build, outs)
        batch = self.source.batch
        response, maxima = self._lower_response(build, src, mask)
        peak_counts = build.temporary(Spec((batch, 1), "int32"))
        heads = build.temporary(Spec((batch, self.grid.rows * self.grid.columns), "int32"))
        previous = build.temporary(Spec((batch, self.capacity), "int32"))
        fill_with(build, peak_counts, 0)
        fill_with(build, heads, -1)
        peaks = _Peaks(build.temporary(Spec((batch, self.max_entries), "int64")), peak_counts, self.max_entries)
        find, choose = (
            build.kernel("features/select_corners.cl", name, pixel_defines("int16"))
            for name in ("find_peaks", "choose_peaks")
        )
        candidates = response, mask_image(build, mask), maxima, self.quality, self.threshold
        build.launch(find, pixel_grid(response), _FIND_PEAKS_OPERATIONS, *candidates, peaks)
        launch_sort(build, batch, *peaks)
        group = group_for(build, choose, src.size)
        arguments = peaks, response.width, self.grid, heads, previous, *outs, self.capacity
        build.launch(choose, (group, 1, batch), self.max_entries, *arguments, group=(group, 1))
        self.launch_padding(build, outs)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        yield from (Example(random_scene(rng, shape), 12) for _, shape in zip(range(4), image_shapes(1)))
        yield Example(random_scene(rng, (2, 25, 40, 1)), 50, min_distance=9.5, quality=0)
        yield Example(random_scene(rng, (30, 35)), 400, min_distance=3, threshold=1e-9, quality=0, block=2)
        yield Example(np.tile(random_scene(rng, (8, 8)), (3, 5)), 7)


harris_response = Operator(HarrisResponse)
harris_corners = Operator(HarrisCorners)
