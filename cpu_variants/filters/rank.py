"""Filters that select a value by its rank among its neighbours.

They use the line buffer, whose lines hold the order-preserving keys of `simd/sort_keys.py`.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy import int32, uint16

from ..common.image import Image
from ..common.line_buffer import LineBuffer, WorkItem, elements_per_step, line, line_buffer_kernel, output_pointer
from ..simd.math import identity
from ..simd.memory import make_prefetch
from ..simd.ops import (
    Buffer,
    Pattern,
    Pointer,
    Vector,
    any_bits,
    bitcast,
    cast,
    exchange,
    load,
    maximum,
    registers,
    splat,
    store,
    store_first,
    view,
    where,
)
from ..simd.sort_keys import SIGN_BIT, key_conversions, key_type
from . import sorting_networks
from .linear import compute_tap_offsets


class MedianParams(NamedTuple):
    dst: Image
    sorted_runs: Buffer  # Scratch: a second line buffer, with `SIZE` sorted values for each run.


class FloatMedianParams(NamedTuple):
    median: MedianParams
    keyed_rows: Buffer  # Scratch: the number of rows, from this one on, whose window has a line that needs keys.


class RankParams(NamedTuple):
    dst: Image
    rows: Buffer  # Each tap's row in the window.
    columns: Buffer  # In elements.
    taps: int
    rank: int
    offsets: Buffer  # Scratch, with an entry for each tap.


def _median_vector(lanes: int, dtype: str, size: int) -> int:
    return elements_per_step(lanes, dtype, 2 if size == 3 else 1)


def _make_median_row(
    lanes: int, dtype: str, SIZE: int, key: str, to_key: Callable[..., Vector], from_key: Callable[..., Vector]
) -> Callable[..., None]:
    """Returns a helper that finds a row's medians with a sorting network. `to_key` converts what the lines hold.

    Each horizontal run of `SIZE` pixels, which the network calls a column, is sorted once and cached for all the
    windows that contain it.
    """
    VECTOR, KEY = _median_vector(lanes, dtype, SIZE), np.dtype(key).type
    prefetch = make_prefetch(VECTOR, np.dtype(dtype).itemsize)
    pairs, MIDDLE = sorting_networks.median_of_sorted_columns(SIZE)
    SORT = Pattern(sorting_networks.sorting_network(SIZE))
    SELECT = Pattern(pairs)
    AREA = SIZE * SIZE

    def sort_run(source: Pointer, channels: int, dst: Pointer) -> None:
        run = registers(splat(0, KEY, VECTOR), SIZE)
        for k in range(SIZE):
            run[k] = to_key(load(source, k * channels, VECTOR))
        exchange(run, SORT)
        for k in range(SIZE):
            store(dst, k * VECTOR, run[k])

    def median_row(lines: LineBuffer, item: WorkItem, params: MedianParams, is_cache_stale: bool) -> None:
        runs = LineBuffer(view(params.sorted_runs, KEY), SIZE * lines.pitch, SIZE, lines.top)
        dst = output_pointer(params.dst, item)
        count = item.pixels * item.channels
        for r in range(SIZE - 1 if is_cache_stale else 0):
            for x in range(0, count, VECTOR):
                sort_run(line(lines, r) + x, item.channels, line(runs, r) + SIZE * x)
        for x in range(0, count, VECTOR):
            prefetch(item.next_source_row, x)
            prefetch(dst + params.dst.stride, x)
            sort_run(line(lines, SIZE - 1) + x, item.channels, line(runs, SIZE - 1) + SIZE * x)
            square = registers(splat(0, KEY, VECTOR), AREA)
            for r in range(SIZE):
                for k in range(SIZE):
                    square[k * SIZE + r] = load(line(runs, r), SIZE * x + k * VECTOR, VECTOR)
            exchange(square, SELECT)
            store_first(dst, x, count - x, from_key(square[MIDDLE]))

    return median_row


@functools.cache
def median_kernel(lanes: int, dtype: str, size: int) -> Callable[..., None]:
    """Finds the median of a 3×3 or 5×5 window."""
    to_key, from_key = key_conversions(dtype)
    median_row = _make_median_row(lanes, dtype, size, key_type(dtype), identity, from_key)

    def compute_row(lines: LineBuffer, item: WorkItem, params: MedianParams) -> None:
        median_row(lines, item, params, item.is_first_row)

    return line_buffer_kernel(_median_vector(lanes, dtype, size), to_key, compute_row)


@functools.cache
def float_median_kernel(lanes: int, SIZE: int) -> Callable[..., None]:
    """Gives the results of `median_kernel` for float32, from lines that hold the floats themselves.

    It compares them as floats, except while a line has a NaN or a negative zero, which only keys put in order.
    """
    VECTOR = _median_vector(lanes, "float32", SIZE)
    by_floats = _make_median_row(lanes, "float32", SIZE, "float32", identity, identity)
    by_keys = _make_median_row(lanes, "float32", SIZE, "int32", *key_conversions("float32"))

    def needs_keys(values: Pointer, count: int) -> bool:
        found = splat(0, int32, VECTOR)
        for x in range(0, count, VECTOR):
            v = load(values, x, VECTOR)
            found |= -cast((v != v) | (bitcast(v, int32) == SIGN_BIT), int32)
        return any_bits(found, 1)

    def compute_row(lines: LineBuffer, item: WorkItem, params: FloatMedianParams) -> None:
        before = 0 if item.is_first_row else params.keyed_rows[0]
        keyed_rows = max(before - 1, 0)
        for r in range(0 if item.is_first_row else SIZE - 1, SIZE):
            if needs_keys(line(lines, r), item.line_length):
                keyed_rows = r + 1
        params.keyed_rows[0] = keyed_rows
        if keyed_rows:
            by_keys(lines, item, params.median, before == 0)
        else:
            by_floats(lines, item, params.median, item.is_first_row or before > 0)

    return line_buffer_kernel(VECTOR, identity, compute_row)


def signed_type(dtype: str) -> str:
    return f"int{8 * np.dtype(dtype).itemsize}"


@functools.cache
def rank_kernel(lanes: int, dtype: str) -> Callable[..., None]:
    """Finds the value of any rank bit by bit, from the top, by counting the taps that are below a guess.

    Keys are made signed, because x86 compares only signed integers.
    """
    VECTOR = elements_per_step(lanes, dtype)
    BITS = 8 * np.dtype(dtype).itemsize
    SIGNED = np.dtype(signed_type(dtype)).type
    KEY = np.dtype(key_type(dtype)).type
    LOWEST = -(1 << BITS - 1)
    FLIP = LOWEST if dtype.startswith("uint") else 0
    to_key, from_key = key_conversions(dtype)
    COUNT = np.dtype(f"uint{BITS}").type
    TOTAL = uint16 if BITS == 8 else COUNT

    def to_signed_key(v: Vector) -> Vector:
        return bitcast(to_key(v), SIGNED) ^ FLIP

    def count_below(guess: Vector, base: Pointer, params: RankParams) -> Vector:
        total = splat(0, TOTAL, VECTOR)
        for first in range(0, params.taps, 255):  # An 8-bit count holds no more.
            count = splat(0, COUNT, VECTOR)
            for t in range(first, min(first + 255, params.taps)):
                count += cast(load(base, params.offsets[t], VECTOR) < guess, COUNT)
            total += cast(count, TOTAL)
        return total

    def compute_row(lines: LineBuffer, item: WorkItem, params: RankParams) -> None:
        compute_tap_offsets(lines, params.rows, params.columns, params.taps, params.offsets)
        dst = output_pointer(params.dst, item)
        count = item.pixels * item.channels
        for x in range(0, count, VECTOR):
            found = splat(LOWEST, SIGNED, VECTOR)
            for bit in range(BITS - 1, -1, -1):
                guess = found ^ (splat(1, SIGNED, VECTOR) << bit)
                found = where(count_below(guess, lines.data + x, params) > params.rank, found, guess)
            store_first(dst, x, count - x, from_key(bitcast(found ^ FLIP, KEY)))

    return line_buffer_kernel(VECTOR // 2, to_signed_key, compute_row)


@functools.cache
def suppress_kernel(lanes: int, dtype: str) -> Callable[..., None]:
    """Suppresses non-maxima. The taps are a rectangle in raster order, and `rank` is a suppressed pixel's key."""
    VECTOR = elements_per_step(lanes, dtype)
    KEY = np.dtype(key_type(dtype)).type
    to_key, from_key = key_conversions(dtype)

    def compute_row(lines: LineBuffer, item: WorkItem, params: RankParams) -> None:
        compute_tap_offsets(lines, params.rows, params.columns, params.taps, params.offsets)
        dst = output_pointer(params.dst, item)
        count = item.pixels * item.channels
        middle = params.taps >> 1
        for x in range(0, count, VECTOR):
            before = after = lowest = splat(params.rank, KEY, VECTOR)
            for t in range(middle):
                before = maximum(before, load(lines.data, params.offsets[t] + x, VECTOR))
                after = maximum(after, load(lines.data, params.offsets[middle + 1 + t] + x, VECTOR))
            center = load(lines.data, params.offsets[middle] + x, VECTOR)
            store_first(dst, x, count - x, from_key(where((center >= before) & (center > after), center, lowest)))

    return line_buffer_kernel(VECTOR // 2, to_key, compute_row)
