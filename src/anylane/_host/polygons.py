"""Measures and simplifies polygons, such as contours."""

import itertools
import math
from collections.abc import Iterable, Sequence

import numpy as np

from .._core import checks
from .arguments import Points, as_point, as_points, host_function

_SEARCHES_FOR_ENDS = 3  # Each goes from a point of a closed curve to the one that is farthest from it.


def next_vertices(points: np.ndarray) -> np.ndarray:
    """Returns the other end of each side of a closed polygon."""
    return np.concatenate([points[1:], points[:1]])


def cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]


def _dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a[..., 0] * b[..., 0] + a[..., 1] * b[..., 1]


def _squared_distances(points: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Returns the squares of the distances from points to line segments."""
    sides, from_start, from_end = ends - starts, points - starts, points - ends
    along, lengths = _dot(from_start, sides), _dot(sides, sides)
    to_line = cross(from_start, sides) ** 2 / np.where(lengths > 0, lengths, 1)
    return np.where(
        along <= 0, _dot(from_start, from_start), np.where(along >= lengths, _dot(from_end, from_end), to_line)
    )


@host_function
def polygon_area(points: Points, *, signed: bool = False) -> float:
    """Returns the area of a polygon. A contour runs through its pixels' centres, so it encloses less than their count.

    signed: whether a polygon that goes anticlockwise in the image, as outer contours do, has a negative area.

    >>> polygon_area([[0, 0], [4, 0], [4, 3]])
    6.0
    """
    vertices = as_points("points", points)
    vertices -= vertices[:1]  # Products are more accurate near the origin.
    area = math.fsum(cross(vertices, next_vertices(vertices)).tolist()) / 2
    return area if checks.flag("signed", signed) else abs(area)


@host_function
def arc_length(points: Points, *, closed: bool = True) -> float:
    """Returns the perimeter of a polygon, or the length of a curve that is not `closed`.

    >>> arc_length([[0, 0], [4, 0], [4, 3]])
    12.0
    """
    vertices = as_points("points", points)
    sides = next_vertices(vertices) - vertices if checks.flag("closed", closed) else np.diff(vertices, axis=0)
    return math.fsum(np.sqrt(_dot(sides, sides)).tolist())


@host_function
def distance_to_polygon(points: Points, point: Points) -> float:
    """Returns the distance from `point` to a polygon's outline: positive inside it, negative outside, and 0 on it.

    >>> distance_to_polygon([[0, 0], [9, 0], [9, 9], [0, 9]], (2, 5))
    2.0
    """
    starts = as_points("points", points, 1) - as_point("point", point)
    ends = next_vertices(starts)
    distance = math.sqrt(_squared_distances(np.zeros(2), starts, ends).min())
    rises = ends[:, 1] > 0
    crosses_ray = ((starts[:, 1] > 0) != rises) & ((cross(starts, ends) > 0) == rises)
    return distance if crosses_ray.sum() % 2 or not distance else -distance


def _half_hull(vertices: Iterable[tuple[float, float, int]]) -> list[int]:
    """Returns the indices of one side of Andrew's monotone chain, without its last."""
    chain: list[tuple[float, float, int]] = []
    for x, y, index in vertices:
        while len(chain) > 1:
            (ax, ay, _), (bx, by, _) = chain[-2:]
            if (bx - ax) * (y - ay) > (by - ay) * (x - ax):
                break
            chain.pop()
        chain.append((x, y, index))
    return [index for _, _, index in chain[:-1]]


def hull_indices(points: np.ndarray) -> list[int]:
    """Returns the convex hull of at least one point, clockwise in the image from the lowest of the rightmost."""
    order = np.lexsort((points[:, 1], points[:, 0]))
    # Only the ends of a column can be vertices.
    is_new_column = np.concatenate([[True], points[order[1:], 0] != points[order[:-1], 0], [True]])
    order = order[is_new_column[1:] | is_new_column[:-1]]
    vertices = list(zip(*points[order].T.tolist(), order.tolist()))
    if vertices[0][:2] == vertices[-1][:2]:
        return [vertices[0][2]]
    return _half_hull(reversed(vertices)) + _half_hull(vertices)


def _in_input_order(indices: list[int]) -> list[int]:
    """Rotates a cycle so that its indices only rise or only fall, if that can be done."""
    for direction in (1, -1):
        start = indices.index(min(indices, key=lambda index: direction * index))
        rotated = indices[start:] + indices[:start]
        if len(indices) > 2 and all(direction * (b - a) > 0 for a, b in itertools.pairwise(rotated)):
            return rotated
    return indices


@host_function
def convex_hull(points: Points, *, reverse: bool = False, return_indices: bool = False) -> np.ndarray:
    """Returns those of the points that are corners of their convex hull, in the type and layout that they came in.

    reverse: whether to go anticlockwise in the image, whose y axis points down, and not clockwise.
    return_indices: whether to return their int32 indices instead.

    >>> convex_hull([[0, 0], [4, 0], [2, 1], [4, 4], [0, 4]]).tolist()
    [[0, 0], [4, 0], [4, 4], [0, 4]]
    """
    vertices = as_points("points", points)
    indices = hull_indices(vertices) if len(vertices) else []
    if checks.flag("reverse", reverse) and indices:
        leftmost = indices.index(min(indices, key=lambda index: vertices[index].tolist()))
        indices = indices[leftmost::-1] + indices[:leftmost:-1]
    chosen = np.array(indices and _in_input_order(indices), np.int32)
    return chosen if checks.flag("return_indices", return_indices) else np.asarray(points)[chosen]


def _douglas_peucker(points: np.ndarray, stops: Sequence[int], limit: float) -> list[int]:
    """Returns the indices to keep of a curve through `stops`, without the last. `limit` is a squared distance."""
    kept, pending = [], list(itertools.pairwise(stops))[::-1]
    while pending:
        first, last = pending.pop()
        if last - first > 1:
            distances = _squared_distances(points[first + 1 : last], points[first], points[last])
            if distances.max() > limit:
                farthest = first + 1 + int(distances.argmax())
                pending += (farthest, last), (first, farthest)
                continue
        kept.append(first)
    return kept


def _split_loop(points: np.ndarray, searches: int, limit: float) -> list[int]:
    """Returns the indices to keep of a closed curve, which is cut at two points that are far apart."""
    count = len(points)
    twice, start, steps = np.vstack([points, points]), 0, 0
    for _ in range(searches):
        start = (start + steps) % count
        offsets = twice[start : start + count] - points[start]
        steps = int(_dot(offsets, offsets).argmax())
    if _dot(offsets[steps], offsets[steps]) <= limit:
        return [start]
    return [index % count for index in _douglas_peucker(twice, (start, start + steps, start + count), limit)]


def _drop_flat_vertices(points: np.ndarray, indices: list[int], closed: bool, limit: float) -> list[int]:
    """Leaves out vertices that lie nearly on the slanted line between their neighbours, but never two in a row."""
    kept = indices[: int(not closed)]
    position, stop, remaining = len(kept), len(indices) - len(kept), len(indices)
    while position < stop and remaining > 2:
        following = indices[position + 1] if position + 1 < len(indices) else kept[0]
        before, here, after = points[[(kept or indices)[-1], indices[position], following]]
        chord = after - before
        is_near = cross(here - before, chord) ** 2 <= limit / 2 * _dot(chord, chord)
        if is_near and chord.all() and _dot(here - before, after - here) >= 0:
            position, remaining = position + 1, remaining - 1
        kept += indices[position : position + 1]
        position += 1
    return kept + indices[position:]


@host_function
def simplify_polygon(points: Points, tolerance: float, *, closed: bool = True) -> np.ndarray:
    """Returns fewer of a polygon's points, by Douglas and Peucker's method, in the type and layout that they came in.

    tolerance: about how far the outline may move. A last pass, as in OpenCV, can take that to 1.71 times as far.
    closed: whether the last point is joined to the first. If not, both are kept, unless they are equal.

    >>> simplify_polygon([[0, 0], [5, 1], [10, 0], [10, 10], [0, 10]], 2).tolist()
    [[0, 0], [10, 0], [10, 10], [0, 10]]
    """
    vertices = as_points("points", points)
    limit = checks.finite_number("tolerance", tolerance, 0) ** 2
    is_closed, last = checks.flag("closed", closed), len(vertices) - 1
    if last < 1:
        return np.array(points)
    if is_closed or (vertices[0] == vertices[last]).all():
        kept = _split_loop(vertices, _SEARCHES_FOR_ENDS if is_closed else 1, limit)
    else:
        kept = [*_douglas_peucker(vertices, (0, last), limit), last]
    return np.asarray(points)[_drop_flat_vertices(vertices, kept, is_closed, limit)]
