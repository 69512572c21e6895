"""Lines and shapes, as `LINE_8` draws them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._adapter import adapter, al
from .._arguments import (
    ANY_DEPTH,
    INT32,
    SCALAR_CHANNELS,
    Array,
    Point,
    Scalar,
    as_image,
    as_points,
    flag,
    integer,
    pair,
    pixel,
    refuse,
    writable,
)

_LINE_8 = 8
_ALL_LEVELS = 2**31 - 1


def _canvas(img: Any, color: Any, line_type: Any, shift: Any = 0) -> tuple[Array, Any]:
    canvas = as_image("img", writable("img", img), ANY_DEPTH, SCALAR_CHANNELS)
    integer("lineType", line_type, _LINE_8, _LINE_8)
    integer("shift", shift, 0, 0)
    return canvas, pixel("color", color, canvas)


def _stroke(thickness: Any) -> int:
    """Returns the width of an outline. OpenCV draws one of 0 as if it were 1."""
    return max(integer("thickness", thickness), 1)


def _polygons(name: str, value: Any, offset: Any = (0, 0)) -> list[Array]:
    if not isinstance(value, tuple | list) and not (isinstance(value, np.ndarray) and value.ndim > 2):
        refuse(name, "a list of polygons", value)
    shift = pair("offset", offset)
    polygons = [as_points(name, each, (INT32,)) for each in value]
    return [each + shift for each in polygons] if any(shift) else polygons


@adapter
def line(
    img: Array, pt1: Point, pt2: Point, color: Scalar, thickness: int = 1, lineType: int = _LINE_8, shift: int = 0
) -> Array:
    """`LINE_8`, with no shift."""
    canvas, value = _canvas(img, color, lineType, shift)
    al.draw_line(canvas, pair("pt1", pt1), pair("pt2", pt2), value, integer("thickness", thickness))
    return img


@adapter
def rectangle(img: Array, *args: Any, **named: Any) -> Array:
    """As `line`, from two corners or from `(x, y, width, height)`."""
    box = named.pop("rec") if "rec" in named else None
    if box is None and args and isinstance(args[0], tuple | list | np.ndarray) and len(args[0]) == 4:
        box, args = args[0], args[1:]
    if box is not None:
        x, y, width, height = (integer("rec", each) for each in box)
        # OpenCV first cuts it to one pixel around the image.
        rows, columns = as_image("img", img, ANY_DEPTH).shape[:2]
        first, last = (max(x, -1), max(y, -1)), (min(x + width - 1, columns), min(y + height - 1, rows))
        is_empty = first[0] > last[0] or first[1] > last[1]
        _rectangle(img.copy() if is_empty else img, first, last, *args, **named)
        return img
    return _rectangle(img, *args, **named)


def _rectangle(
    img: Array, pt1: Point, pt2: Point, color: Scalar, thickness: int = 1, lineType: int = _LINE_8, shift: int = 0
) -> Array:
    canvas, value = _canvas(img, color, lineType, shift)
    al.draw_rectangle(canvas, pair("pt1", pt1), pair("pt2", pt2), value, _stroke(thickness), filled=bool(thickness < 0))
    return img


@adapter
def circle(
    img: Array, center: Point, radius: int, color: Scalar, thickness: int = 1, lineType: int = _LINE_8, shift: int = 0
) -> Array:
    """As `line`."""
    canvas, value = _canvas(img, color, lineType, shift)
    al.draw_circle(
        canvas, pair("center", center), integer("radius", radius), value, _stroke(thickness), filled=bool(thickness < 0)
    )
    return img


@adapter
def polylines(
    img: Array,
    pts: Sequence[Array],
    isClosed: bool,
    color: Scalar,
    thickness: int = 1,
    lineType: int = _LINE_8,
    shift: int = 0,
) -> Array:
    """As `line`."""
    canvas, value = _canvas(img, color, lineType, shift)
    al.draw_polygons(
        canvas,
        _polygons("pts", pts),
        value,
        _stroke(integer("thickness", thickness, 0)),
        closed=flag("isClosed", isClosed),
    )
    return img


@adapter
def fillPoly(
    img: Array, pts: Sequence[Array], color: Scalar, lineType: int = _LINE_8, shift: int = 0, offset: Point = (0, 0)
) -> Array:
    """As `line`."""
    canvas, value = _canvas(img, color, lineType, shift)
    al.fill_polygons(canvas, _polygons("pts", pts, offset), value)
    return img


@adapter
def fillConvexPoly(img: Array, points: Array, color: Scalar, lineType: int = _LINE_8, shift: int = 0) -> Array:
    """As `line`, for a polygon that is convex."""
    (canvas, value), (polygon,) = _canvas(img, color, lineType, shift), _polygons("points", [points])
    if abs(al.polygon_area(al.convex_hull(polygon)) - al.polygon_area(polygon)) > 0:
        refuse("points", "a convex polygon", polygon)
    al.fill_convex_polygon(canvas, polygon, value)
    return img


@adapter
def drawContours(
    image: Array,
    contours: Sequence[Array],
    contourIdx: int,
    color: Scalar,
    thickness: int = 1,
    lineType: int = _LINE_8,
    hierarchy: None = None,
    maxLevel: int = _ALL_LEVELS,
    offset: Point = (0, 0),
) -> Array:
    """As `line`, without a hierarchy."""
    canvas, value = _canvas(image, color, lineType)
    if hierarchy is not None or integer("maxLevel", maxLevel) < 1:
        refuse("hierarchy", "None, with a positive maxLevel", hierarchy)
    index = integer("contourIdx", contourIdx, high=len(contours) - 1)
    polygons = _polygons("contours", contours if index < 0 else contours[index : index + 1], offset)
    if integer("thickness", thickness) < 0:
        al.fill_polygons(canvas, polygons, value)
    else:
        al.draw_polygons(canvas, polygons, value, _stroke(thickness))
    return image
