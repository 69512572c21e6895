"""Conversions between colour spaces."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .. import _constants
from .._adapter import adapter, al
from .._arguments import FLOAT32, UINT8, UINT16, Array, as_image, channels_of, choice, integer, into, refuse

_RGB_CHANNELS = {"rgb": 3, "bgr": 3, "rgba": 4, "bgra": 4}
_WITH_UINT16 = frozenset([UINT8, UINT16, FLOAT32])
_BLACK_LUMA = 16


class Conversion(NamedTuple):
    source: str
    destination: str
    dtypes: frozenset[np.dtype] = frozenset([UINT8, FLOAT32])
    hue_range: int | None = None  # for uint8


def _named_conversions() -> Iterator[tuple[str, Conversion]]:
    """Yields each conversion that is served, with its constant's name. Names that OpenCV lacks are passed over."""
    for source in ("gray", *_RGB_CHANNELS):
        for destination in ("gray", *_RGB_CHANNELS):
            yield f"{source}2{destination}".upper(), Conversion(source, destination, _WITH_UINT16)
    for rgb in _RGB_CHANNELS:
        name = rgb.upper()
        for space, spelling in (("xyz", "XYZ"), ("ycrcb", "YCrCb"), ("yuv", "YUV")):
            yield f"{name}2{spelling}", Conversion(rgb, space, _WITH_UINT16)
            yield f"{spelling}2{name}", Conversion(space, rgb, _WITH_UINT16)
        for space in ("hsv", "hls"):
            yield f"{name}2{space.upper()}", Conversion(rgb, space)
            yield f"{space.upper()}2{name}", Conversion(space, rgb)
            yield f"{name}2{space.upper()}_FULL", Conversion(rgb, space, hue_range=256)
            yield f"{space.upper()}2{name}_FULL", Conversion(space, rgb, hue_range=255)
        yield f"{name}2LAB", Conversion(rgb, "lab")
        yield f"LAB2{name}", Conversion("lab", rgb)
        yield f"{name}2LUV", Conversion(rgb, "luv")
        for layout in ("nv12", "nv21", "i420", "yuyv", "uyvy"):
            yield f"YUV2{name}_{layout.upper()}", Conversion(layout, rgb, frozenset([UINT8]))
    for destination in ("gray", *_RGB_CHANNELS):
        for mosaic in ("rggb", "bggr", "grbg", "gbrg"):
            yield (
                f"Bayer{mosaic.upper()}2{destination.upper()}",
                Conversion(f"bayer_{mosaic}", destination, frozenset([UINT8, UINT16])),
            )


CONVERSIONS = {
    code: conversion
    for name, conversion in _named_conversions()
    if (code := getattr(_constants, f"COLOR_{name}", None)) is not None
}


def _with_black_floor(src: Array, layout: str) -> Array:
    """OpenCV counts any luma below black as black."""
    if layout in ("yuyv", "uyvy"):
        return al.maximum(src, (_BLACK_LUMA, 0) if layout == "yuyv" else (0, _BLACK_LUMA))
    floors = np.zeros((len(src), 1), UINT8)
    floors[: len(src) * 2 // 3] = _BLACK_LUMA
    return al.maximum(src, floors)


@adapter
def cvtColor(src: Array, code: int, dst: Array | None = None, dstCn: int = 0, hint: int = 0) -> Array:
    """RGB, grey, HSV, HLS, Lab, XYZ, YCrCb and YUV; to Luv; from NV12, NV21, I420, YUYV, UYVY and bilinear Bayer."""
    source, destination, dtypes, hue_range = choice("code", code, CONVERSIONS)
    src = as_image("src", src, dtypes)
    if type(dstCn) is not int or dstCn:
        count = _RGB_CHANNELS.get(destination, 1 if destination == "gray" else 3)
        integer("dstCn", dstCn, count, count)
    if type(hint) is not int:
        integer("hint", hint)
    if source in _RGB_CHANNELS:
        # OpenCV takes three or four channels, whichever the code names.
        source = source[:3] + "a" if channels_of(src) == 4 else source[:3]
    elif source in ("nv12", "nv21", "i420", "yuyv", "uyvy"):
        if channels_of(src) != (2 if source in ("yuyv", "uyvy") else 1):
            refuse("src", f"an image in {source.upper()}", src)
        src = _with_black_floor(src, source)
    if hue_range and src.dtype == UINT8:
        return into(dst, al.convert_color, src, source, destination, hue_range=hue_range)
    return into(dst, al.convert_color, src, source, destination)
