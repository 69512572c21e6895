"""Geometric transformations of images."""

from typing import Any

import numpy as np

from .._adapter import adapter, al
from .._arguments import (
    ANY_DEPTH,
    BORDERS,
    FLOAT32,
    FLOAT64,
    MAX_CHANNELS,
    PIXELS,
    SCALAR_CHANNELS,
    UINT8,
    UINT16,
    Array,
    Scalar,
    Size,
    as_array,
    as_image,
    as_matrix,
    channels_of,
    choice,
    deliver,
    integer,
    into,
    pair,
    pixel,
    real,
    refuse,
    require_writable,
)

_RESIZE_INTERPOLATIONS = {0: "nearest", 1: "bilinear", 2: "bicubic", 3: "area", 4: "lanczos", 5: "bilinear"}
_WARP_INTERPOLATIONS = {0: "nearest", 1: "bilinear", 2: "bicubic", 3: "bilinear", 4: "lanczos"}
_FILL_OUTLIERS, _INVERSE_MAP = 8, 16
_WARP_FLAGS = {
    code | inverse | ignored: (name, bool(inverse))
    for code, name in _WARP_INTERPOLATIONS.items()
    for inverse in (0, _INVERSE_MAP)
    for ignored in (0, _FILL_OUTLIERS)
}
_CV_32FC1, _MAX_SIDE = 5, 2**15 - 2
_DISTORTION_LENGTHS = (4, 5, 8, 12, 14)


@adapter
def resize(
    src: Array, dsize: Size | None, dst: Array | None = None, fx: float = 0.0, fy: float = 0.0, interpolation: int = 1
) -> Array:
    """All but `INTER_NEAREST_EXACT`."""
    name = choice("interpolation", interpolation, _RESIZE_INTERPOLATIONS)
    src = as_image(
        "src", src, ANY_DEPTH if name == "nearest" else PIXELS, SCALAR_CHANNELS if name == "area" else MAX_CHANNELS
    )
    width, height = (0, 0) if dsize is None else pair("dsize", dsize)
    scale = real("fy", fy), real("fx", fx)
    if width > 0 and height > 0:
        if name == "bilinear" and dst is None:  # The usual call needs no option.
            return al.resize(src, (height, width))
        return into(dst, al.resize, src, (height, width), interpolation=name, sampling="opencv")
    shape = round(src.shape[0] * scale[0]), round(src.shape[1] * scale[1])
    if min(shape) < 1:
        refuse("dsize", "a positive size, or fx and fy that give one", dsize)
    if shape == src.shape[:2]:  # OpenCV then copies, whatever the factors.
        return into(dst, al.copy, src)
    return into(dst, al.resize, src, scale=scale, interpolation=name, sampling="opencv")


def _source(src: Any, interpolation: str) -> Array:
    channels = MAX_CHANNELS if interpolation in ("nearest", "bilinear") else SCALAR_CHANNELS
    checked = as_image("src", src, ANY_DEPTH if interpolation == "nearest" else PIXELS, channels)
    if checked.shape[0] > _MAX_SIDE or checked.shape[1] > _MAX_SIDE:
        refuse("src", f"at most {_MAX_SIDE} pixels on a side", checked)
    return checked


def _border(mode: Any, interpolation: str) -> str:
    border = choice("borderMode", mode, BORDERS)
    if interpolation == "bicubic" and border not in ("constant", "replicate"):
        # Far outside the image, OpenCV's cubic neither reflects nor wraps as its other interpolations do.
        refuse("borderMode", "BORDER_CONSTANT or BORDER_REPLICATE, for INTER_CUBIC", mode)
    return border


def _has_float_positions(src: Array) -> bool:
    """Whether OpenCV samples an image at float32 positions. For others it uses fixed point, and rounds ties up."""
    return src.dtype in (UINT8, UINT16, FLOAT32) and channels_of(src) in (1, 3, 4)


