"""The declaration of `fast_corners`."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from ..._base import symbolic
from ..._core import checks
from ..._core.declaration import Border, Example
from ..._core.operator import Operator
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.common.image import Image
from ...cpu_variants.features import fast as cpu
from ..common.example_data import image_shapes, random_image, random_scene
from ..common.image import band_count, kernel_image, pixel_defines, pixel_grid
from .keypoints import Detector

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder


_HALO = cpu.RADIUS + 1  # Suppression reads the strengths of the neighbours.
_NS_PER_PIXEL = 0.25
_OPERATIONS_PER_PIXEL = 300


class FastCorners(Detector):
    """Detects FAST corners, and returns `(points, scores, count)` in raster order.

    A corner has nine contiguous pixels, on a circle of sixteen around it, that are all brighter than it by more than
    `threshold`, or all darker. Its score is the highest threshold at which it would still be one.

    src: uint8, with one channel.
    suppress: whether a corner must also outscore its eight neighbours.
    max_corners: by default all are returned. With a limit the lists have that length, and `count` may be more.

    >>> image = np.zeros((9, 9), np.uint8)
    >>> image[3, 5] = 100
    >>> points, scores, count = fast_corners(image)
    >>> points.tolist(), scores.tolist()
    ([[5.0, 3.0]], [99.0])
    """

    name = "fast_corners"
    border = Border(_HALO, _HALO, _HALO, _HALO)
    limit_name, default_capacity, count_is_exact = "max_corners", 10000, True

    def __init__(
        self, src: Spec, threshold: int = 10, *, suppress: bool = True, max_corners: int | None = None
    ) -> None:
        self.set_source(src)
        self.threshold = checks.integer("threshold", threshold, 0, 255)
        self.suppress = checks.flag("suppress", suppress)
        rows, columns = (symbolic.maximum(size - 2 * cpu.RADIUS, 0) for size in (self.source.height, self.source.width))
        self.set_limit(max_corners, rows * columns)

    def _reference_corners(self, image: np.ndarray) -> tuple[np.ndarray, ...]:
        def windows(values: np.ndarray, radius: int) -> np.ndarray:
            return np.lib.stride_tricks.sliding_window_view(values, (2 * radius + 1,) * 2)

        squares = windows(image.astype(np.int16), cpu.RADIUS)
        centers = squares[..., cpu.RADIUS, cpu.RADIUS, None]
        circle = squares[..., np.add(cpu.CIRCLE_DY, cpu.RADIUS), np.add(cpu.CIRCLE_DX, cpu.RADIUS)] - centers
        arcs = np.lib.stride_tricks.sliding_window_view(np.concatenate([circle, circle[..., :8]], -1), 9, -1)
        strengths = np.maximum(arcs.min(-1), -arcs.max(-1)).max(-1)
        strengths = np.where(strengths > self.threshold, strengths, 0)
        if self.suppress:
            strengths *= (windows(np.pad(strengths, 1), 1) >= strengths[..., None, None]).sum((2, 3)) == 1
        y, x = np.nonzero(strengths)
        return x + cpu.RADIUS, y + cpu.RADIUS, strengths[y, x] - 1

    def reference(self, src: np.ndarray) -> tuple[np.ndarray, ...]:
        if not self.max_entries:
            return self.pack_results(())
        return self.pack_results(map(self._reference_corners, src.reshape(self.source[1:4])))

    def on_cpu(self, build: CpuBuilder, outs: tuple[Operand, ...], src: Operand) -> None:
        if not self.max_entries:
            return self.fill_empty(build, outs)
        _, batch, height, width, _ = self.source
        lanes = build.variant.lanes
        vector = 4 * lanes
        bands = band_count(build, self.source)
        lists = self.allocate_lists(build, bands, math.ceil(height / bands) * width)
        pitch = 64 * ((width + 2 * vector) // 64 + 1)
        lines = build.scratch(3 * pitch + 7 * 2 * vector, "uint8")
        kernel = build.kernel("fast", cpu.fast_kernel(lanes), (1, vector))
        ns_per_band = height * width / bands * _NS_PER_PIXEL
        image = kernel_image(build, src)
        build.run(kernel, batch * bands, ns_per_band, image, self.threshold, int(self.suppress), pitch, lines, lists)
        self.join_lists(build, lists, outs)

    def on_opencl(self, build: OpenCLBuilder, outs: tuple[Operand, ...], src: Operand) -> None:
        if not self.max_entries:
            return self.fill_empty(build, outs)

        def launch(name: str, image: Image, *arguments: int) -> Image:
            result = kernel_image(build, build.temporary(src.spec))
            kernel = build.kernel("features/fast.cl", name, pixel_defines("uint8"))
            build.launch(kernel, pixel_grid(result), _OPERATIONS_PER_PIXEL, image, result, *arguments)
            return result

        strengths = launch("fast_strengths", kernel_image(build, src), self.threshold)
        if self.suppress:
            strengths = launch("fast_peaks", strengths)
        self.launch_compaction(build, outs, strengths, threshold=0.0, scale=1, score_offset=1.0)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        yield from (Example(random_scene(rng, shape), max_corners=9) for _, shape in zip(range(4), image_shapes(1)))
        for width in (7, 21, 22, 23, 38, 39, 70, 71, 140):
            yield Example(random_image(rng, (2, 11, width, 1), "uint8"), 30, suppress=width % 2 == 0, max_corners=60)
        yield Example(random_scene(rng, (30, 80)), 0, max_corners=500)


fast_corners = Operator(FastCorners)
