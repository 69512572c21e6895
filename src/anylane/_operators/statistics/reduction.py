"""The two-pass reduction on OpenCL that `mean_deviation`, `min_max` and the norms share."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from ..._core.declaration import Declaration
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ..common.image import ImageShape, pixel_defines
from ..common.launches import group_for, launch_groups

if TYPE_CHECKING:
    from ..._runtimes.opencl.builder import OpenCLBuilder


_MAX_PARTIAL_RESULTS = 3
_PIXELS_PER_WORK_ITEM, _VECTOR_BYTES = 32, 16
_OPERATIONS_PER_PIXEL = 10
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
        mask: Operand | None = None,
        extra_defines: Mapping[str, str | int] | None = None,
        extra_arguments: Sequence[Operand | int] = (),
    ) -> None:
        """Adds a kernel that reduces each part of an image to a few partial results, and one that merges the parts.

        The first also takes `extra_arguments`, or the mask.
        """
        _, batch, height, width, channels = self.source
        pixels = height * width
        planes = batch * channels
        defines = pixel_defines(src.dtype) | {"RUN": _PIXELS_PER_WORK_ITEM} | dict(extra_defines or {})
        if mask is not None:
            defines["MASKED"], extra_arguments = True, (mask, pixels if len(mask.shape) == 4 else 0)
        span = _VECTOR_BYTES // src.dtype.itemsize
        arrays = [src, *(each for each in extra_arguments if isinstance(each, Operand))]
        is_wide = channels == 1 and build.is_large(pixels) and pixels % span == 0
        defines["SPAN"] = span if is_wide and all(each.offset % span == 0 for each in arrays) else 1
        reduce, merge = (build.kernel(file, name, defines) for name in names)
        group = min(group_for(build, kernel, pixels) for kernel in (reduce, merge))
        part_pixels = group * _PIXELS_PER_WORK_ITEM
        parts = math.ceil(pixels / part_pixels)
        partials = build.temporary(Spec((planes, parts, _MAX_PARTIAL_RESULTS), partial_dtype))
        arguments = src, pixels, channels, parts, partials, *extra_arguments
        launch_groups(build, reduce, (group, parts, planes), _OPERATIONS_PER_PIXEL * part_pixels, *arguments)
        launch_groups(build, merge, (group, 1, planes), _OPERATIONS_PER_PART * parts, partials, width, parts, *outs)
