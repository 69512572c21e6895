"""Image derivatives: `sobel`, `scharr`, `derivative` and `laplacian`."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from numpy.typing import DTypeLike

from ..._base import symbolic
from ..._core import checks
from ..._core.checks import BadArgument
from ..._core.declaration import Example
from ..._core.operator import Operator
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.gradients.derivatives import DerivativeWeights, GradientParams, gradient_kernel, laplacian_kernel
from ..common.example_data import border_options, image_shapes, random_image
from ..common.image import DTYPES_OR_FLOAT64, BorderMode, BorderValue, ImageShape, kernel_image
from ..common.neighborhood import StencilOperator, run_line_buffer_kernel
from ..filters.linear import weighted_filter
from ..filters.stages import Stage, separable_stages
from ..filters.taps import TapFilter, TapFilterOperator

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder

SOBEL = {
    3: DerivativeWeights((1, 2, 1), (-1, 0, 1)),
    5: DerivativeWeights((1, 4, 6, 4, 1), (-1, -2, 0, 2, 1)),
    7: DerivativeWeights((1, 6, 15, 20, 15, 6, 1), (-1, -4, -5, 0, 5, 4, 1)),
}
_SECOND_DIFFERENCES = {1: (1, -2, 1), 3: (1, -2, 1), 5: (1, 0, -2, 0, 1), 7: (1, 2, -1, -4, -1, 2, 1)}
_DTYPES = ("uint8", "float32")
_TAPS_PER_NS = {"uint8": 15, "float32": 5}


def check_aperture_size(size: int, sizes: Collection[int] = SOBEL) -> int:
    if not isinstance(size, int | np.integer) or isinstance(size, bool) or symbolic.pin(size) not in sizes:
        raise BadArgument("size", f"one of {', '.join(map(str, sizes))}", checks.short_repr(size))
    return int(size)


def derivative_dtype(source: str, gain: float) -> str:
    """Returns the type of a derivative whose weights sum to 0, and their sizes to `gain`."""
    if source != "uint8" or 255 * gain > 2**24:  # Beyond that, float32 sums are not exact.
        return "float64" if source == "float64" else "float32"
    return "int16" if 255 * gain < 2**16 else "int32"


def _run_derivative_passes(
    stencil: StencilOperator, build: CpuBuilder, function: Callable[..., None], outs: Sequence[Operand], src: Operand
) -> None:
    """Adds a kernel that takes `GradientParams`."""
    region = stencil.source_region(build, src)
    images = [kernel_image(build, out) for out in outs]
    size, dtype = stencil.neighborhood.size[0], stencil.dtype
    temp_dtype = np.dtype("float32" if dtype == "float32" else "int16")
    extra_lines = 2 * temp_dtype.itemsize // src.dtype.itemsize
    line_source = stencil.neighborhood.line_source(build, region, dtype, extra_lines, wide=True)
    params = GradientParams(images[0], images[-1], build.scratch(2 * line_source.pitch, temp_dtype.name))
    name, ns_per_element = f"{stencil.name}_{dtype}_{size}", size / _TAPS_PER_NS[dtype]
    run_line_buffer_kernel(build, name, function, ns_per_element, region.image, line_source, params)


class _Derivatives(StencilOperator):
    """An operator that returns both first derivatives. A subclass sets `weights`."""

    results = ("dx", "dy")
    weights: DerivativeWeights

    def __init__(self, src: Spec, *, border: BorderMode = "reflect101", border_value: BorderValue = 0) -> None:
        size = len(self.weights.smoothing)
        self.set_neighborhood(src, ImageShape.of("src", src, _DTYPES), (size, size), border, border_value)
        derivative = Spec(src.shape, self.weights.dtype if self.dtype == "uint8" else "float32")
        self.output = derivative, derivative

    def filters(self) -> list[TapFilter]:
        """Returns the filters for dx and dy."""
        smoothing, difference = self.weights
        dtype = self.output[0].dtype
        return [
            weighted_filter(self.neighborhood, self.dtype, dtype, separable_stages(smoothing, difference)),
            weighted_filter(self.neighborhood, self.dtype, dtype, separable_stages(difference, smoothing)),
        ]

    def reference(self, src: np.ndarray) -> tuple[np.ndarray, ...]:
        return tuple(each.reference(src.reshape(self.source[1:])).reshape(src.shape) for each in self.filters())

    def on_cpu(self, build: CpuBuilder, outs: tuple[Operand, Operand], src: Operand) -> None:
        _run_derivative_passes(self, build, gradient_kernel(build.variant.lanes, self.weights, self.dtype), outs, src)

    def on_opencl(self, build: OpenCLBuilder, outs: tuple[Operand, Operand], src: Operand) -> None:
        dx, dy = self.filters()
        dsts = [kernel_image(build, out) for out in outs]
        region = self.source_region(build, src)
        if not dx.try_small_filter_kernel(build, dsts, region, dy.stages):
            for each, dst in zip((dx, dy), dsts):
                each.on_opencl(build, dst, region)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        for dtype, shape, border in zip(("uint8", "uint8", "uint8", "float32"), image_shapes(1, 3), border_options()):
            yield Example(random_image(rng, shape, dtype), **border)


class Sobel(_Derivatives):
    """Returns `(dx, dy)`, the image's derivatives to the right and downwards, by Sobel's kernels, unscaled.

    src: uint8, which gives int16, or int32 for size 7; or float32.
    size: 3, 5 or 7.
    border, border_value: as for `remap`.

    >>> sobel(np.uint8([[0, 0, 10, 10]]))[0]
    array([[ 0, 40, 40,  0]], dtype=int16)
    """

    name = "sobel"

    def __init__(
        self, src: Spec, size: int = 3, *, border: BorderMode = "reflect101", border_value: BorderValue = 0
    ) -> None:
        self.weights = SOBEL[check_aperture_size(size)]
        super().__init__(src, border=border, border_value=border_value)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        for size in SOBEL:
            yield from (Example(*example.args, size, **example.options) for example in super().examples(rng))
        yield Example(random_image(rng, (3, 2700), "uint8"))


class Scharr(_Derivatives):
    """Returns `(dx, dy)` as `sobel` does, but by Scharr's 3×3 kernels, which give a more accurate direction.

    >>> scharr(np.uint8([[0, 0, 10, 10]]))[0]
    array([[  0, 160, 160,   0]], dtype=int16)
    """

    name = "scharr"
    weights = DerivativeWeights((3, 10, 3), (-1, 0, 1))


class Derivative(_Derivatives):
    """Returns `(dx, dy)` as `sobel` does, but without smoothing: each is the next pixel minus the previous one.

    >>> derivative(np.uint8([[0, 0, 10, 10]]))[0]
    array([[ 0, 10, 10,  0]], dtype=int16)
    """

    name = "derivative"
    weights = DerivativeWeights((0, 1, 0), (-1, 0, 1))


class Laplacian(TapFilterOperator):
    """Returns the sum of the horizontal and vertical second derivatives, unscaled.

    size: 1 for the four nearest neighbours, or 3, 5 or 7 for Sobel's kernels, as in OpenCV.
    dtype: the result's type. By default uint8 gives int16, or int32 for size 7, and anything else a float.
    border, border_value: as for `remap`.

    >>> laplacian(np.uint8([[0, 0, 10, 0, 0]]))
    array([[  0,  10, -20,  10,   0]], dtype=int16)
    """

    name = "laplacian"
    sizes: ClassVar[tuple[int, ...]] = tuple(_SECOND_DIFFERENCES)

    def __init__(
        self,
        src: Spec,
        size: int = 1,
        *,
        dtype: DTypeLike | None = None,
        border: BorderMode = "reflect101",
        border_value: BorderValue = 0,
    ) -> None:
        source = ImageShape.of("src", src, DTYPES_OR_FLOAT64)
        size = check_aperture_size(size, self.sizes)
        self.weights = SOBEL.get(size, Derivative.weights)._replace(difference=_SECOND_DIFFERENCES[size])
        kernel = np.outer(*self.weights)
        self.set_neighborhood(src, source, kernel.shape, border, border_value)
        laplacian_kernel = kernel + kernel.T
        if dtype is None:
            dtype = derivative_dtype(self.dtype, int(np.abs(laplacian_kernel).sum()))
        self.filter = weighted_filter(self.neighborhood, self.dtype, dtype, [Stage.of(laplacian_kernel)])
        self.output = Spec(src.shape, self.filter.arithmetic.result)

    def on_cpu(self, build: CpuBuilder, out: Operand, src: Operand) -> None:
        # Integer sums are the same in any order, so a large kernel can be taken as its two separable halves.
        if self.dtype == "uint8" and out.dtype == self.weights.dtype and len(self.weights.smoothing) > 3:
            _run_derivative_passes(self, build, laplacian_kernel(build.variant.lanes, self.weights), [out], src)
        else:
            super().on_cpu(build, out, src)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        for size, shape, border in zip(cls.sizes, image_shapes(1, 3), border_options()):
            yield from (Example(random_image(rng, shape, dtype), size, **border) for dtype in _DTYPES)


sobel = Operator(Sobel)
scharr = Operator(Scharr)
derivative = Operator(Derivative)
laplacian = Operator(Laplacian)
