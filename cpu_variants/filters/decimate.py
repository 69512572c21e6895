"""Keeps every other pixel of a filter's row, for `pyramid_down`."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from numpy import uint8

from ..common.channel_shuffle import MAX_PIXEL_BYTES, ChannelShuffle, make_row_shuffle
from ..common.image import Image
from ..common.line_buffer import LineBuffer, RowFunction, WorkItem, output_pointer
from ..simd.memory import make_copy
from ..simd.ops import Pointer, view


class DecimateParams(NamedTuple):
    dst: Image
    filter: Any  # The filter's own params, whose `dst` is a scratch row.


@functools.cache
def _make_keep_even_pixels(lanes: int, PIXEL_BYTES: int) -> Callable[..., None]:
    copy = make_copy(lanes)

    def copy_each(row: Pointer, b: Pointer, c: Pointer, d: Pointer, dst: Pointer, pixels: int) -> None:
        """Copies pixels that are too large to shuffle. The unused sources match the signature of a row shuffle."""
        for x in range(pixels):
            copy(dst + x * PIXEL_BYTES, row + 2 * x * PIXEL_BYTES, PIXEL_BYTES)

    if 2 * PIXEL_BYTES > MAX_PIXEL_BYTES:
        return copy_each
    return make_row_shuffle(lanes, ChannelShuffle(1, 2 * PIXEL_BYTES, tuple(range(PIXEL_BYTES))))


def make_decimating_row(lanes: int, pixel_bytes: int, compute_row: RowFunction) -> RowFunction:
    """Wraps a row function so that only its even pixels are stored. If `pixel_bytes` is 0, returns it unchanged."""
    if not pixel_bytes:
        return compute_row
    keep_even_pixels = _make_keep_even_pixels(lanes, pixel_bytes)

    def compute_decimated_row(lines: LineBuffer, item: WorkItem, params: DecimateParams) -> None:
        full_row = WorkItem(
            0, 0, 0, 2 * item.pixels - 1, item.channels, item.line_length, item.is_first_row, item.next_source_row
        )
        compute_row(lines, full_row, params.filter)
        row = view(params.filter.dst.data, uint8)
        keep_even_pixels(row, row, row, row, view(output_pointer(params.dst, item), uint8), item.pixels)

    return compute_decimated_row
