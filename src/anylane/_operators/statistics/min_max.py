"""The declaration of `min_max`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from ..._core.declaration import Example, ExtraExample
from ..._core.operator import Operator
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.statistics import min_max as cpu
from ..common.example_data import image_shapes, random_image, with_special_values
from ..common.image import DTYPES, ImageShape, band_count, kernel_image, require_pixels
from ..common.mask import check_mask, mask_image, mask_reference, random_mask
from ..common.sort_keys import from_keys, prefers_floats_to_keys, to_keys
from .reduction import ImageReduction

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder


_SCAN_BYTES_PER_NS = 32
_LOCATE_NS = 50


class MinMax(ImageReduction):
    """Returns `(least, greatest, least_at, greatest_at)`: the minimum and maximum of each image, and where they are.

    A position is `(x, y)`, and is the first in raster order.

    src: an image with one channel. For a batch, each result gains an axis at the front.
    mask: as for `norm`. If no pixel counts, the values are 0 and the positions `(-1, -1)`.

    >>> least, greatest, least_at, greatest_at = min_max(np.uint8([[5, 1, 9], [1, 9, 3]]))
    >>> int(greatest), greatest_at.tolist()
    (9, [2, 0])
    """

    name = "min_max"
    results = ("least", "greatest", "least_at", "greatest_at")

    def __init__(self, src: Spec, *, mask: Spec | None = None) -> None:
        self.source = ImageShape.of_gray("src", src, DTYPES)
        check_mask(mask, self.source)
        value = Spec(self.source.batch_shape, src.dtype)
        position = Spec((*self.source.batch_shape, 2), "int32")
        self.output = value, value, position, position
        require_pixels("src", self.source, value)

    def reference(self, src: np.ndarray, mask: np.ndarray | None = None) -> tuple[np.ndarray, ...]:
        batch = self.source.batch
        values, positions = np.zeros((2, batch), src.dtype), np.full((2, batch, 2), -1)
        for n, (keys, counted) in enumerate(zip(to_keys(src).reshape(batch, -1), mask_reference(mask, self.source))):
            if len(indices := np.flatnonzero(counted)):
                found = indices[[keys[indices].argmin(), keys[indices].argmax()]]
                values[:, n] = from_keys(keys[found], src.dtype.name)
                positions[:, n] = np.stack(np.divmod(found, self.source.width)[::-1], 1)
        return tuple(result.reshape(spec.shape) for result, spec in zip((*values, *positions), self.output))

    def on_cpu(self, build: CpuBuilder, outs: tuple[Operand, ...], src: Operand, mask: Operand | None = None) -> None:
        lanes = build.variant.lanes
        dtype = src.dtype.name
        batch = self.source.batch
        image = kernel_image(build, src)
        bands = band_count(build, self.source)
        extrema = build.temporary(Spec((batch, bands, 4), "int32"))
        counted = mask_image(build, mask, self.source)
        ns_per_band = src.spec.nbytes / batch / bands / _SCAN_BYTES_PER_NS
        if mask is None:
            function = cpu.band_extrema_kernel(lanes, dtype, prefers_floats_to_keys(build, dtype))
            kernel = build.kernel(f"extremes_{dtype}", function, (1, 8 * lanes))
            build.run(kernel, batch * bands, ns_per_band, image, bands, extrema)
        else:
            kernel = build.kernel(f"masked_extremes_{dtype}", cpu.masked_extrema_kernel(lanes, dtype), (1, 4 * lanes))
            build.run(kernel, batch * bands, 2 * ns_per_band, image, counted, bands, extrema)

        kernel = build.kernel(f"locate_{dtype}", cpu.locate_kernel(lanes, dtype), (1, 4 * lanes))
        build.run(kernel, batch, _LOCATE_NS, image, counted, bands, extrema, *(build.dense(out, 2) for out in outs))

    def on_opencl(
        self, build: OpenCLBuilder, outs: tuple[Operand, ...], src: Operand, mask: Operand | None = None
    ) -> None:
        names = ("extremes", "locate")
        self.launch_two_passes(build, "statistics/min_max.cl", names, src, outs, "int64", mask)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        for dtype, shape in zip(("uint8",) * 5 + ("float32",) * 3, image_shapes(1)):
            yield Example(np.maximum(random_image(rng, shape, dtype), 3))
        yield Example(with_special_values(rng, random_image(rng, (4, 40), "float32")))
        yield from (ExtraExample(random_image(rng, (5, 70), dtype)) for dtype in ("uint16", "int16"))
        for kind, dtype in ((Example, "uint8"), (ExtraExample, "float32"), (ExtraExample, "int16")):
            src = with_special_values(rng, random_image(rng, (3, 19, 70, 1), dtype))
            src[0] = src.max()
            yield kind(src, mask=random_mask(rng, src.shape) * np.array([1, 1, 0], np.uint8).reshape(3, 1, 1, 1))


min_max = Operator(MinMax)
