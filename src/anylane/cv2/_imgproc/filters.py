"""Smoothing, derivatives and pyramids."""

from typing import Any

import numpy as np

from .._adapter import adapter, al
from .._arguments import (
    BYTES,
    FILTER_BORDERS,
    FLOAT32,
    FLOAT64,
    FLOATS,
    INT16,
    PIXELS,
    SCALAR_CHANNELS,
    SHALLOW_PIXELS,
    UINT8,
    UINT16,
    Array,
    Point,
    Size,
    anchor_in,
    as_array,
    as_image,
    channels_of,
    choice,
    depth,
    flag,
    integer,
    into,
    pair,
    real,
    refuse,
)

_RESULT_TYPES = {
    UINT8: PIXELS,
    UINT16: {UINT16, *FLOATS},
    INT16: {INT16, *FLOATS},
    FLOAT32: {FLOAT32},
    FLOAT64: {FLOAT64},
}
_SCHARR = -1
_CENTER = (-1, -1)


def _filtered_type(ddepth: Any, src: Array) -> np.dtype:
    if (dtype := depth("ddepth", ddepth, src.dtype)) not in _RESULT_TYPES[src.dtype]:
        refuse("ddepth", f"a depth that holds {src.dtype}", ddepth)
    return dtype


def _border(code: Any) -> str:
    return choice("borderType", code, FILTER_BORDERS)


def _shape(ksize: Any) -> tuple[int, int]:
    width, height = pair("ksize", ksize)
    return height, width


@adapter
def blur(src: Array, ksize: Size, dst: Array | None = None, anchor: Point = _CENTER, borderType: int = 4) -> Array:
    """Any image but int8 and int32."""
    shape = _shape(ksize)
    return into(
        dst, al.box_blur, as_image("src", src), shape, anchor=anchor_in(anchor, *shape), border=_border(borderType)
    )


@adapter
def boxFilter(
    src: Array,
    ddepth: int,
    ksize: Size,
    dst: Array | None = None,
    anchor: Point = _CENTER,
    normalize: bool = True,
    borderType: int = 4,
) -> Array:
    """As `blur`, to any depth that holds the source."""
    src, shape = as_image("src", src), [integer("ksize", each, 1, 1023) for each in _shape(ksize)]
    dtype, options = _filtered_type(ddepth, src), {"anchor": anchor_in(anchor, *shape), "border": _border(borderType)}
    if flag("normalize", normalize) and dtype == src.dtype:
        return into(dst, al.box_blur, src, shape, **options)
    weights = (np.full(size, 1 / size if normalize else 1) for size in shape)
    return into(dst, al.separable_filter, src, *weights, dtype=dtype, **options)


@adapter
def GaussianBlur(
    src: Array,
    ksize: Size | None,
    sigmaX: float,
    dst: Array | None = None,
    sigmaY: float = 0.0,
    borderType: int = 4,
    hint: int = 0,
) -> Array:
    """Any image but int8 and int32."""
    src, (height, width) = as_image("src", src), (0, 0) if ksize is None else _shape(ksize)
    across, down = real("sigmaX", sigmaX), real("sigmaY", sigmaY)
    across, down = max(across, 0.0), down if down > 0 else max(across, 0.0)
    if width <= 0 or height <= 0:
        covered = 6 if src.dtype == UINT8 else 8  # sigmas
        width = round(across * covered + 1) | 1 if width <= 0 < across else width
        height = round(down * covered + 1) | 1 if height <= 0 < down else height
    if type(hint) is not int:
        integer("hint", hint)
    border = _border(borderType)
    return into(dst, al.gaussian_blur, src, (height, width), sigma=(down, across), border=border)


@adapter
def medianBlur(src: Array, ksize: int, dst: Array | None = None) -> Array:
    """As in OpenCV, sizes over 5 only for uint8."""
    is_large = integer("ksize", ksize) > 5
    src = as_image("src", src, BYTES if is_large else SHALLOW_PIXELS)
    if is_large and channels_of(src) not in (1, 3, 4):
        refuse("src", "1, 3 or 4 channels", src)
    return into(dst, al.median_blur, src, int(ksize), border="replicate")


