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


class MirroredAxis(NamedTuple):
    """Says where along an axis the border is a mirror image, in which the mixed product changes sign."""

    first: int  # The position in the image of the first output's first product.
    size: int
    period: int  # of the reflections, or 0 to leave the products as they are.


def _is_mirrored(axis: MirroredAxis, index: int) -> bool:
    return axis.period > 0 and (axis.first + index) % axis.period >= axis.size


def _restore_signs(products: Pointer, count: int, y: int, left: int, rows: MirroredAxis, columns: MirroredAxis) -> None:
    """Gives a line's mixed products the signs that they have at the pixels which the border repeats."""
    for x in range(count if _is_mirrored(rows, y) else 0):
        products[x] = -products[x]
    inside = min(max(-columns.first - left, 0), count)
    outside = min(max(columns.size - columns.first - left, inside), count)
    for k in range(inside + count - outside):
        x = k if k < inside else k - inside + outside
        if _is_mirrored(columns, left + x):
            products[x] = -products[x]


class HarrisParams(NamedTuple):
    dst: Image
    block: int
    scale: float
    k: float
    is_eigenvalue: int  # Whether the response is the smaller eigenvalue, which needs no `k`.
    rows: MirroredAxis
    columns: MirroredAxis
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
            count = item.pixels + params.block - 1
            _restore_signs(params.products + pitch, count, item.y + r, item.x, params.rows, params.columns)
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
