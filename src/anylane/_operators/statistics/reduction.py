"""The two-pass reduction on OpenCL that `mean_deviation` and `min_max` share."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..._core.declaration import Declaration
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ..common.image import ImageShape, pixel_defines

if TYPE_CHECKING:
    from ..._runtimes.opencl.builder import OpenCLBuilder


class ImageReduction(Declaration):
    strided = True
    source: ImageShape

    def _launch(
        self,
        build: OpenCLBuilder,
        names: tuple[str, str],
        src: Operand,
        partial: str,
        size: int,
        outs: Sequence[Operand],
    ) -> None:
        """`size` is for the second kernel."""
        (_, batch, height, width, channels), defines = self.source, pixel_defines(src.dtype)
        parts = min(2 * math.isqrt(height * width), height * width)
        results = build.temporary(Spec((batch * channels, parts, 2), partial))
        first, second = (build.kernel(f"statistics/{self.name}.cl", name, defines) for name in names)
        build.launch(first, (parts, 1, batch * channels), 5 * parts, src, height * width, channels, parts, results)
        build.launch(second, (1, 1, batch * channels), 20 * parts, results, size, parts, *outs)