@adapter
def bilateralFilter(
    src: Array, d: int, sigmaColor: float, sigmaSpace: float, dst: Array | None = None, borderType: int = 4
) -> Array:
    """uint8 with one or three channels, and positive sigmas."""
    src, sigmas = as_image("src", src, BYTES, 3), (real("sigmaColor", sigmaColor), real("sigmaSpace", sigmaSpace))
    if channels_of(src) == 2 or (dst is not None and np.may_share_memory(src, dst)):
        refuse("src", "one or three channels, apart from dst", src)
    radius = max(d // 2 if integer("d", d) > 0 else round(sigmas[1] * 1.5), 1)
    return into(dst, al.bilateral_filter, src, 2 * int(radius) + 1, *sigmas, border=_border(borderType))


def _weights(name: str, value: Any) -> Array:
    """Returns a kernel as a matrix. A vector is one row."""
    given = np.asarray(value) if isinstance(value, np.ndarray) else as_array(name, value)
    if given.dtype.kind not in "biuf" or given.ndim not in (1, 2) or not given.size:
        refuse(name, "a matrix of numbers", given)
    return given if given.ndim == 2 else given[None]


@adapter
def filter2D(
    src: Array,
    ddepth: int,
    kernel: Array,
    dst: Array | None = None,
    anchor: Point = _CENTER,
    delta: float = 0.0,
    borderType: int = 4,
) -> Array:
    """Any image but int8 and int32."""
    src, weights = as_image("src", src), _weights("kernel", kernel)
    options = {
        "anchor": anchor_in(anchor, *weights.shape),
        "offset": real("delta", delta),
        "border": _border(borderType),
    }
    return into(dst, al.filter2d, src, weights, dtype=_filtered_type(ddepth, src), **options)


@adapter
def sepFilter2D(
    src: Array,
    ddepth: int,
    kernelX: Array,
    kernelY: Array,
    dst: Array | None = None,
    anchor: Point = _CENTER,
    delta: float = 0.0,
    borderType: int = 4,
) -> Array:
    """As `filter2D`."""
    src, across, down = as_image("src", src), _weights("kernelX", kernelX), _weights("kernelY", kernelY)
    if across.dtype != down.dtype or 1 not in across.shape or 1 not in down.shape:
        refuse("kernelX and kernelY", "vectors of one type", down)
    options = {
        "anchor": anchor_in(anchor, down.size, across.size),
        "offset": real("delta", delta),
        "border": _border(borderType),
        "fixed_point": True,
    }
    return into(
        dst, al.separable_filter, src, down.ravel(), across.ravel(), dtype=_filtered_type(ddepth, src), **options
    )


@adapter
def Sobel(
    src: Array,
    ddepth: int,
    dx: int,
    dy: int,
    dst: Array | None = None,
    ksize: int = 3,
    scale: float = 1.0,
    delta: float = 0.0,
    borderType: int = 4,
) -> Array:
    """Any image but int8 and int32."""
    src, size = as_image("src", src), "scharr" if integer("ksize", ksize) == _SCHARR else int(ksize)
    orders = integer("dx", dx, 0), integer("dy", dy, 0)
    if not any(orders) or (size == "scharr" and sum(orders) != 1):
        refuse("dx and dy", "the orders of a derivative", orders)
    options = {"scale": real("scale", scale), "offset": real("delta", delta), "border": _border(borderType)}
    dtype = _filtered_type(ddepth, src)
    if src.dtype == dtype == INT16 and scale != 1:  # OpenCV may saturate before it scales.
        refuse("scale", "1, from int16 to int16", scale)
    return into(dst, al.partial_derivative, src, *orders, size, dtype=dtype, **options)


@adapter
def Scharr(
    src: Array,
    ddepth: int,
    dx: int,
    dy: int,
    dst: Array | None = None,
    scale: float = 1.0,
    delta: float = 0.0,
    borderType: int = 4,
) -> Array:
    """As `Sobel`."""
    return Sobel(src, ddepth, dx, dy, dst, _SCHARR, scale, delta, borderType)


@adapter
def Laplacian(
    src: Array,
    ddepth: int,
    dst: Array | None = None,
    ksize: int = 1,
    scale: float = 1.0,
    delta: float = 0.0,
    borderType: int = 4,
) -> Array:
    """Sizes up to 7."""
    src, size, border = as_image("src", src), integer("ksize", ksize), _border(borderType)
    dtype, scale, delta = _filtered_type(ddepth, src), real("scale", scale), real("delta", delta)
    if scale == 1 and not delta:
        return into(dst, al.laplacian, src, size, dtype=dtype, border=border)
    return into(dst, al.convert_depth, al.laplacian(src, size, border=border), dtype, scale=scale, offset=delta)


@adapter
def Canny(
    image: Array,
    threshold1: float,
    threshold2: float,
    edges: Array | None = None,
    apertureSize: int = 3,
    L2gradient: bool = False,
) -> Array:
    """From an image, with an aperture of 3 or 5."""
    low, high = sorted((real("threshold1", threshold1), real("threshold2", threshold2)))
    size, norm = integer("apertureSize", apertureSize, 3, 5), "l2" if flag("L2gradient", L2gradient) else "l1"
    return into(edges, al.canny, as_image("image", image, BYTES, SCALAR_CHANNELS), low, high, size=size, norm=norm)


def _pyramid_size(dstsize: Any) -> tuple[int, int] | None:
    width, height = (0, 0) if dstsize is None else pair("dstsize", dstsize)
    return (height, width) if width > 0 and height > 0 else None


@adapter
def pyrDown(src: Array, dst: Array | None = None, dstsize: Size | None = None, borderType: int = 4) -> Array:
    """The default size."""
    src, border = as_image("src", src), _border(integer("borderType", borderType, 1, 4))
    if _pyramid_size(dstsize) not in (None, ((src.shape[0] + 1) // 2, (src.shape[1] + 1) // 2)):
        refuse("dstsize", "half the size, rounded up", dstsize)
    return into(dst, al.pyramid_down, src, border=border)


@adapter
def pyrUp(src: Array, dst: Array | None = None, dstsize: Size | None = None, borderType: int = 4) -> Array:
    """Twice the size, or one less."""
    integer("borderType", borderType, 4, 4)
    return into(dst, al.pyramid_up, as_image("src", src), _pyramid_size(dstsize))
