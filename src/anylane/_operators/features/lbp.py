"""The declaration of `local_binary_pattern`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal, get_args

import numpy as np

from ..._core import checks
from ..._core.declaration import Example
from ..._core.operator import Operator
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.features import lbp as cpu
from ..common.example_data import border_options, image_shapes, random_image
from ..common.image import BorderMode, BorderValue, ImageShape, kernel_image, pixel_grid
from ..common.neighborhood import StencilOperator, run_line_buffer_kernel

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder

Method = Literal["plain", "modified", "uniform"]  # Kernels know a method by its index here.

_NS_PER_PIXEL = 0.15
_OPERATIONS_PER_PIXEL = 100


class LocalBinaryPattern(StencilOperator):
    """Returns a uint8 code for the texture at each pixel, by comparing it with eight neighbours.

    Bit `k` is set if neighbour `k` is at least as bright as the pixel. They go clockwise from the top left.

    src: uint8, with one channel.
    method: "plain" gives those bits. "uniform" gives their count, or 9 if they change more than twice around the ring.
        "modified" takes the neighbours two pixels away, and compares them with `(their sum + 1) // 8`.
    border, border_value: as for `remap`.

    >>> int(local_binary_pattern(np.uint8([[9, 0, 0], [0, 5, 5], [0, 0, 0]]))[1, 1])
    9
    """

    name = "local_binary_pattern"

    def __init__(
        self, src: Spec, method: Method = "plain", *, border: BorderMode = "reflect101", border_value: BorderValue = 0
    ) -> None:
        source = ImageShape.of_gray("src", src)
        self.method = get_args(Method).index(checks.choice("method", method, get_args(Method)))
        self.radius = 2 if self.method == cpu.MODIFIED else 1
        self.set_neighborhood(src, source, (2 * self.radius + 1,) * 2, border, border_value)

    def reference(self, src: np.ndarray) -> np.ndarray:
        padded, radius = self.padded(src), self.radius
        neighbors = np.stack([self.tap(padded, y * radius, x * radius) for y, x in zip(cpu.ROWS, cpu.COLUMNS)])
        level = (neighbors.sum(0) + 1) // 8 if self.method == cpu.MODIFIED else self.tap(padded, radius, radius)
        bits = neighbors >= level
        if self.method == cpu.UNIFORM:
            return np.where((bits != np.roll(bits, 1, 0)).sum(0) <= 2, bits.sum(0), cpu.NOT_UNIFORM).reshape(src.shape)
        return np.packbits(bits, 0, bitorder="little").reshape(src.shape)

    def on_cpu(self, build: CpuBuilder, out: Operand, src: Operand) -> None:
        region = self.source_region(build, src)
        line_source = self.neighborhood.line_source(build, region, "uint8")
        params = cpu.PatternParams(kernel_image(build, out), self.method, self.radius)
        function = cpu.lbp_kernel(build.variant.lanes)
        run_line_buffer_kernel(build, self.name, function, _NS_PER_PIXEL, region.image, line_source, params)

    def on_opencl(self, build: OpenCLBuilder, out: Operand, src: Operand) -> None:
        dst = kernel_image(build, out)
        window = self.neighborhood.opencl_arguments(build, self.source_region(build, src))
        kernel = self.opencl_kernel(build, "features/lbp.cl", self.name, {})
        build.launch(kernel, pixel_grid(dst), _OPERATIONS_PER_PIXEL, dst, window, self.method, self.radius)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        for method, shape, border in zip(get_args(Method) * 2, image_shapes(1), border_options()):
            yield Example(random_image(rng, shape, "uint8"), method, **border)


local_binary_pattern = Operator(LocalBinaryPattern)
