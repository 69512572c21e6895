"""Thresholds, histograms, running sums and template matching."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._adapter import adapter, al
from .._arguments import (
    BYTES,
    FLOAT32,
    FLOATS,
    INT32,
    SCALAR_CHANNELS,
    UINT8,
    UINT16,
    Array,
    Size,
    as_image,
    choice,
    deliver,
    deliver_masked,
    depth,
    flag,
    integer,
    into,
    mask_for,
    pair,
    real,
    refuse,
    saturated,
    writable,
)

_MODES = dict(enumerate(("binary", "binary_inverted", "truncate", "to_zero", "to_zero_inverted")))
_THRESHOLDS = {
    code | automatic: (mode, method)
    for code, mode in _MODES.items()
    for automatic, method in ((0, ""), (8, "otsu"), (16, "triangle"))
}
_MATCHES = dict(enumerate(("sqdiff", "sqdiff_normed", "ccorr", "ccorr_normed", "ccoeff", "ccoeff_normed")))


@adapter
def threshold(src: Array, thresh: float, maxval: float, type: int, dst: Array | None = None) -> tuple[float, Array]:
    """Any image but int8 and int32. Otsu's and the triangle method take uint8."""
    (mode, method), level = choice("type", type, _THRESHOLDS), real("thresh", thresh)
    src = as_image("src", src, BYTES, 1) if method else as_image("src", src)
    value = saturated(real("maxval", maxval), src.dtype)
    if method:
        result, found = al.auto_threshold(src, method, value=value, mode=mode)
        return float(found), deliver(dst, result)
    level = level if src.dtype in FLOATS else float(math.floor(level))
    return level, into(dst, al.threshold, src, level, value=value, mode=mode)


@adapter
def adaptiveThreshold(
    src: Array,
    maxValue: float,
    adaptiveMethod: int,
    thresholdType: int,
    blockSize: int,
    C: float,
    dst: Array | None = None,
) -> Array:
    """Both methods."""
    src, size = as_image("src", src, BYTES, 1), integer("blockSize", blockSize, 3)
    method = choice("adaptiveMethod", adaptiveMethod, {0: "mean", 1: "gaussian"})
    mode = _MODES[integer("thresholdType", thresholdType, 0, 1)]
    offset = math.ceil(real("C", C)) if mode == "binary" else math.floor(real("C", C))
    return into(
        dst,
        al.adaptive_threshold,
        src,
        size,
        offset,
        method=method,
        mode=mode,
        value=saturated(real("maxValue", maxValue), UINT8),
    )


def _numbers(name: str, values: Any, count: int) -> Sequence[Any]:
    if not isinstance(values, tuple | list | np.ndarray) or len(values) != count or not count:
        refuse(name, f"a list of {count or 'some'} numbers", values)
    return list(values)


