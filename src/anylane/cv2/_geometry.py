"""The adapters for OpenCV's geometry module: shapes of point lists, and the matrices of transforms."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ._adapter import adapter, al
from ._arguments import (
    BYTES,
    FLOAT32,
    INT32,
    SHALLOW_PIXELS,
    Array,
    as_image,
    as_matrix,
    as_points,
    deliver,
    flag,
    integer,
    real,
    real_pair,
    refuse,
)
from ._imgproc.regions import box_of_mask

Pair = tuple[float, float]

_ORDERS = [(order - q, q) for order in range(4) for q in range(order + 1)]  # of moments, as OpenCV lists them
_CENTRAL_ORDERS = _ORDERS[3:]


def _is_point_list(value: Any) -> bool:
    """Whether OpenCV takes an array that could also be an image for a list of points."""
    is_in_pairs = isinstance(value, np.ndarray) and value.shape[-1:] == (2,)
    return is_in_pairs and value.dtype in (INT32, FLOAT32)


def _single(values: Sequence[float]) -> Any:
    """Rounds numbers to the float32 in which OpenCV returns them."""
    return tuple(np.float32(values).tolist())  # type: ignore[arg-type]


@adapter
def moments(array: Array, binaryImage: bool = False) -> dict[str, float]:
    """A polygon, or an image that is not float64."""
    is_binary = flag("binaryImage", binaryImage)
    if _is_point_list(array):
        raw = al.polygon_moments(as_points("array", array))
    else:
        raw = al.moments(as_image("array", array, SHALLOW_PIXELS, 1), binary=is_binary)
    named = (
        ("m", raw, _ORDERS),
        ("mu", al.central_moments(raw), _CENTRAL_ORDERS),
        ("nu", al.central_moments(raw, normalize=True), _CENTRAL_ORDERS),
    )
    return {f"{prefix}{p}{q}": float(values[p, q]) for prefix, values, orders in named for p, q in orders}


@adapter
def HuMoments(m: Mapping[str, float], hu: Array | None = None) -> Array:
    """What `moments` returns."""
    if not isinstance(m, dict) or any(f"nu{p}{q}" not in m for p, q in _CENTRAL_ORDERS):
        refuse("m", "the result of moments", m)
    # Normalised moments are the raw ones of a shape with an area of 1, whose centroid is the origin.
    raw = np.zeros((4, 4))
    raw[0, 0] = 1
    for p, q in _CENTRAL_ORDERS:
        raw[p, q] = real("m", m[f"nu{p}{q}"])
    return deliver(hu, al.hu_moments(raw)[:, None])


@adapter
def contourArea(contour: Array, oriented: bool = False) -> float:
    """int32 or float32 points."""
    return al.polygon_area(as_points("contour", contour), signed=flag("oriented", oriented))


@adapter
def arcLength(curve: Array, closed: bool) -> float:
    """As `contourArea`."""
    return al.arc_length(as_points("curve", curve), closed=flag("closed", closed))


@adapter
def boundingRect(array: Array) -> tuple[int, ...]:
    """Points, or a uint8 mask."""
    if _is_point_list(array):
        return al.bounding_box(as_points("array", array))
    return box_of_mask(as_image("array", array, BYTES, 1))


@adapter
def minAreaRect(points: Array) -> tuple[Pair, Pair, float]:
    """As `contourArea`. Of rectangles with the same area, as a triangle has, it may choose another."""
    center, size, degrees = al.minimum_rectangle(as_points("points", points))
    x, y, width, height, degrees = _single([*center, *size, degrees])
    return (x, y), (width, height), degrees


@adapter
def boxPoints(box: Sequence[Any], points: Array | None = None) -> Array:
    """A tuple such as `minAreaRect` returns."""
    if not isinstance(box, tuple | list) or len(box) != 3:
        refuse("box", "((x, y), (width, height), degrees)", box)
    return deliver(
        points, al.rectangle_corners((real_pair("box", box[0]), real_pair("box", box[1]), real("box", box[2])))
    )


@adapter
def minEnclosingCircle(points: Array) -> tuple[Pair, float]:
    """As `contourArea`."""
    center, radius = al.minimum_circle(as_points("points", points))
    x, y, radius = _single([*center, radius])
    return (x, y), radius


@adapter
def convexHull(points: Array, hull: Array | None = None, clockwise: bool = False, returnPoints: bool = True) -> Array:
    """As `contourArea`. If points repeat, the list may start at another corner."""
    options = {"reverse": flag("clockwise", clockwise), "return_indices": not flag("returnPoints", returnPoints)}
    return deliver(hull, al.convex_hull(as_points("points", points), **options)[:, None])


@adapter
def approxPolyDP(curve: Array, epsilon: float, closed: bool, approxCurve: Array | None = None) -> Array:
    """As `contourArea`."""
    kept = al.simplify_polygon(as_points("curve", curve), real("epsilon", epsilon), closed=flag("closed", closed))
    return deliver(approxCurve, kept[:, None])


@adapter
def pointPolygonTest(contour: Array, pt: Sequence[float], measureDist: bool) -> float:
    """As `contourArea`."""
    distance = al.distance_to_polygon(as_points("contour", contour), _single(real_pair("pt", pt)))
    return distance if flag("measureDist", measureDist) else float((distance > 0) - (distance < 0))


@adapter
def getRotationMatrix2D(center: Sequence[float], angle: float, scale: float) -> Array:
    """Any finite numbers."""
    return al.rotation_matrix(_single(real_pair("center", center)), real("angle", angle), real("scale", scale))


@adapter
def getAffineTransform(src: Array, dst: Array) -> Array:
    """Points that are not on a line."""
    return al.affine_matrix(as_points("src", src, (FLOAT32,)), as_points("dst", dst, (FLOAT32,)))


@adapter
def getPerspectiveTransform(src: Array, dst: Array, solveMethod: int = 0) -> Array:
    """Points of which no three are on a line."""
    integer("solveMethod", solveMethod, 0, 0)
    return al.perspective_matrix(as_points("src", src, (FLOAT32,)), as_points("dst", dst, (FLOAT32,)))


@adapter
def invertAffineTransform(M: Array, iM: Array | None = None) -> Array:
    """A regular matrix."""
    M = as_matrix("M", M, (2, 3))
    return deliver(iM, al.invert_matrix(M).astype(M.dtype))
