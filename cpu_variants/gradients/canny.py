"""`canny`. One kernel, on `sliding`, marks the ridges of the gradient as weak or strong. Another follows the weak ones.

The ring reaches one pixel further than the stencil. From it come three more rings, of three lines each: the two
derivatives and their magnitude, which is 0 outside the image.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy import int16, int32, uint8, uint16

from ..common.image import Image
from ..common.line_buffer import Ring, Spot, destination, line, sliding
from ..filters.tap_arithmetic import caster
from ..simd.math import identity
from ..simd.memory import make_prefetch
from ..simd.ops import (
    Buffer,
    Pattern,
    Pointer,
    Vector,
    all_of,
    bitcast,
    bits_of,
    cast,
    entry,
    load,
    load_first,
    lowest_bit,
    multiply_high,
    saturate,
    splat,
    store,
    store_first,
    where,
)
from .derivatives import Stencil, differentiator

WEAK, STRONG = 1, 255
TANGENT = 27146  # of 22.5 degrees, times 65536

_DOWN, _RIGHT = Pattern((0, 1, 1, 1, 0, -1, -1, -1)), Pattern((1, 1, 0, -1, -1, -1, 0, 1))
_REACHED = 2  # plus the direction in which the search came to a pixel
_START = _REACHED + 8


class Ridges(NamedTuple):
    dst: Image
    low: int
    high: int
    lines: Buffer  # scratch: two for the differentiator
    dx: Buffer  # scratch: three lines, as are the next two
    dy: Buffer
    magnitudes: Buffer


def _sixteenth(v: Vector) -> Vector:
    """Ties go to even."""
    return saturate((v + 7 + (v >> 4 & 1)) >> 4, int16)


def _taxicab(dx: Vector, dy: Vector) -> Vector:
    return abs(dx) + abs(dy)


def _squared(dx: Vector, dy: Vector) -> Vector:
    return cast(dx, int32) * cast(dx, int32) + cast(dy, int32) * cast(dy, int32)


@functools.cache
def ridge_kernel(lanes: int, stencil: Stencil, squared: bool) -> Callable[..., None]:
    VECTOR = 4 * lanes
    (begin, at), fetch = differentiator(VECTOR, stencil), make_prefetch(VECTOR, 1)
    narrowed, measure = identity if stencil.dtype == "int16" else _sixteenth, _squared if squared else _taxicab
    MAGNITUDE = np.dtype("int32" if squared else "int16").type

    def differentiate(ring: Ring, k: int, spot: Spot, work: Ridges) -> None:
        slot, y = (spot.y + k) % 3 * ring.pitch, spot.y + k - 1
        begin(ring, k, spot.length, work.lines)
        for x in range(0, spot.pixels + 2, VECTOR):
            wide_x, wide_y = at(work.lines, ring.pitch, x, 1)
            dx, dy = narrowed(wide_x), narrowed(wide_y)
            store(work.dx, slot + x, dx)
            store(work.dy, slot + x, dy)
            store(work.magnitudes, slot + x, measure(dx, dy))
        if y < 0 or y >= work.dst.height:
            for x in range(0, spot.pixels + 2, VECTOR):
                store(work.magnitudes, slot + x, splat(0, MAGNITUDE, VECTOR))
        if spot.x == 0:
            work.magnitudes[slot] = 0
        if spot.x + spot.pixels == work.dst.width:
            work.magnitudes[slot + spot.pixels + 1] = 0

    def is_ridge(magnitudes: Ring, x: int, dx: Vector, dy: Vector) -> Vector:
        above, here, below = line(magnitudes, 0) + x, line(magnitudes, 1) + x, line(magnitudes, 2) + x
        own, wide, tall = load(here, 1, VECTOR), abs(dx), abs(dy)
        limit = bitcast(multiply_high(bitcast(wide, uint16), TANGENT), int16)
        level, upright, rising = tall <= limit, tall - wide - wide > limit, (dx ^ dy) < 0
        before = where(rising, load(above, 2, VECTOR), load(above, 0, VECTOR))
        after = where(rising, load(below, 0, VECTOR), load(below, 2, VECTOR))
        before = where(level, load(here, 0, VECTOR), where(upright, load(above, 1, VECTOR), before))
        after = where(level, load(here, 2, VECTOR) - 1, where(upright, load(below, 1, VECTOR) - 1, after))
        return (own > before) & (own > after)

    def compute(ring: Ring, spot: Spot, work: Ridges) -> None:
        for k in range(0 if spot.fresh else 2, 3):
            differentiate(ring, k, spot, work)
        magnitudes, middle = Ring(work.magnitudes, ring.pitch, 3, spot.y % 3), (spot.y + 1) % 3 * ring.pitch + 1
        dst = destination(work.dst, spot)
        for x in range(0, spot.pixels, VECTOR):
            fetch(spot.ahead, x)
            own, marks = load(work.magnitudes, middle + x, VECTOR), splat(0, uint8, VECTOR)
            if not all_of(own <= work.low):
                ridge = is_ridge(magnitudes, x, load(work.dx, middle + x, VECTOR), load(work.dy, middle + x, VECTOR))
                marks = where(ridge & (own > work.low), where(own > work.high, marks + STRONG, marks + WEAK), marks)
            store_first(dst, x, spot.pixels - x, marks)

    return sliding(VECTOR, caster("int16"), compute)


def _touches_edge(marks: Pointer, dst: Image, y: int, x: int) -> bool:
    left, right, seen = max(x - 1, 0), min(x + 1, dst.width - 1), 0
    for k in range(-1, 2):
        row = marks + min(max(y + k, 0), dst.height - 1) * dst.stride
        seen |= row[left] | row[x] | row[right]
    return seen > WEAK


def _follow(marks: Pointer, dst: Image, y: int, x: int) -> None:
    """A depth-first search whose stack is the pixels themselves: each remembers the way back."""
    marks[y * dst.stride + x] = _START
    way = 0
    while True:
        if way < 8:
            row, column = y + entry(_DOWN, way), x + entry(_RIGHT, way)
            if 0 <= row < dst.height and 0 <= column < dst.width and marks[row * dst.stride + column] == WEAK:
                marks[row * dst.stride + column] = _REACHED + way
                y, x, way = row, column, -1
        else:
            way = marks[y * dst.stride + x] - _REACHED
            if way == 8:
                return
            y, x = y - entry(_DOWN, way), x - entry(_RIGHT, way)
        way += 1


@functools.cache
def hysteresis_kernel(lanes: int) -> Callable[..., None]:
    """Works in place. A work item is one image."""
    VECTOR = 4 * lanes

    def hysteresis(begin: int, end: int, dst: Image) -> None:
        for n in range(begin, end):
            marks = dst.data + n * dst.batch_stride
            for y in range(dst.height):
                row = marks + y * dst.stride
                for start in range(0, dst.width, VECTOR):
                    weak = bits_of(load_first(row, start, dst.width - start, VECTOR) == WEAK)
                    while weak:
                        x = start + lowest_bit(weak)
                        weak &= weak - 1
                        if row[x] == WEAK and _touches_edge(marks, dst, y, x):
                            _follow(marks, dst, y, x)
            for y in range(dst.height):
                row = marks + y * dst.stride
                for x in range(0, dst.width, VECTOR):
                    edge = load_first(row, x, dst.width - x, VECTOR) > WEAK
                    store_first(row, x, dst.width - x, where(edge, splat(STRONG, uint8, VECTOR), 0))

    return hysteresis
