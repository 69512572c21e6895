"""Canny's edge detector, in two kernels: non-maximum suppression, and then hysteresis.

The first marks each local maximum of the gradient as a weak or a strong candidate. Its line buffer has a halo one pixel
wider than Sobel's kernel, and feeds three more line buffers of three lines each: the two derivatives and their
magnitude, which is 0 outside the image. The second keeps the weak candidates that are connected to a strong one.
Threads follow the edges within bands of rows, and then one thread goes on from the rows where bands meet.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy import int16, int32, uint8, uint16

from ..common.image import Image
from ..common.lanes import make_interleaved_load
from ..common.line_buffer import LineBuffer, WorkItem, line, line_buffer_kernel, output_pointer
from ..filters.tap_arithmetic import make_cast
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
from .derivatives import DerivativeWeights, make_derivative_passes

WEAK, STRONG = 1, 255
WITHIN_BANDS, ACROSS_SEAMS, CLEAN_UP = 1, 2, 4  # the passes of hysteresis
TAN_22_5_Q16 = 27146  # tan(22.5°) times 65536.

_DY = Pattern((0, 1, 1, 1, 0, -1, -1, -1))
_DX = Pattern((1, 1, 0, -1, -1, -1, 0, 1))
_REACHED = 2  # A traced pixel is marked with this plus the direction in which the search entered it.
_START = _REACHED + 8


class CandidateParams(NamedTuple):
    dst: Image
    low: int
    high: int
    temp: Buffer  # Scratch: two lines for the vertical pass.
    dx: Buffer  # Scratch of three lines, as are the next two.
    dy: Buffer
    magnitudes: Buffer
    by_channel: Buffer  # Scratch for a colour image: the dx of one vector of pixels, and then their dy.


def _divide_by_16(v: Vector) -> Vector:
    """Divides by 16 and rounds to nearest, with ties to even."""
    return saturate((v + 7 + (v >> 4 & 1)) >> 4, int16)


def _l1_norm(dx: Vector, dy: Vector) -> Vector:
    return abs(dx) + abs(dy)


def _squared_l2_norm(dx: Vector, dy: Vector) -> Vector:
    return cast(dx, int32) * cast(dx, int32) + cast(dy, int32) * cast(dy, int32)


@functools.cache
def candidates_kernel(lanes: int, weights: DerivativeWeights, squared: bool, CHANNELS: int) -> Callable[..., None]:
    """Marks each pixel as 0, `WEAK` or `STRONG`, by non-maximum suppression and the two thresholds."""
    VECTOR = 4 * lanes
    vertical_pass, horizontal_pass = make_derivative_passes(VECTOR, weights)
    prefetch = make_prefetch(VECTOR * CHANNELS, 1)
    narrow = identity if weights.dtype == "int16" else _divide_by_16
    norm = _squared_l2_norm if squared else _l1_norm
    MAGNITUDE = np.dtype("int32" if squared else "int16").type
    load_channel = make_interleaved_load(max(CHANNELS, 2), VECTOR)

    def gray_gradient(pitch: int, x: int, params: CandidateParams) -> tuple[Vector, Vector]:
        dx, dy = horizontal_pass(params.temp, pitch, x, 1)
        return narrow(dx), narrow(dy)

    def color_gradient(pitch: int, x: int, params: CandidateParams) -> tuple[Vector, Vector]:
        """Returns the derivatives of each pixel's steepest channel, and of the first if several tie."""
        for at in range(0, CHANNELS * VECTOR, VECTOR):
            full_dx, full_dy = horizontal_pass(params.temp, pitch, x * CHANNELS + at, CHANNELS)
            store(params.by_channel, at, narrow(full_dx))
            store(params.by_channel, CHANNELS * VECTOR + at, narrow(full_dy))
        dx, dy = load_channel(params.by_channel, 0), load_channel(params.by_channel, CHANNELS * VECTOR)
        for c in range(1, CHANNELS):
            own_dx, own_dy = load_channel(params.by_channel, c), load_channel(params.by_channel, CHANNELS * VECTOR + c)
            is_steeper = norm(own_dx, own_dy) > norm(dx, dy)
            dx, dy = where(is_steeper, own_dx, dx), where(is_steeper, own_dy, dy)
        return dx, dy

    gradient = gray_gradient if CHANNELS == 1 else color_gradient

    def differentiate(lines: LineBuffer, k: int, item: WorkItem, params: CandidateParams) -> None:
        """Computes the derivatives and magnitudes of the row above (`k` = 0), this row (1) or the one below (2)."""
        slot = (item.y + k) % 3 * lines.pitch
        y = item.y + k - 1
        vertical_pass(lines, k, item.line_length, params.temp)
        for x in range(0, item.pixels + 2, VECTOR):
            dx, dy = gradient(lines.pitch, x, params)
            store(params.dx, slot + x, dx)
            store(params.dy, slot + x, dy)
            store(params.magnitudes, slot + x, norm(dx, dy))
        if y < 0 or y >= params.dst.height:
            for x in range(0, item.pixels + 2, VECTOR):
                store(params.magnitudes, slot + x, splat(0, MAGNITUDE, VECTOR))
        if item.x == 0:
            params.magnitudes[slot] = 0
        if item.x + item.pixels == params.dst.width:
            params.magnitudes[slot + item.pixels + 1] = 0

    def is_local_maximum(magnitudes: LineBuffer, x: int, dx: Vector, dy: Vector) -> Vector:
        """Compares each magnitude with its two neighbours along the gradient, rounded to a multiple of 45°."""
        above, here, below = line(magnitudes, 0) + x, line(magnitudes, 1) + x, line(magnitudes, 2) + x
        magnitude = load(here, 1, VECTOR)
        abs_dx = abs(dx)
        abs_dy = abs(dy)
        limit = bitcast(multiply_high(bitcast(abs_dx, uint16), TAN_22_5_Q16), int16)
        is_horizontal = abs_dy <= limit
        is_vertical = abs_dy - abs_dx - abs_dx > limit
        is_antidiagonal = (dx ^ dy) < 0
        before = where(is_antidiagonal, load(above, 2, VECTOR), load(above, 0, VECTOR))
        after = where(is_antidiagonal, load(below, 0, VECTOR), load(below, 2, VECTOR))
        before = where(is_horizontal, load(here, 0, VECTOR), where(is_vertical, load(above, 1, VECTOR), before))
        # Subtracting 1 lets a pixel equal its neighbour to the right or below, as in OpenCV.
        after = where(is_horizontal, load(here, 2, VECTOR) - 1, where(is_vertical, load(below, 1, VECTOR) - 1, after))
        return (magnitude > before) & (magnitude > after)

    def compute_row(lines: LineBuffer, item: WorkItem, params: CandidateParams) -> None:
        for k in range(0 if item.is_first_row else 2, 3):
            differentiate(lines, k, item, params)
        magnitudes = LineBuffer(params.magnitudes, lines.pitch, 3, item.y % 3)
        middle = (item.y + 1) % 3 * lines.pitch + 1
        dst = output_pointer(params.dst, item)
        for x in range(0, item.pixels, VECTOR):
            prefetch(item.next_source_row, x * CHANNELS)
            magnitude = load(params.magnitudes, middle + x, VECTOR)
            marks = splat(0, uint8, VECTOR)
            if not all_of(magnitude <= params.low):
                is_maximum = is_local_maximum(
                    magnitudes, x, load(params.dx, middle + x, VECTOR), load(params.dy, middle + x, VECTOR)
                )
                marks = where(
                    is_maximum & (magnitude > params.low),
                    where(magnitude > params.high, marks + STRONG, marks + WEAK),
                    marks,
                )
            store_first(dst, x, item.pixels - x, marks)

    return line_buffer_kernel(VECTOR, make_cast("int16"), compute_row)


