"""Lays out kernels/color/convert.cl."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ..._runtimes.operand import Operand
from ...cpu_variants.color.convert import PLANES, Planes
from ..common.image import (
    ImageShape,
    has_aligned_rows,
    pixel_defines,
)
from .formats import RGB_FORMATS, kernel_planes
from .weights import NO_WEIGHTS

if TYPE_CHECKING:
    from ..._runtimes.opencl.builder import OpenCLBuilder

_LAYOUTS = {"gray": 1, "nv12": 2, "nv21": 2, "i420": 3, "i422": 3, "yuyv": 4, "uyvy": 4}  # and RGB is 0
_SPANS = (8, 16, 4)


def launch(
    build: OpenCLBuilder, names: Sequence[str], size: ImageShape, sides: Sequence[Planes], *weights: Any
) -> None:
    """Of the source and then of the result. `weights` are those to YUV and those to RGB."""
    defines, planes = pixel_defines("uint8"), []
    for prefix, name, side in zip(("FROM", "TO"), names, sides):
        pair_bytes, is_420 = PLANES[name]
        defines |= {prefix: _LAYOUTS.get(name, 0), f"{prefix}_SHARED": is_420}
        defines |= {
            f"{prefix}_CHANNELS": len(name) * (name in RGB_FORMATS),
            f"{prefix}_SWAPPED": name[0] in "bu" or name == "nv21",
        }
        planes += [(image.data, count) for image, count in zip(side, pair_bytes) if count]
    wide = [
        (span,)
        for span in _SPANS
        if size.width % span == 0 and all(has_aligned_rows(plane, span * count // 2) for plane, count in planes)
    ]
    least, rows = 1 if names[1] == "gray" and names[0] in RGB_FORMATS else 2, 1 + any(PLANES[name][1] for name in names)
    pixels = size.batch * size.height * size.width
    (span,) = build.choose_vectorized("colour", (*names, size[1:4]), pixels, wide, (least,))
    defines |= {
        "SPAN": span,
        "WIDE": span > least,
        "SMALL": 4 * pixels < 2**30 and all(p.offset < 2**30 for p, _ in planes),
    }
    build.launch(
        build.kernel("color/convert.cl", "convert_colour", defines),
        *((size.width // span, size.height // rows, size.batch), 40 * span * rows),
        *(size.height, size.width, *sides, *weights),
    )


def convert_on_opencl(
    build: OpenCLBuilder,
    names: tuple[str, str],
    size: ImageShape,
    src: Sequence[Operand],
    dst: Sequence[Operand],
    *how: Any,
) -> None:
    launch(build, names, size, [kernel_planes(src, size), kernel_planes(dst, size)], *(how or NO_WEIGHTS))
