"""Follows the borders of a mask from crack to crack, without looking at its pixels again.

A border keeps the set pixels on its left, so it goes down a crack that starts a run, and up one that stops it. Merging
the cracks of two rows links each to the next on its border. In raster order, the first crack that no border has visited
begins a new one: an outer border if it starts a run, and otherwise a hole's.

Visiting a crack records its *enclosure*: the innermost border around the pixel to its right. So a new border's parent
is the enclosure of the crack before it. Points go to a trail in the order of discovery, and are then put in order.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

from numpy import int64

from ..simd.memory import make_copy
from ..simd.ops import Buffer, Pointer, view
from .runs import Runs, fill_int32

EXTERNAL, LIST, TWO_LEVEL, TREE = range(4)  # the modes
START, LENGTH, PARENT, FAMILY, PLACE, RECORD_SIZE = range(6)  # A record's fields. FAMILY counts it and its descendants.
NEXT, PREVIOUS, CHILD, OUTER = range(4)  # the columns of the hierarchy

_FRAME, _UNVISITED = -1, -2
_UP_AND_RIGHT = -2  # as a heading, which is 3 * dy + dx
_MAX_COUNT = 2**31 - 1


class Borders(NamedTuple):
    mode: int
    every_pixel: int
    links: Buffer  # For each crack, the next.
    enclosures: Buffer
    trail: Buffer  # `capacity` points, one that each contour may leave unused, and a last that takes any overflow.
    records: Buffer
    capacity: int
    max_contours: int


class ContourLists(NamedTuple):
    points: Buffer
    offsets: Buffer
    hierarchy: Buffer
    counts: Buffer
    is_padded: int


class _Pen(NamedTuple):
    x: int
    y: int
    heading: int
    listed: int  # The number of points in the trail.


def _merge_key(runs: Runs, crack: int, stop: int) -> int:
    """Puts a start before a stop in the same column, which connects diagonal neighbours."""
    key = 2 * runs.cracks[crack] + (crack & 1)
    return key if crack < stop else _MAX_COUNT


def _link_rows(runs: Runs, y: int, links: Pointer) -> None:
    """Links the cracks that meet the top of row `y`. From left to right, they are joined in pairs."""
    above, middle = runs.row_starts[max(y - 1, 0)], runs.row_starts[y]
    below, stop = middle, runs.row_starts[min(y + 1, runs.height)]
    partner = 0
    for index in range(stop - above):
        is_above = int(_merge_key(runs, above, middle) <= _merge_key(runs, below, stop))
        crack = above if is_above else below
        above, below = above + is_above, below + 1 - is_above
        if index & 1:
            arriving = crack if is_above != crack & 1 else partner
            links[arriving] = crack + partner - arriving
        partner = crack


def _put(borders: Borders, index: int, x: int, y: int) -> None:
    view(borders.trail, int64)[min(index, borders.capacity + borders.max_contours)] = y << 32 | x


def _move(borders: Borders, pen: _Pen, dx: int, dy: int, steps: int) -> _Pen:
    """Takes some equal steps, or none, and lists the pixels that they leave."""
    heading = 3 * dy + dx if steps else pen.heading
    _put(borders, pen.listed, pen.x, pen.y)
    added = int(heading != pen.heading)
    if borders.every_pixel:
        added = steps
        for step in range(1, steps):
            _put(borders, pen.listed + step, pen.x + step * dx, pen.y)
    return _Pen(pen.x + steps * dx, pen.y + steps * dy, heading, pen.listed + added)


def _follow(runs: Runs, borders: Borders, first: int, pen: _Pen, own: int, parent: int) -> _Pen:
    """Goes once around the border that begins at crack `first`."""
    crack = first
    while True:
        borders.enclosures[crack] = parent if (crack ^ first) & 1 else own
        following = borders.links[crack]
        forward = 1 - 2 * (crack & 1)  # down and to the right, or up and to the left
        distance = (runs.cracks[following] - (following & 1) - pen.x) * forward
        # The border may step into the next row, then run along a row, and then step out of that one.
        steps_in = int(distance < 0)
        steps_out = int((following ^ crack) & 1 == steps_in)
        side = forward * (1 - 2 * steps_in)
        pen = _move(borders, pen, side, forward, steps_in)
        pen = _move(borders, pen, side, 0, max(abs(distance) - steps_in - steps_out, 0))
        pen = _move(borders, pen, side * int(distance != 0), side, steps_out)
        crack = following
        if crack == first:
            return pen


def _trace_all(runs: Runs, borders: Borders) -> tuple[int, int]:
    """Fills the trail and the records as far as they go. Returns the numbers of contours and of points."""
    contours = points = trail_length = 0
    for y in range(runs.height):
        for crack in range(runs.row_starts[y], runs.row_starts[y + 1]):
            if borders.enclosures[crack] != _UNVISITED:
                continue
            is_hole = crack & 1
            parent = borders.enclosures[crack - 1] if crack > runs.row_starts[y] else _FRAME
            start = trail_length
            pen = _follow(runs, borders, crack, _Pen(runs.cracks[crack] - is_hole, y, 0, start), contours, parent)
            if borders.mode == EXTERNAL and parent != _FRAME:
                continue
            trail_length = max(pen.listed, start + 1)
            # A hole's border sets out up and to the right. If it also arrives so, its first pixel is no corner.
            start += int(is_hole == 1 and pen.heading == _UP_AND_RIGHT and not borders.every_pixel)
            if contours < borders.max_contours:
                has_parent = borders.mode == TREE or (borders.mode == TWO_LEVEL and is_hole == 1)
                record = borders.records + RECORD_SIZE * contours
                record[START], record[LENGTH] = start, trail_length - start
                record[PARENT], record[FAMILY] = parent if has_parent else _FRAME, 1
            contours += 1
            points += trail_length - start
    return contours, points


def _arrange(records: Pointer, contours: int, lists: ContourLists) -> None:
    """Writes the hierarchy and the offsets. A contour comes before its children, and later siblings before earlier."""
    for index in range(contours - 1, -1, -1):
        record = records + RECORD_SIZE * index
        if record[PARENT] != _FRAME:
            records[RECORD_SIZE * record[PARENT] + FAMILY] += record[FAMILY]
    first_root = -1
    for index in range(contours):
        record = records + RECORD_SIZE * index
        outer, sibling, family_stop = -1, first_root, contours
        if record[PARENT] != _FRAME:
            parent = records + RECORD_SIZE * record[PARENT]
            outer = parent[PLACE]
            sibling, family_stop = lists.hierarchy[4 * outer + CHILD], outer + parent[FAMILY]
        place = (sibling if sibling >= 0 else family_stop) - record[FAMILY]
        record[PLACE] = place
        row = lists.hierarchy + 4 * place
        row[NEXT], row[PREVIOUS], row[CHILD], row[OUTER] = sibling, -1, -1, outer
        lists.offsets[place + 1] = record[LENGTH]
        if sibling >= 0:
            lists.hierarchy[4 * sibling + PREVIOUS] = place
        if outer >= 0:
            lists.hierarchy[4 * outer + CHILD] = place
        else:
            first_root = place
    lists.offsets[0] = 0
    for place in range(contours):
        lists.offsets[place + 1] += lists.offsets[place]


@functools.cache
def contours_kernel(lanes: int) -> Callable[..., None]:
    copy = make_copy(lanes)

    def find_contours(begin: int, end: int, runs: Runs, borders: Borders, lists: ContourLists) -> None:
        fill_int32(borders.enclosures, 0, runs.row_starts[runs.height], _UNVISITED)
        for y in range(runs.height + 1):
            _link_rows(runs, y, borders.links)
        contours, points = _trace_all(runs, borders)
        lists.counts[0], lists.counts[1] = contours, min(points, _MAX_COUNT)
        if points > borders.capacity:
            return
        _arrange(borders.records, contours, lists)
        for index in range(contours):
            record = borders.records + RECORD_SIZE * index
            copy(lists.points + 2 * lists.offsets[record[PLACE]], borders.trail + 2 * record[START], 8 * record[LENGTH])
        if lists.is_padded:
            fill_int32(lists.points, 2 * points, 2 * borders.capacity, -1)
            fill_int32(lists.offsets, contours + 1, borders.max_contours + 1, points)
            fill_int32(lists.hierarchy, 4 * contours, 4 * borders.max_contours, -1)

    return find_contours
