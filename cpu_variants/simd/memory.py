"""Copying and prefetching, for kernels."""

import functools
from collections.abc import Callable

from numpy import uint8

from .ops import Pointer, load, prefetch, store, view


@functools.cache
def make_copy(lanes: int) -> Callable[[Pointer, Pointer, int], None]:
    """Returns `copy(dst, src, bytes)`, which touches no byte outside its two ranges. They must not overlap."""
    REGISTER = 4 * lanes

    def copy(dst: Pointer, src: Pointer, size: int) -> None:
        to, source = view(dst, uint8), view(src, uint8)
        # Each case ends with a piece that is flush with the end, and may overlap the one before.
        if size >= REGISTER:
            i = 0
            while i < size - REGISTER:
                store(to, i, load(source, i, REGISTER))
                i += REGISTER
            store(to, size - REGISTER, load(source, size - REGISTER, REGISTER))
        elif size >= 4:
            i = 0
            while i < size - 4:
                store(to, i, load(source, i, 4))
                i += 4
            store(to, size - 4, load(source, size - 4, 4))
        elif size > 0:
            to[0], to[size >> 1], to[size - 1] = source[0], source[size >> 1], source[size - 1]

    return copy


@functools.cache
def make_prefetch(elements: int, itemsize: int) -> Callable[[Pointer, int], None]:
    """Returns `fetch(row, x)`, which prefetches so many elements. Kernels fetch the next row as they compute one."""
    ELEMENTS, STEP = elements, 64 // itemsize

    def fetch(row: Pointer, x: int) -> None:
        for at in range(0, ELEMENTS, STEP):
            prefetch(row, x + at)

    return fetch


@functools.cache
def make_prefetching_copy(lanes: int) -> Callable[[Pointer, Pointer, int, int], None]:
    """Returns `copy(dst, src, bytes, ahead)`, which also prefetches what lies `ahead` bytes further on in `dst`.

    On servers, a store that misses the cache waits longer than a load does.
    """
    STEP = 128
    copy, fetch = make_copy(lanes), make_prefetch(STEP, 1)

    def prefetching_copy(dst: Pointer, src: Pointer, size: int, ahead: int) -> None:
        to, source, done = view(dst, uint8), view(src, uint8), 0
        while size - done >= 2 * STEP:
            fetch(to, done + ahead)
            store(to, done, load(source, done, STEP))
            done += STEP
        for line in range(done, size, 64):
            prefetch(to, line + ahead)
        copy(to + done, source + done, size - done)

    return prefetching_copy
