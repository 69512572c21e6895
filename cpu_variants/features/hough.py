"""The Hough transform for lines, and its progressive probabilistic form for segments.

The accumulator has a row for each angle and a column for each distance, inside a rim of one cell. A point votes in the
column `nearest(x * cosine + y * sine) + center` of each row, where the cosines and sines are over the step in distance.
"""

from typing import NamedTuple

from numpy import float32, int32, nan, uint8

from ..common.image import Image, row_of
from ..regions.runs import VECTOR, WORD, fill_int32
from ..simd.ops import (
    Buffer,
    Pattern,
    Pointer,
    Vector,
    bits_of,
    constant,
    load,
    load_first,
    lowest_bit,
    maximum,
    minimum,
    nearest,
    splat,
    store,
    store_first,
)
from .select_corners import INDEX_MASK, make_heap, pop_largest

FRACTION_BITS = 16  # of a position on a line that is being walked
MULTIPLIER = 4164903690  # of the multiply-with-carry generator that orders the points, which is OpenCV's
SEED = 2**32 - 1  # for both its value and its carry
BATCH = 256  # points whose cells are worked out before they vote

_LANE_INDICES = Pattern(range(VECTOR))


class EdgePoints(NamedTuple):
    x: Buffer  # float32, as is the next. A vector beyond the last may be read.
    y: Buffer
    total: Buffer


class Accumulator(NamedTuple):
    votes: Buffer
    angles: int
    distances: int
    center: int  # The column for a distance of 0.
    cosines: Buffer  # A vector beyond the last may be read, as of the next.
    sines: Buffer


class LineList(NamedTuple):
    lines: Buffer
    votes: Buffer
    total: Buffer
    capacity: int
    distance_step: float
    thetas: Buffer


class SegmentSearch(NamedTuple):
    threshold: int
    min_length: int
    max_gap: int
    steps: Buffer  # For each angle, the fixed-point `(dx, dy)` along its lines, of which the larger is one pixel.
    remaining: Buffer  # A byte for each pixel: whether it is an edge that no segment has taken.
    height: int
    width: int
    segments: Buffer
    total: Buffer
    capacity: int


def list_points(begin: int, end: int, src: Image, points: EdgePoints) -> None:
    count = 0
    for y in range(src.height):
        for start in range(0, src.width, WORD):
            found = bits_of(load_first(row_of(src, 0, y), start, src.width - start, WORD) != 0)
            while found:
                points.x[count], points.y[count] = start + lowest_bit(found), y
                found &= found - 1
                count += 1
    points.total[0] = count


def _column(accumulator: Accumulator, distances: Vector) -> Vector:
    """Rounding could only reach the rim, but the spare lanes hold anything."""
    return minimum(maximum(nearest(distances) + accumulator.center, 0), accumulator.distances + 1)


def vote(begin: int, end: int, points: EdgePoints, accumulator: Accumulator, columns: Pointer) -> None:
    """A work item is one row of the accumulator, the rim included. `columns` is scratch for a batch."""
    pitch = accumulator.distances + 2
    for row in range(begin, end):
        votes = accumulator.votes + row * pitch
        fill_int32(votes, 0, pitch, 0)
        total = points.total[0] if 0 < row <= accumulator.angles else 0
        for first in range(0, total, BATCH):
            cosine, sine = accumulator.cosines[row - 1], accumulator.sines[row - 1]
            count = min(total - first, BATCH)
            for i in range(0, count, VECTOR):
                x, y = load(points.x, first + i, VECTOR), load(points.y, first + i, VECTOR)
                store(columns, i, _column(accumulator, x * cosine + y * sine))
            for i in range(count):
                votes[columns[i]] += 1


