"""Harris's response, on `sliding`. Products of derivatives are summed across into a second ring, and then down."""

import functools
from collections.abc import Callable
from typing import NamedTuple

from numpy import float32

from ..common.image import Image
from ..common.line_buffer import Ring, Spot, destination, line, sliding
from ..filters.tap_arithmetic import caster
from ..gradients.derivatives import Stencil, differentiator
from ..simd.memory import make_prefetch
from ..simd.ops import Buffer, Pointer, Vector, cast, load, store, store_first


class Harris(NamedTuple):
    dst: Image
    block: int
    scale: float
    k: float
    lines: Buffer  # scratch: two for the differentiator
    products: Buffer  # scratch: three lines, and three more for each row of the block


@functools.cache
def harris_kernel(lanes: int, stencil: Stencil) -> Callable[..., None]:
    VECTOR = 2 * lanes
    (begin, at), fetch = differentiator(VECTOR, stencil), make_prefetch(VECTOR, 4)

    def three(lines: Pointer, pitch: int) -> tuple[Vector, Vector, Vector]:
        return load(lines, 0, VECTOR), load(lines, pitch, VECTOR), load(lines, 2 * pitch, VECTOR)

    def keep(lines: Pointer, pitch: int, a: Vector, b: Vector, c: Vector) -> None:
        store(lines, 0, a)
        store(lines, pitch, b)
        store(lines, 2 * pitch, c)

    def compute(ring: Ring, spot: Spot, work: Harris) -> None:
        pitch, dst = ring.pitch, destination(work.dst, spot)
        sums = Ring(work.products + 3 * pitch, 3 * pitch, work.block, spot.y % work.block)
        for r in range(0 if spot.fresh else work.block - 1, work.block):
            begin(ring, r, spot.length, work.lines)
            for x in range(0, spot.pixels + work.block - 1, VECTOR):
                whole_x, whole_y = at(work.lines, pitch, x, 1)
                dx, dy = cast(whole_x, float32), cast(whole_y, float32)
                keep(work.products + x, pitch, dx * dx, dx * dy, dy * dy)
            for x in range(0, spot.pixels, VECTOR):
                a, b, c = three(work.products + x, pitch)
                for k in range(1, work.block):
                    p, q, s = three(work.products + (x + k), pitch)
                    a, b, c = a + p, b + q, c + s
                keep(line(sums, r) + x, pitch, a, b, c)
        for x in range(0, spot.pixels, VECTOR):
            fetch(dst + work.dst.stride, x)
            a, b, c = three(line(sums, 0) + x, pitch)
            for r in range(1, work.block):
                p, q, s = three(line(sums, r) + x, pitch)
                a, b, c = a + p, b + q, c + s
            a, b, c = a * work.scale, b * work.scale, c * work.scale
            store_first(dst, x, spot.pixels - x, a * c - b * b - (a + c) * (a + c) * work.k)

    return sliding(2 * VECTOR, caster("int16"), compute)
