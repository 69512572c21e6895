"""Erosion, dilation and what is made of them."""

from typing import Any

import numpy as np

from .._adapter import adapter, al
from .._arguments import (
    FILTER_BORDERS,
    Array,
    Point,
    Scalar,
    Size,
    anchor_in,
    as_image,
    channels_of,
    choice,
    integer,
    into,
    pair,
    pixel,
    refuse,
)

_OPERATIONS = {0: "erode", 1: "dilate", 2: "open", 3: "close", 4: "gradient", 5: "top_hat", 6: "black_hat"}
_SHAPES = {0: "rectangle", 1: "cross", 2: "ellipse", 3: "diamond"}
_CENTER = (-1, -1)


def _footprint(kernel: Any) -> Array:
    if kernel is None:
        return np.ones((3, 3), bool)
    if not isinstance(kernel, np.ndarray) or kernel.dtype.kind not in "biuf" or kernel.ndim != 2 or not kernel.size:
        refuse("kernel", "None or a matrix", kernel)
    if kernel.dtype == np.uint8:
        return np.asarray(kernel)
    if not kernel.all():
        refuse("kernel", "uint8, unless it has no zeros", kernel)
    return np.ones(kernel.shape, bool)


def _apply(
    operation: str, src: Any, kernel: Any, dst: Any, anchor: Any, iterations: Any, mode: Any, value: Any
) -> Array:
    src, footprint, border = as_image("src", src), _footprint(kernel), choice("borderType", mode, FILTER_BORDERS)
    options: dict[str, Any] = {
        "anchor": anchor_in(anchor, *footprint.shape),
        "iterations": integer("iterations", iterations, 0),
    }
    if kernel is None and options["anchor"]:
        refuse("anchor", "the centre, without a kernel", anchor)
    if operation in ("erode", "dilate") and not iterations:
        return into(dst, al.copy, src)
    if border == "constant" and value is None:
        border = "ignore"
        x, y = options["anchor"] or (footprint.shape[1] // 2, len(footprint) // 2)
        if src.dtype.kind == "f" and not footprint[y : y + 1, x : x + 1].any():  # A pixel may then see none at all.
            refuse("kernel", "one that is set at its anchor, for floats", kernel)
    elif value is not None:
        if np.ndim(value) and len(value) < channels_of(src):
            refuse("borderValue", "a number for each channel", value)
        options["border_value"] = pixel("borderValue", value, src)
    if operation in ("erode", "dilate"):
        return into(dst, getattr(al, operation), src, footprint, border=border, **options)
    return into(dst, al.morphology, src, operation, footprint, border=border, **options)


@adapter
def erode(
    src: Array,
    kernel: Array | None,
    dst: Array | None = None,
    anchor: Point = _CENTER,
    iterations: int = 1,
    borderType: int = 0,
    borderValue: Scalar | None = None,
) -> Array:
    """Any image but int8 and int32."""
    return _apply("erode", src, kernel, dst, anchor, iterations, borderType, borderValue)


@adapter
def dilate(
    src: Array,
    kernel: Array | None,
    dst: Array | None = None,
    anchor: Point = _CENTER,
    iterations: int = 1,
    borderType: int = 0,
    borderValue: Scalar | None = None,
) -> Array:
    """As `erode`."""
    return _apply("dilate", src, kernel, dst, anchor, iterations, borderType, borderValue)


@adapter
def morphologyEx(
    src: Array,
    op: int,
    kernel: Array | None,
    dst: Array | None = None,
    anchor: Point = _CENTER,
    iterations: int = 1,
    borderType: int = 0,
    borderValue: Scalar | None = None,
) -> Array:
    """All but `MORPH_HITMISS`."""
    return _apply(choice("op", op, _OPERATIONS), src, kernel, dst, anchor, iterations, borderType, borderValue)


@adapter
def getStructuringElement(shape: int, ksize: Size, anchor: Point = _CENTER) -> Array:
    """Every shape."""
    width, height = pair("ksize", ksize)
    return al.structuring_element(
        choice("shape", shape, _SHAPES), (height, width), anchor=anchor_in(anchor, height, width)
    )
