"""Resizes with a filter that widens as the image shrinks, as Pillow does: first across, and then down.

Both passes weigh whole vectors by one scalar, so they serve any channels and any number of taps. To go across, a band
of rows is transposed into scratch, where the lanes of a vector are its rows. The image between the passes has the
source's type, and is padded to whole bands and vectors. Sums run in tap order and are not fused.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy import uint8

from ..common.image import Image, make_round, real_type, row_of
from ..common.strided_copy import make_block_transpose
from ..simd.memory import make_copy, make_prefetch
from ..simd.ops import Buffer, Pointer, Vector, cast, load, prefetch, splat, store, store_first, view
from .resize_tables import Axis, first_tap

RADII = {"bilinear": 1, "bicubic": 2, "lanczos": 3}  # in source pixels when enlarging. Kernels know a filter by this.
TIE = 2.0**-15  # An integer image's sums start from this, so that 8-bit halves round up, as Pillow's do.


def triangle(distance: Any) -> Any:
    """Returns a filter's weight at a distance within its radius. This and the next two also take NumPy's arrays."""
    return 1 - distance


def cubic(distance: Any) -> Any:
    """Keys' kernel, with a = -0.5."""
    near = (distance * 1.5 - 2.5) * distance * distance + 1
    far = (((distance - 5) * distance + 8) * distance - 4) * -0.5
    return (distance < 1) * near + (distance >= 1) * far


def lanczos(distance: Any) -> Any:
    """Returns `sinc(x) * sinc(x / 3)`. A series gives the second, and the sine of a triple angle the first."""
    angle = distance * (math.pi / 3)
    square = angle * angle
    window = 1 - square * (1 / 420)
    for k in range(9, 0, -1):
        window = 1 - window * square * (1 / (2 * k * (2 * k + 1)))
    return window * window * (1 - window * window * square * (4 / 3))


def _weight(axis: Axis, radius: int, pixel: int, tap: int) -> float:
    stretch = max(axis.step, axis.unit)
    center = axis.start + pixel * axis.step + radius * stretch - axis.unit
    distance = abs(tap * axis.unit - center) / stretch
    if distance >= radius or 0 < int(distance) == distance:  # Each filter crosses 0 at whole numbers.
        return 0.0
    return float(triangle(distance) if radius == 1 else cubic(distance) if radius == 2 else lanczos(distance))


def fill_taps(begin: int, end: int, axis: Axis, radius: int, steps: int, starts: Pointer, weights: Pointer) -> None:
    """Fills each pixel's first tap and its weights, which are multiples of `1 / steps`.

    Taps stay inside the source, and their weights sum to 1.
    """
    for pixel in range(axis.pixels):
        starts[pixel] = first = max(min(first_tap(axis, pixel), axis.source_size - axis.taps), 0)
        total = 0.0
        for k in range(axis.taps):
            total += _weight(axis, radius, pixel, first + k)
        for k in range(axis.taps):
            weight = _weight(axis, radius, pixel, first + k) / total
            weights[pixel * axis.taps + k] = math.floor(weight * steps + 0.5) / steps


class Filter(NamedTuple):
    """The tables that `fill_taps` makes."""

    starts: Buffer
    weights: Buffer
    taps: int


class Strip(NamedTuple):
    """The width of a work item of the pass across, and its scratch."""

    pixels: int  # of the result, and a multiple of a band's rows
    block: Buffer  # two squares of the source: a staged one at the image's edge, and a transposed one
    columns: Buffer  # the source's, as floats
    results: Buffer


def band_height(lanes: int, dtype: str) -> int:
    """Returns the rows that go across together, which are as many as a register holds elements."""
    return 4 * lanes // np.dtype(dtype).itemsize


def _make_weighted_sum(LANES: int, dtype: str) -> Callable[[Pointer, int, Pointer, int], Vector]:
    REAL, FLOATING = np.dtype(real_type(dtype)).type, np.dtype(dtype).kind == "f"
    START = 0.0 if FLOATING else TIE
    round_result = make_round(dtype)

    def weighted_sum(first: Pointer, stride: int, weights: Pointer, taps: int) -> Vector:
        total = splat(START, REAL, LANES)
        for k in range(taps):
            if not FLOATING or weights[k] != 0:  # A NaN of weight 0 must not spread.
                total = total + cast(load(first, k * stride, LANES), REAL) * weights[k]
        return round_result(total)

    return weighted_sum


