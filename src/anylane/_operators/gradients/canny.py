"""The declaration of `canny`."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal, get_args

import numpy as np

from ..._base import symbolic
from ..._base.dtypes import opencl_type
from ..._core import checks
from ..._core.checks import BadArgument
from ..._core.declaration import Example, ExtraExample
from ..._core.lowering import lower_into
from ..._core.operator import Operator
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.gradients import canny as cpu
from ..common.example_data import image_shapes, random_scene
from ..common.image import ImageShape, kernel_image, pixel_defines, pixel_grid
from ..common.neighborhood import StencilOperator, run_line_buffer_kernel
from .derivatives import SOBEL, Sobel, check_aperture_size

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder


Norm = Literal["l1", "l2"]

_CANDIDATE_NS_PER_PIXEL = 0.5
_HYSTERESIS_NS_PER_PIXEL = 0.5
_BANDS_PER_THREAD, _MIN_BAND_ROWS = 2, 16
_OPERATIONS_PER_PIXEL = 60


def _hysteresis(strong: np.ndarray, weak: np.ndarray) -> np.ndarray:
    """Returns the strong pixels and the weak ones connected to them. Both masks have an empty margin of one pixel."""
    stride = strong.shape[2]
    reached = strong.ravel().copy()
    unvisited = weak.ravel().copy()
    offsets = (np.arange(-1, 2)[:, None] * stride + np.arange(-1, 2)).ravel()
    frontier = np.flatnonzero(strong)
    while len(frontier):
        neighbors = (frontier[:, None] + offsets).ravel()
        frontier = np.unique(neighbors[unvisited[neighbors]])
        reached[frontier], unvisited[frontier] = True, False
    return reached.reshape(strong.shape)


class Canny(StencilOperator):
    """Detects thin edges by Canny's method. The result is 255 on an edge and 0 elsewhere.

    An edge pixel is a local maximum of the gradient's magnitude that exceeds `high`, or that exceeds `low` and is
    connected to such a pixel. The image is not blurred first. The border is "replicate", as in OpenCV.

    src: uint8, with 1 to 4 channels. Each pixel takes the gradient of its steepest, and the result has one.
    size: the size of Sobel's kernels; 3, 5 or 7.
    norm: the gradient's norm; "l1" or "l2".

    >>> canny(np.uint8([[0, 0, 90, 200, 200]]), 100, 300)
    array([[  0,   0, 255,   0,   0]], dtype=uint8)
    """

    name = "canny"

    def __init__(self, src: Spec, low: float, high: float, *, size: int = 3, norm: Norm = "l1") -> None:
        source = ImageShape.of("src", src, ("uint8",)).counted("src")
        if not 1 <= source.channels <= 4:
            raise BadArgument("src", "1 to 4 channels", f"shape {src.shape}")
        self.size = check_aperture_size(size)
        self.set_neighborhood(src, source, (self.size + 2, self.size + 2), "replicate", 0)
        self.whole_axes = None
        if source.channels > 1:
            self.output = Spec(source._replace(ndim=4 if source.ndim == 4 else 2, channels=1).shape, "uint8")
        self.sobel = Sobel(src, size, border="replicate")
        self.squared = checks.choice("norm", norm, get_args(Norm)) == "l2"
        low = checks.finite_number("low", low, 0)
        high = checks.finite_number("high", high, low)
        self.divisor = 16 if self.size == 7 else 1  # This makes the derivatives fit 16 bits.
        self.low = self._integer_threshold(low)
        self.high = self._integer_threshold(high)

    def _integer_threshold(self, threshold: float) -> int:
        scaled = symbolic.minimum(threshold / self.divisor, 32767)
        return math.floor(scaled * scaled if self.squared else scaled)

    def reference(self, src: np.ndarray) -> np.ndarray:
        dx, dy = (
            np.rint(each / self.divisor).astype(np.int64).reshape(self.source[1:]) for each in self.sobel.reference(src)
        )
        steepest = (dx * dx + dy * dy if self.squared else np.abs(dx) + np.abs(dy)).argmax(3, keepdims=True)
        dx, dy = (np.take_along_axis(each, steepest, 3)[..., 0] for each in (dx, dy))
        abs_dx = np.abs(dx)
        abs_dy = np.abs(dy)
        margin = (0, 0), (1, 1), (1, 1)
        magnitude = dx * dx + dy * dy if self.squared else abs_dx + abs_dy
        padded = np.pad(magnitude, margin)
        limit = abs_dx * cpu.TAN_22_5_Q16 >> 16

        def neighbor(y_offset: int, x_offset: int) -> np.ndarray:
            return self.tap(padded, 1 + y_offset, 1 + x_offset)

        is_maximum = np.select(
            [abs_dy <= limit, abs_dy - 2 * abs_dx > limit, (dx ^ dy) < 0],
            [
                (magnitude > neighbor(0, -1)) & (magnitude >= neighbor(0, 1)),
                (magnitude > neighbor(-1, 0)) & (magnitude >= neighbor(1, 0)),
                (magnitude > neighbor(-1, 1)) & (magnitude > neighbor(1, -1)),
            ],
            (magnitude > neighbor(-1, -1)) & (magnitude > neighbor(1, 1)),
        )
        weak, strong = (np.pad(is_maximum & (magnitude > threshold), margin) for threshold in (self.low, self.high))
        return (_hysteresis(strong, weak & ~strong)[:, 1:-1, 1:-1] * np.uint8(255)).reshape(self.output.shape)

    def on_cpu(self, build: CpuBuilder, out: Operand, src: Operand) -> None:
        lanes, channels = build.variant.lanes, self.source.channels
        region = self.source_region(build, src)
        dst = kernel_image(build, out)
        line_source = self.neighborhood.line_source(build, region, "int16", extra_lines=0)
        pitch = line_source.pitch
        params = cpu.CandidateParams(
            dst,
            self.low,
            self.high,
            temp=build.scratch(2 * pitch, "int16"),
            dx=build.scratch(3 * pitch, "int16"),
            dy=build.scratch(3 * pitch, "int16"),
            magnitudes=build.scratch(3 * pitch, "int32" if self.squared else "int16"),
            by_channel=build.scratch(8 * lanes * channels, "int16"),
        )
        name = f"canny_{self.size}_{'l2' if self.squared else 'l1'}" + (f"_c{channels}" if channels > 1 else "")
        function = cpu.candidates_kernel(lanes, SOBEL[self.size], self.squared, channels)
        run_line_buffer_kernel(build, name, function, _CANDIDATE_NS_PER_PIXEL, region.image, line_source, params)

        kernel = build.kernel("canny_hysteresis", cpu.hysteresis_kernel(lanes), (1, 4 * lanes))
        batch, ns_per_row = self.source.batch, dst.width * _HYSTERESIS_NS_PER_PIXEL
        if build.threads == 1:
            build.run(kernel, batch, dst.height * ns_per_row, dst, dst.height, cpu.WITHIN_BANDS | cpu.CLEAN_UP)
            return
        rows = symbolic.maximum(math.ceil(dst.height / (_BANDS_PER_THREAD * build.threads)), _MIN_BAND_ROWS)
        bands = math.ceil(dst.height / rows)
        build.run(kernel, batch * bands, rows * ns_per_row, dst, rows, cpu.WITHIN_BANDS)
        build.run(kernel, batch, 2 * bands * ns_per_row, dst, rows, cpu.ACROSS_SEAMS)
        build.run(kernel, batch * bands, rows * ns_per_row / 4, dst, rows, cpu.CLEAN_UP)

    def on_opencl(self, build: OpenCLBuilder, out: Operand, src: Operand) -> None:
        dx, dy = (build.temporary(spec) for spec in self.sobel.outputs)
        lower_into(build, self.sobel, [dx, dy], [src])
        dst = kernel_image(build, out)
        parents = build.temporary(Spec((self.source.batch, dst.height * dst.width + 1), "int32"))
        defines = pixel_defines("uint8", 1) | {"DERIVATIVE": opencl_type(dx.dtype.name)}

        def launch(name: str, *arguments: Operand | int) -> None:
            kernel = build.kernel("gradients/canny.cl", name, defines)
            build.launch(kernel, pixel_grid(dst), _OPERATIONS_PER_PIXEL, dst, parents, *arguments)

        if self.source.channels > 1:
            steepest = [build.temporary(Spec(out.shape, dx.dtype)) for _ in "xy"]
            kernel = build.kernel("gradients/canny.cl", "canny_steepest", defines)
            arguments = dst, dx, dy, self.source.channels, int(self.squared), *steepest
            build.launch(kernel, pixel_grid(dst), _OPERATIONS_PER_PIXEL, *arguments)
            dx, dy = steepest
        launch("canny_ridges", dx, dy, int(self.squared), self.low, self.high, cpu.TAN_22_5_Q16)
        launch("canny_join")
        launch("canny_finish")

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        for _, shape in zip(range(11), image_shapes(1)):
            yield Example(random_scene(rng, shape), 15, 500)
        yield Example(random_scene(rng, (5, 2600)), 10, 700)
        for size, norm in ((3, "l2"), (5, "l1"), (5, "l2"), (7, "l1"), (7, "l2")):
            kind = Example if (size, norm) == (7, "l2") else ExtraExample
            gain = {3: 1, 5: 12, 7: 160}[size]
            yield kind(random_scene(rng, (23, 70)), 10 * gain, 450.5 * gain, size=size, norm=norm)
        colors = np.dstack([random_scene(rng, (9, 70)) for _ in range(4)])
        yield Example(colors[..., :3], 15, 500)
        yield from (ExtraExample(colors[..., :count], 900, 50000, size=7, norm="l2") for count in (2, 4))


canny = Operator(Canny)
