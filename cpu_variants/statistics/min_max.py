"""The minimum and maximum and their positions, in two kernels.

Each band of rows finds its extrema and the block of rows that holds each. A second kernel merges the bands, and
searches that block for the exact position.
"""

import functools
from collections.abc import Callable

import numpy as np

from ..common.image import Image, band_rows, row_of
from ..common.line_buffer import elements_per_step
from ..simd.ops import (
    Pointer,
    any_bits,
    bitcast,
    bits_of,
    cast,
    greatest_of,
    least_of,
    load,
    load_first,
    lowest_bit,
    maximum,
    minimum,
    splat,
    store,
    where,
)
from ..simd.sort_keys import SIGN_BIT, key_conversions, key_type

_BLOCK_ROWS = 8  # This many rows share one horizontal reduction.


@functools.cache
def band_extrema_kernel(lanes: int, dtype: str, compares_floats: bool) -> Callable[..., None]:
    """Writes four numbers for each band: the minimum key and its block's first row, and the same for the maximum."""
    VECTOR, HALF = elements_per_step(lanes, dtype), elements_per_step(lanes, dtype, 2)
    to_key = key_conversions(dtype)[0]
    FLOATING = dtype == "float32"
    ELEMENT, KEY, UNSIGNED = (np.dtype(name).type for name in (dtype, key_type(dtype), f"u{np.dtype(dtype).itemsize}"))
    LOWEST, HIGHEST = np.iinfo(KEY).min, np.iinfo(KEY).max

    def scan_scalar(row: Pointer, width: int, height: int, stride: int) -> tuple[int, int]:
        min_key = max_key = to_key(load(row, 0, 1))
        for y in range(height):
            for x in range(y * stride, y * stride + width):
                min_key = minimum(min_key, to_key(load(row, x, 1)))
                max_key = maximum(max_key, to_key(load(row, x, 1)))
        return least_of(min_key), greatest_of(max_key)

    def scan_vectors(row: Pointer, width: int, height: int, stride: int) -> tuple[int, int]:
        """Returns the minimum and maximum keys without converting every element to a key.

        Read as integers, the float extrema are among the signed minimum, the signed maximum and the unsigned maximum.
        """
        low = high = bitcast(load(row, 0, VECTOR), KEY)
        negative = bitcast(low, UNSIGNED)
        for y in range(height):
            for start in range(0, width, VECTOR):
                x = y * stride + min(start, width - VECTOR)
                v = bitcast(load(row, x, VECTOR), KEY)
                low = minimum(low, v)
                high = maximum(high, v)
                negative = maximum(negative, bitcast(v, UNSIGNED))
        if not FLOATING:
            return least_of(low), greatest_of(high)
        if greatest_of(negative) > 0xFF800000:  # A NaN with its sign bit set hides the minimum.
            return scan_scalar(row, width, height, stride)
        a, b, c = to_key(bitcast(low, ELEMENT)), to_key(bitcast(high, ELEMENT)), to_key(bitcast(negative, ELEMENT))
        return least_of(minimum(a, c)), greatest_of(maximum(a, b))

    def scan_floats(row: Pointer, width: int, height: int, stride: int) -> tuple[int, int]:
        """Compares floats as such, unless there is a NaN. The signs are tracked apart, since -0 equals 0."""
        low = high = load(row, 0, HALF)
        bits_of_any = bits_of_all = bitcast(low, KEY)
        nans = splat(0, KEY, HALF)
        for y in range(height):
            for start in range(0, width, HALF):
                v = load(row, y * stride + min(start, width - HALF), HALF)
                low, high = minimum(low, v), maximum(high, v)
                bits_of_any, bits_of_all = bits_of_any | bitcast(v, KEY), bits_of_all & bitcast(v, KEY)
                nans |= -cast(v != v, KEY)
        if any_bits(nans, 1):
            return scan_vectors(row, width, height, stride)
        low = bitcast(bitcast(low, KEY) | bits_of_any & SIGN_BIT, ELEMENT)
        high = bitcast(bitcast(high, KEY) & (bits_of_all | ~SIGN_BIT), ELEMENT)
        return least_of(to_key(low)), greatest_of(to_key(high))

    scan = scan_floats if compares_floats else scan_vectors

    def search(begin: int, end: int, src: Image, bands: int, extrema: Pointer) -> None:
        for item in range(begin, end):
            first, last = band_rows(item % bands, bands, src.height)
            band = extrema + 4 * item
            for y in range(first, last, _BLOCK_ROWS):
                row = row_of(src, item // bands, y)
                height = min(last - y, _BLOCK_ROWS)
                if src.width < VECTOR:
                    min_key, max_key = scan_scalar(row, src.width, height, src.stride)
                else:
                    min_key, max_key = scan(row, src.width, height, src.stride)
                if y == first or min_key < band[0]:
                    band[0], band[1] = min_key, y
                if y == first or max_key > band[2]:
                    band[2], band[3] = max_key, y
                if band[0] == LOWEST and band[2] == HIGHEST:  # Many 8-bit photos use the whole range.
                    break

    return search


@functools.cache
def masked_extrema_kernel(lanes: int, dtype: str) -> Callable[..., None]:
    """Writes what `band_extrema_kernel` does, for the pixels under a mask. The others count as the opposite limit."""
    VECTOR = elements_per_step(lanes, dtype, 2)
    to_key = key_conversions(dtype)[0]
    KEY = np.dtype(key_type(dtype)).type
    LOWEST, HIGHEST = np.iinfo(KEY).min, np.iinfo(KEY).max

    def search(begin: int, end: int, src: Image, mask: Image, bands: int, extrema: Pointer) -> None:
        for item in range(begin, end):
            first, last = band_rows(item % bands, bands, src.height)
            band = extrema + 4 * item
            band[0], band[1], band[2], band[3] = HIGHEST, first, LOWEST, first
            for top in range(first, last, _BLOCK_ROWS):
                low, high = splat(HIGHEST, KEY, VECTOR), splat(LOWEST, KEY, VECTOR)
                for y in range(top, min(top + _BLOCK_ROWS, last)):
                    row, mask_row = row_of(src, item // bands, y), row_of(mask, item // bands, y)
                    for x in range(0, src.width, VECTOR):
                        keys = to_key(load_first(row, x, src.width - x, VECTOR))
                        is_left_out = load_first(mask_row, x, src.width - x, VECTOR) == 0
                        low = minimum(low, where(is_left_out, HIGHEST, keys))
                        high = maximum(high, where(is_left_out, LOWEST, keys))
                if least_of(low) < band[0]:
                    band[0], band[1] = least_of(low), top
                if greatest_of(high) > band[2]:
                    band[2], band[3] = greatest_of(high), top

    return search


@functools.cache
def locate_kernel(lanes: int, dtype: str) -> Callable[..., None]:
    """Merges the bands, and finds the first position of each extremum. A work item is one image.

    A mask of width 0 stands for none. If no pixel counts, the value is 0 and the position (-1, -1).
    """
    VECTOR = elements_per_step(lanes, dtype, 1)
    KEY = np.dtype(key_type(dtype)).type
    to_key, from_key = key_conversions(dtype)

    def locate(
        begin: int,
        end: int,
        src: Image,
        mask: Image,
        bands: int,
        extrema: Pointer,
        min_values: Pointer,
        max_values: Pointer,
        min_points: Pointer,
        max_points: Pointer,
    ) -> None:
        for item in range(2 * begin, 2 * end):
            n, is_max = item >> 1, item & 1
            band = extrema + (4 * n * bands + 2 * is_max)
            key, y = band[0], band[1]
            for offset in range(4, 4 * bands, 4):
                if (band[offset] - key) * (2 * is_max - 1) > 0:
                    key = band[offset]
                    y = band[offset + 1]
            values, points = (max_values, max_points) if is_max else (min_values, min_points)
            values[n], points[2 * n], points[2 * n + 1] = 0, -1, -1
            x = equal = 0
            while not equal:
                remaining = min(src.width - x, VECTOR)
                equal = bits_of(to_key(load_first(row_of(src, n, y), x, remaining, VECTOR)) == key)
                if mask.width:
                    equal &= bits_of(load_first(row_of(mask, n, y), x, remaining, VECTOR) != 0)
                if equal and lowest_bit(equal) < remaining:
                    store(values, n, from_key(splat(key, KEY, 1)))
                    points[2 * n], points[2 * n + 1] = x + lowest_bit(equal), y
                else:
                    equal = 0
                    x, y = x + VECTOR if x + VECTOR < src.width else 0, y + (x + VECTOR >= src.width)
                    if y == src.height:  # The mask is empty, or another thread has changed the image.
                        break

    return locate
