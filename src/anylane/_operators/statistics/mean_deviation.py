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
from ...cpu_variants.statistics import mean_deviation as moments
from ..common.example_data import image_shapes, random_image
from ..common.image import ImageShape, band_count, kernel_image, require_pixels
from .reduction import ImageReduction

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder


class MeanDeviation(ImageReduction):
    """`(mean, deviation)` of each channel of each image, as float32 of shape `()`, `(C,)` or `(N, C)`.

    The standard deviation is that of the whole population, as in NumPy and OpenCV.

    >>> mean_deviation(np.uint8([[1, 1, 4, 4]]))
    (array(2.5, dtype=float32), array(1.5, dtype=float32))
    """

    name = "mean_deviation"
    results = ("mean", "deviation")

    def __init__(self, src: Spec) -> None:
        self.source = ImageShape.of("src", src).counted("src")
        self.output = (Spec(self.source.per_channel, "float32"),) * 2
        require_pixels("src", self.source, self.output[0])

    def reference(self, src: np.ndarray) -> tuple[np.ndarray, ...]:
        values = src.reshape(self.source.batch, -1, self.source.channels)
        if src.dtype.kind == "f":
            results = values.mean(1, np.float64), values.std(1, np.float64)
        else:
            total, pixels = values.sum(1, np.int64), values.shape[1]
            near = (2 * total + pixels) // (2 * pixels)
            rests = total - near * pixels, ((values - near[:, None]) ** 2).sum(1)
            fraction, spread = (rest.astype(np.float32) / np.float32(pixels) for rest in rests)
            results = near.astype(np.float32) + fraction, np.sqrt(np.maximum(spread - fraction * fraction, 0))
        return tuple(result.astype(np.float32).reshape(self.output[0].shape) for result in results)

    def tolerance(self, src: np.ndarray) -> float:
        return 2e-6 * float(np.abs(src[np.isfinite(src)]).max(initial=0)) if src.dtype.kind == "f" else 0.0

    def on_cpu(self, build: CpuBuilder, outs: tuple[Operand, ...], src: Operand) -> None:
        (_, batch, height, width, channels), dtype, lanes = self.source, src.dtype.name, build.variant.lanes
        vector, total, count = (
            moments.vector_size(lanes, dtype),
            moments.total_type(dtype),
            band_count(build, self.source),
        )
        phases, sums = channels // math.gcd(channels, vector), build.temporary(Spec((batch, count, channels, 2), total))
        build.run(
            build.kernel(f"sums_{dtype}", moments.sums_kernel(lanes, dtype), (1, vector)),
            batch * count,
            src.spec.nbytes / batch / count / 16,
            *(kernel_image(build, src), count, phases, build.scratch(2 * phases * vector, total), sums),
        )
        kernel = build.kernel(f"moments_{total}_short", moments.moments_kernel(dtype == "float32"), (1,))
        build.run(
            kernel, batch * channels, 30, sums, count, channels, height * width, *(build.dense(out, 2) for out in outs)
        )

    def on_opencl(self, build: OpenCLBuilder, outs: tuple[Operand, ...], src: Operand) -> None:
        partial = "float32" if src.dtype.kind == "f" else "int64"
        self._launch(build, ("sums", "moments"), src, partial, self.source.height * self.source.width, outs)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        for dtype, shape in zip(("uint8",) * 6 + ("int16", "float32") * 2, image_shapes(1, 3, 4, 7)):
            yield Example(random_image(rng, shape, dtype))
        yield Example(np.full((1, 17000), 255, np.uint8))
        yield ExtraExample(random_image(rng, (9, 40, 2), "uint16"))


mean_deviation = Operator(MeanDeviation)
