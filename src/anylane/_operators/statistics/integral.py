"""The declaration of `integral`."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import DTypeLike

from ..._base import symbolic
from ..._base.dtypes import opencl_type
from ..._core import checks
from ..._core.checks import BadArgument
from ..._core.declaration import Declaration, Example, ExtraExample
from ..._core.operator import Operator
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.common.image import channel_class
from ...cpu_variants.statistics import integral as cpu
from ..common.example_data import image_shapes, random_image
from ..common.image import ImageShape, element_grid, kernel_image, pixel_defines
from ..common.launches import group_for, launch_groups

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder

_DTYPES = ("uint8", "uint16", "int16")
_NS_PER_ELEMENT = 0.25
_OPERATIONS_PER_ELEMENT = 5
_MIN_BANDS, _MIN_BAND_NS = 3, 20_000  # Bands do the arithmetic twice.
_OPENCL_BANDS, _BAND_ROWS_STEP = 32, 16  # There are at most so many, whose heights are multiples of the second.
_ROW_OPERATIONS_PER_ELEMENT = 20


@symbolic.per_call
def _choose_bands(height: int, threads: int, nanoseconds: float) -> tuple[int, int]:
    """Returns an even number of rows for each band, and the number of bands. The last also takes what is left."""
    bands = min(threads, int(nanoseconds / _MIN_BAND_NS), height // 2)
    return (height // bands & -2, bands) if bands >= _MIN_BANDS else (height, 1)


class Integral(Declaration):
    """Returns the summed-area table: `out[y, x]` is the sum of `src[:y, :x]`.

    As in OpenCV, it has one more row and one more column than `src`.

    src: uint8, uint16 or int16.
    dtype: "int32", which is refused if a sum could overflow it, or "int64".

    >>> integral(np.uint8([[1, 2], [3, 4]]))
    array([[ 0,  0,  0],
           [ 0,  1,  3],
           [ 0,  4, 10]], dtype=int32)
    """

    name = "integral"
    strided = True

    def __init__(self, src: Spec, *, dtype: DTypeLike = "int32") -> None:
        self.source = source = ImageShape.of("src", src, _DTYPES)
        dtype = checks.element_type("dtype", dtype, ("int32", "int64"))
        limits = np.iinfo(src.dtype)
        if dtype == "int32" and source.height * source.width * max(limits.max, -limits.min) >= 2**31:
            raise BadArgument(
                "dtype", f"'int64', to hold the sum of {source.height} × {source.width} pixels", "'int32'"
            )
        self.output = Spec(source.resized("src", source.height + 1, source.width + 1).shape, dtype)

    def reference(self, src: np.ndarray) -> np.ndarray:
        sums = src.reshape(self.source[1:]).cumsum(1, np.int64).cumsum(2)
        return np.pad(sums, ((0, 0), (1, 0), (1, 0), (0, 0))).reshape(self.output.shape)

    def on_cpu(self, build: CpuBuilder, out: Operand, src: Operand) -> None:
        lanes = build.variant.lanes
        batch = self.source.batch
        channels = channel_class(self.source.channels)
        name = f"integral_{src.dtype.name}_to_{out.dtype.name}_c{channels or 'n'}"
        kernel = build.kernel(name, cpu.integral_kernel(lanes, src.dtype.name, out.dtype.name, channels), (1, lanes))
        ns_per_image, images = out.size / batch * _NS_PER_ELEMENT, (kernel_image(build, src), kernel_image(build, out))
        rows, bands = _choose_bands(self.source.height, build.threads // batch, ns_per_image)
        if bands == 1:
            build.run(kernel, batch, ns_per_image, *images, rows, 1, cpu.WHOLE)
            return
        build.run(kernel, batch * bands, ns_per_image / bands, *images, rows, bands, cpu.LAST_ROWS)
        build.run(kernel, batch, ns_per_image / rows, *images, rows, bands, cpu.CARRY)
        build.run(kernel, batch * bands, ns_per_image / bands, *images, rows, bands, cpu.OTHER_ROWS)

    def on_opencl(self, build: OpenCLBuilder, out: Operand, src: Operand) -> None:
        dst = kernel_image(build, out)
        defines = pixel_defines(src.dtype) | {"RESULT": opencl_type(out.dtype.name)}
        sum_bands, sum_down, sum_along = (
            build.kernel("statistics/integral.cl", name, defines) for name in ("sum_bands", "sum_down", "sum_along")
        )
        band_height = -(-dst.height // (_OPENCL_BANDS * _BAND_ROWS_STEP)) * _BAND_ROWS_STEP
        shape = self.source.batch, -(-dst.height // band_height), dst.width, dst.channels
        bands = kernel_image(build, build.temporary(Spec(shape, out.dtype)))
        arguments = kernel_image(build, src), dst, band_height, bands
        operations = _OPERATIONS_PER_ELEMENT * (band_height + _OPENCL_BANDS)
        for kernel in (sum_bands, sum_down):
            build.launch(kernel, element_grid(bands), operations, *arguments)
        grid = group_for(build, sum_along, out.size), dst.height * dst.channels, self.source.batch
        launch_groups(build, sum_along, grid, _ROW_OPERATIONS_PER_ELEMENT * dst.width, dst)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        for _, shape in zip(range(9), image_shapes(1, 3, 1, 19)):
            yield Example(random_image(rng, shape, "uint8"))
        for source, dtype, channels in itertools.product(_DTYPES, ("int32", "int64"), (2, 4)):
            kind = Example if (source, dtype, channels) == ("int16", "int64", 2) else ExtraExample
            yield kind(random_image(rng, (4, 37, channels), source), dtype=dtype)


integral = Operator(Integral)
