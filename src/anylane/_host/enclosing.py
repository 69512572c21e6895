"""The smallest rectangles and circles around points."""

import math
import random
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .._core import checks
from .._core.checks import BadArgument, short_repr
from .arguments import Points, as_point, as_points, host_function
from .polygons import hull_indices
from .transforms import cosine_and_sine

Pair = tuple[float, float]

_SLACK = 1 + 1e-12  # Rounding must not put a point on a circle outside it.


@host_function
def bounding_box(points: Points) -> tuple[int, int, int, int]:
    """Returns `(left, top, width, height)` of the whole pixels that hold some points, or zeros if there are none.

    For a mask, use `region_statistics`.

    >>> bounding_box([[2, 3], [5, 4]])
    (2, 3, 4, 2)
    """
    pixels = np.floor(as_points("points", points))
    if not len(pixels):
        return 0, 0, 0, 0
    left, top, right, bottom = map(int, (*pixels.min(0), *pixels.max(0)))
    return left, top, right - left + 1, bottom - top + 1


def _rectangles_on_sides(hull: Sequence[Pair]) -> Iterator[tuple[float, Pair, Pair, Pair]]:
    """Yields the rectangle that lies on each side of a hull, by rotating calipers.

    Each is its area, the side's direction, and the hull's extents along and across that, times the direction's length.
    """
    count = len(hull)

    def farthest(start: int, dx: float, dy: float) -> tuple[int, float]:
        """Goes on from a vertex for as long as that leads in a direction. Returns the last one, and its reach."""
        x, y = hull[start % count]
        for index in range(start, start + count):
            next_x, next_y = hull[(index + 1) % count]
            if (next_x - x) * dx + (next_y - y) * dy <= 0:
                break
            x, y = next_x, next_y
        return index, x * dx + y * dy

    ahead = opposite = behind = 0
    for side, (x, y) in enumerate(hull):
        dx, dy = hull[(side + 1) % count][0] - x, hull[(side + 1) % count][1] - y
        ahead, front = farthest(max(ahead, side + 1), dx, dy)
        opposite, top = farthest(max(opposite, ahead), -dy, dx)
        behind, minus_back = farthest(max(behind, opposite), -dx, -dy)
        base = y * dx - x * dy
        yield (front + minus_back) * (top - base) / (dx * dx + dy * dy), (dx, dy), (-minus_back, front), (base, top)


def _quarter_turns(dx: float, dy: float) -> tuple[int, float]:
    """Returns how many right angles turn a direction to between -90 and 0 degrees, and the angle that it has then."""
    turns = 0
    while not (dx >= 0 and dy < 0):
        dx, dy, turns = -dy, dx, turns + 1
    return turns, min(round(math.degrees(math.atan2(dy, dx)), 11), -1e-11)


@host_function
def minimum_rectangle(points: Points) -> tuple[Pair, Pair, float]:
    """Returns the rotated rectangle of least area around some points, as `((x, y), (width, height), degrees)`.

    That is its centre, its size, and the direction of its width: from -90 up to 0, clockwise in the image.

    >>> minimum_rectangle([[0, 0], [4, 0], [4, 2], [0, 2]])
    ((2.0, 1.0), (2.0, 4.0), -90.0)
    """
    vertices = as_points("points", points, 1)
    hull = vertices[hull_indices(vertices)]
    origin_x, origin_y = hull[0].tolist()
    if len(hull) == 1:
        return (origin_x, origin_y), (0.0, 0.0), -90.0
    scale = 2.0 ** math.frexp(np.abs(hull - hull[0]).max())[1]  # Products of tiny sides would vanish.
    rectangles = list(_rectangles_on_sides(((hull - hull[0]) / scale).tolist()))
    least = min(area for area, *_ in rectangles)
    _, (dx, dy), along, across = max(
        (each for each in rectangles if each[0] == least), key=lambda each: _quarter_turns(*each[1])[1]
    )
    squared = dx * dx + dy * dy
    middle_along, middle_across = sum(along) / 2, sum(across) / 2
    x, y = (middle_along * dx - middle_across * dy) / squared, (middle_along * dy + middle_across * dx) / squared
    length, breadth = (scale * (high - low) / math.sqrt(squared) for low, high in (along, across))
    turns, degrees = _quarter_turns(dx, dy)
    return (origin_x + scale * x, origin_y + scale * y), (breadth, length) if turns % 2 else (length, breadth), degrees


@host_function
def rectangle_corners(rectangle: Sequence[Any]) -> np.ndarray:
    """Returns the corners of a rotated rectangle `((x, y), (width, height), degrees)`, as float32 `(4, 2)`.

    They go clockwise in the image, from the one that is at the bottom left before the rectangle is turned.

    >>> rectangle_corners(((2, 1), (4, 2), 0)).tolist()
    [[0.0, 2.0], [0.0, 0.0], [4.0, 0.0], [4.0, 2.0]]
    """
    if not isinstance(rectangle, Sequence) or len(rectangle) != 3:
        raise BadArgument("rectangle", "((x, y), (width, height), degrees)", short_repr(rectangle))
    (x, y), (width, height) = as_point("rectangle's centre", rectangle[0]), as_point("rectangle's size", rectangle[1])
    cosine, sine = cosine_and_sine(checks.finite_number("rectangle's angle", rectangle[2]))
    offsets = [(right * width / 2, down * height / 2) for right, down in ((-1, 1), (-1, -1), (1, -1), (1, 1))]
    return np.array([(x + dx * cosine - dy * sine, y + dx * sine + dy * cosine) for dx, dy in offsets], np.float32)


def _circle_through(points: Sequence[Pair]) -> tuple[float, float, float]:
    """Returns the centre and the squared radius of the smallest circle through one, two or three points."""
    (x, y), *others = points
    (bx, by), (cx, cy) = [(other_x - x, other_y - y) for other_x, other_y in (*others, points[0], points[0])][:2]
    dx, dy = bx / 2, by / 2
    if determinant := 2 * (bx * cy - by * cx):
        b, c = bx * bx + by * by, cx * cx + cy * cy
        dx, dy = (b * cy - c * by) / determinant, (c * bx - b * cx) / determinant
    return x + dx, y + dy, dx * dx + dy * dy


def _smallest_circle(points: Sequence[Pair], on_rim: Sequence[Pair]) -> tuple[float, float, float]:
    """Welzl's algorithm, for the circle around `points` that goes through those `on_rim`."""
    x, y, squared = _circle_through(on_rim or points[:1])
    for index, (point_x, point_y) in enumerate(points):
        if (point_x - x) * (point_x - x) + (point_y - y) * (point_y - y) > squared * _SLACK:
            rim = [*on_rim, (point_x, point_y)]
            x, y, squared = _circle_through(rim) if len(rim) == 3 else _smallest_circle(points[:index], rim)
    return x, y, squared


@host_function
def minimum_circle(points: Points) -> tuple[Pair, float]:
    """Returns the smallest circle around some points, as `((x, y), radius)`.

    >>> minimum_circle([[0, 0], [6, 8], [3, 3]])
    ((3.0, 4.0), 5.0)
    """
    vertices = as_points("points", points, 1)
    hull = vertices[hull_indices(vertices)]
    generator = random.Random(0)  # A random order makes the expected time linear.
    x, y, squared = _smallest_circle(sorted((hull - hull[0]).tolist(), key=lambda _: generator.random()), [])
    return (x + float(hull[0, 0]), y + float(hull[0, 1])), math.sqrt(squared)
