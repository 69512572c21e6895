"""`mean_deviation` and `min_max`."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._core.declaration import Declaration, Example, ExtraExample
from ..._core.operator import Operator
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.statistics import mean_deviation as moments, min_max as extremes
from ..common.example_data import image_shapes, random_image, with_special_values
from ..common.image import DTYPES, ImageShape, band_count, kernel_image, pixel_defines, require_pixels
from ..common.sort_keys import from_keys, to_keys

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder


class _Reduction(Declaration):
    strided = True
    source: ImageShape

    def _launch(self, build: Any, names: tuple[str, str], src: Operand, partial: str, size: int, outs: Any) -> None:
        """`size` is for the second kernel."""
        (_, batch, height, width, channels), defines = self.source, pixel_defines(src.dtype)
        parts = min(2 * math.isqrt(height * width), height * width)
        results = build.temporary(Spec((batch * channels, parts, 2), partial))
        first, second = (build.kernel("statistics/mean_deviation.cl", name, defines) for name in names)
        build.launch(first, (parts, 1, batch * channels), 5 * parts, src, height * width, channels, parts, results)
        build.launch(second, (1, 1, batch * channels), 20 * parts, results, size, parts, *outs)


class MeanDeviation(_Reduction):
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

    def tolerance(self, src: np.ndarray) -> Any:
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


class MinMax(_Reduction):
    """`(least, greatest, least_at, greatest_at)` of each image. A place is the first in raster order, as `(x, y)`.

    src: with one channel. For a batch, each result gains an axis at the front.

    >>> least, greatest, least_at, greatest_at = min_max(np.uint8([[5, 1, 9], [1, 9, 3]]))
    >>> int(greatest), greatest_at.tolist()
    (9, [2, 0])
    """

    name = "min_max"
    results = ("least", "greatest", "least_at", "greatest_at")

    def __init__(self, src: Spec) -> None:
        self.source = ImageShape.of_gray("src", src, DTYPES)
        value, place = Spec(self.source.batch_shape, src.dtype), Spec((*self.source.batch_shape, 2), "int32")
        self.output = value, value, place, place
        require_pixels("src", self.source, value)

    def reference(self, src: np.ndarray) -> tuple[np.ndarray, ...]:
        keys = to_keys(src).reshape(self.source.batch, -1)
        values = [from_keys(each, src.dtype.name) for each in (keys.min(1), keys.max(1))]
        places = [np.stack(np.divmod(each, self.source.width)[::-1], 1) for each in (keys.argmin(1), keys.argmax(1))]
        return tuple(result.reshape(spec.shape) for result, spec in zip(values + places, self.output))

    def on_cpu(self, build: CpuBuilder, outs: tuple[Operand, ...], src: Operand) -> None:
        image, dtype, lanes, batch = kernel_image(build, src), src.dtype.name, build.variant.lanes, self.source.batch
        count = band_count(build, self.source)
        found = build.temporary(Spec((batch, count, 4), "int32"))
        kernel = build.kernel(f"extremes_{dtype}", extremes.extremes_kernel(lanes, dtype), (1, 8 * lanes))
        build.run(kernel, batch * count, src.spec.nbytes / batch / count / 32, image, count, found)
        kernel = build.kernel(f"locate_{dtype}", extremes.locate_kernel(lanes, dtype), (1, 4 * lanes))
        build.run(kernel, batch, 50, image, count, found, *(build.dense(out, 2) for out in outs))

    def on_opencl(self, build: OpenCLBuilder, outs: tuple[Operand, ...], src: Operand) -> None:
        self._launch(build, ("extremes", "locate"), src, "int64", self.source.width, outs)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        for dtype, shape in zip(("uint8",) * 5 + ("float32",) * 3, image_shapes(1)):
            yield Example(np.maximum(random_image(rng, shape, dtype), 3))
        yield Example(with_special_values(rng, random_image(rng, (4, 40), "float32")))
        yield from (ExtraExample(random_image(rng, (5, 70), dtype)) for dtype in ("uint16", "int16"))


mean_deviation, min_max = Operator(MeanDeviation), Operator(MinMax)
