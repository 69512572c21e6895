"""`harris_response` and `harris_corners`."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._core import checks
from ..._core.declaration import Example, ExtraExample
from ..._core.lowering import lower_into
from ..._core.operator import Operator
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.features.harris import HarrisParams, harris_kernel
from ...cpu_variants.features.select_corners import SpacingGrid, select_corners_kernel
from ..common.example_data import border_options, image_shapes, random_scene
from ..common.image import BorderMode, BorderValue, ImageShape, kernel_image, pixel_defines, pixel_grid
from ..common.neighborhood import StencilOperator, run_line_buffer_kernel
from ..elementwise.select import fill_with
from ..filters.rank import SuppressNonMaxima
from ..gradients.derivatives import Sobel, check_aperture_size
from ..statistics.min_max import MinMax
from .keypoints import Detector

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder


class HarrisResponse(StencilOperator):
    """Harris's measure of a corner at each pixel, in float32: `det(M) - k * trace(M)²`, scaled as in OpenCV.

    src: uint8, with one channel.
    block: the side of the square over which `M` sums products of derivatives; up to 31.
    size: of Sobel's kernels; 3, 5 or 7.
    border, border_value: as for `remap`.

    >>> image = np.zeros((7, 7), np.uint8)
    >>> image[3:, 3:] = 255
    >>> min_max(harris_response(image))[3]
    array([3, 3], dtype=int32)
    """

    name = "harris_response"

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
        source, self.block, size = (
            ImageShape.of_gray("src", src),
            checks.integer("block", block, 1, 31),
            check_aperture_size(size),
        )
        self.set_neighborhood(src, source, (self.block + size - 1,) * 2, border, border_value)
        self.k, self.scale = checks.finite_number("k", k, 0, 1), (255 * self.block << size - 1) ** -2
        self.output, self.sobel = Spec(src.shape, "float32"), Sobel(src, size, border=border, border_value=border_value)

    def reference(self, src: np.ndarray) -> np.ndarray:
        padded, size, (height, width) = self.padded(src), self.sobel.neighborhood.size[0], self.source[2:4]
        inner = np.s_[:, size // 2 : -(size // 2), size // 2 : -(size // 2)]
        dx, dy = (each[inner].astype(np.float32) for each in Sobel(Spec(padded.shape, "uint8"), size).reference(padded))
        across = (sum(each[:, :, k : k + width] for k in range(self.block)) for each in (dx * dx, dx * dy, dy * dy))
        a, b, c = (
            sum(np.asarray(each)[:, r : r + height] for r in range(self.block)) * np.float32(self.scale)
            for each in across
        )
        return np.reshape(a * c - b * b - (a + c) * (a + c) * np.float32(self.k), src.shape)

    def on_cpu(self, build: CpuBuilder, out: Operand, src: Operand) -> None:
        region = self.source_region(build, src)
        line_source = self.neighborhood.line_source(build, region, "int16", 6 * self.block)
        lines, products = (
            build.scratch(2 * line_source.pitch, "int16"),
            build.scratch(3 * (self.block + 1) * line_source.pitch, "float32"),
        )
        params = HarrisParams(kernel_image(build, out), self.block, self.scale, self.k, lines, products)
        function = harris_kernel(build.variant.lanes, self.sobel.weights)
        run_line_buffer_kernel(
            build,
            f"harris_{self.sobel.neighborhood.size[0]}",
            function,
            0.3 * self.block,
            region.image,
            line_source,
            params,
        )

    def on_opencl(self, build: OpenCLBuilder, out: Operand, src: Operand) -> None:
        dst, region, dtype = kernel_image(build, out), self.source_region(build, src), self.sobel.output[0].dtype
        rows, columns = (
            range(each.start - self.block // 2, each.stop + (self.block - 1) // 2)
            for each in region[1:]
            if isinstance(each, range)
        )
        spec = Spec((dst.data.shape[0], len(rows), len(columns), 1), dtype)
        derivatives = [kernel_image(build, build.temporary(spec)) for _ in "xy"]
        for each, to in zip(self.sobel.filters(), derivatives):
            each.on_opencl(build, to, region._replace(rows=rows, columns=columns))
        kernel = build.kernel("features/harris.cl", "harris", pixel_defines(dtype))
        build.launch(kernel, pixel_grid(dst), 12 * self.block**2, dst, *derivatives, self.block, self.scale, self.k)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        for block, shape, border in zip((3, 2, 5, 1, 3, 8), image_shapes(1), border_options()):
            yield Example(random_scene(rng, shape), block, **border)
        yield Example(random_scene(rng, (4, 600)), k=0.1)
        yield from (ExtraExample(random_scene(rng, (12, 40)), size=size) for size in (5, 7))


class HarrisCorners(Detector):
    """The strongest peaks of `harris_response` as `(points, scores, count)`, strongest first, and ties in raster order.

    src: uint8, with one channel. Pixels on its very edge are never corners.
    max_corners: by default all are returned. With a limit the lists have that length, and hold the strongest.
    quality, threshold: a corner's response exceeds `quality` times the image's greatest, and also `threshold`.
    min_distance: a peak is passed over if it is nearer than this to one that was taken.
    block, size, k: as for `harris_response`.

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
    ) -> None:
        self.set_source(src)
        self.response = HarrisResponse(src, block, size=size, k=k)
        self.thresholds = (
            checks.finite_number("quality", quality, 0, 1),
            checks.finite_number("threshold", threshold, 0),
        )
        distance, (height, width) = checks.finite_number("min_distance", min_distance, 0, 2**24), self.source[2:4]
        cell = max(math.ceil(distance), 8)
        self.grid = math.ceil(distance * distance), cell, -(-width // cell), -(-height // cell)
        self.max_peaks = max((height - 1) // 2, 0) * max((width - 1) // 2, 0)  # no two peaks are neighbours
        self.set_limit(max_corners, self.max_peaks)

    def _reference_corners(self, response: np.ndarray) -> tuple[np.ndarray, ...]:
        peaks = SuppressNonMaxima(Spec(response.shape, "float32")).reference(response)[1:-1, 1:-1]
        y, x = np.nonzero(peaks > max(response.max() * np.float32(self.thresholds[0]), np.float32(self.thresholds[1])))
        taken: list[int] = []
        crowded, squared = np.zeros(peaks.shape, bool), self.grid[0]
        radius = math.isqrt(squared)
        for index in np.argsort(-peaks[y, x], kind="stable"):
            if len(taken) == self.capacity:
                break
            if not crowded[y[index], x[index]]:
                taken.append(index)
                near = tuple(
                    slice(max(at - radius, 0), min(at + radius + 1, size))
                    for at, size in zip((y[index], x[index]), peaks.shape)
                )
                rows, columns = np.ogrid[near]
                crowded[near] |= (rows - y[index]) ** 2 + (columns - x[index]) ** 2 < squared
        return x[taken] + 1, y[taken] + 1, peaks[y[taken], x[taken]]

    def reference(self, src: np.ndarray) -> tuple[np.ndarray, ...]:
        responses: Any = self.response.reference(src).reshape(self.source[1:4]) if self.max_peaks else ()
        return self.pack_results(map(self._reference_corners, responses))

    def _lower_response(self, build: Builder, src: Operand) -> tuple[Any, ...]:
        """The response, its greatest values, and the levels."""
        lower_into(build, self.response, [response := build.temporary(self.response.output)], [src])
        extremes = MinMax(response.spec)
        lower_into(build, extremes, found := [build.temporary(spec) for spec in extremes.outputs], [response])
        return kernel_image(build, response), found[1], *self.thresholds

    def on_cpu(self, build: CpuBuilder, outs: tuple[Operand, ...], src: Operand) -> None:
        if not self.max_peaks:
            return self.fill_empty(build, outs)
        measured, lists, lanes = (
            self._lower_response(build, src),
            self.allocate_lists(build, 1, self.max_peaks),
            build.variant.lanes,
        )
        spacing = SpacingGrid(
            *self.grid, build.scratch(math.prod(self.grid[2:]), "int32"), build.scratch(self.capacity, "int32")
        )
        kernel = build.kernel("strongest_peaks", select_corners_kernel(lanes), (1, 2 * lanes))
        build.run(
            kernel,
            self.source.batch,
            2 * self.max_peaks,
            *measured,
            build.scratch(self.max_peaks, "int64"),
            spacing,
            lists,
        )
        self.join_lists(build, lists, outs)

    def on_opencl(self, build: OpenCLBuilder, outs: tuple[Operand, ...], src: Operand) -> None:
        if not self.max_peaks:
            return self.fill_empty(build, outs)
        measured, batch = self._lower_response(build, src), self.source.batch
        counts, heads, earlier = (
            build.temporary(Spec((batch, n), "int32")) for n in (1, math.prod(self.grid[2:]), self.capacity)
        )
        fill_with(build, counts, 0)
        fill_with(build, heads, -1)
        peaks, defines = (
            (build.temporary(Spec((batch, self.max_peaks), "int64")), counts, self.max_peaks),
            pixel_defines("int16"),
        )
        find, sort, choose = (
            build.kernel("features/select_corners.cl", f"{name}_peaks", defines) for name in ("find", "sort", "choose")
        )
        build.launch(find, pixel_grid(measured[0]), 30, *measured, *peaks)
        group = next(n for n in (256, 64, 8, 1) if build.allows((n, 1)) and sort.allows((n, 1)))
        build.launch(sort, (group, 1, batch), self.max_peaks, *peaks, group=(group, 1))
        build.launch(
            choose,
            (1, 1, batch),
            self.max_peaks,
            *peaks,
            self.source.width,
            *self.grid,
            heads,
            earlier,
            *outs,
            self.capacity,
        )
        self.launch_padding(build, outs)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        yield from (Example(random_scene(rng, shape), 12) for _, shape in zip(range(4), image_shapes(1)))
        yield Example(random_scene(rng, (2, 25, 40, 1)), 50, min_distance=9.5, quality=0)
        yield Example(random_scene(rng, (30, 35)), 400, min_distance=3, threshold=1e-9, quality=0, block=2)
        yield Example(np.tile(random_scene(rng, (8, 8)), (3, 5)), 7)


harris_response, harris_corners = Operator(HarrisResponse), Operator(HarrisCorners)
