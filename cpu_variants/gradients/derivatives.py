"""Both derivatives of an image at once, on `sliding`: the ring is smoothed and differenced down, then across."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..common.image import Image
from ..common.line_buffer import Ring, Spot, destination, sliding
from ..filters.linear import fixed_taps
from ..filters.tap_arithmetic import Arithmetic
from ..simd.math import identity
from ..simd.memory import make_prefetch
from ..simd.ops import Buffer, Pointer, Vector, store, store_first


class Stencil(NamedTuple):
    smoothing: tuple[int, ...]
    difference: tuple[int, ...]

    @property
    def dtype(self) -> str:
        """What holds the derivatives of an 8-bit image."""
        return "int16" if 255 * sum(self.smoothing) * sum(map(abs, self.difference)) < 2**16 else "int32"


class Gradients(NamedTuple):
    dx: Image
    dy: Image
    lines: Buffer  # scratch: two


@functools.cache
def differentiator(
    VECTOR: int, stencil: Stencil, source: str = "uint8"
) -> tuple[Callable[..., None], Callable[..., tuple[Vector, Vector]]]:
    """`begin(ring, first, length, lines)` starts on the ring's lines from `first` on.

    `at(lines, pitch, x, channels)` then gives a vector of each derivative.
    """
    narrow, wide = (Arithmetic("integer", "uint8", dtype, dtype) for dtype in ("int16", stencil.dtype))
    if source == "float32":
        narrow = wide = Arithmetic.of("float", source)
    smooth_down, difference_down = (fixed_taps(VECTOR, narrow, weights)[0] for weights in stencil)
    smooth_across, difference_across = (fixed_taps(VECTOR, wide, weights)[1] for weights in stencil)

    def begin(ring: Ring, first: int, length: int, lines: Pointer) -> None:
        for x in range(0, length, VECTOR):
            smoothed, differenced = smooth_down(ring, first, x), difference_down(ring, first, x)
            store(lines, x, smoothed)
            store(lines, ring.pitch + x, differenced)

    def at(lines: Pointer, pitch: int, x: int, channels: int) -> tuple[Vector, Vector]:
        return difference_across(lines, x, channels), smooth_across(lines + pitch, x, channels)

    return begin, at


@functools.cache
def gradient_kernel(lanes: int, stencil: Stencil, source: str) -> Callable[..., None]:
    result = np.dtype(stencil.dtype if source == "uint8" else source)
    VECTOR, ZERO = 16 * lanes // result.itemsize, result.type(0).item()  # adding it turns -0 into 0, as filters do
    begin, at = differentiator(VECTOR, stencil, source)
    fetch_source, fetch_result = (
        make_prefetch(VECTOR, np.dtype(source).itemsize),
        make_prefetch(VECTOR, result.itemsize),
    )

    def compute(ring: Ring, spot: Spot, work: Gradients) -> None:
        begin(ring, 0, spot.length, work.lines)
        to_dx, to_dy, count = destination(work.dx, spot), destination(work.dy, spot), spot.pixels * spot.channels
        for x in range(0, count, VECTOR):
            fetch_source(spot.ahead, x)
            fetch_result(to_dx + work.dx.stride, x)
            fetch_result(to_dy + work.dy.stride, x)
            dx, dy = at(work.lines, ring.pitch, x, spot.channels)
            store_first(to_dx, x, count - x, dx + ZERO)
            store_first(to_dy, x, count - x, dy + ZERO)

    return sliding(VECTOR, identity, compute)
