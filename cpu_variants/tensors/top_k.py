"""Top-k: the best entries of each row, in order. Of two equal values the earlier is better.

An entry is an int64 key and its index. `select` keeps the best so far in a heap with the worst on top, so that a vector
of values that are all below it is skipped at once. It scans one segment of a row and can be resumed. `sort_runs` then
sorts the entries in runs of `RUN`, and each `merge_runs` doubles the length of the runs. So no work item grows with the
length of a row. Lists of indices end in -1s.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy import int64

from ..simd.ops import (
    Buffer,
    Pointer,
    Vector,
    bits_of,
    cast,
    load_first,
    load_strided,
    lowest_bit,
    splat,
    store,
    store_first,
    view,
)
from ..simd.sort_keys import key_conversions

RUN = 1024  # entries that one work item sorts or merges
_MAX_KEY = 2**63 - 1
_to_key = key_conversions("float32")[0]


class TopKParams(NamedTuple):
    k: int
    flip: int  # -1 for the smallest values, and otherwise 0
    floor: int  # only keys from here to `ceiling` take part
    ceiling: int
    after: int  # a key that equals `ceiling` takes part only if its index is greater than this


class Entries(NamedTuple):
    keys: Buffer  # (rows, k)
    indices: Buffer


def _is_worse(key: int, index: int, other_key: int, other_index: int) -> bool:
    return (key < other_key) | ((key == other_key) & (index > other_index))


def _sift_down(heap: Pointer, indices: Pointer, count: int, slot: int, key: int, index: int) -> None:
    while 2 * slot + 1 < count:
        child = 2 * slot + 1
        if child + 1 < count:
            child += _is_worse(heap[child + 1], indices[child + 1], heap[child], indices[child])
        if not _is_worse(heap[child], indices[child], key, index):
            break
        heap[slot], indices[slot], slot = heap[child], indices[child], child
    heap[slot], indices[slot] = key, index


def _sift_up(heap: Pointer, indices: Pointer, slot: int, key: int, index: int) -> None:
    while slot > 0:
        parent = (slot - 1) >> 1
        if not _is_worse(key, index, heap[parent], indices[parent]):
            break
        heap[slot], indices[slot], slot = heap[parent], indices[parent], parent
    heap[slot], indices[slot] = key, index


def _entry_threshold(heap: Pointer, count: int, params: TopKParams) -> int:
    """Returns the least key that is worth offering to the heap."""
    return min(heap[0], _MAX_KEY - 1) + 1 if count == params.k else params.floor


def sort_heap(heap: Pointer, indices: Pointer, count: int) -> None:
    """Puts the entries of a heap in order, with the best first."""
    for last in range(count - 1, 0, -1):
        key, index = heap[0], indices[0]
        _sift_down(heap, indices, last, 0, heap[last], indices[last])
        heap[last], indices[last] = key, index


def _float_keys(v: Vector) -> Vector:
    return cast(_to_key(v + 0.0), int64)


def _integer_keys(v: Vector) -> Vector:
    return v


@functools.cache
def make_scan_segment(dtype: str, LANES: int) -> Callable[..., int]:
    """Returns a function that offers a segment of a row to a heap of `count` entries, and returns the new count.

    Its `scratch` holds one vector of int64.
    """
    ELEMENT = np.dtype(dtype).type
    keys_of = _float_keys if dtype == "float32" else _integer_keys

    def load_values(row: Pointer, stride: int, first: int, remaining: int, scratch: Pointer) -> Vector:
        if stride == 1:
            return load_first(row, first, remaining, LANES)
        if remaining >= LANES:
            return load_strided(row + first * stride, stride, LANES, 1)
        tail = view(scratch, ELEMENT)
        for lane in range(remaining):
            tail[lane] = row[(first + lane) * stride]
        return load_first(tail, 0, remaining, LANES)

    def scan_segment(
        row: Pointer,
        stride: int,
        start: int,
        stop: int,
        params: TopKParams,
        heap: Pointer,
        indices: Pointer,
        count: int,
        scratch: Pointer,
    ) -> int:
        floor = _entry_threshold(heap, count, params)
        for first in range(start, stop, LANES):
            v = keys_of(load_values(row, stride, first, stop - first, scratch)) ^ params.flip
            found = bits_of((v >= floor) & (v <= params.ceiling)) & (1 << min(stop - first, LANES)) - 1
            if not found:
                continue
            store(scratch, 0, v)
            while found:
                lane, found = lowest_bit(found), found & (found - 1)
                key, index = scratch[lane], first + lane
                if key == params.ceiling and index <= params.after:
                    continue
                if count < params.k:
                    _sift_up(heap, indices, count, key, index)
                    count += 1
                elif key > heap[0]:
                    _sift_down(heap, indices, count, 0, key, index)
            floor = _entry_threshold(heap, count, params)
        return count

    return scan_segment


@functools.cache
def select_kernel(dtype: str, LANES: int) -> Callable[..., None]:
    """Returns the kernel that fills the heaps. A work item scans one row from `start` to `stop`."""
    scan_segment = make_scan_segment(dtype, LANES)

    def select(
        begin: int,
        end: int,
        src: Pointer,
        length: int,
        start: int,
        stop: int,
        params: TopKParams,
        entries: Entries,
        counts: Pointer,
        scratch: Pointer,
    ) -> None:
        for row in range(begin, end):
            heap, indices = entries.keys + row * params.k, entries.indices + row * params.k
            count = counts[row] if start else 0
            counts[row] = scan_segment(src + row * length, 1, start, stop, params, heap, indices, count, scratch)

    return select


@functools.cache
def _make_pad_indices(LANES: int) -> Callable[[Pointer, int, int], None]:
    def pad_indices(indices: Pointer, start: int, stop: int) -> None:
        for slot in range(start, stop, LANES):
            store_first(indices, slot, stop - slot, splat(-1, int64, LANES))

    return pad_indices


@functools.cache
def sort_runs_kernel(LANES: int) -> Callable[..., None]:
    """Returns the kernel that heapsorts the entries. A work item is one run of one row."""
    pad_indices = _make_pad_indices(LANES)

    def sort_runs(begin: int, end: int, entries: Entries, counts: Pointer, k: int) -> None:
        runs = (k + RUN - 1) // RUN
        for item in range(begin, end):
            row, start = item // runs, item % runs * RUN
            heap, indices = entries.keys + (row * k + start), entries.indices + (row * k + start)
            count = min(max(counts[row] - start, 0), RUN)
            if start:  # The first entries of a heap are a heap already.
                for slot in range((count >> 1) - 1, -1, -1):
                    _sift_down(heap, indices, count, slot, heap[slot], indices[slot])
            sort_heap(heap, indices, count)
            pad_indices(indices, count, min(k - start, RUN))

    return sort_runs


@functools.cache
def merge_runs_kernel(LANES: int) -> Callable[..., None]:
    """Returns the kernel that merges pairs of sorted runs of `width`. A work item bisects to its `RUN` entries."""
    pad_indices = _make_pad_indices(LANES)

    def merge_runs(begin: int, end: int, src: Entries, out: Entries, counts: Pointer, k: int, width: int) -> None:
        runs = (k + RUN - 1) // RUN
        for item in range(begin, end):
            row, start = item // runs, item % runs * RUN
            key, index, count = src.keys + row * k, src.indices + row * k, counts[row]
            pad_indices(out.indices + row * k, max(start, count), min(start + RUN, k))
            if start >= count:
                continue
            first = start - start % (2 * width)
            middle, last = min(first + width, count), min(first + 2 * width, count)
            a, high = max(first, start - (last - middle)), min(start, middle)
            while a < high:
                probe = (a + high) >> 1
                other = middle + (start - probe) - 1
                if _is_worse(key[probe], index[probe], key[other], index[other]):
                    high = probe
                else:
                    a = probe + 1
            b = middle + (start - a)
            for slot in range(row * k + start, row * k + min(start + RUN, count)):
                takes_b = a == middle or (b < last and _is_worse(key[a], index[a], key[b], index[b]))
                source = b if takes_b else a
                out.keys[slot], out.indices[slot] = key[source], index[source]
                a, b = a + 1 - takes_b, b + takes_b

    return merge_runs