def list_lines(begin: int, end: int, accumulator: Accumulator, threshold: int, heap: Pointer, out: LineList) -> None:
    """Lists the cells that are peaks among their four neighbours, with the most votes first."""
    pitch = accumulator.distances + 2
    count = 0
    for row in range(1, accumulator.angles + 1):
        for start in range(row * pitch + 1, (row + 1) * pitch - 1, VECTOR):
            here, remaining = accumulator.votes + start, (row + 1) * pitch - 1 - start
            votes = load_first(here, 0, remaining, VECTOR)
            found = bits_of(votes > threshold)
            if found:
                before = maximum(load_first(here, -1, remaining, VECTOR), load_first(here, -pitch, remaining, VECTOR))
                after = maximum(load_first(here, 1, remaining, VECTOR), load_first(here, pitch, remaining, VECTOR))
                found &= bits_of((votes > before) & (votes >= after))
            while found:
                heap[count] = here[lowest_bit(found)] << 32 | INDEX_MASK - (start + lowest_bit(found))
                found &= found - 1
                count += 1
    out.total[0] = count
    make_heap(heap, count)
    for rank in range(min(count, out.capacity)):
        cell = INDEX_MASK - (pop_largest(heap, count - rank) & INDEX_MASK)
        out.lines[2 * rank] = float32(cell % pitch - accumulator.center) * out.distance_step
        out.lines[2 * rank + 1], out.votes[rank] = out.thetas[cell // pitch - 1], accumulator.votes[cell]
    fill_int32(out.votes, count, out.capacity, 0)
    for i in range(2 * count, 2 * out.capacity, VECTOR):
        store_first(out.lines, i, 2 * out.capacity - i, splat(nan, float32, VECTOR))


def _next_random(value: int, carry: int) -> tuple[int, int]:
    """Returns the low and the high word of `value * MULTIPLIER + carry`, in halves that cannot overflow."""
    low = value * (MULTIPLIER & 0xFFFF) + carry
    high = value * (MULTIPLIER >> 16) + (low >> 16)
    return (high & 0xFFFF) << 16 | low & 0xFFFF, high >> 16


def _add_votes(accumulator: Accumulator, x: int, y: int, amount: int, cells: Pointer) -> int:
    """Changes a point's cell for each angle, and returns the most votes among those. It leaves them in `cells`."""
    pitch = accumulator.distances + 2
    for angle in range(0, accumulator.angles, VECTOR):
        distances = load(accumulator.cosines, angle, VECTOR) * x + load(accumulator.sines, angle, VECTOR) * y
        rows = constant(_LANE_INDICES, int32) * pitch + (angle + 1) * pitch
        store(cells, angle, rows + _column(accumulator, distances))
    most = 0
    for angle in range(accumulator.angles):
        cell = cells[angle]
        votes = accumulator.votes[cell] + amount
        accumulator.votes[cell] = votes
        most = max(most, votes)
    return most


def _along(origin: int, step: int, steps: int) -> int:
    """Returns one coordinate of the pixel that is some steps along a line."""
    return origin + (steps * step + (1 << FRACTION_BITS - 1) >> FRACTION_BITS)


def _reach(search: SegmentSearch, x: int, y: int, dx: int, dy: int) -> int:
    """Returns the number of steps from a point to the last edge pixel that comes before too long a gap."""
    last = steps = 0
    while steps - last <= search.max_gap:
        steps += 1
        column, row = _along(x, dx, steps), _along(y, dy, steps)
        if not (0 <= column < search.width and 0 <= row < search.height):
            break
        if search.remaining[row * search.width + column]:
            last = steps
    return last


def find_segments(
    begin: int, end: int, points: EdgePoints, accumulator: Accumulator, search: SegmentSearch, cells: Pointer
) -> None:
    """Lets points vote in a random order. Once a line has enough votes, the pixels along it leave the image."""
    fill_int32(accumulator.votes, 0, (accumulator.angles + 2) * (accumulator.distances + 2), 0)
    pixels = search.height * search.width
    for i in range(0, pixels, WORD):
        store_first(search.remaining, i, pixels - i, splat(0, uint8, WORD))
    for i in range(points.total[0]):
        search.remaining[int(points.y[i]) * search.width + int(points.x[i])] = 1

    count, value, carry = 0, SEED, SEED
    for unseen in range(points.total[0], 0, -1):
        value, carry = _next_random(value, carry)
        pick = value % unseen
        x, y = int(points.x[pick]), int(points.y[pick])
        points.x[pick], points.y[pick] = points.x[unseen - 1], points.y[unseen - 1]
        if not search.remaining[y * search.width + x]:
            continue
        most = _add_votes(accumulator, x, y, 1, cells)
        if most < search.threshold:
            continue
        angle = 0
        while accumulator.votes[cells[angle]] != most:
            angle += 1
        dx, dy = search.steps[2 * angle], search.steps[2 * angle + 1]
        forwards, backwards = _reach(search, x, y, dx, dy), _reach(search, x, y, -dx, -dy)
        is_long = forwards + backwards >= search.min_length
        for steps in range(-backwards, forwards + 1):
            column, row = _along(x, dx, steps), _along(y, dy, steps)
            if is_long and search.remaining[row * search.width + column]:
                _add_votes(accumulator, column, row, -1, cells)
            search.remaining[row * search.width + column] = 0
        if is_long and count < search.capacity:
            segment = search.segments + 4 * count
            segment[0], segment[1] = _along(x, dx, forwards), _along(y, dy, forwards)
            segment[2], segment[3] = _along(x, dx, -backwards), _along(y, dy, -backwards)
        count += int(is_long)
    search.total[0] = count
    fill_int32(search.segments, 4 * count, 4 * search.capacity, -1)
