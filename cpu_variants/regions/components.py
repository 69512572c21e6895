"""Labels connected components by union-find over runs, and measures the regions of a label image.

In the forest a root is its own parent, and a parent always comes before its child.
"""

from typing import NamedTuple

from numpy import int32, int64, nan

from ..common.image import Image, row_of
from ..simd.ops import (
    Buffer,
    Pattern,
    Pointer,
    bits_of,
    constant,
    load_first,
    lowest_bit,
    prefetch,
    splat,
    store_first,
    view,
)
from .runs import VECTOR, Runs, fill_int32

SCAN = 2 * VECTOR  # Labels are compared this many at a time.

_LANE_INDICES = Pattern(range(VECTOR))
_ROWS_AHEAD = 2
_MAX_COUNT = 2**31 - 1


class RegionLists(NamedTuple):
    boxes: Buffer  # While they are measured, these hold the right and bottom ends in place of the sizes,
    areas: Buffer
    centroids: Buffer  # and these hold int64 sums of the coordinates.
    count: Buffer
    capacity: int


def _find_root(parents: Pointer, run: int) -> int:
    """Returns a run's root, and halves the path to it."""
    while parents[run] != run:
        grandparent = parents[parents[run]]
        parents[run] = grandparent
        run = grandparent
    return run


def _join_row(runs: Runs, y: int, reach: int, parents: Pointer) -> None:
    """Unites each run of row `y` with those that it touches in the row above."""
    above, above_stop = runs.row_starts[y - 1], runs.row_starts[y]
    for crack in range(above_stop, runs.row_starts[y + 1], 2):
        left, right = runs.cracks[crack] - reach, runs.cracks[crack + 1] + reach
        while above < above_stop and runs.cracks[above + 1] <= left:
            above += 2
        root = crack >> 1
        touched = above
        while touched < above_stop and runs.cracks[touched] < right:
            other = _find_root(parents, touched >> 1)
            parents[max(root, other)] = min(root, other)
            root = min(root, other)
            touched += 2


def _number_rows(runs: Runs, y: int, rows: int, roots: Pointer, count: int) -> int:
    """Replaces the root of each run in one or two rows with minus its label. New labels go from left to right."""
    upper, upper_stop = runs.row_starts[y], runs.row_starts[y + 1]
    lower, lower_stop = upper_stop, runs.row_starts[y + rows]
    while upper < upper_stop or lower < lower_stop:
        if lower == lower_stop or (upper < upper_stop and runs.cracks[upper] <= runs.cracks[lower]):
            run = upper >> 1
            upper += 2
        else:
            run = lower >> 1
            lower += 2
        root = roots[run]
        if root >= 0:
            if roots[root] >= 0:
                count += 1
                roots[root] = -count
            roots[run] = roots[root]
    return count


def label_runs(begin: int, end: int, runs: Runs, reach: int, rows: int, parents: Pointer, count: Pointer) -> None:
    """Leaves minus each run's label in `parents`.

    `reach` is 1 if diagonal neighbours are connected, and `rows` says how many rows are numbered together.
    """
    total = runs.row_starts[runs.height] >> 1
    for run in range(0, total, VECTOR):
        store_first(parents, run, total - run, constant(_LANE_INDICES, int32) + run)
    for y in range(1, runs.height):
        _join_row(runs, y, reach, parents)
    for run in range(total):
        parents[run] = parents[parents[run]]
    labels = 0
    for y in range(0, runs.height, rows):
        labels = _number_rows(runs, y, min(rows, runs.height - y), parents, labels)
    count[0] = labels


def _paint(row: Pointer, start: int, stop: int, width: int, label: int) -> None:
    """Fills a span with whole vectors. What spills over is painted again by the spans that follow."""
    for x in range(start, stop, VECTOR):
        store_first(row, x, width - x, splat(label, int32, VECTOR))


def paint_labels(begin: int, end: int, runs: Runs, negated_labels: Pointer, dst: Image) -> None:
    """A work item is one row."""
    for y in range(begin, end):
        row = row_of(dst, 0, y)
        x = 0
        for crack in range(runs.row_starts[y], runs.row_starts[y + 1], 2):
            _paint(row, x, runs.cracks[crack], dst.width, 0)
            x = runs.cracks[crack + 1]
            _paint(row, runs.cracks[crack], x, dst.width, -negated_labels[crack >> 1])
        _paint(row, x, dst.width, dst.width, 0)


def _add_span(lists: RegionLists, label: int, y: int, start: int, stop: int) -> None:
    if 0 <= label < lists.capacity:
        box, sums = lists.boxes + 4 * label, view(lists.centroids, int64) + 2 * label
        if not lists.areas[label]:
            box[0], box[1] = start, y
        box[0], box[2], box[3] = min(box[0], start), max(box[2], stop), y + 1
        length = stop - start
        lists.areas[label] += length
        sums[0] += (start + stop - 1) * length >> 1
        sums[1] += y * length


def find_changes(begin: int, end: int, labels: Image, changes: Pointer) -> None:
    """Writes a word for each `SCAN` labels, with a bit for each that differs from the next. A work item is one row."""
    words = (labels.width + SCAN - 1) // SCAN
    for y in range(begin, end):
        row = row_of(labels, 0, y)
        for x in range(0, labels.width - 1, SCAN):
            pairs = labels.width - 1 - x
            bits = bits_of(load_first(row, x, pairs, SCAN) != load_first(row, x + 1, pairs, SCAN))
            changes[y * words + x // SCAN] = bits


def measure_regions(begin: int, end: int, labels: Image, changes: Pointer, lists: RegionLists) -> None:
    words = (labels.width + SCAN - 1) // SCAN
    fill_int32(lists.boxes, 0, 4 * lists.capacity, 0)
    fill_int32(lists.areas, 0, lists.capacity, 0)
    fill_int32(view(lists.centroids, int32), 0, 4 * lists.capacity, 0)
    highest = -1
    for y in range(labels.height):
        row = row_of(labels, 0, y)
        start = 0
        for x in range(0, labels.width - 1, SCAN):
            bits = changes[y * words + x // SCAN]
            while bits:
                stop = x + 1 + lowest_bit(bits)
                bits &= bits - 1
                prefetch(row, stop + _ROWS_AHEAD * labels.stride)  # Borders tend to go on downwards.
                highest = max(highest, row[start])
                _add_span(lists, row[start], y, start, stop)
                start = stop
        if labels.width:
            highest = max(highest, row[start])
            _add_span(lists, row[start], y, start, labels.width)
    lists.count[0] = min(highest + 1, _MAX_COUNT)
    sums = view(lists.centroids, int64)
    for label in range(lists.capacity):
        box, area = lists.boxes + 4 * label, lists.areas[label]
        for axis in range(2):
            box[2 + axis] -= box[axis]
            lists.centroids[2 * label + axis] = float(sums[2 * label + axis]) / float(area) if area else nan
