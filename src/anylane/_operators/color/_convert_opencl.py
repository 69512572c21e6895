"""Lowers 8-bit conversions to and from YUV and grey on OpenCL, with kernels/color/convert.cl."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..._runtimes.operand import Operand
from ...cpu_variants.color.convert import PLANES
from ..common.image import (
    ImageShape,
    has_aligned_rows,
    pixel_defines,
)
from .formats import RGB_FORMATS, kernel_planes
from .weights import NO_WEIGHTS, Weights

if TYPE_CHECKING:
    from ..._runtimes.opencl.builder import OpenCLBuilder

_RGB, _GRAY, _SEMIPLANAR, _PLANAR, _INTERLEAVED = range(5)  # as in the kernel
_LAYOUTS = {
    **dict.fromkeys(RGB_FORMATS, _RGB),
    "gray": _GRAY,
    "nv12": _SEMIPLANAR,
    "nv21": _SEMIPLANAR,
    "i420": _PLANAR,
    "i422": _PLANAR,
    "yuyv": _INTERLEAVED,
    "uyvy": _INTERLEAVED,
}
_SWAPPED_FORMATS = ("bgr", "bgra", "nv21", "uyvy")  # Blue comes before red, V before U, or chroma before luma.
_SPANS = (8, 16, 4)  # pixels in a row of a work-item, with the default first
_OPS_PER_PIXEL = 40


def _format_defines(prefix: str, name: str) -> dict[str, str | int]:
    return {
        prefix: _LAYOUTS[name],
        f"{prefix}_SHARED": PLANES[name].is_420,
        f"{prefix}_CHANNELS": len(name) if name in RGB_FORMATS else 0,
        f"{prefix}_SWAPPED": name in _SWAPPED_FORMATS,
    }


def convert_on_opencl(
    build: OpenCLBuilder,
    formats: tuple[str, str],
    size: ImageShape,
    src: Sequence[Operand],
    dst: Sequence[Operand],
    weights: Weights = NO_WEIGHTS,
) -> None:
    """Converts the planes `src` to the planes `dst`. An RGB image is its own one plane."""
    src_format, dst_format = formats
    src_planes, dst_planes = kernel_planes(src, size), kernel_planes(dst, size)
    used_planes = [
        (image.data, pair_bytes)
        for name, planes in zip(formats, (src_planes, dst_planes))
        for image, pair_bytes in zip(planes, PLANES[name].pair_bytes)
        if pair_bytes
    ]
    candidates = (
        (span,)
        for span in _SPANS
        if size.width % span == 0
        and all(has_aligned_rows(plane, span * pair_bytes // 2) for plane, pair_bytes in used_planes)
    )
    # A work-item has whole blocks of the pixels that share their chroma.
    min_span = 1 if src_format in RGB_FORMATS and dst_format == "gray" else 2
    rows = 2 if PLANES[src_format].is_420 or PLANES[dst_format].is_420 else 1
    pixels = size.batch * size.height * size.width
    problem = src_format, dst_format, size[1:4]
    (span,) = build.choose_vectorized("colour", problem, pixels, candidates, (min_span,))

    defines = pixel_defines("uint8") | _format_defines("FROM", src_format) | _format_defines("TO", dst_format)
    defines |= {
        "SPAN": span,
        "WIDE": span > min_span,
        "SMALL": 4 * pixels < 2**30 and all(plane.offset < 2**30 for plane, _ in used_planes),
    }
    build.launch(
        build.kernel("color/convert.cl", "convert_colour", defines),
        (size.width // span, size.height // rows, size.batch),
        _OPS_PER_PIXEL * span * rows,
        size.height,
        size.width,
        src_planes,
        dst_planes,
        weights.to_yuv,
        weights.to_rgb,
    )
