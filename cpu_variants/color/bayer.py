"""Demosaics a Bayer image bilinearly. A work item is one row of the result.

Each row of a mosaic alternates between green and one other colour, which is the row's `own`. A lane of twice the
element's width holds two neighbouring pixels, one of each kind, so nothing is computed only to be masked. The outermost
rows and columns of the result repeat their neighbours.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy import int16, int32, uint8

from ..common.channel_shuffle import group_offsets, make_group_shuffle
from ..common.image import Image, row_of
from ..simd.memory import make_copy, make_prefetch
from ..simd.ops import Pointer, Vector, bitcast, concat, load, multiply_pairs, prefetch, splat, store, store_at, view
from .convert import LUMA_BITS

Window = tuple[Vector, Vector, Vector, Vector]  # a pair of pixels, and the neighbour on each side
Colors = tuple[Vector, Vector, Vector]  # the row's own colour, green, and the other colour
SCRATCH_VECTORS = 10  # Three staged rows of two vectors each, and a vector of up to four channels.
_HALF_LEVEL = 1 << LUMA_BITS - 1


class LumaWeights(NamedTuple):
    """The weights of the two colours beside green, with `LUMA_BITS` of fraction."""

    first: int = 0
    third: int = 0


@functools.cache
def demosaic_kernel(lanes: int, dtype: str, CHANNELS: int) -> Callable[..., None]:
    """Returns the kernel, whose result starts with the colour that is at `(first_x, first_y)` in each 2 by 2 block.

    One channel is the grey of uint8 colours, which are then never stored.
    """
    ITEM_BYTES = np.dtype(dtype).itemsize
    BITS, HIGHEST = 8 * ITEM_BYTES, int(np.iinfo(dtype).max)
    PAIR = np.dtype(f"uint{2 * BITS}").type
    VECTOR, PAIRS, WORDS = 4 * lanes // ITEM_BYTES, 2 * lanes // ITEM_BYTES, lanes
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

    def interpolate(above: Window, here: Window, below: Window) -> tuple[Colors, Colors]:
        """Returns the colours of both pixels of a pair whose second pixel is green."""
        (above_left, above_first, above_second, _), (below_left, below_first, below_second, _) = above, below
        left, first, second, right = here
        vertical = above_second + below_second + 1
        green = (left + second + above_first + below_first + 2) >> 2
        other = (above_left + below_left + vertical + 1) >> 2
        return (first, green, other), ((first + right + 1) >> 1, second, vertical >> 1)

    def join(left: Colors, right: Colors) -> Colors:
        (own, green, other), (next_own, next_green, next_other) = left, right
        return own | next_own << BITS, green | next_green << BITS, other | next_other << BITS

    def store_colors(dst: Pointer, left: Colors, right: Colors, own_first: int, luma: LumaWeights) -> None:
        own, green, other = join(left, right)
        first, third = (own, other) if own_first else (other, own)
        planes = concat(concat(first, green), concat(third, splat(-1, PAIR, PAIRS)))
        store_at(view(dst, uint8), PIECES, interleave(bitcast(planes, uint8)), 16)

    def to_gray(colors: Colors, own_weight: int, other_weight: int) -> Vector:
        """The weights sum to 1, so green needs no product. Even and odd lanes are weighed apart, in 32 bits."""
        own, green, other = colors
        a, b = bitcast(own - green, int16), bitcast(other - green, int16)
        wa, wb = splat(own_weight, int32, WORDS), splat(other_weight, int32, WORDS)
        even = multiply_pairs(a, bitcast(wa, int16)) + multiply_pairs(b, bitcast(wb, int16)) + _HALF_LEVEL
        odd = multiply_pairs(a, bitcast(wa << 16, int16)) + multiply_pairs(b, bitcast(wb << 16, int16)) + _HALF_LEVEL
        return green + bitcast(even >> LUMA_BITS & 0xFFFF | odd << 16 - LUMA_BITS & -0x10000, PAIR)

    def store_gray(dst: Pointer, left: Colors, right: Colors, own_first: int, luma: LumaWeights) -> None:
        own, other = (luma.first, luma.third) if own_first else (luma.third, luma.first)
        store(dst, 0, bitcast(to_gray(left, own, other) | to_gray(right, own, other) << BITS, uint8))

    store_pairs = store_gray if CHANNELS == 1 else store_colors

    def demosaic_vector(
        row: Pointer, stride: int, x: int, green_first: int, own_first: int, luma: LumaWeights, dst: Pointer
    ) -> None:
        above, here, below = read(row + -stride, x), read(row, x), read(row + stride, x)
        if green_first:
            right, left = interpolate(mirror(above), mirror(here), mirror(below))
        else:
            left, right = interpolate(above, here, below)
        store_pairs(dst, left, right, own_first, luma)

    def demosaic(
        begin: int, end: int, src: Image, dst: Image, first_x: int, first_y: int, luma: LumaWeights, scratch: Pointer
    ) -> None:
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
                demosaic_vector(row, stride, x, green_first, own_first, luma, to + (x - 1) * CHANNELS)
            if inner < VECTOR:
                copy(out + CHANNELS, to, inner * CHANNELS * ITEM_BYTES)
            for c in range(CHANNELS):
                out[c], out[(inner + 1) * CHANNELS + c] = out[CHANNELS + c], out[inner * CHANNELS + c]

    return demosaic
