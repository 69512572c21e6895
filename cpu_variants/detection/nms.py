"""Greedy non-maximum suppression. A work item is one row, which is one class of one image.

Memory follows the boxes that are kept. A row takes its candidates in batches, each the top-k of those after the last
batch, and reads scores and boxes where they lie. Its kept boxes are a linked list of blocks, from a pool that it shares
with the other rows of its result. A block has one vector for each of the four coordinates.

A row's progress is in its words of `state`, which start as zeros. A call does about `budget` units of work on it, and
the next call resumes there. A unit is the comparison of two boxes.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

from numpy import float32

from ..runtime.atomics import atomic_add
from ..simd.ops import (
    Buffer,
    Pattern,
    Pointer,
    bits_of,
    load,
    load_first,
    maximum,
    minimum,
    shuffle,
    splat,
    store,
    store_first,
    take,
)
from ..tensors.top_k import TopKParams, make_scan_segment, sort_heap

(
    DONE,
    SEEN,  # candidates in earlier batches
    LAST_KEY,  # of the last of those
    LAST_INDEX,
    SCANNED,  # scores that have been offered to this batch
    FOUND,  # candidates in this batch
    TESTED,  # of those
    KEPT,
    NEWEST_BLOCK,
    OFFSET,  # of the row's first box in its result
) = range(10)
STATE_WORDS = 16  # so that rows do not share a cache line
FIRST_BATCH = 256  # batches double from this, since a limit is often reached early
SEGMENT = 4096  # scores that are scanned at a time
CANDIDATE_COST = 32  # units, besides its comparisons


class Inputs(NamedTuple):
    """The scores and the boxes, with strides that count elements."""

    scores: Buffer  # (images, classes, length)
    score_image_stride: int
    score_class_stride: int
    score_stride: int
    boxes: Buffer  # (images, classes, length, 4): the lesser corner, and then the greater
    box_image_stride: int
    box_class_stride: int
    box_stride: int
    coordinate_stride: int
    classes: int
    length: int


class Thresholds(NamedTuple):
    floor: int  # only keys from here to `ceiling` are candidates
    ceiling: int
    max_candidates: int  # of a row
    max_kept: int
    background: int
    iou_threshold: float
    extent: float  # 1 if coordinates count whole pixels, and otherwise 0


class Batches(NamedTuple):
    keys: Buffer  # (rows, capacity)
    indices: Buffer
    capacity: int
    heap_cost: int  # units for one score to pass through the heap


class Pools(NamedTuple):
    """The blocks that hold kept boxes. There is one pool for each result."""

    coordinates: Buffer  # (pools * blocks, 4, block size)
    indices: Buffer  # (pools * blocks, block size)
    previous: Buffer  # (pools * blocks,): the row's block before each
    used: Buffer  # (pools,), which start as zeros
    blocks: int
    rows: int  # that share a pool


class Outputs(NamedTuple):
    indices: Buffer  # (pools, capacity): positions among the scores of the pool's rows
    scores: Buffer
    boxes: Buffer
    capacity: int
    has_details: int  # whether to write `scores` and `boxes`


def _scores_of(src: Inputs, row: int) -> Pointer:
    return src.scores + (row // src.classes * src.score_image_stride + row % src.classes * src.score_class_stride)


def _boxes_of(src: Inputs, row: int) -> Pointer:
    return src.boxes + (row // src.classes * src.box_image_stride + row % src.classes * src.box_class_stride)


@functools.cache
def suppress_kernel(LANES: int) -> Callable[..., None]:
    """Returns the kernel that advances each row. A block holds `LANES` boxes, and `scratch` one vector of int64."""
    scan_segment = make_scan_segment("float32", LANES)

    def overlaps_kept(box: Pointer, stride: int, thresholds: Thresholds, pools: Pools, state: Pointer) -> bool:
        left, top, right, bottom = box[0], box[stride], box[2 * stride], box[3 * stride]
        area = (right - left + thresholds.extent) * (bottom - top + thresholds.extent)
        block = state[NEWEST_BLOCK]
        for _ in range(0, state[KEPT], LANES):
            kept = pools.coordinates + 4 * LANES * block
            x0, y0 = load(kept, 0, LANES), load(kept, LANES, LANES)
            x1, y1 = load(kept, 2 * LANES, LANES), load(kept, 3 * LANES, LANES)
            width = maximum(minimum(x1, right) - maximum(x0, left) + thresholds.extent, 0.0)
            height = maximum(minimum(y1, bottom) - maximum(y0, top) + thresholds.extent, 0.0)
            areas = (x1 - x0 + thresholds.extent) * (y1 - y0 + thresholds.extent) + area
            if bits_of(width * height / (areas - width * height) > thresholds.iou_threshold):
                return True
            block = pools.previous[block]
        return False

    def keep(box: Pointer, stride: int, index: int, pools: Pools, pool: int, state: Pointer) -> bool:
        """Adds a box to a row's list. Returns False if the pool is full."""
        lane, block = state[KEPT] % LANES, state[NEWEST_BLOCK]
        if lane == 0:
            taken = atomic_add(pools.used, pool, 1)
            if taken >= pools.blocks:
                return False
            block = pool * pools.blocks + taken
            pools.previous[block], state[NEWEST_BLOCK] = state[NEWEST_BLOCK], block
            for k in range(4):  # Spare lanes repeat this box, so they never add an overlap.
                store(pools.coordinates, (4 * block + k) * LANES, splat(box[k * stride], float32, LANES))
        for k in range(4):
            pools.coordinates[(4 * block + k) * LANES + lane] = box[k * stride]
        pools.indices[block * LANES + lane] = index
        state[KEPT] += 1
        return True

    def suppress(
        begin: int,
        end: int,
        src: Inputs,
        thresholds: Thresholds,
        batches: Batches,
        pools: Pools,
        states: Pointer,
        budget: int,
        scratch: Pointer,
    ) -> None:
        for row in range(begin, end):
            if row % src.classes == thresholds.background:
                continue
            state, spent = states + row * STATE_WORDS, 0
            scores, boxes, pool = _scores_of(src, row), _boxes_of(src, row), row // pools.rows
            heap, indices = batches.keys + row * batches.capacity, batches.indices + row * batches.capacity
            while spent < budget and not state[DONE]:
                seen, start, found = state[SEEN], state[SCANNED], state[FOUND]
                wanted = min(min(max(seen, FIRST_BATCH), batches.capacity), thresholds.max_candidates - seen)
                if start < src.length:  # Scan for this batch.
                    stop = min(start + SEGMENT, src.length)
                    ceiling = state[LAST_KEY] if seen else thresholds.ceiling
                    after = state[LAST_INDEX] if seen else -1
                    params = TopKParams(wanted, 0, thresholds.floor, ceiling, after)
                    found = scan_segment(scores, src.score_stride, start, stop, params, heap, indices, found, scratch)
                    state[SCANNED], state[FOUND] = stop, found
                    spent += (stop - start) * batches.heap_cost
                    if stop == src.length:
                        sort_heap(heap, indices, found)
                        spent += found * batches.heap_cost
                elif state[TESTED] < found:  # Test its next candidate.
                    index = indices[state[TESTED]]
                    box = boxes + index * src.box_stride
                    state[TESTED] += 1
                    spent += state[KEPT] + CANDIDATE_COST
                    if not overlaps_kept(box, src.coordinate_stride, thresholds, pools, state):
                        fits = keep(box, src.coordinate_stride, index, pools, pool, state)
                        state[DONE] = not fits or state[KEPT] == thresholds.max_kept
                elif found < wanted or seen + found == thresholds.max_candidates:
                    state[DONE] = 1
                else:  # Start the next batch.
                    state[SEEN], state[LAST_KEY], state[LAST_INDEX] = seen + found, heap[found - 1], indices[found - 1]
                    state[SCANNED], state[FOUND], state[TESTED] = 0, 0, 0

    return suppress


