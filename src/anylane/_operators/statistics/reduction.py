"""The two-pass reduction on OpenCL that `mean_deviation` and `min_max` share."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..._base import symbolic
from ..._core.declaration import Declaration
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ..common.image import ImageShape, pixel_defines

if TYPE_CHECKING:
    from ..._runtimes.opencl.builder import OpenCLBuilder


_OPERATIONS_PER_PIXEL = 5
_OPERATIONS_PER_PART = 20


class ImageReduction(Declaration):
    """An operator that reduces each channel of each image to a few numbers."""

    strided = True
    source: ImageShape

    def launch_two_passes(
        self,
        build: OpenCLBuilder,
        file: str,
        names: tuple[str, str],
        src: Operand,
        outs: Sequence[Operand],
        partial_dtype: str,
        size: int,
    ) -> None:
        """Adds a kernel that reduces each part of an image to two partial results, and one that merges the parts.

        `size` is passed on to the second kernel.
        """
        _, batch, height, width, channels = self.source
        pixels = height * width
        planes = batch * channels
        # This gives both passes loops of about the same length.
        parts = symbolic.minimum(2 * symbolic.per_call(math.isqrt)(pixels), pixels)
        partials = build.temporary(Spec((planes, parts, 2), partial_dtype))
        reduce, merge = (build.kernel(file, name, pixel_defines(src.dtype)) for name in names)
        build.launch(reduce, (parts, 1, planes), _OPERATIONS_PER_PIXEL * parts, src, pixels, channels, parts, partials)
        build.launch(merge, (1, 1, planes), _OPERATIONS_PER_PART * parts, partials, size, parts, *outs)
