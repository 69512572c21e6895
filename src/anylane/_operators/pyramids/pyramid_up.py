"""The declaration of `pyramid_up`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..._base import symbolic
from ..._core import checks
from ..._core.checks import BadArgument
from ..._core.declaration import Example, ExtraExample
from ..._core.operator import Operator
from ..._runtimes.base import Builder
from ..._runtimes.opencl.addressing import fits_int32
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.common.border import UPSAMPLED
from ...cpu_variants.pyramids import pyramid_up as cpu
from ..common.example_data import image_shapes, random_image
from ..common.image import DTYPES, ImageShape, Padding, element_grid, kernel_image
from ..common.neighborhood import Region, StencilOperator, run_line_buffer_kernel

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder


_BYTES_PER_NS = 2
_OPERATIONS_PER_ELEMENT, _ROWS_PER_WORK_ITEM = 80, 4  # of the source, on OpenCL


class _UpsampledPadding(Padding):
    """Reflects the image after a zero has been put behind each pixel: "reflect101" before it, "replicate" after."""

    @property
    def code(self) -> int:
        return UPSAMPLED

    def fold(self, indices: np.ndarray, size: int) -> np.ndarray:
        return np.minimum(np.abs(indices), size - 1)


class PyramidUp(StencilOperator):
    """Doubles an image's size, and smooths it with the Gaussian of `pyramid_down`.

    shape: the result's `(height, width)`, each twice that of `src` or one less. By default, twice.

    >>> pyramid_up(np.uint8([[0, 80, 0]]), (1, 6))
    array([[20, 40, 60, 40, 10,  0]], dtype=uint8)
    """

    name = "pyramid_up"

    def __init__(self, src: Spec, shape: Sequence[int] | None = None) -> None:
        source = ImageShape.of("src", src)
        self.set_neighborhood(src, source, (3, 3), "replicate", 0)
        self.neighborhood = self.neighborhood._replace(padding=_UpsampledPadding(*self.neighborhood.padding))
        self.whole_axes = None
        height, width = (2 * source.height, 2 * source.width) if shape is None else checks.image_size("shape", shape)
        if ((height + 1) // 2, (width + 1) // 2) != source[2:4]:
            raise BadArgument("shape", f"twice {source[2:4]}, or one less", checks.short_repr(shape))
        self.result = source.resized("shape", height, width)
        self.output = Spec(self.result.shape, src.dtype)

    def reference(self, src: np.ndarray) -> np.ndarray:
        values: np.ndarray = self.padded(src).astype(np.float32 if self.dtype == "float32" else np.int64)
        for size in self.result[2:4]:  # Each pass doubles axis 1, and then swaps it with axis 2.
            before = values[:, :-2]
            center = values[:, 1:-1]
            after = values[:, 2:]
            interleaved = np.stack([before + center * 6 + after, center * 4 + after * 4], 2)
            values = interleaved.reshape(len(center), -1, *center.shape[2:])[:, :size].swapaxes(1, 2)
        scaled = values / 64 if self.dtype == "float32" else (values + 32) >> 6
        return scaled.astype(src.dtype).reshape(self.output.shape)

    def _whole_region(self, build: Builder, src: Operand) -> Region:
        return Region(kernel_image(build, src), symbolic.span(self.source.height), symbolic.span(self.source.width))

    def on_cpu(self, build: CpuBuilder, out: Operand, src: Operand) -> None:
        region = self._whole_region(build, src)
        line_dtype = cpu.line_type(self.dtype)
        line_source = self.neighborhood.line_source(build, region, line_dtype, extra_lines=2, wide=True)
        params = cpu.UpsampleParams(
            dst=kernel_image(build, out),
            line=build.scratch(line_source.pitch, line_dtype),
            phases=build.scratch(2 * line_source.pitch, self.dtype),
        )
        name = f"pyramid_up_{self.dtype}_c{self.source.channels}"
        function = cpu.upsample_kernel(build.variant.lanes, self.dtype, self.source.channels)
        ns_per_element = src.dtype.itemsize / _BYTES_PER_NS
        run_line_buffer_kernel(build, name, function, ns_per_element, region.image, line_source, params)

    def on_opencl(self, build: OpenCLBuilder, out: Operand, src: Operand) -> None:
        dst, region = kernel_image(build, out), self._whole_region(build, src)
        defines = {"CHANNELS": 0, "ROWS": _ROWS_PER_WORK_ITEM, "SMALL": fits_int32(src, out)}
        kernel = self.opencl_kernel(build, "pyramids/pyramid_up.cl", "pyramid_up", defines)
        grid, operations = (
            element_grid(region.image, _ROWS_PER_WORK_ITEM),
            _OPERATIONS_PER_ELEMENT * _ROWS_PER_WORK_ITEM,
        )
        build.launch(kernel, grid, operations, dst, self.neighborhood.opencl_arguments(build, region))

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        yield Example(random_image(rng, (5, 37), "uint8"))
        for index, shape in zip(range(8), image_shapes(1, 1, 3)):
            height, width = ImageShape.of("", Spec(shape, "uint8"))[2:4]
            yield Example(random_image(rng, shape, "uint8"), (2 * height - index % 2, 2 * width - index // 2 % 2))
        yield Example(random_image(rng, (2, 2600), "uint8"))
        yield Example(random_image(rng, (3, 9, 5), "float32"))
        yield from (
            ExtraExample(random_image(rng, (3, 41, channels), dtype)) for dtype in DTYPES for channels in (2, 4)
        )


pyramid_up = Operator(PyramidUp)
