"""Filters that pick a value by its rank among its neighbours. They run on `sliding`, over the keys of `ordering`."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy import uint8, uint16

from ..common.image import Image
from ..common.line_buffer import Ring, Spot, destination, elements_per_step, line, sliding
from ..simd.memory import make_prefetch
from ..simd.ops import (
    Buffer,
    Pattern,
    Pointer,
    Vector,
    bitcast,
    cast,
    exchange,
    load,
    maximum,
    registers,
    splat,
    store,
    store_first,
    where,
)
from ..simd.sort_keys import key_conversions, key_type
from . import sorting_networks
from .linear import place_taps


class Median(NamedTuple):
    dst: Image
    sorted: Buffer  # scratch: a second ring, with a line for each place in a sorted run


class Ranking(NamedTuple):
    dst: Image
    rows: Buffer  # of each tap
    columns: Buffer  # in elements
    taps: int
    rank: int
    offsets: Buffer  # scratch


@functools.cache
def median_kernel(lanes: int, dtype: str, SIZE: int) -> Callable[..., None]:
    """Each run across, which to the network is a column, is sorted once and kept for all the squares that hold it."""
    KEPT = SIZE > 3 or dtype != "uint8"  # three bytes are sorted sooner than they are stored and loaded
    VECTOR, KEY = elements_per_step(lanes, dtype, 2 if SIZE == 3 and KEPT else 1), np.dtype(key_type(dtype)).type
    (to_key, from_key), fetch = key_conversions(dtype), make_prefetch(VECTOR, np.dtype(dtype).itemsize)
    pairs, MIDDLE = sorting_networks.median_of_sorted_columns(SIZE)
    if not KEPT:
        pairs = (*(k * SIZE + r for r in range(SIZE) for k in sorting_networks.sort(SIZE)), *pairs)
    SORT, SELECT, AREA = Pattern(sorting_networks.sort(SIZE)), Pattern(pairs), SIZE * SIZE

    def sort_across(source: Pointer, channels: int, to: Pointer) -> None:
        run = registers(splat(0, KEY, VECTOR), SIZE)
        for k in range(SIZE):
            run[k] = load(source, k * channels, VECTOR)
        exchange(run, SORT)
        for k in range(SIZE):
            store(to, k * VECTOR, run[k])

    def compute(ring: Ring, spot: Spot, work: Median) -> None:
        runs = Ring(work.sorted, SIZE * ring.pitch, SIZE, ring.top)
        dst, count = destination(work.dst, spot), spot.pixels * spot.channels
        for r in range(SIZE - 1 if spot.fresh and KEPT else 0):
            for x in range(0, count, VECTOR):
                sort_across(line(ring, r) + x, spot.channels, line(runs, r) + SIZE * x)
        for x in range(0, count, VECTOR):
            fetch(spot.ahead, x)
            fetch(dst + work.dst.stride, x)
            if KEPT:
                sort_across(line(ring, SIZE - 1) + x, spot.channels, line(runs, SIZE - 1) + SIZE * x)
            square = registers(splat(0, KEY, VECTOR), AREA)
            for r in range(SIZE):
                run, step = (line(runs, r) + SIZE * x, VECTOR) if KEPT else (line(ring, r) + x, spot.channels)
                for k in range(SIZE):
                    square[k * SIZE + r] = load(run, k * step, VECTOR)
            exchange(square, SELECT)
            store_first(dst, x, count - x, from_key(square[MIDDLE]))

    return sliding(VECTOR, to_key, compute)


def signed_type(dtype: str) -> str:
    return f"int{8 * np.dtype(dtype).itemsize}"


@functools.cache
def rank_kernel(lanes: int, dtype: str) -> Callable[..., None]:
    """Finds the value bit by bit, from the top, by counting the taps below a guess. x86 compares signed keys."""
    VECTOR, BITS = elements_per_step(lanes, dtype), 8 * np.dtype(dtype).itemsize
    SIGNED, KEY, LOWEST = np.dtype(signed_type(dtype)).type, np.dtype(key_type(dtype)).type, -(1 << BITS - 1)
    FLIP, (to_key, from_key) = LOWEST * (dtype[0] == "u"), key_conversions(dtype)
    COUNT, TOTAL = (uint8, uint16) if BITS == 8 else (np.dtype(f"uint{BITS}").type,) * 2

    def enter(v: Vector) -> Vector:
        return bitcast(to_key(v), SIGNED) ^ FLIP

    def count_below(guess: Vector, base: Pointer, work: Ranking) -> Vector:
        total = splat(0, TOTAL, VECTOR)
        for first in range(0, work.taps, 255):
            count = splat(0, COUNT, VECTOR)
            for t in range(first, min(first + 255, work.taps)):
                count += cast(load(base, work.offsets[t], VECTOR) < guess, COUNT)
            total += cast(count, TOTAL)
        return total

    def compute(ring: Ring, spot: Spot, work: Ranking) -> None:
        place_taps(ring, work.rows, work.columns, work.taps, work.offsets)
        dst, count = destination(work.dst, spot), spot.pixels * spot.channels
        for x in range(0, count, VECTOR):
            found = splat(LOWEST, SIGNED, VECTOR)
            for bit in range(BITS - 1, -1, -1):
                guess = found ^ (splat(1, SIGNED, VECTOR) << bit)
                found = where(count_below(guess, ring.data + x, work) > work.rank, found, guess)
            store_first(dst, x, count - x, from_key(bitcast(found ^ FLIP, KEY)))

    return sliding(VECTOR // 2, enter, compute)


@functools.cache
def suppress_kernel(lanes: int, dtype: str) -> Callable[..., None]:
    """The taps are a square in raster order, and `rank` is the key that a suppressed pixel gets."""
    VECTOR, KEY, (to_key, from_key) = (
        elements_per_step(lanes, dtype),
        np.dtype(key_type(dtype)).type,
        key_conversions(dtype),
    )

    def compute(ring: Ring, spot: Spot, work: Ranking) -> None:
        place_taps(ring, work.rows, work.columns, work.taps, work.offsets)
        dst, count, middle = destination(work.dst, spot), spot.pixels * spot.channels, work.taps >> 1
        for x in range(0, count, VECTOR):
            before = after = lowest = splat(work.rank, KEY, VECTOR)
            for t in range(middle):
                before = maximum(before, load(ring.data, work.offsets[t] + x, VECTOR))
                after = maximum(after, load(ring.data, work.offsets[middle + 1 + t] + x, VECTOR))
            own = load(ring.data, work.offsets[middle] + x, VECTOR)
            store_first(dst, x, count - x, from_key(where((own >= before) & (own > after), own, lowest)))

    return sliding(VECTOR // 2, to_key, compute)
