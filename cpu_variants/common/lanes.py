"""What the vector form of a user's kernel calls: accesses under a mask, index checks, and combining partial results.

A `status` has one word that is set by any failure, and then two for each site: whether it failed, and with what index.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import int32, int64

from ..simd.ops import (
    Pattern,
    Pointer,
    Vector,
    all_of,
    bits_of,
    cast,
    concat,
    load,
    lowest_bit,
    registers,
    shuffle,
    store,
    view,
)

Helper = Callable[..., Any]


def report(status: Pointer, site: int, index: int) -> bool:
    status[0], status[1 + 2 * site], status[2 + 2 * site] = 1, 1, index
    return False


def _assign(p: Pointer, index: int, value: Any) -> None:
    p[index] = value


def _add(p: Pointer, index: int, value: Any) -> None:
    p[index] = p[index] + value


def _lower(p: Pointer, index: int, value: Any) -> None:
    p[index] = value if value < p[index] else p[index]


def _raise(p: Pointer, index: int, value: Any) -> None:
    p[index] = value if value > p[index] else p[index]


UPDATES = {"store": _assign, "add": _add, "min": _lower, "max": _raise}


@functools.cache
def make_update(action: str, dtype: str, LANES: int) -> Helper:
    """Returns a function that stores or accumulates the active lanes at their offsets, the first lane first."""
    update, ELEMENT = UPDATES[action], np.dtype(dtype).type

    def update_lanes(p: Pointer, offsets: Vector, values: Vector, mask: Vector) -> None:
        at, each, bits = view(registers(offsets, 1), int32), view(registers(values, 1), ELEMENT), bits_of(mask)
        if all_of(mask & (offsets == at[0])):  # The element can then stay in a register.
            for lane in range(LANES):
                update(p, at[0], each[lane])
            return
        if all_of(mask):
            for lane in range(LANES):
                update(p, at[lane], each[lane])
            return
        while bits:
            update(p, at[lowest_bit(bits)], each[lowest_bit(bits)])
            bits &= bits - 1

    return update_lanes


@functools.cache
def make_masked_store(dtype: str) -> Helper:
    """Returns a store that leaves the other lanes' elements alone, since another thread may be writing those."""
    ELEMENT = np.dtype(dtype).type

    def store_active(p: Pointer, index: int, values: Vector, mask: Vector) -> None:
        if all_of(mask):
            store(p, index, values)
            return
        each, bits = view(registers(values, 1), ELEMENT), bits_of(mask)
        while bits:
            p[index + lowest_bit(bits)] = each[lowest_bit(bits)]
            bits &= bits - 1

    return store_active


@functools.cache
def make_interleaved_load(step: int, LANES: int) -> Helper:
    """Returns a load of every `step`-th element, as one channel of some pixels is. It reads nothing after the last."""
    SPAN = (LANES - 1) * step + 1
    HALF = 1 << ((SPAN - 1) // 2).bit_length()
    PICKED = Pattern(at if at < HALF else at - SPAN + 2 * HALF for at in range(0, SPAN, step))

    def load_channel(p: Pointer, index: int) -> Vector:
        return shuffle(concat(load(p, index, HALF), load(p, index + SPAN - HALF, HALF)), PICKED)

    return load_channel


@functools.cache
def make_index_check(dtype: str) -> Helper:
    """Returns a function that counts negative indices from the end, and says whether the active ones are in range."""
    ELEMENT = np.dtype(dtype).type

    def check_indices(indices: Vector, size: int, mask: Vector, status: Pointer, site: int) -> tuple[Vector, bool]:
        if not bits_of(((indices < 0) | (indices >= size)) & mask):
            return cast(indices, int32), True
        bad = bits_of(((indices < -size) | (indices >= size)) & mask)
        if bad:
            report(status, site, view(registers(indices, 1), ELEMENT)[lowest_bit(bad)])
            return cast(indices, int32), False
        return cast(indices, int32) + (cast(indices, int32) >> 31 & size), True

    return check_indices


def float_to_int64(x: Vector) -> Vector:
    """Converts through int32 where that is possible, since only AVX-512 converts vectors of 64 bits."""
    if all_of(abs(x) < 2.0**31):
        return cast(cast(x, int32), int64)
    return cast(x, int64)


@functools.cache
def make_int64_to_float(dtype: str) -> Helper:
    ELEMENT = np.dtype(dtype).type

    def int64_to_float(x: Vector) -> Vector:
        if all_of(cast(cast(x, int32), int64) == x):
            return cast(cast(x, int32), ELEMENT)
        return cast(x, ELEMENT)

    return int64_to_float


def clear_status(begin: int, end: int, status: Pointer, words: int) -> None:
    for word in range(words):
        status[word] = 0


@functools.cache
def combine_kernel(action: str) -> Callable[..., None]:
    """Returns the kernel that folds threads' own copies into an array. A work item is one element."""
    update = UPDATES[action]

    def combine(begin: int, end: int, out: Pointer, copies: Pointer, count: int, stride: int) -> None:
        for copy in range(count):
            for index in range(begin, end):
                update(out, index, copies[copy * stride + index])

    return combine
