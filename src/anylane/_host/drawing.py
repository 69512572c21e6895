"""Draws shapes into NumPy images, in place and without antialiasing."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._core import checks
from .._core.checks import BadArgument
from .arguments import Points, as_point, as_points, host_function
from .polygons import next_vertices
from .raster import ONE, Canvas, clip
from .transforms import cosine_and_sine

Color = float | Sequence[float] | np.ndarray
Polygons = Points | Sequence[Points]

_MAX_COORDINATE = 2**22  # Products of fine coordinates then fit an int64.
_MAX_THICKNESS = 2**15 - 1
_DEGREES_PER_SIDE = ((3, 90), (10, 30), (15, 18))  # of a thick circle whose radius is below each limit
_FINEST_DEGREES = 5


def _canvas(image: Any, color: Color) -> Canvas:
    if not (isinstance(image, np.ndarray) and image.ndim in (2, 3) and image.dtype.kind in "biuf"):
        got = f"{image.dtype} of shape {image.shape}" if isinstance(image, np.ndarray) else type(image).__name__
        raise BadArgument("image", "a NumPy array of numbers, of shape (H, W) or (H, W, C)", got)
    if not image.flags.writeable:
        raise BadArgument("image", "an array that can be written", "a read-only one (draw on its copy())")
    if max(image.shape[:2]) > _MAX_COORDINATE:
        raise BadArgument("image", "at most 2**22 pixels on a side", f"shape {image.shape}")
    channels = image.shape[2] if image.ndim == 3 else 1
    values = checks.coefficients(
        "color", color, f"a number, or {channels} of them", lambda shape: shape in ((), (channels,))
    )
    if image.dtype.kind in "iu":
        limits = np.iinfo(image.dtype)
        rounded = [min(max(round(value), limits.min), limits.max) for value in values.ravel().tolist()]
        values = np.array(rounded, image.dtype)
    return Canvas(image, values.astype(image.dtype).reshape(-1 if image.ndim == 3 else ()))


def _pixels(argument: str, points: Points) -> np.ndarray:
    array = as_points(argument, points)
    if np.abs(array).max(initial=0) > _MAX_COORDINATE:
        raise BadArgument(argument, "coordinates of at most 2**22", f"{np.abs(array).max():g}")
    return np.rint(array).astype(np.int64)


def _pixel(argument: str, point: Points) -> np.ndarray:
    return _pixels(argument, [as_point(argument, point)])


def _is_one_polygon(polygons: Any) -> bool:
    """Whether the first item is a point. If not, it is a polygon."""
    if isinstance(polygons, np.ndarray):
        return polygons.shape[1:] in ((2,), (1, 2)) or polygons.ndim < 2
    return not isinstance(polygons, Sequence) or (len(polygons) > 0 and np.asarray(polygons[0], object).ndim < 2)


def _sides(polygons: Any, closed: bool) -> tuple[np.ndarray, np.ndarray]:
    """Returns the starts and the ends of the sides of one polygon, or of several."""
    each = [_pixels("polygons", polygon) for polygon in ([polygons] if _is_one_polygon(polygons) else polygons)]
    none = np.zeros((0, 2), np.int64)
    starts = [vertices if closed else vertices[:-1] for vertices in each]
    ends = [next_vertices(vertices) if closed else vertices[1:] for vertices in each]
    return np.concatenate([none, *starts]), np.concatenate([none, *ends])


def _thickness(thickness: int) -> int:
    return checks.integer("thickness", thickness, 1, _MAX_THICKNESS)


def _draw_segments(canvas: Canvas, starts: np.ndarray, ends: np.ndarray, thickness: int) -> None:
    if thickness == 1:
        return canvas.draw_thin_lines(starts, ends)
    with_margin = canvas.width + 2 * thickness, canvas.height + 2 * thickness
    starts, ends, is_visible = clip(starts + thickness, ends + thickness, with_margin)
    canvas.draw_thick_lines((starts[is_visible] - thickness) * ONE, (ends[is_visible] - thickness) * ONE, thickness)


@host_function
def draw_line(image: np.ndarray, start: Points, end: Points, color: Color, thickness: int = 1) -> np.ndarray:
    """Draws a line from `start` to `end`, which are `(x, y)`, and returns the image. Thick lines have round ends.

    image: `(H, W)` or `(H, W, C)`, of any type. It is changed in place.
    start, end: points are rounded to pixels, and may lie outside the image.
    color: one number, or one for each channel. For integers it is rounded and saturated.

    >>> draw_line(np.zeros((2, 4), np.uint8), (0, 0), (3, 1), 9).tolist()
    [[9, 9, 0, 0], [0, 0, 9, 9]]
    """
    _draw_segments(_canvas(image, color), _pixel("start", start), _pixel("end", end), _thickness(thickness))
    return image


@host_function
def draw_polygons(
    image: np.ndarray, polygons: Polygons, color: Color, thickness: int = 1, *, closed: bool = True
) -> np.ndarray:
    """Draws the outline of a polygon, or of each in a list, and returns the image. The rest is as for `draw_line`.

    closed: whether each last point is joined to the first.

    >>> draw_polygons(np.zeros((3, 4), np.uint8), [[0, 0], [3, 0], [3, 2]], 1, closed=False).tolist()
    [[1, 1, 1, 1], [0, 0, 0, 1], [0, 0, 0, 1]]
    """
    _draw_segments(_canvas(image, color), *_sides(polygons, checks.flag("closed", closed)), _thickness(thickness))
    return image


@host_function
def fill_polygons(image: np.ndarray, polygons: Polygons, color: Color) -> np.ndarray:
    """Fills a polygon, or a list of them, with their outlines, and returns the image. The rest is as for `draw_line`.

    A pixel is filled if it is inside an odd number of them, so filling all of a mask's contours gives the mask again.

    >>> fill_polygons(np.zeros((3, 3), np.uint8), [[0, 0], [2, 2], [0, 2]], 1).tolist()
    [[1, 0, 0], [1, 1, 0], [1, 1, 1]]
    """
    canvas, sides = _canvas(image, color), _sides(polygons, closed=True)
    canvas.draw_thin_lines(*sides)
    canvas.fill_even_odd(*sides)
    return image


@host_function
def fill_convex_polygon(image: np.ndarray, points: Points, color: Color) -> np.ndarray:
    """Fills one convex polygon, and returns the image. It rounds as OpenCV's `fillConvexPoly` does. See `draw_line`.

    `fill_polygons` may differ from it by a pixel at the ends of a row.

    >>> fill_convex_polygon(np.zeros((2, 4), np.uint8), [[1, 0], [2, 0], [3, 1], [0, 1]], 1).tolist()
    [[0, 1, 1, 0], [1, 1, 1, 1]]
    """
    canvas, starts = _canvas(image, color), _pixels("points", points)
    ends = next_vertices(starts)
    canvas.draw_thin_lines(starts, ends)
    if len(starts) > 2:
        canvas.fill_convex(starts * ONE, ends * ONE, len(starts))
    return image


@host_function
def draw_rectangle(
    image: np.ndarray, corner: Points, opposite: Points, color: Color, thickness: int = 1, *, filled: bool = False
) -> np.ndarray:
    """Draws an upright rectangle that includes two opposite corners, and returns the image. See `draw_line`.

    filled: whether to fill it, in which case `thickness` is not used.

    >>> draw_rectangle(np.zeros((3, 4), np.uint8), (0, 0), (2, 2), 1).tolist()
    [[1, 1, 1, 0], [1, 0, 1, 0], [1, 1, 1, 0]]
    """
    canvas, stroke = _canvas(image, color), _thickness(thickness)
    (left, top), (right, bottom) = np.sort([_pixel("corner", corner)[0], _pixel("opposite", opposite)[0]], 0).tolist()
    if checks.flag("filled", filled):
        canvas.paint_box(left, top, right, bottom)
        return image
    reach = 0 if stroke == 1 else (stroke + 1) // 2
    for x, y in ((left, top), (right, bottom)):
        canvas.paint_box(left, y - reach, right, y + reach)
        canvas.paint_box(x - reach, top, x + reach, bottom)
    if reach:
        canvas.fill_discs(np.array([[left, top], [right, top], [left, bottom], [right, bottom]]), reach)
    return image


@host_function
def draw_circle(
    image: np.ndarray, center: Points, radius: float, color: Color, thickness: int = 1, *, filled: bool = False
) -> np.ndarray:
    """Draws a circle, whose radius is rounded to whole pixels, and returns the image. The rest is as for `draw_line`.

    filled: whether to fill it, in which case `thickness` is not used.

    >>> draw_circle(np.zeros((3, 3), np.uint8), (1, 1), 1, 1).tolist()
    [[0, 1, 0], [1, 0, 1], [0, 1, 0]]
    """
    canvas, middle, stroke = _canvas(image, color), _pixel("center", center), _thickness(thickness)
    reach = round(checks.finite_number("radius", radius, 0, _MAX_COORDINATE))
    if checks.flag("filled", filled):
        canvas.fill_discs(middle, reach)
    elif stroke == 1:
        canvas.draw_thin_circle(int(middle[0, 0]), int(middle[0, 1]), reach)
    else:
        step = next((degrees for limit, degrees in _DEGREES_PER_SIDE if reach < limit), _FINEST_DEGREES)
        directions = np.array([cosine_and_sine(degrees) for degrees in range(0, 360, step)])
        vertices = np.rint((middle + reach * directions) * ONE).astype(np.int64)
        canvas.draw_thick_lines(vertices, next_vertices(vertices), stroke)
    return image
