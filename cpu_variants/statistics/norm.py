"""Norms and counts of all the elements of an image, or of the difference between two, in two kernels.

Each band of rows makes one total, and a second kernel merges the bands. Integer totals are exact, and sums of floats
are float64. To count floats or find the greatest, their sizes are taken as integers, among which NaN is the highest.
"""

import functools
from collections.abc import Callable

import numpy as np
from numpy import float32, float64, int16, int32, int64, uint16, uint32

from ..common.image import Image, band_rows, row_of
from ..filters.tap_arithmetic import add, make_cast
from ..simd.math import identity
from ..simd.memory import make_prefetch
from ..simd.ops import (
    Pattern,
    Pointer,
    Vector,
    bitcast,
    cast,
    dot_pairs,
    greatest_of,
    load_first,
    maximum,
    minimum,
    multiply_pairs,
    splat,
    store,
    sum_of,
)

MEASURES = ("count", "max", "l1", "l2")  # The OpenCL kernels know each by its index here.
_MAX_RUN = 64  # The sums of this many pairs of bytes fit int16.
_BOTH = Pattern((1, 1))


def total_type(dtype: str, measure: str) -> str:
    return "float64" if dtype == "float32" and measure in ("l1", "l2") else "int64"


def _make_size(dtype: str, of_difference: bool) -> Callable[[Vector, Vector], Vector]:
    """Returns a function that gives the size of its first argument, or of the difference. Integers come unsigned."""
    UNSIGNED = np.dtype("float32" if dtype == "float32" else f"u{np.dtype(dtype).itemsize}").type

    def of_first(a: Vector, b: Vector) -> Vector:
        return bitcast(abs(a), UNSIGNED)

    def between_floats(a: Vector, b: Vector) -> Vector:
        return abs(a - b)

    def between_integers(a: Vector, b: Vector) -> Vector:
        return bitcast(maximum(a, b) - minimum(a, b), UNSIGNED)

    if not of_difference:
        return of_first
    return between_floats if dtype == "float32" else between_integers


def _float_bits(size: Vector) -> Vector:
    return bitcast(size, int32)


def _pairs_of_bytes(size: Vector) -> Vector:
    return dot_pairs(size, _BOTH)


def _squares_of_bytes(size: Vector) -> Vector:
    even, odd = bitcast(bitcast(size, uint16) & 255, int16), bitcast(bitcast(size, uint16) >> 8, int16)
    return multiply_pairs(even, even) + multiply_pairs(odd, odd)


def _squares_of_words(size: Vector) -> Vector:
    return cast(cast(size, uint32) * cast(size, uint32), int64)


def _squares_of_floats(size: Vector) -> Vector:
    return cast(size, float64) * cast(size, float64)


def _make_term(dtype: str, measure: str) -> tuple[Callable[[Vector], Vector], str]:
    """Returns a function that turns sizes into what a run adds up, and the type in which its lanes are then summed."""
    as_integer = _float_bits if dtype == "float32" else identity

    def is_counted(size: Vector) -> Vector:
        return minimum(as_integer(size), 1)

    if measure in ("count", "max"):
        return is_counted if measure == "count" else as_integer, "int32"
    if dtype == "uint8":
        return _pairs_of_bytes if measure == "l1" else _squares_of_bytes, "int32"
    if dtype == "float32":
        return make_cast("float64") if measure == "l1" else _squares_of_floats, "float64"
    return (make_cast("int32"), "int32") if measure == "l1" else (_squares_of_words, "int64")


@functools.cache
def totals_kernel(lanes: int, dtype: str, measure: str, of_difference: bool) -> Callable[..., None]:
    """Writes a total for each work item, which is one band of one image."""
    VECTOR = max(8 * lanes, 64) if dtype == "uint8" else 2 * lanes  # Bytes go by at least a cache line.
    ELEMENT, IS_MAX, OF_DIFFERENCE = np.dtype(dtype).type, measure == "max", of_difference
    AHEAD = 2048 // np.dtype(dtype).itemsize
    size, (term, wide) = _make_size(dtype, of_difference), _make_term(dtype, measure)
    merge, widen = maximum if IS_MAX else add, make_cast(wide)
    fetch = make_prefetch(VECTOR, np.dtype(dtype).itemsize)

    def total_run(row: Pointer, other: Pointer, first: int, last: int) -> Vector:
        totals = term(size(splat(0, ELEMENT, VECTOR), splat(0, ELEMENT, VECTOR)))
        for x in range(first, last, VECTOR):
            fetch(row, x + AHEAD)
            a = b = load_first(row, x, last - x, VECTOR)
            if OF_DIFFERENCE:
                fetch(other, x + AHEAD)
                b = load_first(other, x, last - x, VECTOR)
            totals = merge(totals, term(size(a, b)))
        return totals

    def total_bands(begin: int, end: int, src: Image, other: Image, bands: int, totals: Pointer) -> None:
        length = src.width * src.channels
        for item in range(begin, end):
            first, last = band_rows(item % bands, bands, src.height)
            totals[item] = 0
            for y in range(first, last):
                row, other_row = row_of(src, item // bands, y), row_of(other, item // bands, y)
                for start in range(0, length, _MAX_RUN * VECTOR):
                    run = total_run(row, other_row, start, min(start + _MAX_RUN * VECTOR, length))
                    totals[item] = max(totals[item], greatest_of(run)) if IS_MAX else totals[item] + sum_of(widen(run))

    return total_bands


@functools.cache
def merge_kernel(is_float: bool, measure: str) -> Callable[..., None]:
    """Merges the bands' totals into a float32 norm, or an int32 count. A work item is one image."""
    IS_MAX, IS_ROOT = measure == "max", measure == "l2"
    REAL = float64 if is_float else float32

    def to_norm(total: float) -> Vector:
        return cast(np.sqrt(splat(total, REAL, 1)) if IS_ROOT else splat(total, REAL, 1), float32)

    def to_count(total: int) -> Vector:
        return splat(total, int32, 1)

    def from_bits(total: int) -> Vector:
        return bitcast(splat(total, int32, 1), float32)

    finish: Callable[..., Vector] = to_count if measure == "count" else from_bits if is_float and IS_MAX else to_norm

    def merge_bands(begin: int, end: int, totals: Pointer, bands: int, dst: Pointer) -> None:
        for n in range(begin, end):
            total = totals[n * bands]
            for band in range(n * bands + 1, (n + 1) * bands):
                total = max(total, totals[band]) if IS_MAX else total + totals[band]
            store(dst, n, finish(total))

    return merge_bands
