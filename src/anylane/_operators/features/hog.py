"""`hog` and `hog_detect`."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from ..._base import symbolic
from ..._core import checks
from ..._core.checks import BadArgument
from ..._core.declaration import Border, Declaration, Example
from ..._core.lowering import lower_into
from ..._core.operator import Operator
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.common.image import Image
from ...cpu_variants.features import hog as cpu
from ..common.example_data import random_scene
from ..common.image import ImageShape, Padding, kernel_image, pixel_defines, pixel_grid
from ..common.neighborhood import Neighborhood, Region, run_line_buffer_kernel
from ..tensors.transpose import Transpose
from .keypoints import Detector

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.opencl.builder import Kernel, OpenCLBuilder

_F = np.float32
_NS_PER_PIXEL = 1.5
_WEIGHTS_PER_NS = 16
_OPERATIONS_PER_WEIGHT = 4
_OPERATIONS_PER_PIXEL = 80
_OPERATIONS_PER_FEATURE = 30


def _allocate_planar(build: Builder, shape: tuple[int, ...], dtype: str, slack: int = 0) -> Image:
    """Returns a temporary of shape `(N, rows, features, columns)`, followed by `slack` elements that may be read."""
    data = build.temporary(Spec((math.prod(shape) + slack,), dtype)).reshaped(shape)
    return Image(data, data.strides[0], data.strides[1], shape[1], shape[3], shape[2])


def _opencl_kernel(build: OpenCLBuilder, name: str) -> Kernel:
    return build.kernel("features/hog.cl", name, pixel_defines("uint8", 1))


class Hog(Declaration):
    """Computes histograms of oriented gradients like scikit-image's, as float32 `(rows, columns, block, block, bins)`.

    Each cell sums the magnitudes of its gradients by their direction, from 0 to 180 degrees. A block of cells starts at
    each cell, and is scaled to length 1, clipped, and scaled again. Pixels that do not fill a cell are left out.

    src: uint8, with one channel. For a batch the result gains an axis at the front.
    cell: a cell's size in pixels, up to 32.
    block: a block's size in cells, up to 8.
    bins: up to 64.
    clip: the limit on a feature after the first scaling. 1 gives a plain L2 norm.

    >>> hog(np.uint8([[0, 9], [0, 9], [0, 9]]).repeat(2, 1), cell=3, block=1, bins=2).round(2).ravel()
    array([1., 0.], dtype=float32)
    """

    name = "hog"
    strided = True

    def __init__(self, src: Spec, *, cell: int = 8, block: int = 2, bins: int = 9, clip: float = 0.2) -> None:
        self.source = source = ImageShape.of_gray("src", src)
        self.cell = symbolic.pin(checks.integer("cell", cell, 1, 32))
        self.block = symbolic.pin(checks.integer("block", block, 1, 8))
        self.bins = symbolic.pin(checks.integer("bins", bins, 1, 64))
        self.clip = checks.finite_number("clip", clip, 1e-6, 1)
        self.cells = source.height // self.cell, source.width // self.cell
        self.blocks = rows, columns = [symbolic.maximum(count - self.block + 1, 0) for count in self.cells]
        self.output = Spec((*source.batch_shape, rows, columns, self.block, self.block, self.bins), "float32")
        self.neighborhood = Neighborhood(
            Border(1, self.cell, 1, self.cell), Padding.of("reflect101", 0, src.dtype, 1), self.cell
        )
        # Rounding makes a right angle exact, and hides the differences between maths libraries.
        angles = (math.pi * k / self.bins for k in range(self.bins))
        self.boundaries = np.array([(round(math.cos(angle), 9), round(math.sin(angle), 9)) for angle in angles], _F)
        self.scale = 1 / (cpu.MAGNITUDE_SCALE * self.cell**2)

    def _reference_cells(self, src: np.ndarray) -> np.ndarray:
        """Returns the cells' histograms, as `(N, rows, columns, bins)`."""
        rows, columns = self.cells
        padded = self.neighborhood.pad(src.reshape(self.source[1:]))
        values = padded[:, : rows * self.cell + 2, : columns * self.cell + 2, 0].astype(_F)
        dx = values[:, 1:-1, 2:] - values[:, 1:-1, :-2]
        dy = values[:, 2:, 1:-1] - values[:, :-2, 1:-1]
        magnitudes = np.rint(np.sqrt(dx * dx + dy * dy) * cpu.MAGNITUDE_SCALE).astype(np.int64)
        folded_dx = np.where(dy == 0, 1, dx * np.sign(dy))  # Opposite directions share a bin.
        bin_indices = sum(np.abs(dy) * cosine >= folded_dx * sine for cosine, sine in self.boundaries[1:])
        by_cell = (-1, rows, self.cell, columns, self.cell)
        sums = [(magnitudes * (bin_indices == k)).reshape(by_cell).sum((2, 4)) for k in range(self.bins)]
        return np.stack(sums, -1).astype(_F) * _F(self.scale)

    def reference(self, src: np.ndarray) -> np.ndarray:
        def normalize(features: np.ndarray) -> np.ndarray:
            total = sum((each * each for each in np.moveaxis(features, -1, 0)), _F(cpu.NORM_EPSILON))
            return features * (1 / np.sqrt(total))[..., None]

        windows = np.lib.stride_tricks.sliding_window_view(self._reference_cells(src), (self.block, self.block), (1, 2))
        blocks = np.moveaxis(windows, 3, -1)
        features = blocks.reshape(*blocks.shape[:3], -1)
        return normalize(np.minimum(normalize(features), _F(self.clip))).reshape(self.output.shape)

    def _allocate_cells_and_blocks(self, build: Builder, slack: int = 0) -> tuple[Image, Image]:
        batch = self.source.batch
        features = self.block**2 * self.bins
        cells = _allocate_planar(build, (batch, self.cells[0], self.bins, self.cells[1]), "int32")
        blocks = _allocate_planar(build, (batch, self.blocks[0], features, self.blocks[1]), "float32", slack)
        return cells, blocks

    def _cell_region(self, build: Builder, src: Operand) -> Region:
        return Region(kernel_image(build, src), *map(symbolic.span, self.cells))

    def planar_features_on_cpu(self, build: CpuBuilder, src: Operand, slack: int = 0) -> Image:
        """Adds the kernels for cells and blocks, and returns the planar blocks. `slack` floats follow them."""
        lanes = build.variant.lanes
        region = self._cell_region(build, src)
        cells, blocks = self._allocate_cells_and_blocks(build, slack)

        line_source = self.neighborhood.line_source(build, region, "int16", extra_lines=4)
        params = cpu.CellParams(
            dst=cells,
            cell_size=self.cell,
            boundaries=build.table(self.boundaries),
            bin_indices=build.scratch(line_source.pitch, "int32"),
            magnitudes=build.scratch(line_source.pitch, "int32"),
        )
        ns_per_cell = _NS_PER_PIXEL * self.cell**2
        function = cpu.cells_kernel(lanes)
        run_line_buffer_kernel(build, "hog_cells", function, ns_per_cell, region.image, line_source, params)

        kernel = build.kernel("hog_blocks", cpu.blocks_kernel(lanes), (1, 2 * lanes))
        values = build.scratch(2 * lanes * blocks.channels, "float32")
        rows = self.source.batch * blocks.height
        ns_per_row = blocks.stride
        build.run(kernel, rows, ns_per_row, cells, blocks, self.block, self.scale, self.clip, values)
        return blocks

    def planar_features_on_opencl(self, build: OpenCLBuilder, src: Operand) -> Image:
        """Adds the kernels for cells and blocks, and returns the planar blocks."""
        cells, blocks = self._allocate_cells_and_blocks(build)
        source_arguments = self.neighborhood.opencl_arguments(build, self._cell_region(build, src))
        boundaries = build.table(self.boundaries)
        kernel = _opencl_kernel(build, "hog_cells")
        operations = _OPERATIONS_PER_PIXEL * self.cell**2
        build.launch(kernel, pixel_grid(cells), operations, cells, source_arguments, self.cell, boundaries)

        kernel = _opencl_kernel(build, "hog_blocks")
        operations = _OPERATIONS_PER_FEATURE * blocks.channels
        build.launch(
            kernel, pixel_grid(blocks), operations, cells, blocks, self.block, self.scale, self.clip, cpu.NORM_EPSILON
        )
        return blocks

    def _transpose_into(self, build: Builder, out: Operand, blocks: Image) -> None:
        """Moves the features of each block to the last axis."""
        transpose = Transpose(blocks.data.spec, (0, 1, 3, 2))
        dst = build.dense(out, len(out.shape)).reshaped(transpose.output.shape)
        lower_into(build, transpose, [dst], [blocks.data])

    def on_cpu(self, build: CpuBuilder, out: Operand, src: Operand) -> None:
        self._transpose_into(build, out, self.planar_features_on_cpu(build, src))

    def on_opencl(self, build: OpenCLBuilder, out: Operand, src: Operand) -> None:
        self._transpose_into(build, out, self.planar_features_on_opencl(build, src))

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        yield Example(random_scene(rng, (17, 35)))
        yield Example(random_scene(rng, (2, 9, 105, 1)), cell=3, block=3, bins=4, clip=1)
        yield Example(random_scene(rng, (1, 1)), cell=1, block=1, bins=1)
        yield Example(random_scene(rng, (4, 3200)), cell=2, block=1, bins=3)