def _warp(
    operator: Any, src: Any, M: Array, dsize: Any, dst: Any, flags: Any, mode: Any, value: Any, hint: Any
) -> Array:
    interpolation, inverse = choice("flags", flags, _WARP_FLAGS)
    src, border = _source(src, interpolation), _border(mode, interpolation)
    width, height = (0, 0) if dsize is None else pair("dsize", dsize)
    shape = (height, width) if width > 0 and height > 0 else src.shape[:2]
    if interpolation == "nearest" and len(M) == 2 and not _has_float_positions(src):
        refuse("src", "uint8, uint16 or float32 with 1, 3 or 4 channels, for INTER_NEAREST", src)
    if type(hint) is not int:
        integer("hint", hint)
    # Each option costs the operator time to look up, so defaults are left out.
    options: dict[str, Any] = {} if border == "constant" else {"border": border}
    if value := pixel("borderValue", value, src):
        options["border_value"] = value
    if inverse or interpolation != "bilinear":
        options.update(inverse=inverse, interpolation=interpolation)
    return into(dst, operator, src, M, shape, **options)


@adapter
def warpAffine(
    src: Array,
    M: Array,
    dsize: Size | None,
    dst: Array | None = None,
    flags: int = 1,
    borderMode: int = 0,
    borderValue: Scalar = 0,
    hint: int = 0,
) -> Array:
    """A regular matrix, and borders as for `remap`. Nearest takes uint8, uint16 and float32."""
    return _warp(al.warp_affine, src, as_matrix("M", M, (2, 3)), dsize, dst, flags, borderMode, borderValue, hint)


@adapter
def warpPerspective(
    src: Array,
    M: Array,
    dsize: Size | None,
    dst: Array | None = None,
    flags: int = 1,
    borderMode: int = 0,
    borderValue: Scalar = 0,
    hint: int = 0,
) -> Array:
    """A regular matrix, and borders as for `remap`."""
    return _warp(al.warp_perspective, src, as_matrix("M", M, (3, 3)), dsize, dst, flags, borderMode, borderValue, hint)


@adapter
def remap(
    src: Array,
    map1: Array,
    map2: Array | None,
    interpolation: int,
    dst: Array | None = None,
    borderMode: int = 0,
    borderValue: Scalar = 0,
    hint: int = 0,
) -> Array:
    """Absolute float32 maps. No transparent border, and for cubic only a constant or replicated one."""
    name = choice("interpolation", interpolation, _WARP_INTERPOLATIONS)
    src, border = _source(src, name), _border(borderMode, name)
    first = as_image("map1", map1, (FLOAT32,), 2 if map2 is None else 1)
    second = None if map2 is None else as_image("map2", map2, (FLOAT32,), 1)
    if second is None and channels_of(first) != 2:
        refuse("map1", "two channels, or a map2", first)
    integer("hint", hint)
    value = pixel("borderValue", borderValue, src)
    return into(dst, al.remap, src, first, second, interpolation=name, border=border, border_value=value)


def _undistortion_maps(camera: Any, distortion: Any, rotation: Any, new_camera: Any, shape: Any) -> tuple[Array, Array]:
    if distortion is not None:
        given = as_array("distCoeffs", distortion, (FLOAT32, FLOAT64))
        if given.size not in _DISTORTION_LENGTHS or given.size not in given.shape:
            refuse("distCoeffs", "4, 5, 8, 12 or 14 numbers", given)
        distortion = given.ravel()
    rotation = None if rotation is None else as_matrix("R", rotation, (3, 3))
    new_camera = as_matrix("newCameraMatrix", new_camera, (3, 3), (3, 4))
    for name, given in (("cameraMatrix", as_matrix("cameraMatrix", camera, (3, 3))), ("newCameraMatrix", new_camera)):
        if np.tril(given[:, :3], -1).any() or given[0, 1] or given[2, 2] != 1:
            refuse(name, "[[fx, 0, cx], [0, fy, cy], [0, 0, 1]]", given)
    return al.undistort_maps(camera, distortion, shape, new_camera=new_camera, rotation=rotation)


@adapter
def initUndistortRectifyMap(
    cameraMatrix: Array,
    distCoeffs: Array | None,
    R: Array | None,
    newCameraMatrix: Array,
    size: Size,
    m1type: int,
    map1: Array | None = None,
    map2: Array | None = None,
) -> tuple[Array, Array]:
    """`CV_32FC1`, with a new camera matrix."""
    integer("m1type", m1type, _CV_32FC1, _CV_32FC1)
    require_writable(map1=map1, map2=map2)
    shape = [integer("size", each, 1) for each in pair("size", size)[::-1]]
    map_x, map_y = _undistortion_maps(cameraMatrix, distCoeffs, R, newCameraMatrix, shape)
    return deliver(map1, map_x), deliver(map2, map_y)
