"""`min_max`. Bands of rows find their extremes and the first row that has each. One item for each image finishes."""

import functools
from collections.abc import Callable

import numpy as np

from .filters import step_size
from .ordering import key_type, keys
from .pixels import Image, band_rows, row_of
from .sliding import prefetcher
from .vector import (
    Pointer,
    bits_of,
    greatest_of,
    least_of,
    load,
    load_first,
    lowest_bit,
    maximum,
    minimum,
    splat,
    store,
)


@functools.cache
def extremes_kernel(lanes: int, dtype: str) -> Callable[..., None]:
    """`found` gets four for each band: the least key and its row, then the greatest and its row."""
    VECTOR, to_key, itemsize = step_size(lanes, dtype, 2), keys(dtype)[0], np.dtype(dtype).itemsize
    fetch, AHEAD = prefetcher(VECTOR, itemsize), 2048 // itemsize

    def of_row(row: Pointer, width: int) -> tuple[int, int]:
        if width < VECTOR:
            least = greatest = to_key(load(row, 0, 1))
            for x in range(1, width):
                least, greatest = minimum(least, to_key(load(row, x, 1))), maximum(greatest, to_key(load(row, x, 1)))
            return least_of(least), greatest_of(greatest)
        low = high = to_key(load(row, width - VECTOR, VECTOR))
        for x in range(0, width - VECTOR, VECTOR):
            fetch(row, x + AHEAD)
            v = to_key(load(row, x, VECTOR))
            low, high = minimum(low, v), maximum(high, v)
        return least_of(low), greatest_of(high)

    def search(begin: int, end: int, src: Image, bands: int, found: Pointer) -> None:
        for item in range(begin, end):
            first, last = band_rows(item % bands, bands, src.height)
            own = found + 4 * item
            for y in range(first, last):
                least, greatest = of_row(row_of(src, item // bands, y), src.width)
                if y == first or least < own[0]:
                    own[0], own[1] = least, y
                if y == first or greatest > own[2]:
                    own[2], own[3] = greatest, y

    return search


@functools.cache
def locate_kernel(lanes: int, dtype: str) -> Callable[..., None]:
    VECTOR, KEY, (to_key, from_key) = step_size(lanes, dtype, 1), np.dtype(key_type(dtype)).type, keys(dtype)

    def locate(
        begin: int,
        end: int,
        src: Image,
        bands: int,
        found: Pointer,
        least: Pointer,
        greatest: Pointer,
        least_at: Pointer,
        greatest_at: Pointer,
    ) -> None:
        for item in range(2 * begin, 2 * end):
            n, is_greatest = item >> 1, item & 1
            own = found + (4 * n * bands + 2 * is_greatest)
            key, y = own[0], own[1]
            for at in range(4, 4 * bands, 4):
                if (own[at] - key) * (2 * is_greatest - 1) > 0:
                    key, y = own[at], own[at + 1]
            store(greatest if is_greatest else least, n, from_key(splat(key, KEY, 1)))
            for x in range(0, src.width, VECTOR):
                equal = bits_of(to_key(load_first(row_of(src, n, y), x, src.width - x, VECTOR)) == key)
                if equal:
                    place = greatest_at if is_greatest else least_at
                    place[2 * n], place[2 * n + 1] = x + lowest_bit(equal), y
                    break

    return locate