class HogDetect(Detector):
    """Slides a linear classifier over `hog`, one cell at a time. Returns `(points, scores, count)` in raster order.

    A point is the top left pixel of a window whose score, `bias + sum(weights * features)`, exceeds `threshold`.

    src: uint8, with one channel.
    weights: float32, in the shape that `hog` gives for one window, which also sets `block` and `bins`.
    cell, clip: as for `hog`.
    max_points: by default all are returned. With a limit the lists have that length, and `count` may be more.

    >>> image = np.zeros((12, 18), np.uint8)
    >>> image[4:8, 10:14] = 200
    >>> points, scores, count = hog_detect(image, hog(image[2:10, 8:16], cell=2), cell=2, threshold=8.9)
    >>> points
    array([[8., 2.]], dtype=float32)
    """

    name = "hog_detect"
    limit_name, default_capacity, count_is_exact = "max_points", 10000, True

    def __init__(
        self,
        src: Spec,
        weights: Spec,
        *,
        bias: float = 0.0,
        threshold: float = 0.0,
        cell: int = 8,
        clip: float = 0.2,
        max_points: int | None = None,
    ) -> None:
        self.set_source(src)
        checks.dtype("weights", weights, "float32")
        if weights.ndim != 5 or not weights.size or weights.shape[2] != weights.shape[3]:
            raise BadArgument("weights", "shape (rows, columns, block, block, bins)", str(weights.shape))
        self.hog = Hog(src, cell=cell, block=weights.shape[2], bins=weights.shape[4], clip=clip)
        self.bias = checks.finite_number("bias", bias)
        self.threshold = checks.float32("threshold", threshold)
        self.window = weights.shape[:2]
        self.windows = [symbolic.maximum(count - size + 1, 0) for count, size in zip(self.hog.blocks, self.window)]
        self.set_limit(max_points, math.prod(self.windows))

    def reference_scores(self, src: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Returns every window's score, as `(N, rows, columns)`."""
        features = self.hog.reference(src).reshape(self.source.batch, *self.hog.blocks, -1)
        rows, columns = self.windows
        scores = np.full((self.source.batch, rows, columns), self.bias, _F)
        for (y, x, f), weight in np.ndenumerate(weights.reshape(*self.window, -1)):
            scores += features[:, y : y + rows, x : x + columns, f] * weight
        return scores

    def reference(self, src: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, ...]:
        if not all(self.windows):
            return self.pack_results(())
        detections = []
        for image_scores in self.reference_scores(src, weights):
            ys, xs = np.nonzero(image_scores > self.threshold)
            detections.append((xs * self.hog.cell, ys * self.hog.cell, image_scores[ys, xs]))
        return self.pack_results(detections)

    def _allocate_scores(self, build: Builder) -> Image:
        return kernel_image(build, build.temporary(Spec((self.source.batch, *self.windows, 1), "float32")))

    def scores_on_cpu(self, build: CpuBuilder, scores: Image, src: Operand, weights: Operand) -> None:
        """Adds the kernels that score every window."""
        lanes = build.variant.lanes
        rows, columns = self.windows
        blocks = self.hog.planar_features_on_cpu(build, src, slack=cpu.window_vector(lanes))
        kernel = build.kernel("hog_windows", cpu.windows_kernel(lanes), (1, cpu.window_vector(lanes)))
        ns_per_row = columns * weights.size / _WEIGHTS_PER_NS
        arguments = blocks, scores, build.dense(weights, 5), *self.window, self.bias
        build.run(kernel, self.source.batch * rows, ns_per_row, *arguments)

    def scores_on_opencl(self, build: OpenCLBuilder, scores: Image, src: Operand, weights: Operand) -> None:
        """Adds the kernels that score every window."""
        blocks = self.hog.planar_features_on_opencl(build, src)
        arguments = blocks, scores, build.dense(weights, 5), *self.window, self.bias
        operations = _OPERATIONS_PER_WEIGHT * weights.size
        build.launch(_opencl_kernel(build, "hog_windows"), pixel_grid(scores), operations, *arguments)

    def on_cpu(self, build: CpuBuilder, outs: tuple[Operand, ...], src: Operand, weights: Operand) -> None:
        if not all(self.windows):
            return self.fill_empty(build, outs)
        scores = self._allocate_scores(build)
        self.scores_on_cpu(build, scores, src, weights)
        self.run_compaction(build, outs, scores, self.threshold, self.hog.cell)

    def on_opencl(self, build: OpenCLBuilder, outs: tuple[Operand, ...], src: Operand, weights: Operand) -> None:
        if not all(self.windows):
            return self.fill_empty(build, outs)
        scores = self._allocate_scores(build)
        self.scores_on_opencl(build, scores, src, weights)
        self.launch_compaction(build, outs, scores, self.threshold, self.hog.cell)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        for shape, limit in (((13, 30), 100), ((2, 8, 270, 1), 20), ((5, 5), 3)):
            weights = rng.normal(0, 1, (2, 3, 2, 2, 3)).astype(_F)
            yield Example(
                random_scene(rng, shape),
                weights,
                bias=-0.3 * float(weights.sum()),
                threshold=-0.1,
                cell=2,
                max_points=limit,
            )


hog = Operator(Hog)
hog_detect = Operator(HogDetect)