def _touches_edge(marks: Pointer, dst: Image, y: int, x: int) -> bool:
    """Returns whether any neighbour is already part of an edge."""
    left = max(x - 1, 0)
    right = min(x + 1, dst.width - 1)
    seen = 0
    for k in range(-1, 2):
        row = marks + min(max(y + k, 0), dst.height - 1) * dst.stride
        seen |= row[left] | row[x] | row[right]
    return seen > WEAK


def _trace_edge(marks: Pointer, dst: Image, y: int, x: int) -> None:
    """Marks every weak pixel that is connected to this one, by a depth-first search.

    The pixels themselves are the stack: each records the direction from which it was reached.
    """
    marks[y * dst.stride + x] = _START
    direction = 0
    while True:
        if direction < 8:
            row, column = y + entry(_DY, direction), x + entry(_DX, direction)
            if 0 <= row < dst.height and 0 <= column < dst.width and marks[row * dst.stride + column] == WEAK:
                marks[row * dst.stride + column] = _REACHED + direction
                y = row
                x = column
                direction = -1
        else:
            direction = marks[y * dst.stride + x] - _REACHED
            if direction == 8:
                return
            y, x = y - entry(_DY, direction), x - entry(_DX, direction)
        direction += 1


@functools.cache
def hysteresis_kernel(lanes: int) -> Callable[..., None]:
    """Turns the weak candidates that connect to a strong one into edges, in place, by some of the three passes.

    A work item is a band of `rows` rows, or for `ACROSS_SEAMS` one image.
    """
    VECTOR = 4 * lanes

    def trace_from_row(marks: Pointer, area: Image, y: int) -> None:
        row = marks + y * area.stride
        for start in range(0, area.width, VECTOR):
            weak = bits_of(load_first(row, start, area.width - start, VECTOR) == WEAK)
            while weak:
                x = start + lowest_bit(weak)
                weak &= weak - 1
                if row[x] == WEAK and _touches_edge(marks, area, y, x):
                    _trace_edge(marks, area, y, x)

    def hysteresis(begin: int, end: int, dst: Image, rows: int, passes: int) -> None:
        bands = 1 if passes == ACROSS_SEAMS else (dst.height + rows - 1) // rows
        for item in range(begin, end):
            top = item % bands * rows
            marks = dst.data + (item // bands * dst.batch_stride + top * dst.stride)
            height = dst.height if passes == ACROSS_SEAMS else min(rows, dst.height - top)
            area = Image(dst.data, dst.batch_stride, dst.stride, height, dst.width, dst.channels)
            for y in range(height):
                if passes & WITHIN_BANDS or (passes == ACROSS_SEAMS and (y + 1) % rows < 2):
                    trace_from_row(marks, area, y)
            for y in range(height if passes & CLEAN_UP else 0):
                row = marks + y * dst.stride
                for x in range(0, dst.width, VECTOR):
                    edge = load_first(row, x, dst.width - x, VECTOR) > WEAK
                    store_first(row, x, dst.width - x, where(edge, splat(STRONG, uint8, VECTOR), 0))

    return hysteresis
