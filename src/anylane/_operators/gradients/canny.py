"""The declaration of `canny`."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal, get_args

import numpy as np

from ..._base.dtypes import opencl_type
from ..._core import checks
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


def _hysteresis(strong: np.ndarray, weak: np.ndarray) -> np.ndarray:
    """Both have a margin of one pixel, in which nothing is set."""
    stride, reached, unvisited = strong.shape[2], strong.ravel().copy(), weak.ravel().copy()
    offsets, frontier = (np.arange(-1, 2)[:, None] * stride + np.arange(-1, 2)).ravel(), np.flatnonzero(strong)
    while len(frontier):
        neighbors = (frontier[:, None] + offsets).ravel()
        frontier = np.unique(neighbors[unvisited[neighbors]])
        reached[frontier], unvisited[frontier] = True, False
    return reached.reshape(strong.shape)


class Canny(StencilOperator):
    """Thin edges: 255 on them and 0 elsewhere.

    An edge pixel is a ridge of the gradient's magnitude that exceeds `high`, or that exceeds `low` and is joined to
    such a one. Nothing is blurred first. The border is "replicate", as in OpenCV.

    src: uint8, with one channel.
    size: of Sobel's kernels; 3, 5 or 7.
    norm: of the gradient; "l1" or "l2".

    >>> canny(np.uint8([[0, 0, 90, 200, 200]]), 100, 300)
    array([[  0,   0, 255,   0,   0]], dtype=uint8)
    """

    name = "canny"

    def __init__(self, src: Spec, low: float, high: float, *, size: int = 3, norm: Norm = "l1") -> None:
        source, self.size = ImageShape.of_gray("src", src), check_aperture_size(size)
        self.set_neighborhood(src, source, (self.size + 2,) * 2, "replicate", 0)
        self.whole_axes, self.sobel = None, Sobel(src, size, border="replicate")
        self.squared = checks.choice("norm", norm, get_args(Norm)) == "l2"
        low = checks.finite_number("low", low, 0)
        # Derivatives of size 7 are divided by 16, to fit 16 bits.
        thresholds = (
            min(threshold / (16 if size == 7 else 1), 32767)
            for threshold in (low, checks.finite_number("high", high, low))
        )
        self.thresholds = [math.floor(threshold * threshold if self.squared else threshold) for threshold in thresholds]

    def reference(self, src: np.ndarray) -> np.ndarray:
        scale = 16 if self.size == 7 else 1
        dx, dy = (
            np.rint(each / scale).astype(np.int64).reshape(self.source[1:4]) for each in self.sobel.reference(src)
        )
        abs_dx, abs_dy, margin = np.abs(dx), np.abs(dy), ((0, 0), (1, 1), (1, 1))
        magnitude = dx * dx + dy * dy if self.squared else abs_dx + abs_dy
        padded, limit = np.pad(magnitude, margin), abs_dx * cpu.TAN_22_5_Q16 >> 16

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
        weak, strong = (np.pad(is_maximum & (magnitude > threshold), margin) for threshold in self.thresholds)
        return (_hysteresis(strong, weak & ~strong)[:, 1:-1, 1:-1] * np.uint8(255)).reshape(src.shape)

    def on_cpu(self, build: CpuBuilder, out: Operand, src: Operand) -> None:
        region, dst, lanes = self.source_region(build, src), kernel_image(build, out), build.variant.lanes
        line_source = self.neighborhood.line_source(build, region, "int16", 0)
        lines, dx, dy = (build.scratch(count * line_source.pitch, "int16") for count in (2, 3, 3))
        params = cpu.CandidateParams(
            dst,
            self.thresholds[0],
            self.thresholds[1],
            lines,
            dx,
            dy,
            build.scratch(3 * line_source.pitch, "int32" if self.squared else "int16"),
        )
        name, function = (
            f"canny_{self.size}_l{1 + self.squared}",
            cpu.candidates_kernel(lanes, SOBEL[self.size], self.squared),
        )
        run_line_buffer_kernel(build, name, function, 0.5, region.image, line_source, params)
        kernel = build.kernel("canny_hysteresis", cpu.hysteresis_kernel(lanes), (1, 4 * lanes))
        build.run(kernel, self.source.batch, dst.height * dst.width / 2, dst)

    def on_opencl(self, build: OpenCLBuilder, out: Operand, src: Operand) -> None:
        derivatives = [build.temporary(spec) for spec in self.sobel.outputs]
        lower_into(build, self.sobel, derivatives, [src])
        dst, parents = (
            kernel_image(build, out),
            build.temporary(Spec((self.source.batch, src.size // self.source.batch + 1), "int32")),
        )
        defines = pixel_defines("uint8", 1) | {"DERIVATIVE": opencl_type(derivatives[0].dtype.name)}
        for name, arguments in (
            ("canny_ridges", (*derivatives, int(self.squared), *self.thresholds, cpu.TAN_22_5_Q16)),
            ("canny_join", ()),
            ("canny_finish", ()),
        ):
            build.launch(
                build.kernel("gradients/canny.cl", name, defines),
                pixel_grid(dst),
                60,
                dst,
                parents,
                *arguments,
            )

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        for _, shape in zip(range(11), image_shapes(1)):
            yield Example(random_scene(rng, shape), 15, 500)
        yield Example(random_scene(rng, (5, 2600)), 10, 700)
        for size, norm in ((3, "l2"), (5, "l1"), (5, "l2"), (7, "l1"), (7, "l2")):
            kind, gain = Example if (size, norm) == (7, "l2") else ExtraExample, {3: 1, 5: 12, 7: 160}[size]
            yield kind(random_scene(rng, (23, 70)), 10 * gain, 450.5 * gain, size=size, norm=norm)


canny = Operator(Canny)