@functools.cache
def across_kernel(lanes: int, dtype: str) -> Callable[..., None]:
    """Returns the first pass. A work item is one strip of one band."""
    ITEM_BYTES, REAL = np.dtype(dtype).itemsize, np.dtype(real_type(dtype)).type
    ROWS, SIDE, REGISTER = band_height(lanes, dtype), 16 // ITEM_BYTES, 4 * lanes
    transpose, copy = make_block_transpose(lanes, ITEM_BYTES), make_copy(lanes)
    weighted_sum = _make_weighted_sum(ROWS, dtype)

    def load_columns(corner: Pointer, stride: int, rows: int, count: int, available: int, strip: Strip) -> None:
        """Transposes `count` elements of each row. Up to `available` may be read."""
        transposed = strip.block + ROWS * SIDE
        for x in range(0, count, SIDE):
            block, step = corner + x, stride
            for row in range(x // SIDE & 3, ROWS, 4):  # Four blocks share each cache line.
                prefetch(block, row * stride + 12 * SIDE)
            if rows < ROWS or x + SIDE > available:
                for row in range(rows):
                    copy(strip.block + row * SIDE, block + row * stride, min(available - x, SIDE) * ITEM_BYTES)
                block, step = strip.block, SIDE
            transpose(view(block, uint8), step * ITEM_BYTES, view(transposed, uint8), REGISTER)
            for at in range(0, ROWS * SIDE, ROWS):
                store(strip.columns, x * ROWS + at, cast(load(transposed, at, ROWS), REAL))

    def store_columns(results: Pointer, count: int, corner: Pointer, stride: int) -> None:
        for x in range(0, count, ROWS):
            for row in range(0, ROWS, SIDE):
                source, to = results + (x * ROWS + row), corner + (row * stride + x)
                transpose(view(source, uint8), REGISTER, view(to, uint8), stride * ITEM_BYTES)

    def resize_across(begin: int, end: int, src: Image, dst: Image, taps: Filter, strip: Strip) -> None:
        channels = src.channels
        strips, bands = (dst.width + strip.pixels - 1) // strip.pixels, (src.height + ROWS - 1) // ROWS
        for item in range(begin, end):
            n, top, left = item // strips // bands, item // strips % bands * ROWS, item % strips * strip.pixels
            pixels, origin = min(dst.width - left, strip.pixels), taps.starts[left]
            count = (taps.starts[left + pixels - 1] + taps.taps - origin) * channels
            corner, rows = row_of(src, n, top) + origin * channels, min(src.height - top, ROWS)
            load_columns(corner, src.stride, rows, count, (src.width - origin) * channels, strip)
            for x in range(pixels):
                first = strip.columns + (taps.starts[left + x] - origin) * channels * ROWS
                weights = taps.weights + (left + x) * taps.taps
                for c in range(channels):
                    total = weighted_sum(first + c * ROWS, channels * ROWS, weights, taps.taps)
                    store(strip.results, (x * channels + c) * ROWS, total)
            store_columns(strip.results, pixels * channels, row_of(dst, n, top) + left * channels, dst.stride)

    return resize_across


@functools.cache
def down_kernel(lanes: int, dtype: str) -> Callable[..., None]:
    """Returns the second pass, whose source has rows of whole vectors. A work item is one row of the result."""
    VECTOR = 4 * lanes
    weighted_sum, fetch = _make_weighted_sum(VECTOR, dtype), make_prefetch(VECTOR, np.dtype(dtype).itemsize)

    def resize_down(begin: int, end: int, src: Image, dst: Image, taps: Filter) -> None:
        length = dst.width * dst.channels
        for item in range(begin, end):
            n, y = item // dst.height, item % dst.height
            first, weights, out = row_of(src, n, taps.starts[y]), taps.weights + y * taps.taps, row_of(dst, n, y)
            for x in range(0, length, VECTOR):
                fetch(first, x + taps.taps * src.stride)
                fetch(out, x + 512)
                store_first(out, x, length - x, weighted_sum(first + x, src.stride, weights, taps.taps))

    return resize_down