@functools.lru_cache(64)
def _has_exact_bins(bins: int, low: float, high: float) -> bool:
    """Whether OpenCV's floating-point formula puts each level in its true bin."""
    if not (low.is_integer() and high.is_integer() and low < high):
        return False
    levels, per_level = np.arange(256), bins / (high - low)
    return bool((np.floor(levels * per_level - per_level * low) == (levels - low) * bins // (high - low)).all())


@adapter
def calcHist(
    images: Sequence[Array],
    channels: Sequence[int],
    mask: Array | None,
    histSize: Sequence[int],
    ranges: Sequence[float],
    hist: Array | None = None,
    accumulate: bool = False,
) -> Array:
    """One uint8 image, with whole bounds and no accumulation."""
    if not isinstance(images, tuple | list) or len(images) != 1 or flag("accumulate", accumulate):
        refuse("images", "a list of one image, without accumulation", images)
    src, count = as_image("images", images[0], BYTES, SCALAR_CHANNELS), len(channels)
    chosen = [integer("channels", each, 0) for each in _numbers("channels", channels, count)]
    bins = [integer("histSize", each, 1) for each in _numbers("histSize", histSize, count)]
    bounds = [real("ranges", each) for each in _numbers("ranges", ranges, 2 * count)]
    if not all(map(_has_exact_bins, bins, bounds[::2], bounds[1::2])):
        refuse("ranges", "whole numbers, with no level that rounding would move to another bin", ranges)
    if src.ndim == 2 and chosen == [0]:
        counts = al.histogram(src, bins[0], range=tuple(map(int, bounds)), mask=mask_for(src, mask))
    else:
        counts = al.joint_histogram(
            src, bins, channels=chosen, ranges=list(zip(bounds[::2], bounds[1::2])), mask=mask_for(src, mask)
        )
    return deliver(hist, counts.astype(FLOAT32))


@adapter
def equalizeHist(src: Array, dst: Array | None = None) -> Array:
    """As in OpenCV, uint8 with one channel."""
    return into(dst, al.equalize_histogram, as_image("src", src, BYTES, 1))


class CLAHE:
    """Contrast-limited adaptive histogram equalisation, as `createCLAHE` returns it."""

    __module__ = "anylane.cv2"

    def __init__(self, clipLimit: float = 40.0, tileGridSize: Size = (8, 8)) -> None:
        self._clip_limit, self._tiles = real("clipLimit", clipLimit), pair("tileGridSize", tileGridSize)

    @adapter
    def apply(self, src: Array, dst: Array | None = None) -> Array:
        """uint8."""
        return into(dst, al.clahe, as_image("src", src, BYTES, 1), max(self._clip_limit, 0.0), self._tiles[::-1])

    def getClipLimit(self) -> float:
        return self._clip_limit

    @adapter
    def setClipLimit(self, clipLimit: float) -> None:
        self._clip_limit = real("clipLimit", clipLimit)

    def getTilesGridSize(self) -> tuple[int, int]:
        return self._tiles

    @adapter
    def setTilesGridSize(self, tileGridSize: Size) -> None:
        self._tiles = pair("tileGridSize", tileGridSize)

    def collectGarbage(self) -> None:
        """Does nothing, since it keeps no buffers."""


@adapter
def createCLAHE(clipLimit: float = 40.0, tileGridSize: Size = (8, 8)) -> CLAHE:
    """Its `apply` takes uint8."""
    return CLAHE(clipLimit, tileGridSize)


@adapter
def integral(src: Array, sum: Array | None = None, sdepth: int = -1) -> Array:
    """uint8, whose sums fit int32, or as float64."""
    src, dtype = as_image("src", src, BYTES), depth("sdepth", sdepth, INT32)
    if dtype == INT32:
        return into(sum, al.integral, src)
    integer("sdepth", sdepth, 6, 6)
    return into(sum, al.cast, al.integral(src, dtype="int64"), dtype)


def _accumulate(operator: Any, src: Any, dst: Any, mask: Any, *weight: float) -> Array:
    src, total = as_image("src", src, (UINT8, UINT16, FLOAT32)), writable("dst", dst)
    if total.shape != src.shape or total.dtype != FLOAT32:
        refuse("dst", f"float32 of shape {src.shape}", total)
    if (checked := mask_for(src, mask)) is not None:
        return deliver_masked(dst, checked, operator(total, src, *weight))
    operator(total, src, *weight, out=total)
    return dst


@adapter
def accumulate(src: Array, dst: Array, mask: Array | None = None) -> Array:
    """Into float32."""
    return _accumulate(al.accumulate, src, dst, mask)


@adapter
def accumulateSquare(src: Array, dst: Array, mask: Array | None = None) -> Array:
    """Into float32."""
    return _accumulate(al.accumulate_squared, src, dst, mask)


@adapter
def accumulateWeighted(src: Array, dst: Array, alpha: float, mask: Array | None = None) -> Array:
    """Into float32."""
    return _accumulate(al.accumulate_weighted, src, dst, mask, real("alpha", alpha))


@adapter
def matchTemplate(image: Array, templ: Array, method: int, result: Array | None = None, mask: None = None) -> Array:
    """uint8, without a mask, and with a template that is not flat."""
    src, template = as_image("image", image, BYTES, SCALAR_CHANNELS), as_image("templ", templ, BYTES, SCALAR_CHANNELS)
    name = choice("method", method, _MATCHES)
    if mask is not None:
        refuse("mask", "None", mask)
    if name.endswith("normed") and (template == template[0, 0]).all():
        refuse("templ", "a template that is not flat", template)
    if name == "sqdiff_normed":
        return into(result, al.minimum, al.match_template(src, template, method=name), 1.0)
    return into(result, al.match_template, src, template, method=name)
