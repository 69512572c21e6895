"""Computes local binary patterns through the line buffer."""

import functools
from collections.abc import Callable
from typing import NamedTuple

from numpy import uint8, uint16

from ..common.image import Image
from ..common.line_buffer import LineBuffer, WorkItem, line, line_buffer_kernel, output_pointer
from ..filters.tap_arithmetic import make_cast
from ..simd.memory import make_prefetch
from ..simd.ops import Pattern, Vector, cast, entry, load, registers, splat, store_first, where

PLAIN, MODIFIED, UNIFORM = range(3)  # the methods
NOT_UNIFORM = 9

# Where neighbour k lies in a window of 3×3.
ROWS = Pattern((0, 0, 0, 1, 2, 2, 2, 1))
COLUMNS = Pattern((0, 1, 2, 2, 2, 1, 0, 0))


class PatternParams(NamedTuple):
    dst: Image
    method: int
    radius: int


def count_bits(values: Vector) -> Vector:
    """Returns the number of bits that are set in each byte."""
    pairs = values - (values >> 1 & 0x55)
    nibbles = (pairs & 0x33) + (pairs >> 2 & 0x33)
    return (nibbles + (nibbles >> 4)) & 0x0F


@functools.cache
def lbp_kernel(lanes: int) -> Callable[..., None]:
    VECTOR = 4 * lanes
    prefetch = make_prefetch(VECTOR, 1)

    def compute_row(lines: LineBuffer, item: WorkItem, params: PatternParams) -> None:
        dst, radius = output_pointer(params.dst, item), params.radius
        zero = splat(0, uint8, VECTOR)
        neighbors = registers(zero, 8)
        for x in range(0, item.pixels, VECTOR):
            prefetch(item.next_source_row, x)
            for k in range(8):
                neighbors[k] = load(line(lines, entry(ROWS, k) * radius), x + entry(COLUMNS, k) * radius, VECTOR)
            level = load(line(lines, radius), x + radius, VECTOR)
            if params.method == MODIFIED:
                total = splat(1, uint16, VECTOR)
                for k in range(8):
                    total += cast(neighbors[k], uint16)
                level = cast(total >> 3, uint8)
            code = zero
            for k in range(8):
                code = code | where(neighbors[k] >= level, zero + (1 << k), zero)
            if params.method == UNIFORM:
                code = where(count_bits(code ^ (code << 1 | code >> 7)) <= 2, count_bits(code), NOT_UNIFORM)
            store_first(dst, x, item.pixels - x, code)

    return line_buffer_kernel(VECTOR, make_cast("uint8"), compute_row)
