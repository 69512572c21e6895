"""The best of a row, in order, and the boxes among them that do not overlap. A work item is one row.

Lists of places end in -1s. The best so far are a heap with the worst on top, so a vector of values that are all below
it is passed over at once. Of two equal values the earlier is better.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

from numpy import float32, int64

from .ordering import keys
from .vector import (
    Buffer,
    Pointer,
    Vector,
    bits_of,
    cast,
    load,
    load_first,
    lowest_bit,
    maximum,
    minimum,
    splat,
    store,
    store_first,
)

_to_key = keys("float32")[0]


class Wanted(NamedTuple):
    number: int
    flip: int  # -1 for the smallest, and otherwise 0
    floor: int  # only keys from here to `ceiling` take part
    ceiling: int


def _is_worse(heap: Pointer, places: Pointer, at: int, key: int, place: int) -> bool:
    return heap[at] < key or (heap[at] == key and places[at] > place)


def _sink(heap: Pointer, places: Pointer, count: int, at: int, key: int, place: int) -> None:
    while 2 * at + 1 < count:
        child = 2 * at + 1
        if child + 1 < count and _is_worse(heap, places, child + 1, heap[child], places[child]):
            child += 1
        if not _is_worse(heap, places, child, key, place):
            break
        heap[at], places[at], at = heap[child], places[child], child
    heap[at], places[at] = key, place


def _make_heap(heap: Pointer, places: Pointer, count: int) -> None:
    for at in range((count >> 1) - 1, -1, -1):
        _sink(heap, places, count, at, heap[at], places[at])


@functools.cache
def _ender(LANES: int) -> Callable[[Pointer, int, int], None]:
    def end_list(places: Pointer, count: int, room: int) -> None:
        for i in range(count, room, LANES):
            store_first(places, i, room - i, splat(-1, int64, LANES))

    return end_list


@functools.cache
def best_kernel(dtype: str, LANES: int) -> Callable[..., None]:
    """`scratch` holds a vector, and then `wanted.number` keys."""
    end_list = _ender(LANES)
    keys_of: Callable[[Vector], Vector] = (
        (lambda v: cast(_to_key(v + 0.0), int64)) if dtype == "float32" else lambda v: v
    )

    def best(begin: int, end: int, src: Pointer, out: Pointer, length: int, wanted: Wanted, scratch: Pointer) -> None:
        heap = scratch + LANES
        for row in range(begin, end):
            places, count, floor = out + row * wanted.number, 0, wanted.floor
            for start in range(0, length, LANES):
                v = keys_of(load_first(src, row * length + start, length - start, LANES)) ^ wanted.flip
                found = bits_of((v >= floor) & (v <= wanted.ceiling)) & (1 << min(length - start, LANES)) - 1
                store(scratch, 0, v)
                while found:
                    lane, found = lowest_bit(found), found & (found - 1)
                    if count < wanted.number:
                        heap[count], places[count], count = scratch[lane], start + lane, count + 1
                        if count == wanted.number:
                            _make_heap(heap, places, count)
                    elif scratch[lane] > heap[0]:
                        _sink(heap, places, count, 0, scratch[lane], start + lane)
                        floor = heap[0]
            if count < wanted.number:
                _make_heap(heap, places, count)
            for last in range(count - 1, 0, -1):
                worst = places[0]
                _sink(heap, places, last, 0, heap[last], places[last])
                places[last] = worst
            end_list(places, count, wanted.number)

    return best


class Suppression(NamedTuple):
    boxes: Buffer  # (sets, length, 4): the lesser corner, and then the greater
    length: int
    sharing: int  # how many rows have each set
    candidates: Buffer
    candidate_count: int
    limit: int
    threshold: float
    extent: float  # 1 if coordinates count whole pixels, and otherwise 0


@functools.cache
def suppress_kernel(LANES: int) -> Callable[..., None]:
    """`kept` is scratch for the chosen boxes: for each vector of them, their four coordinates."""
    end_list = _ender(LANES)

    def overlaps(box: Pointer, others: Pointer, s: Suppression) -> bool:
        x0, y0 = load(others, 0, LANES), load(others, LANES, LANES)
        x1, y1 = load(others, 2 * LANES, LANES), load(others, 3 * LANES, LANES)
        across = maximum(minimum(x1, box[2]) - maximum(x0, box[0]) + s.extent, 0.0)
        down = maximum(minimum(y1, box[3]) - maximum(y0, box[1]) + s.extent, 0.0)
        areas = (x1 - x0 + s.extent) * (y1 - y0 + s.extent) + (box[2] - box[0] + s.extent) * (
            box[3] - box[1] + s.extent
        )
        return bits_of(across * down / (areas - across * down) > s.threshold) != 0

    def suppress(begin: int, end: int, out: Pointer, s: Suppression, kept: Pointer) -> None:
        for row in range(begin, end):
            boxes, chosen, count = s.boxes + row // s.sharing * s.length * 4, out + row * s.limit, 0
            for i in range(row * s.candidate_count, (row + 1) * s.candidate_count):
                if s.candidates[i] < 0 or count == s.limit:
                    break
                box, j = boxes + 4 * s.candidates[i], 0
                while j < count and not overlaps(box, kept + 4 * j, s):
                    j += LANES
                if j < count:
                    continue
                for k in range(4):
                    if count % LANES == 0:  # so that spare lanes repeat a box
                        store(kept, 4 * count + k * LANES, splat(box[k], float32, LANES))
                    kept[4 * (count & -LANES) + k * LANES + count % LANES] = box[k]
                chosen[count], count = s.candidates[i], count + 1
            end_list(chosen, count, s.limit)

    return suppress
