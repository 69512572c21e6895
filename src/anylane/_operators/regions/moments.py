"""The declaration of `moments`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from ..._core import checks
from ..._core.declaration import Declaration, Example, ExtraExample
from ..._core.operator import Operator
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.regions import moments as cpu
from ..common.example_data import random_image
from ..common.expression import storage_dtype
from ..common.image import DTYPES, ImageShape, kernel_image, pixel_defines
from ..common.launches import group_for
from .runs import check_sides, random_mask, require_doubles

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder

_NS_PER_PIXEL = 0.15
_OPERATIONS_PER_PIXEL = 20


class Moments(Declaration):
    """Returns an image's raw moments, as float64 `(4, 4)`: element `[p, q]` is the sum of `x**p * y**q * pixel`.

    `central_moments` and `hu_moments` take them further.

    src: an image or a mask with one channel. For a batch the result gains an axis at the front.
    binary: whether every pixel that is not 0 counts as 1.

    >>> m = moments(np.uint8([[0, 0, 9], [0, 0, 9]]), binary=True)
    >>> float(m[0, 0]), float(m[1, 0] / m[0, 0]), float(m[0, 1] / m[0, 0])
    (2.0, 2.0, 0.5)
    """

    name = "moments"
    strided = True

    def __init__(self, src: Spec, *, binary: bool = False) -> None:
        self.source = check_sides("src", ImageShape.of_gray("src", src, (*DTYPES, "bool")))
        self.binary = checks.flag("binary", binary) or src.dtype == bool
        self.dtype = storage_dtype(src.dtype)
        self.output = Spec((*self.source.batch_shape, 4, 4), "float64")

    def reference(self, src: np.ndarray) -> np.ndarray:
        images = (src != 0 if self.binary else src).reshape(self.source[1:4]).astype(np.float64)
        y, x = (np.vander(np.arange(size, dtype=np.float64), 4, increasing=True) for size in images.shape[1:])
        return np.einsum("nxq,xp->npq", np.einsum("nyx,yq->nxq", images, y), x).reshape(self.output.shape)

    def tolerance(self, src: np.ndarray) -> np.ndarray:
        roundings = self.source.height + self.source.width + 4 * cpu.BAND
        return roundings * 2.0**-52 * self.reference(np.abs(src.astype(np.float64)))

    def on_cpu(self, build: CpuBuilder, out: Operand, src: Operand) -> None:
        lanes = build.variant.lanes
        _, batch, height, width, _ = self.source
        pitch = -(-width // (2 * lanes)) * 2 * lanes
        kernel = build.kernel(f"moments_{self.dtype}", cpu.moments_kernel(lanes, self.dtype), (cpu.BAND, 2 * lanes))
        image, columns = kernel_image(build, src), build.scratch(4 * pitch, "float64")
        ns_per_image = _NS_PER_PIXEL * height * width
        build.run(kernel, batch, ns_per_image, image, int(self.binary), columns, pitch, build.dense(out, 3))

    def on_opencl(self, build: OpenCLBuilder, out: Operand, src: Operand) -> None:
        if not src.size:
            return build.clear(out)
        require_doubles(build, self.name)
        _, batch, height, width, _ = self.source
        defines = pixel_defines(self.dtype) | {"BAND": cpu.BAND}
        sum_columns, weigh = (
            build.kernel("regions/moments.cl", name, defines) for name in ("sum_columns", "weigh_columns")
        )
        image, columns = kernel_image(build, src), build.temporary(Spec((batch, width, 4), "float64"))
        build.launch(sum_columns, (width, 1, batch), _OPERATIONS_PER_PIXEL * height, image, int(self.binary), columns)
        group = group_for(build, weigh, src.size)
        build.launch(weigh, (group, 16, batch), _OPERATIONS_PER_PIXEL * width, columns, width, out, group=(group, 1))

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        yield Example(random_image(rng, (35, 67), "uint8"))
        yield Example(random_mask(rng, (2, 5, 32, 1)) > 0)
        yield Example(random_image(rng, (65, 9), "float32"))
        yield from (ExtraExample(random_image(rng, (33, 17), dtype)) for dtype in ("uint16", "int16"))


moments = Operator(Moments)
