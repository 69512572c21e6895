"""Computes Harris's response, or Shi and Tomasi's, through the line buffer.

Products of derivatives are summed horizontally into a second line buffer, and its lines are then summed vertically.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

from numpy import float32

from ..common.image import Image
from ..common.line_buffer import LineBuffer, WorkItem, line, line_buffer_kernel, output_pointer
from ..filters.tap_arithmetic import make_cast
from ..gradients.derivatives import DerivativeWeights, make_derivative_passes
from ..simd.memory import make_prefetch
from ..simd.ops import Buffer, Pointer, Vector, cast, load, store, store_first


class HarrisParams(NamedTuple):
    dst: Image
    block: int
    scale: float
    k: float
    is_eigenvalue: int  # Whether the response is the smaller eigenvalue, which needs no `k`.
    temp: Buffer  # Scratch: two lines for the vertical pass.
    products: Buffer  # Scratch: three lines of products, and three of their sums for each row of the block.


@functools.cache
def harris_kernel(lanes: int, weights: DerivativeWeights) -> Callable[..., None]:
    VECTOR = 2 * lanes
    vertical_pass, horizontal_pass = make_derivative_passes(VECTOR, weights)
    prefetch = make_prefetch(VECTOR, 4)

    def load_products(first: Pointer, pitch: int) -> tuple[Vector, Vector, Vector]:
        return load(first, 0, VECTOR), load(first, pitch, VECTOR), load(first, 2 * pitch, VECTOR)

    def store_products(first: Pointer, pitch: int, a: Vector, b: Vector, c: Vector) -> None:
        store(first, 0, a)
        store(first, pitch, b)
        store(first, 2 * pitch, c)

    def compute_row(lines: LineBuffer, item: WorkItem, params: HarrisParams) -> None:
        pitch = lines.pitch
        dst = output_pointer(params.dst, item)
        sums = LineBuffer(params.products + 3 * pitch, 3 * pitch, params.block, item.y % params.block)
        for r in range(0 if item.is_first_row else params.block - 1, params.block):
            vertical_pass(lines, r, item.line_length, params.temp)
            for x in range(0, item.pixels + params.block - 1, VECTOR):
                integer_dx, integer_dy = horizontal_pass(params.temp, pitch, x, 1)
                dx, dy = cast(integer_dx, float32), cast(integer_dy, float32)
                store_products(params.products + x, pitch, dx * dx, dx * dy, dy * dy)
            for x in range(0, item.pixels, VECTOR):
                a, b, c = load_products(params.products + x, pitch)
                for k in range(1, params.block):
                    p, q, s = load_products(params.products + (x + k), pitch)
                    a, b, c = a + p, b + q, c + s
                store_products(line(sums, r) + x, pitch, a, b, c)
        for x in range(0, item.pixels, VECTOR):
            prefetch(dst + params.dst.stride, x)
            a, b, c = load_products(line(sums, 0) + x, pitch)
            for r in range(1, params.block):
                p, q, s = load_products(line(sums, r) + x, pitch)
                a, b, c = a + p, b + q, c + s
            a, b, c = a * params.scale, b * params.scale, c * params.scale
            if params.is_eigenvalue:
                half_difference = (a - c) * 0.5
                response = (a + c) * 0.5 - math.sqrt(half_difference * half_difference + b * b)
            else:
                response = a * c - b * b - (a + c) * (a + c) * params.k
            store_first(dst, x, item.pixels - x, response)

    return line_buffer_kernel(2 * VECTOR, make_cast("int16"), compute_row)
