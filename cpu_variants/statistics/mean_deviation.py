"""The mean and standard deviation, in two kernels.

Each band of rows sums its values and their squares, and a second kernel merges the bands. The vectors of a row fall
into `phases` classes, within each of which a lane always holds the same channel. Integer sums are exact.
"""

import functools
from collections.abc import Callable

import numpy as np
from numpy import float32, float64, int16, int32, int64, uint8, uint16, uint32

from ..common.image import Image, band_rows, row_of
from ..simd.ops import (
    Pattern,
    Pointer,
    Vector,
    bitcast,
    cast,
    concat,
    dot_pairs,
    load,
    load_first,
    maximum,
    multiply_pairs,
    prefetch,
    shuffle,
    splat,
    store,
    sum_of,
    where,
)

_MAX_RUN = 256  # The sum of this many vectors of bytes fits 16 bits.
_PREFETCH_BYTES = 2048
_ONES = Pattern((1, 1))


def vector_size(lanes: int, dtype: str) -> int:
    return 8 * lanes if dtype == "uint8" else 2 * lanes


def total_type(dtype: str) -> str:
    return "float64" if dtype == "float32" else "int64"


def _make_sum_run(VECTOR: int, dtype: str) -> Callable[[Pointer, int, int, int], tuple[Vector, Vector]]:
    """Returns `sum_run(row, first, last, step)`, which sums values and squares by lane, up to a partial vector."""
    HALF = VECTOR // 2
    TOTAL = np.dtype(total_type(dtype)).type
    PREFETCH_DISTANCE = _PREFETCH_BYTES // np.dtype(dtype).itemsize
    INTERLEAVE = Pattern(lane // 2 + lane % 2 * HALF for lane in range(VECTOR))

    def sum_bytes(row: Pointer, first: int, last: int, step: int) -> tuple[Vector, Vector]:
        """Adds two 16-bit squares at a time as one 32-bit number. A separate sum of the upper ones recovers both."""
        total, both, upper = splat(0, uint16, VECTOR), splat(0, uint32, HALF), splat(0, uint32, HALF)
        for x in range(first, last, step):
            prefetch(row, x + PREFETCH_DISTANCE)
            v = cast(load_first(row, x, last - x, VECTOR), uint16)
            squares = bitcast(v * v, uint32)
            total = total + v
            both = both + squares
            upper = upper + (squares >> 16)
        return cast(total, int64), cast(shuffle(concat(both - (upper << 16), upper), INTERLEAVE), int64)

    def sum_others(row: Pointer, first: int, last: int, step: int) -> tuple[Vector, Vector]:
        total, squares = splat(0, float64, VECTOR), splat(0, float64, VECTOR)
        for x in range(first, last, step):
            prefetch(row, x + PREFETCH_DISTANCE)
            v = cast(load_first(row, x, last - x, VECTOR), float64)
            total = total + v
            squares = squares + v * v
        return cast(total, TOTAL), cast(squares, TOTAL)

    return sum_bytes if dtype == "uint8" else sum_others


@functools.cache
def sums_kernel(lanes: int, dtype: str) -> Callable[..., None]:
    """Writes a sum and a sum of squares for each channel. A work item is one band of one image.

    `accumulators` is scratch for two vectors of each phase.
    """
    VECTOR = vector_size(lanes, dtype)
    TOTAL = np.dtype(total_type(dtype)).type
    sum_run = _make_sum_run(VECTOR, dtype)

    def sum_bands(
        begin: int, end: int, src: Image, bands: int, phases: int, accumulators: Pointer, sums: Pointer
    ) -> None:
        length = src.width * src.channels
        period = phases * VECTOR
        for item in range(begin, end):
            for offset in range(0, 2 * period, VECTOR):
                store(accumulators, offset, splat(0, TOTAL, VECTOR))
            first, last = band_rows(item % bands, bands, src.height)
            for y in range(first, last):
                row = row_of(src, item // bands, y)
                for start in range(0, length, _MAX_RUN * period):
                    for offset in range(0, min(period, length - start), VECTOR):
                        total, squares = sum_run(row, start + offset, min(start + _MAX_RUN * period, length), period)
                        store(accumulators, offset, load(accumulators, offset, VECTOR) + total)
                        store(accumulators, period + offset, load(accumulators, period + offset, VECTOR) + squares)
            for c in range(2 * src.channels):
                partial = sums + (2 * item * src.channels + c)
                lane_sums = accumulators + (c & 1) * period
                partial[0] = 0
                for offset in range(c >> 1, period, src.channels):
                    partial[0] += lane_sums[offset]

    return sum_bands


@functools.cache
def gray_sums_kernel(lanes: int, MASKED: bool) -> Callable[..., None]:
    """Does what `sums_kernel` does for one channel of bytes, where neighbouring lanes may be summed at once.

    With a mask, it also writes how many of each band's pixels count.
    """
    VECTOR, HALF, QUARTER = 8 * lanes, 4 * lanes, 2 * lanes
    RUN = _MAX_RUN // 2 * VECTOR

    def widen_pairs(v: Vector) -> Vector:
        both = bitcast(v, uint32)
        return cast((both & 0xFFFF) + (both >> 16), int64)

    def sum_run(row: Pointer, mask_row: Pointer, first: int, last: int) -> tuple[Vector, Vector, Vector]:
        values, squares, kept = splat(0, int16, HALF), splat(0, int32, QUARTER), splat(0, uint8, VECTOR)
        for x in range(first, last, VECTOR):
            prefetch(row, x + _PREFETCH_BYTES)
            v = load_first(row, x, last - x, VECTOR)
            if MASKED:
                prefetch(mask_row, x + _PREFETCH_BYTES)
                is_kept = load_first(mask_row, x, last - x, VECTOR) != 0
                v, kept = where(is_kept, v, 0), kept + cast(is_kept, uint8)
            even, odd = bitcast(v, int16) & 255, bitcast(bitcast(v, uint16) >> 8, int16)
            values += dot_pairs(v, _ONES)
            squares += multiply_pairs(even, even) + multiply_pairs(odd, odd)
        return widen_pairs(values), cast(squares, int64), widen_pairs(dot_pairs(kept, _ONES))

    def sum_gray_bands(
        begin: int, end: int, src: Image, mask: Image, bands: int, sums: Pointer, counts: Pointer
    ) -> None:
        for item in range(begin, end):
            first, last = band_rows(item % bands, bands, src.height)
            total = total_squares = count = splat(0, int64, QUARTER)
            for y in range(first, last):
                row, mask_row = row_of(src, item // bands, y), row_of(mask, item // bands, y)
                for start in range(0, src.width, RUN):
                    values, squares, kept = sum_run(row, mask_row, start, min(start + RUN, src.width))
                    total, total_squares, count = total + values, total_squares + squares, count + kept
            sums[2 * item], sums[2 * item + 1] = sum_of(total), sum_of(total_squares)
            if MASKED:
                counts[item] = sum_of(count)

    return sum_gray_bands


def _integer_moments(total: int, squares: int, pixels: int) -> tuple[Vector, Vector]:
    """Returns the mean and deviation. The sums are taken about the rounded mean, so that nothing cancels."""
    rounded_mean = (2 * total + pixels) // (2 * pixels)
    remainder = total - rounded_mean * pixels
    count = splat(pixels, float32, 1)
    fraction = splat(remainder, float32, 1) / count
    mean_square = splat(squares - rounded_mean * (total + remainder), float32, 1) / count
    return splat(rounded_mean, float32, 1) + fraction, np.sqrt(maximum(mean_square - fraction * fraction, 0.0))


def _float_moments(total: float, squares: float, pixels: int) -> tuple[Vector, Vector]:
    mean = splat(total, float64, 1) / pixels
    return cast(mean, float32), cast(np.sqrt(maximum(0.0, splat(squares, float64, 1) / pixels - mean * mean)), float32)


@functools.cache
def moments_kernel(floating: bool) -> Callable[..., None]:
    """Merges the bands' sums into a mean and a deviation. A work item is one channel of one image.

    An image has `pixels` pixels, plus its `count_parts` entries of `counts`. With none, both results are 0.
    """
    moments = _float_moments if floating else _integer_moments

    def merge_bands(
        begin: int,
        end: int,
        sums: Pointer,
        bands: int,
        channels: int,
        pixels: int,
        counts: Pointer,
        count_parts: int,
        means: Pointer,
        deviations: Pointer,
    ) -> None:
        for item in range(begin, end):
            partial = sums + 2 * (item // channels * bands * channels + item % channels)
            total, squares = partial[0], partial[1]
            for offset in range(2 * channels, 2 * channels * bands, 2 * channels):
                total = total + partial[offset]
                squares = squares + partial[offset + 1]
            counted = pixels
            for part in range(count_parts):
                counted += counts[item // channels * count_parts + part]
            mean, deviation = moments(total, squares, max(counted, 1))
            store(means, item, mean)
            store(deviations, item, deviation)

    return merge_bands
