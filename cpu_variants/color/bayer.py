"""Demosaics a Bayer image bilinearly. A work item is one row of the result.

Each row of a mosaic alternates between green and one other colour, which is the row's `own`. A lane of twice the
element's width holds two neighbouring pixels, one of each kind, so nothing is computed only to be masked. The outermost
rows and columns of the result repeat their neighbours.
"""

import functools
from collections.abc import Callable

import numpy as np
from numpy import uint8

from ..common.channel_shuffle import group_offsets, make_group_shuffle
from ..common.image import Image, row_of
from ..simd.memory import make_copy, make_prefetch
from ..simd.ops import Pointer, Vector, bitcast, concat, load, prefetch, splat, store_at, view

Window = tuple[Vector, Vector, Vector, Vector]  # a pair of pixels, and the neighbour on each side
SCRATCH_VECTORS = 10  # Three staged rows of two vectors each, and a vector of up to four channels.


@functools.cache
def demosaic_kernel(lanes: int, dtype: str, CHANNELS: int) -> Callable[..., None]:
    """Returns the kernel, whose result starts with the colour that is at `(first_x, first_y)` in each 2 by 2 block."""
    ITEM_BYTES = np.dtype(dtype).itemsize
    BITS, HIGHEST = 8 * ITEM_BYTES, int(np.iinfo(dtype).max)
    PAIR = np.dtype(f"uint{2 * BITS}").type
    VECTOR, PAIRS = 4 * lanes // ITEM_BYTES, 2 * lanes // ITEM_BYTES
    PIECES = group_offsets(lanes, CHANNELS)
    picks = [
        16 * c + at + byte for at in range(0, 16, ITEM_BYTES) for c in range(CHANNELS) for byte in range(ITEM_BYTES)
    ]
    interleave = make_group_shuffle(lanes, picks)
    copy, fetch = make_copy(lanes), make_prefetch(VECTOR * CHANNELS, ITEM_BYTES)

    def read(row: Pointer, x: int) -> Window:
        left, right = bitcast(load(row, x - 1, VECTOR), PAIR), bitcast(load(row, x + 1, VECTOR), PAIR)
        return left & HIGHEST, left >> BITS, right & HIGHEST, right >> BITS

    def mirror(window: Window) -> Window:
        a, b, c, d = window
        return d, c, b, a

    def interpolate(above: Window, here: Window, below: Window, green_shift: int) -> tuple[Vector, Vector, Vector]:
        """Returns the row's own colour, green and the other colour, for a pair whose second pixel is green."""
        (above_left, above_first, above_second, _), (below_left, below_first, below_second, _) = above, below
        left, first, second, right = here
        own_shift, vertical = BITS - green_shift, above_second + below_second + 1
        own = first << own_shift | (first + right + 1) >> 1 << green_shift
        green = (left + second + above_first + below_first + 2) >> 2 << own_shift | second << green_shift
        other = (above_left + below_left + vertical + 1) >> 2 << own_shift | vertical >> 1 << green_shift
        return own, green, other

    def demosaic_vector(row: Pointer, stride: int, x: int, green_first: int, own_first: int, dst: Pointer) -> None:
        above, here, below = read(row + -stride, x), read(row, x), read(row + stride, x)
        if green_first:
            own, green, other = interpolate(mirror(above), mirror(here), mirror(below), 0)
        else:
            own, green, other = interpolate(above, here, below, BITS)
        first, third = (own, other) if own_first else (other, own)
        planes = concat(concat(first, green), concat(third, splat(-1, PAIR, PAIRS)))
        store_at(view(dst, uint8), PIECES, interleave(bitcast(planes, uint8)), 16)

    def demosaic(begin: int, end: int, src: Image, dst: Image, first_x: int, first_y: int, scratch: Pointer) -> None:
        inner = src.width - 2
        for item in range(begin, end):
            n, y = item // src.height, min(max(item % src.height, 1), src.height - 2)
            row, stride = row_of(src, n, y), src.stride
            out = row_of(dst, n, item % src.height)
            to = out + CHANNELS
            if inner < VECTOR:
                for k in range(3):
                    copy(scratch + 2 * VECTOR * k, row + (k - 1) * stride, src.width * ITEM_BYTES)
                row, stride, to = scratch + 2 * VECTOR, 2 * VECTOR, scratch + 6 * VECTOR
            for start in range(0, inner, VECTOR):
                x = max(min(start, inner - VECTOR), 0) + 1
                prefetch(row, x + 2 * stride)
                fetch(to, x * CHANNELS + 1024)
                green_first, own_first = (x + y + first_x + first_y) & 1, (y + first_y + 1) & 1
                demosaic_vector(row, stride, x, green_first, own_first, to + (x - 1) * CHANNELS)
            if inner < VECTOR:
                copy(out + CHANNELS, to, inner * CHANNELS * ITEM_BYTES)
            for c in range(CHANNELS):
                out[c], out[(inner + 1) * CHANNELS + c] = out[CHANNELS + c], out[inner * CHANNELS + c]

    return demosaic
