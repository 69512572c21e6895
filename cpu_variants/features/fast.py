"""FAST corners. A work item is a band of rows, which keeps three rows of strengths and makes a list.

A pixel's strength is the most by which nine neighbours in a row on its circle all exceed it, or all fall short of it.
Every lane gets one without a branch, unless four points of the circle rule out the whole vector.
"""

import functools
from collections.abc import Callable

from numpy import uint8

from ..common.compact import Lists, append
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
DOWN = Pattern((-3, -3, -2, -1, 0, 1, 2, 3, 3, 3, 2, 1, 0, -1, -2, -3))
RIGHT = Pattern((0, 1, 2, 3, 3, 3, 2, 1, 0, -1, -2, -3, -3, -3, -2, -1))


def _beyond(a: Vector, b: Vector) -> Vector:
    return maximum(a, b) - b


def _best_arc(VECTOR: int, within: Callable[..., Vector], among: Callable[..., Vector]) -> Callable[..., Vector]:
    """Each arc of eight that starts at an odd point serves the two arcs of nine that hold it."""

    def point(centre: Pointer, stride: int, k: int) -> Vector:
        return load(centre, entry(DOWN, k & 15) * stride + entry(RIGHT, k & 15), VECTOR)

    def best_arc(centre: Pointer, stride: int) -> Vector:
        best = load(centre, 0, VECTOR)
        twos, fours = registers(best, 8), registers(best, 8)
        for k in range(8):
            twos[k] = within(point(centre, stride, 2 * k + 1), point(centre, stride, 2 * k + 2))
        for k in range(8):
            fours[k] = within(twos[k], twos[(k + 1) & 7])
        for k in range(8):
            end = among(point(centre, stride, 2 * k), point(centre, stride, 2 * k + 9))
            best = among(best, within(within(fours[k], fours[(k + 2) & 7]), end))
        return best

    return best_arc


@functools.cache
def fast_kernel(lanes: int) -> Callable[..., None]:
    """`lines` has three rows of `pitch`, and then seven of two vectors, for an image narrower than that."""
    VECTOR, copy = 4 * lanes, make_copy(lanes)
    brightest, darkest = _best_arc(VECTOR, minimum, maximum), _best_arc(VECTOR, maximum, minimum)

    def strengths(centre: Pointer, stride: int, level: int) -> Vector:
        own, up, down = load(centre, 0, VECTOR), load(centre, -3 * stride, VECTOR), load(centre, 3 * stride, VECTOR)
        left, right = load(centre, -3, VECTOR), load(centre, 3, VECTOR)
        bright, dark = (
            minimum(maximum(up, down), maximum(left, right)),
            maximum(minimum(up, down), minimum(left, right)),
        )
        if all_of(maximum(_beyond(bright, own), _beyond(own, dark)) <= level):
            return splat(0, uint8, VECTOR)
        strength = maximum(brightest(centre, stride) - own, own - darkest(centre, stride))
        return where(strength > level, strength, 0)

    def measure(src: Image, n: int, y: int, level: int, line: Pointer, narrow: Pointer) -> None:
        if y < RADIUS or y >= src.height - RADIUS:
            for x in range(0, src.width + VECTOR, VECTOR):
                store(line, x, splat(0, uint8, VECTOR))
            return
        row, stride, inner = row_of(src, n, y), src.stride, src.width - 2 * RADIUS
        if inner < VECTOR:
            for k in range(7):
                copy(narrow + k * 2 * VECTOR, row + (k - RADIUS) * stride, src.width)
            row, stride = narrow + RADIUS * 2 * VECTOR, 2 * VECTOR
        for start in range(0, inner, VECTOR):
            x = RADIUS + max(min(start, inner - VECTOR), 0)
            prefetch(row, x + 5 * stride)
            store(line, x, strengths(row + x, stride, level))
        line[RADIUS - 1] = 0
        store(line, src.width - RADIUS, splat(0, uint8, VECTOR))

    def strongest(line: Pointer, x: int, middle: Vector) -> Vector:
        return maximum(maximum(load(line, x - 1, VECTOR), load(line, x + 1, VECTOR)), middle)

    def fast(
        begin: int, end: int, src: Image, level: int, suppress: int, pitch: int, lines: Pointer, lists: Lists
    ) -> None:
        for item in range(begin, end):
            first, last = band_rows(item % lists.bands, lists.bands, src.height)
            count = 0
            for y in range(first - 2, last if src.width > 2 * RADIUS else first - 2):
                above, here, below = (
                    lines + (y + 3) % 3 * pitch,
                    lines + (y + 4) % 3 * pitch,
                    lines + (y + 5) % 3 * pitch,
                )
                measure(src, item // lists.bands, y + 1, level, below, lines + 3 * pitch)
                for start in range(RADIUS, src.width - RADIUS if y >= first else 0, VECTOR):
                    own, rival = load(here, start, VECTOR), splat(0, uint8, VECTOR)
                    if suppress:
                        rival = maximum(load(above, start, VECTOR), load(below, start, VECTOR))
                        rival = strongest(above, start, strongest(here, start, strongest(below, start, rival)))
                    found = bits_of(own > rival)
                    while found:
                        x = start + lowest_bit(found)
                        found, count = found & (found - 1), append(lists, item, count, x, y, here[x] - 1)
            lists.counts[item] = count

    return fast
