"""Distance transforms. Integers wait in the result's memory between the passes.

A chamfer distance is a shortest path, whose steps may come in any order. So the horizontal ones come first, from the
runs, and the passes down and up then depend only on other rows, which makes them plain vector code.

The Euclidean distance starts from the distances g along columns. In a row it is then the lower envelope of parabolas,
which is found as the lower convex hull of the points (x, x² + g²). No parabola reaches past a zero, so each run is
taken alone.
"""

import math
from typing import NamedTuple

from numpy import float32, inf, int32

from ..common.image import Image, row_of
from ..simd.ops import (
    Buffer,
    Pattern,
    Pointer,
    Vector,
    cast,
    constant,
    load,
    load_first,
    minimum,
    prefetch,
    splat,
    store,
    store_first,
    view,
    where,
)
from .runs import VECTOR, append_cracks, fill_int32

FAR = 2**30  # stands for no path
MARGIN = 16  # before a line, of which a step reaches two

_ROWS_AHEAD = 4  # The hardware does not prefetch down a narrow strip.
_LANE_INDICES = Pattern(range(VECTOR))


class Chamfer(NamedTuple):
    """The lengths of the steps in fixed point, and what one unit of that is worth."""

    straight: int
    diagonal: int
    knight: int
    unit: float


class Lines(NamedTuple):
    """Scratch for a chamfer pass."""

    data: Buffer  # Three lines, each with `MARGIN` before it and two vectors after it.
    pitch: int
    cracks: Buffer


def _measure_along_row(mask: Pointer, width: int, straight: int, cracks: Pointer, line: Pointer) -> None:
    fill_int32(line, 0, width, 0)
    for crack in range(0, append_cracks(mask, width, cracks, 0), 2):
        start, stop = cracks[crack], cracks[crack + 1]
        left_zero, right_zero = start - 1 if start else -FAR, stop if stop < width else FAR
        for x in range(start, stop, VECTOR):
            columns = constant(_LANE_INDICES, int32) + x
            steps = minimum(columns - left_zero, right_zero - columns)
            store(line, x, where(columns < stop, where(steps > width, FAR, steps * straight), 0))


def _nearer_side(line: Pointer, x: int, distance: int) -> Vector:
    return minimum(load(line, x - distance, VECTOR), load(line, x + distance, VECTOR))


def _relax(own: Vector, last: Pointer, second_last: Pointer, x: int, chamfer: Chamfer) -> Vector:
    """Shortens distances by a step from either of the two rows that came before."""
    best = minimum(load(last, x, VECTOR) + chamfer.straight, _nearer_side(last, x, 1) + chamfer.diagonal)
    if chamfer.knight < chamfer.straight + chamfer.diagonal:
        best = minimum(best, minimum(_nearer_side(last, x, 2), _nearer_side(second_last, x, 1)) + chamfer.knight)
    return minimum(best, own)


def chamfer_distances(begin: int, end: int, src: Image, chamfer: Chamfer, lines: Lines, dst: Image) -> None:
    """A work item is one image."""
    width = src.width
    for n in range(begin, end):
        line, last, second_last = (
            lines.data + MARGIN,
            lines.data + (MARGIN + lines.pitch),
            lines.data + (MARGIN + 2 * lines.pitch),
        )
        fill_int32(lines.data, 0, 3 * lines.pitch, FAR)
        for y in range(src.height):
            row = view(row_of(dst, n, y), int32)
            _measure_along_row(row_of(src, n, y), width, chamfer.straight, lines.cracks, line)
            for x in range(0, width, VECTOR):
                best = _relax(load(line, x, VECTOR), last, second_last, x, chamfer)
                store(line, x, best)
                store_first(row, x, width - x, best)
            line[width], line[width + 1] = FAR, FAR
            line, last, second_last = second_last, line, last
        fill_int32(lines.data, 0, 3 * lines.pitch, FAR)
        for y in range(src.height - 1, -1, -1):
            result = row_of(dst, n, y)
            for x in range(0, width, VECTOR):
                best = _relax(load_first(view(result, int32), x, width - x, VECTOR), last, second_last, x, chamfer)
                store(line, x, best)
                store_first(result, x, width - x, where(best < FAR, cast(best, float32) * chamfer.unit, inf))
            line[width], line[width + 1] = FAR, FAR
            line, last, second_last = second_last, line, last


def column_distances(begin: int, end: int, src: Image, strip: int, dst: Image) -> None:
    """Writes the distance to the nearest zero in each pixel's column, or at least `FAR`.

    A work item is `strip` columns of one image, which is a whole number of vectors.
    """
    strips = (src.width + strip - 1) // strip
    for item in range(begin, end):
        n, left = item // strips, item % strips * strip
        right = min(left + strip, src.width)
        for y in range(src.height):
            row, mask = view(row_of(dst, n, y), int32), row_of(src, n, y)
            for x in range(left, right, VECTOR):
                prefetch(row, x + _ROWS_AHEAD * dst.stride)
                prefetch(mask, x + _ROWS_AHEAD * src.stride)
                above = load_first(row, x - dst.stride, right - x, VECTOR) if y else splat(FAR, int32, VECTOR)
                store_first(row, x, right - x, where(load_first(mask, x, right - x, VECTOR) != 0, above + 1, 0))
        for y in range(src.height - 2, -1, -1):
            row = view(row_of(dst, n, y), int32)
            for x in range(left, right, VECTOR):
                below = load_first(row, x + dst.stride, right - x, VECTOR)
                store_first(row, x, right - x, minimum(load_first(row, x, right - x, VECTOR), below + 1))


def _lower_hull(vertical: Pointer, start: int, stop: int, columns: Pointer, heights: Pointer) -> int:
    """Writes the hull's vertices, and returns their count."""
    count = 0
    for x in range(start, stop):
        if vertical[x] < FAR:
            height = x * x + vertical[x] * vertical[x]
            while count > 1:
                last_x, last_height = columns[count - 1], heights[count - 1]
                if (last_height - heights[count - 2]) * (x - last_x) < (height - last_height) * (
                    last_x - columns[count - 2]
                ):
                    break
                count -= 1
            columns[count], heights[count] = x, height
            count += 1
    return count


def euclidean_rows(
    begin: int, end: int, src: Image, cracks: Pointer, columns: Pointer, heights: Pointer, dst: Image
) -> None:
    """A work item is one row. The three pointers are scratch."""
    width = src.width
    for item in range(begin, end):
        n, y = item // src.height, item % src.height
        row = row_of(dst, n, y)
        for crack in range(0, append_cracks(row_of(src, n, y), width, cracks, 0), 2):
            start, stop = cracks[crack], cracks[crack + 1]
            count = _lower_hull(view(row, int32), max(start - 1, 0), min(stop + 1, width), columns, heights)
            k = 0
            for x in range(start, stop):
                while k + 1 < count and heights[k + 1] - heights[k] <= 2 * x * (columns[k + 1] - columns[k]):
                    k += 1
                row[x] = float(heights[k] + x * (x - 2 * columns[k])) if count else inf
        for x in range(0, width, VECTOR):
            store_first(row, x, width - x, math.sqrt(load_first(row, x, width - x, VECTOR)))
