"""Computes both derivatives, or their sum, with a vertical pass over the line buffer and then a horizontal one."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..common.image import Image
from ..common.line_buffer import LineBuffer, WorkItem, line_buffer_kernel, output_pointer
from ..filters.linear import make_fixed_passes
from ..filters.tap_arithmetic import Arithmetic
from ..simd.math import identity
from ..simd.memory import make_prefetch
from ..simd.ops import Buffer, Pointer, Vector, store, store_first


class DerivativeWeights(NamedTuple):
    """A separable derivative: the difference along its own axis, and the smoothing along the other."""

    smoothing: tuple[int, ...]
    difference: tuple[int, ...]

    @property
    def dtype(self) -> str:
        """The narrowest type that holds the derivatives of a uint8 image."""
        return "int16" if 255 * sum(self.smoothing) * sum(map(abs, self.difference)) < 2**16 else "int32"


class GradientParams(NamedTuple):
    dx: Image
    dy: Image
    temp: Buffer  # Scratch: two lines for the vertical pass.


@functools.cache
def make_derivative_passes(
    VECTOR: int, weights: DerivativeWeights, source: str = "uint8"
) -> tuple[Callable[..., None], Callable[..., tuple[Vector, Vector]]]:
    """Returns the two passes that compute both derivatives of a row.

    `vertical_pass(lines, first, length, temp)` reads the lines from `first` on, and writes two lines to `temp`.
    `horizontal_pass(temp, pitch, x, channels)` then returns one vector of dx and one of dy.
    """
    narrow, wide = (Arithmetic("integer", "uint8", dtype, dtype) for dtype in ("int16", weights.dtype))
    if source == "float32":
        narrow = wide = Arithmetic.of("float", source)
    smooth_y, difference_y = (make_fixed_passes(VECTOR, narrow, each)[0] for each in weights)
    smooth_x, difference_x = (make_fixed_passes(VECTOR, wide, each)[1] for each in weights)

    def vertical_pass(lines: LineBuffer, first: int, length: int, temp: Pointer) -> None:
        for x in range(0, length, VECTOR):
            smoothed = smooth_y(lines, first, x)
            differenced = difference_y(lines, first, x)
            store(temp, x, smoothed)
            store(temp, lines.pitch + x, differenced)

    def horizontal_pass(temp: Pointer, pitch: int, x: int, channels: int) -> tuple[Vector, Vector]:
        return difference_x(temp, x, channels), smooth_x(temp + pitch, x, channels)

    return vertical_pass, horizontal_pass


@functools.cache
def gradient_kernel(lanes: int, weights: DerivativeWeights, source: str) -> Callable[..., None]:
    result = np.dtype(weights.dtype if source == "uint8" else source)
    VECTOR = 16 * lanes // result.itemsize
    ZERO = result.type(0).item()  # Adding it turns -0 into 0, as the tap filters do.
    vertical_pass, horizontal_pass = make_derivative_passes(VECTOR, weights, source)
    prefetch_source = make_prefetch(VECTOR, np.dtype(source).itemsize)
    prefetch_result = make_prefetch(VECTOR, result.itemsize)

    def compute_row(lines: LineBuffer, item: WorkItem, params: GradientParams) -> None:
        vertical_pass(lines, 0, item.line_length, params.temp)
        dx_row = output_pointer(params.dx, item)
        dy_row = output_pointer(params.dy, item)
        count = item.pixels * item.channels
        for x in range(0, count, VECTOR):
            prefetch_source(item.next_source_row, x)
            prefetch_result(dx_row + params.dx.stride, x)
            prefetch_result(dy_row + params.dy.stride, x)
            dx, dy = horizontal_pass(params.temp, lines.pitch, x, item.channels)
            store_first(dx_row, x, count - x, dx + ZERO)
            store_first(dy_row, x, count - x, dy + ZERO)

    return line_buffer_kernel(VECTOR, identity, compute_row)


@functools.cache
def laplacian_kernel(lanes: int, weights: DerivativeWeights) -> Callable[..., None]:
    """Adds the two derivatives of a uint8 image, and writes the sum to `params.dx`."""
    result = np.dtype(weights.dtype)
    VECTOR = 16 * lanes // result.itemsize
    vertical_pass, horizontal_pass = make_derivative_passes(VECTOR, weights)
    prefetch_source, prefetch_result = make_prefetch(VECTOR, 1), make_prefetch(VECTOR, result.itemsize)

    def compute_row(lines: LineBuffer, item: WorkItem, params: GradientParams) -> None:
        vertical_pass(lines, 0, item.line_length, params.temp)
        row = output_pointer(params.dx, item)
        count = item.pixels * item.channels
        for x in range(0, count, VECTOR):
            prefetch_source(item.next_source_row, x)
            prefetch_result(row + params.dx.stride, x)
            dx, dy = horizontal_pass(params.temp, lines.pitch, x, item.channels)
            store_first(row, x, count - x, dx + dy)

    return line_buffer_kernel(VECTOR, identity, compute_row)
