"""Keeps every other pixel of a filter's row, for `pyramid_down`."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from numpy import uint8

from ..common.channel_shuffle import MAX_PIXEL_BYTES, ChannelShuffle, make_row_shuffle
from ..common.image import Image
from ..common.line_buffer import Compute, Ring, Spot, destination
from ..simd.memory import make_copy
from ..simd.ops import Pointer, view


class Halving(NamedTuple):
    dst: Image
    filter: Any  # whose own `dst` is a row of scratch


@functools.cache
def _thinner(lanes: int, SIZE: int) -> Callable[..., None]:
    copy = make_copy(lanes)

    def copy_each(row: Pointer, b: Pointer, c: Pointer, d: Pointer, dst: Pointer, pixels: int) -> None:
        for x in range(pixels):
            copy(dst + x * SIZE, row + 2 * x * SIZE, SIZE)

    return (
        make_row_shuffle(lanes, ChannelShuffle(1, 2 * SIZE, tuple(range(SIZE))))
        if 2 * SIZE <= MAX_PIXEL_BYTES
        else copy_each
    )


def halving(lanes: int, size: int, compute: Compute) -> Compute:
    """`size` is that of a pixel in bytes, or 0 to leave `compute` as it is."""
    if not size:
        return compute
    thin = _thinner(lanes, size)

    def halve(ring: Ring, spot: Spot, work: Halving) -> None:
        whole = Spot(0, 0, 0, 2 * spot.pixels - 1, spot.channels, spot.length, spot.fresh, spot.ahead)
        compute(ring, whole, work.filter)
        row = view(work.filter.dst.data, uint8)
        thin(row, row, row, row, view(destination(work.dst, spot), uint8), spot.pixels)

    return halve