def sum_kept(begin: int, end: int, states: Pointer, rows: int, totals: Pointer) -> None:
    """Finds where each row's boxes go in its result. A work item is one result, of so many `rows`."""
    for pool in range(begin, end):
        total = 0
        for row in range(pool * rows, (pool + 1) * rows):
            states[row * STATE_WORDS + OFFSET] = total
            total += states[row * STATE_WORDS + KEPT]
        totals[pool] = total


@functools.cache
def collect_kernel(LANES: int) -> Callable[..., None]:
    """Returns the kernel that copies each row's kept boxes to its result, a block at a time, as far as they fit."""
    COORDINATES = 4 * LANES
    INTERLEAVE = Pattern(lane // 4 + lane % 4 * LANES for lane in range(COORDINATES))

    def collect(begin: int, end: int, src: Inputs, pools: Pools, states: Pointer, out: Outputs) -> None:
        for row in range(begin, end):
            state, scores = states + row * STATE_WORDS, _scores_of(src, row)
            block, fitting = state[NEWEST_BLOCK], min(state[KEPT], out.capacity - state[OFFSET])
            for rank in range((state[KEPT] - 1) & -LANES, -1, -LANES):
                count, position = fitting - rank, row // pools.rows * out.capacity + state[OFFSET] + rank
                if count > 0:
                    indices = load_first(pools.indices, block * LANES, count, LANES)
                    store_first(out.indices, position, count, indices + row % pools.rows * src.length)
                    if out.has_details:
                        store_first(out.scores, position, count, take(scores, indices * src.score_stride))
                        coordinates = load(pools.coordinates, COORDINATES * block, COORDINATES)
                        store_first(out.boxes, 4 * position, 4 * count, shuffle(coordinates, INTERLEAVE))
                block = pools.previous[block]

    return collect
