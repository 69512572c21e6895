"""The declaration of `canny`."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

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
from ..common.neighborhood import Local, slide
from .derivatives import SOBEL, Sobel, stencil_size

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder


def _connected(strong: np.ndarray, weak: np.ndarray) -> np.ndarray:
    """Both have a margin of one pixel, in which nothing is set."""
    stride, reached, left = strong.shape[2], strong.ravel().copy(), weak.ravel().copy()
    steps, frontier = (np.arange(-1, 2)[:, None] * stride + np.arange(-1, 2)).ravel(), np.flatnonzero(strong)
    while len(frontier):
        neighbours = (frontier[:, None] + steps).ravel()
        frontier = np.unique(neighbours[left[neighbours]])
        reached[frontier], left[frontier] = True, False
    return reached.reshape(strong.shape)


class Canny(Local):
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

    def __init__(self, src: Spec, low: float, high: float, *, size: int = 3, norm: str = "l1") -> None:
        source, self.size = ImageShape.of_gray("src", src), stencil_size(size)
        self.surround(src, source, (self.size + 2,) * 2, "replicate", 0)
        self.whole_axes, self.sobel = None, Sobel(src, size, border="replicate")
        self.squared = checks.choice("norm", norm, ("l1", "l2")) == "l2"
        low = checks.finite_number("low", low, 0)
        # Derivatives of size 7 are divided by 16, to fit 16 bits.
        levels = (
            min(level / (16 if size == 7 else 1), 32767) for level in (low, checks.finite_number("high", high, low))
        )
        self.levels = [math.floor(level * level if self.squared else level) for level in levels]

    def reference(self, src: np.ndarray) -> np.ndarray:
        scale = 16 if self.size == 7 else 1
        dx, dy = (
            np.rint(each / scale).astype(np.int64).reshape(self.source[1:4]) for each in self.sobel.reference(src)
        )
        wide, tall, margin = np.abs(dx), np.abs(dy), ((0, 0), (1, 1), (1, 1))
        own = dx * dx + dy * dy if self.squared else wide + tall
        around, limit = np.pad(own, margin), wide * cpu.TANGENT >> 16

        def at(down: int, right: int) -> np.ndarray:
            return self.shifted(around, 1 + down, 1 + right)

        ridge = np.select(
            [tall <= limit, tall - 2 * wide > limit, (dx ^ dy) < 0],
            [
                (own > at(0, -1)) & (own >= at(0, 1)),
                (own > at(-1, 0)) & (own >= at(1, 0)),
                (own > at(-1, 1)) & (own > at(1, -1)),
            ],
            (own > at(-1, -1)) & (own > at(1, 1)),
        )
        weak, strong = (np.pad(ridge & (own > level), margin) for level in self.levels)
        return (_connected(strong, weak & ~strong)[:, 1:-1, 1:-1] * np.uint8(255)).reshape(src.shape)

    def on_cpu(self, build: CpuBuilder, out: Operand, src: Operand) -> None:
        part, dst, lanes = self.placed(build, src), kernel_image(build, out), build.variant.lanes
        frame = self.around.frame(build, part, "int16", 0)
        lines, dx, dy = (build.scratch(count * frame.pitch, "int16") for count in (2, 3, 3))
        work = cpu.Ridges(
            dst,
            self.levels[0],
            self.levels[1],
            lines,
            dx,
            dy,
            build.scratch(3 * frame.pitch, "int32" if self.squared else "int16"),
        )
        name, function = (
            f"canny_{self.size}_l{1 + self.squared}",
            cpu.ridge_kernel(lanes, SOBEL[self.size], self.squared),
        )
        slide(build, name, function, 0.5, part.image, frame, work)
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
            ("canny_ridges", (*derivatives, int(self.squared), *self.levels, cpu.TANGENT)),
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
