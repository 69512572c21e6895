"""The FAST corner detector.

A work item is a band of rows, which keeps three rows of strengths and appends to its own list. A pixel's strength is
the largest margin by which nine contiguous pixels on its circle are all brighter than it, or all darker. Every lane
gets a strength without branching, unless four points of the circle rule out the whole vector.
"""

import functools
from collections.abc import Callable

from numpy import uint8

from ..common.compact import BandLists, append_point
from ..common.image import Image, band_rows, row_of
from ..simd.memory import make_copy
from ..simd.ops import (
    Pattern,
    Pointer,
    Vector,
    all_of,
    bits_of,
    entry,
    load,
    lowest_bit,
    maximum,
    minimum,
    prefetch,
    registers,
    splat,
    store,
    where,
)

RADIUS = 3
CIRCLE_DY = Pattern((-3, -3, -2, -1, 0, 1, 2, 3, 3, 3, 2, 1, 0, -1, -2, -3))
CIRCLE_DX = Pattern((0, 1, 2, 3, 3, 3, 2, 1, 0, -1, -2, -3, -3, -3, -2, -1))


def _saturating_subtract(a: Vector, b: Vector) -> Vector:
    return maximum(a, b) - b


def _make_best_arc(
    VECTOR: int, within_arc: Callable[..., Vector], among_arcs: Callable[..., Vector]
) -> Callable[..., Vector]:
    """Returns a helper that reduces each arc of nine with `within_arc`, and the arcs and centre with `among_arcs`.

    Each arc of eight that starts at an odd point is shared by the two arcs of nine that contain it.
    """

    def point(center: Pointer, stride: int, k: int) -> Vector:
        return load(center, entry(CIRCLE_DY, k & 15) * stride + entry(CIRCLE_DX, k & 15), VECTOR)

    def best_arc(center: Pointer, stride: int) -> Vector:
        best = load(center, 0, VECTOR)
        arcs_of_2, arcs_of_4 = registers(best, 8), registers(best, 8)
        for k in range(8):
            arcs_of_2[k] = within_arc(point(center, stride, 2 * k + 1), point(center, stride, 2 * k + 2))
        for k in range(8):
            arcs_of_4[k] = within_arc(arcs_of_2[k], arcs_of_2[(k + 1) & 7])
        for k in range(8):
            end = among_arcs(point(center, stride, 2 * k), point(center, stride, 2 * k + 9))
            best = among_arcs(best, within_arc(within_arc(arcs_of_4[k], arcs_of_4[(k + 2) & 7]), end))
        return best

    return best_arc


@functools.cache
def fast_kernel(lanes: int) -> Callable[..., None]:
    """Lists the corners of each band.

    `lines` is scratch: three rows of `pitch` strengths, and then seven rows of two vectors each, into which an image is
    copied if it is too narrow for whole vectors.
    """
    VECTOR = 4 * lanes
    copy = make_copy(lanes)
    brightest = _make_best_arc(VECTOR, minimum, maximum)
    darkest = _make_best_arc(VECTOR, maximum, minimum)

    def strengths(center: Pointer, stride: int, threshold: int) -> Vector:
        value = load(center, 0, VECTOR)
        top = load(center, -3 * stride, VECTOR)
        bottom = load(center, 3 * stride, VECTOR)
        left = load(center, -3, VECTOR)
        right = load(center, 3, VECTOR)
        bright = minimum(maximum(top, bottom), maximum(left, right))
        dark = maximum(minimum(top, bottom), minimum(left, right))
        if all_of(maximum(_saturating_subtract(bright, value), _saturating_subtract(value, dark)) <= threshold):
            return splat(0, uint8, VECTOR)
        strength = maximum(brightest(center, stride) - value, value - darkest(center, stride))
        return where(strength > threshold, strength, 0)

    def measure_row(src: Image, n: int, y: int, threshold: int, line: Pointer, narrow_copy: Pointer) -> None:
        """Writes the strengths of row `y` to `line`, with 0 near the image's edges."""
        if y < RADIUS or y >= src.height - RADIUS:
            for x in range(0, src.width + VECTOR, VECTOR):
                store(line, x, splat(0, uint8, VECTOR))
            return
        row = row_of(src, n, y)
        stride = src.stride
        inner = src.width - 2 * RADIUS
        if inner < VECTOR:
            for k in range(7):
                copy(narrow_copy + k * 2 * VECTOR, row + (k - RADIUS) * stride, src.width)
            row = narrow_copy + RADIUS * 2 * VECTOR
            stride = 2 * VECTOR
        for start in range(0, inner, VECTOR):
            x = RADIUS + max(min(start, inner - VECTOR), 0)
            prefetch(row, x + 5 * stride)
            store(line, x, strengths(row + x, stride, threshold))
        line[RADIUS - 1] = 0
        store(line, src.width - RADIUS, splat(0, uint8, VECTOR))

    def max_with_sides(line: Pointer, x: int, middle: Vector) -> Vector:
        return maximum(maximum(load(line, x - 1, VECTOR), load(line, x + 1, VECTOR)), middle)

    def fast(
        begin: int, end: int, src: Image, threshold: int, suppress: int, pitch: int, lines: Pointer, lists: BandLists
    ) -> None:
        for item in range(begin, end):
            first, last = band_rows(item % lists.bands, lists.bands, src.height)
            count = 0
            for y in range(first - 2, last if src.width > 2 * RADIUS else first - 2):
                above = lines + (y + 3) % 3 * pitch
                here = lines + (y + 4) % 3 * pitch
                below = lines + (y + 5) % 3 * pitch
                measure_row(src, item // lists.bands, y + 1, threshold, below, lines + 3 * pitch)
                for start in range(RADIUS, src.width - RADIUS if y >= first else 0, VECTOR):
                    value = load(here, start, VECTOR)
                    neighbor_max = splat(0, uint8, VECTOR)
                    if suppress:
                        neighbor_max = maximum(load(above, start, VECTOR), load(below, start, VECTOR))
                        neighbor_max = max_with_sides(
                            above, start, max_with_sides(here, start, max_with_sides(below, start, neighbor_max))
                        )
                    found = bits_of(value > neighbor_max)
                    while found:
                        x = start + lowest_bit(found)
                        found &= found - 1
                        count = append_point(lists, item, count, x, y, here[x] - 1)
            lists.counts[item] = count

    return fast
