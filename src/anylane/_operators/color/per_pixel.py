"""The base of operators that compute each pixel from its own channels, by a formula in float32."""

from __future__ import annotations

import types
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..._base.dtypes import opencl_type
from ..._core.declaration import Declaration
from ..._core.row_tiling import RowTiler, stencil_row_tiler
from ..._runtimes.base import Builder
from ..._runtimes.opencl.addressing import fits_int32, is_aligned
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.color.per_pixel import Formula, PixelType, formula_kernel, scratch_elements
from ...cpu_variants.common.image import Image
from ..common.image import ImageShape, as_nhwc, has_aligned_rows, image_argument, pixel_defines, round_to_dtype

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder

MAX_CHANNELS = 4
_SPAN = 4  # the pixels of a vectorised work-item
_NARROW_LANES = 4
_NS_PER_ROW = 10
_OPERATIONS_PER_NS = 100


class Shortcut(NamedTuple):
    """A CPU kernel that gives a formula's very results, in integers."""

    factory: Callable[[int, PixelType, PixelType], Callable[..., None]]
    params: Any


class PixelFormula(NamedTuple):
    """A formula of cpu_variants/color/per_pixel.py, and its OpenCL kernel."""

    name: str
    function: Formula
    params: Any  # a record, whose arrays become tables
    file: str
    kernel: str
    operations: int  # for each pixel, roughly
    defines: Mapping[str, str | int] = types.MappingProxyType({})
    definition: Formula | None = None  # for NumPy, if `function` would be too slow there
    shortcut: Shortcut | None = None
    narrow_form: Formula | None = None  # gives the same bits as `function`, and is quicker on 128-bit vectors

    def kernel_params(self, build: Builder) -> Any:
        return self.params._make(build.table(each) if isinstance(each, np.ndarray) else each for each in self.params)


class PerPixelOperator(Declaration):
    """An operator that applies a `PixelFormula`. A subclass calls `set_formula` in `__init__`."""

    strided = True

    def set_formula(self, source: ImageShape, formula: PixelFormula, result: PixelType, ndim: int = 3) -> None:
        """Sets the output. One image of it has `ndim` axes. A planar one is `(N, C, H, W)`, and takes no window."""
        self.source, self.formula, self.result = source, formula, result
        shape = source._replace(ndim=4 if source.ndim == 4 else ndim, channels=result.channels)
        shape.resized("src", source.height, source.width)  # This checks the limits on its size.
        if result.is_planar:
            self.output = Spec((source.batch, result.channels, source.height, source.width), result.dtype)
        else:
            self.output, self.whole_axes = Spec(shape.shape, result.dtype), shape.channel_axes

    def row_tiler(self, arrays: Sequence[Spec | None]) -> RowTiler | None:
        return stencil_row_tiler(self, arrays)

    def reference(self, src: np.ndarray) -> np.ndarray:
        images = src.reshape(self.source[1:]).astype(np.float32)
        a, b, c, d = (images[..., channel % self.source.channels] for channel in range(MAX_CHANNELS))
        planes = (self.formula.definition or self.formula.function)((a, b, c, d), self.formula.params)
        result = np.stack(planes[: self.result.channels], 1 if self.result.is_planar else 3)
        return round_to_dtype(result, self.output.dtype).reshape(self.output.shape)

    def window_source(self, build: Builder, src: Operand) -> Operand:
        """Returns the source's pixels that the builder's window covers, as `(N, H, W, C)`."""
        images = as_nhwc(build, src)
        if self.result.is_planar:
            return images
        return images.cropped([*self.source.window(build.window), range(self.source.channels)])

    def _result_image(self, build: Builder, out: Operand) -> tuple[Image, int]:
        """Returns the result, or its first plane, and the distance between its planes."""
        if not self.result.is_planar:
            return image_argument(as_nhwc(build, out)), 0
        planes = build.dense(out, 1)
        return image_argument(planes.at(1, 0).with_axis(3)), planes.strides[1]

    def on_cpu(self, build: CpuBuilder, out: Operand, src: Operand) -> None:
        image = image_argument(self.window_source(build, src))
        lanes, dtype = build.variant.lanes, src.dtype.name
        source = PixelType(dtype, image.channels)
        if shortcut := self.formula.shortcut:
            function, params = shortcut.factory(lanes, source, self.result), shortcut.params
        else:
            narrow_form = self.formula.narrow_form if lanes == _NARROW_LANES else None
            function = formula_kernel(narrow_form or self.formula.function, lanes, source, self.result)
            params = self.formula.kernel_params(build)
        name = f"{self.formula.name}_{dtype}_c{image.channels}_to_c{self.result.channels}"
        build.run(
            build.kernel(name, function, (1, 2 * lanes)),
            image.data.shape[0] * image.height,
            _NS_PER_ROW + image.width * self.formula.operations / _OPERATIONS_PER_NS,
            image,
            *self._result_image(build, out),
            params,
            build.scratch(scratch_elements(lanes), dtype),
            build.scratch(scratch_elements(lanes), self.result.dtype),
        )

    def on_opencl(self, build: OpenCLBuilder, out: Operand, src: Operand) -> None:
        images, (dst, plane_stride) = self.window_source(build, src), self._result_image(build, out)
        batch, height, width, channels = images.shape
        spans = (
            (span,)
            for span in (_SPAN,)
            if width % span == 0
            and has_aligned_rows(images, span * channels)
            and (is_aligned(out, span) if self.result.is_planar else has_aligned_rows(dst.data, span * dst.channels))
        )
        problem = self.formula.name, src.dtype.name, images.shape, self.result.channels
        (span,) = build.choose_vectorized("per_pixel", problem, images.size, spans, (1,))
        defines = pixel_defines(src.dtype, channels) | dict(self.formula.defines)
        defines |= {
            "SPAN": span,
            "RESULT": opencl_type(self.result.dtype),
            "FLOATING_RESULT": self.result.dtype == "float32",
            "TO_CHANNELS": self.result.channels,
            "PLANAR": self.result.is_planar,
            "SMALL": fits_int32(src, out),
        }
        build.launch(
            build.kernel(self.formula.file, self.formula.kernel, defines),
            (width // span, height, batch),
            span * self.formula.operations,
            image_argument(images),
            dst,
            plane_stride,
            self.formula.kernel_params(build),
        )


class MapPixels(PerPixelOperator):
    """A formula as a step of another operator."""

    def __init__(self, source: ImageShape, formula: PixelFormula, result: PixelType) -> None:
        self.name = formula.name
        self.set_formula(source, formula, result)
