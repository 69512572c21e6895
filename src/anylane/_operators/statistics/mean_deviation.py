"""The declaration of `mean_deviation`."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from ..._core.declaration import Example, ExtraExample
from ..._core.operator import Operator
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.statistics import mean_deviation as cpu
from ..common.composite import call_operator
from ..common.example_data import image_shapes, random_image
from ..common.image import ImageShape, as_nhwc, band_count, image_argument, require_pixels
from ..common.mask import check_mask, mask_image, mask_planes, mask_reference, random_mask, zero_outside
from .norm import count_nonzero
from .reduction import ImageReduction

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder


_SUM_BYTES_PER_NS = 16
_MERGE_NS = 30


def _integer_moments(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the mean and deviation along axis 1 as the kernels do: from exact sums about the rounded mean."""
    pixels = values.shape[1]
    total = values.sum(1, np.int64)
    rounded_mean = (2 * total + pixels) // (2 * pixels)
    fraction = (total - rounded_mean * pixels).astype(np.float32) / np.float32(pixels)
    mean_square = ((values - rounded_mean[:, None]) ** 2).sum(1).astype(np.float32) / np.float32(pixels)
    return rounded_mean.astype(np.float32) + fraction, np.sqrt(np.maximum(mean_square - fraction * fraction, 0))


class MeanDeviation(ImageReduction):
    """Returns `(mean, deviation)` for each channel of each image, as float32 of shape `()`, `(C,)` or `(N, C)`.

    The standard deviation is that of the whole population, as in NumPy and OpenCV.

    mask: as for `norm`. If no pixel counts, both results are 0.

    >>> mean_deviation(np.uint8([[1, 1, 4, 4]]))
    (array(2.5, dtype=float32), array(1.5, dtype=float32))
    """

    name = "mean_deviation"
    results = ("mean", "deviation")

    def __init__(self, src: Spec, *, mask: Spec | None = None) -> None:
        self.source = ImageShape.of("src", src).counted("src")
        check_mask(mask, self.source)
        self.output = (Spec(self.source.per_channel, "float32"),) * 2
        require_pixels("src", self.source, self.output[0])

    def reference(self, src: np.ndarray, mask: np.ndarray | None = None) -> tuple[np.ndarray, ...]:
        results = np.zeros((2, self.source.batch, self.source.channels), np.float32)
        for n, (image, counted) in enumerate(zip(src.reshape(self.source[1:]), mask_reference(mask, self.source))):
            values = image[counted][None]
            if values.size and src.dtype.kind == "f":
                results[:, n : n + 1] = values.mean(1, np.float64), values.std(1, np.float64)
            elif values.size:
                results[:, n : n + 1] = _integer_moments(values)
        return tuple(result.reshape(self.output[0].shape) for result in results)

    def tolerance(self, src: np.ndarray, mask: np.ndarray | None = None) -> float:
        return 2e-6 * float(np.abs(src[np.isfinite(src)]).max(initial=0)) if src.dtype.kind == "f" else 0.0

    def on_cpu(self, build: CpuBuilder, outs: tuple[Operand, ...], src: Operand, mask: Operand | None = None) -> None:
        _, batch, height, width, channels = self.source
        lanes = build.variant.lanes
        dtype = src.dtype.name
        total_dtype = cpu.total_type(dtype)
        vector = cpu.vector_size(lanes, dtype)
        phases = channels // math.gcd(channels, vector)
        bands = band_count(build, self.source)
        pixels, counts, count_parts = height * width if mask is None else 0, build.table([0], "int32"), 0
        sums = build.temporary(Spec((batch, bands, channels, 2), total_dtype))
        ns_per_band = src.spec.nbytes / batch / bands / _SUM_BYTES_PER_NS
        if dtype == "uint8" and channels == 1:
            if mask is not None:
                counts, count_parts = build.temporary(Spec((batch, bands), "int32")), bands
            kernel = build.kernel("sums_uint8_c1", cpu.gray_sums_kernel(lanes, mask is not None), (1, vector))
            images = image_argument(as_nhwc(build, src)), mask_image(build, mask, self.source)
            build.run(kernel, batch * bands, ns_per_band, *images, bands, sums, counts)
        else:
            if mask is not None:
                counts, count_parts = call_operator(build, count_nonzero, mask_planes(build, mask, self.source)), 1
            image = image_argument(zero_outside(build, src, mask, self.source))
            accumulators = build.scratch(2 * phases * vector, total_dtype)
            kernel = build.kernel(f"sums_{dtype}", cpu.sums_kernel(lanes, dtype), (1, vector))
            build.run(kernel, batch * bands, ns_per_band, image, bands, phases, accumulators, sums)

        means, deviations = (build.dense(out, 2) for out in outs)
        kernel = build.kernel(f"moments_{total_dtype}_short", cpu.moments_kernel(dtype == "float32"), (1,))
        counted = pixels, counts, count_parts
        build.run(kernel, batch * channels, _MERGE_NS, sums, bands, channels, *counted, means, deviations)

    def on_opencl(
        self, build: OpenCLBuilder, outs: tuple[Operand, ...], src: Operand, mask: Operand | None = None
    ) -> None:
        partial_dtype = "float32" if src.dtype.kind == "f" else "int64"
        names = ("sums", "moments")
        self.launch_two_passes(build, "statistics/mean_deviation.cl", names, src, outs, partial_dtype, mask)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        for dtype, shape in zip(("uint8",) * 6 + ("int16", "float32") * 2, image_shapes(1, 3, 4, 7)):
            yield Example(random_image(rng, shape, dtype))
        yield Example(np.full((1, 17000), 255, np.uint8))
        yield Example(np.full((1, 17000, 2), 255, np.uint8))
        full_then_random = random_mask(rng, (2, 17000)) | np.array([[1], [0]], np.uint8)
        yield Example(np.full((2, 17000), 255, np.uint8), mask=full_then_random)
        yield ExtraExample(random_image(rng, (9, 40, 2), "uint16"))
        for kind, dtype in ((Example, "uint8"), (ExtraExample, "float32")):
            src = random_image(rng, (2, 5, 37, 3), dtype)
            yield kind(src, mask=random_mask(rng, src.shape) * np.array([1, 0], np.uint8).reshape(2, 1, 1, 1))
            yield kind(src, mask=random_mask(rng, (5, 37)) > 0)


mean_deviation = Operator(MeanDeviation)
