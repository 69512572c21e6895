"""Filters that combine taps: weighted sums, means, minima and maxima. They run on `sliding`.

A filter is a few stages, each a list of taps. Every stage but the last writes a line of its own for the next to read,
so a separable filter is a stage down the ring and then one across. Rows are flat: a pixel to the right is `channels`
elements on, and no kernel cares how many that is.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..common.image import Image
from ..common.line_buffer import Ring, Spot, destination, elements_per_step, line, line_offset, sliding
from ..simd.math import identity
from ..simd.memory import make_prefetch
from ..simd.ops import Buffer, Pattern, Pointer, Vector, cast, entry, load, splat, store, store_first
from .decimate import halving
from .tap_arithmetic import Arithmetic, Finish, steps, unweighted


class Taps(NamedTuple):
    rows: Buffer  # of the ring
    columns: Buffer  # in elements
    weights: Buffer
    ends: Buffer  # 0, and then where each stage's taps end
    stages: int


class Filter(NamedTuple):
    dst: Image
    finish: Finish
    taps: Taps
    offsets: Buffer  # scratch, one for each tap
    lines: Buffer  # scratch, one for each stage


class FixedFilter(NamedTuple):
    dst: Image
    finish: Finish
    line: Buffer  # scratch


@functools.cache
def _emitter(VECTOR: int, arithmetic: Arithmetic) -> Callable[..., None]:
    leave = steps(arithmetic).leave
    fetch_source = make_prefetch(VECTOR, np.dtype(arithmetic.source).itemsize)
    fetch_result = make_prefetch(VECTOR, np.dtype(arithmetic.result).itemsize)

    def emit(total: Vector, x: int, spot: Spot, work: Any) -> None:
        dst = destination(work.dst, spot)
        fetch_source(spot.ahead, x)
        fetch_result(dst + work.dst.stride, x)
        store_first(dst, x, spot.pixels * spot.channels - x, leave(total, work.finish))

    return emit


@functools.cache
def _stages(VECTOR: int, arithmetic: Arithmetic, weighted: bool) -> Callable[..., None]:
    """The first stage finds its taps at `work.offsets` from `base`."""
    _, weigh, merge, _ = steps(arithmetic)
    weigh, emit = weigh if weighted else unweighted, _emitter(VECTOR, arithmetic)

    def combined(base: Pointer, offsets: Pointer, weights: Pointer, first: int, last: int) -> Vector:
        total = weigh(load(base, offsets[first], VECTOR), weights[first])
        for t in range(first + 1, last):
            total = merge(total, weigh(load(base, offsets[t], VECTOR), weights[t]))
        return total

    def run(base: Pointer, offsets: Pointer, pitch: int, spot: Spot, work: Filter) -> None:
        taps = work.taps
        for stage in range(taps.stages - 1):
            to, first, last = work.lines + stage * pitch, taps.ends[stage], taps.ends[stage + 1]
            for x in range(0, spot.length, VECTOR):
                store(to, x, combined(base + x, offsets, taps.weights, first, last))
            base, offsets = to, taps.columns
        first, last = taps.ends[taps.stages - 1], taps.ends[taps.stages]
        for x in range(0, spot.pixels * spot.channels, VECTOR):
            emit(combined(base + x, offsets, taps.weights, first, last), x, spot, work)

    return run


def place_taps(ring: Ring, rows: Pointer, columns: Pointer, count: int, offsets: Pointer) -> None:
    for t in range(count):
        offsets[t] = line_offset(ring, rows[t]) + columns[t]


@functools.cache
def filter_kernel(lanes: int, arithmetic: Arithmetic, halved: int, registers: int) -> Callable[..., None]:
    vector = elements_per_step(lanes, arithmetic.line, registers)
    run = _stages(vector, arithmetic, True)

    def compute(ring: Ring, spot: Spot, work: Filter) -> None:
        place_taps(ring, work.taps.rows, work.taps.columns, work.taps.ends[1], work.offsets)
        run(ring.data, work.offsets, ring.pitch, spot, work)

    return sliding(elements_per_step(lanes, arithmetic.line), steps(arithmetic).enter, halving(lanes, halved, compute))


@functools.cache
def box_kernel(lanes: int, arithmetic: Arithmetic) -> Callable[..., None]:
    """The ring holds the source's own type, and one line more than the box: the one that has just left it.

    The sums down the columns are kept from row to row, after the stages' lines. The stages only add across.
    """
    VECTOR, LINE = elements_per_step(lanes, arithmetic.line), np.dtype(arithmetic.line).type
    run = _stages(VECTOR, arithmetic, False)

    def compute(ring: Ring, spot: Spot, work: Filter) -> None:
        sums = work.lines + (work.taps.stages - 1) * ring.pitch
        old, new = line(ring, 0), line(ring, ring.depth - 1)
        if spot.fresh:
            for x in range(0, spot.length, VECTOR):
                total = splat(0, LINE, VECTOR)
                for k in range(ring.depth - 1):
                    total += cast(load(line(ring, k), x, VECTOR), LINE)
                store(sums, x, total)
        for x in range(0, spot.length, VECTOR):
            change = cast(load(new, x, VECTOR), LINE) - cast(load(old, x, VECTOR), LINE)
            store(sums, x, load(sums, x, VECTOR) + change)
        run(sums, work.taps.columns, ring.pitch, spot, work)

    return sliding(elements_per_step(lanes, arithmetic.source, 2), identity, compute)


@functools.cache
def fixed_taps(VECTOR: int, arithmetic: Arithmetic, weights: tuple[int, ...]) -> tuple[Callable[..., Vector], ...]:
    """`down(ring, first, x)` and `across(line, x, channels)`, with weights that the compiler knows."""
    WEIGHTS, COUNT, LINE = Pattern(weights), len(weights), np.dtype(arithmetic.line).type
    (_, weigh, merge, _), FIRST = steps(arithmetic), int(np.flatnonzero(weights)[0])

    def down(ring: Ring, first: int, x: int) -> Vector:
        total = weigh(cast(load(line(ring, first + FIRST), x, VECTOR), LINE), entry(WEIGHTS, FIRST))
        for k in range(FIRST + 1, COUNT):
            if entry(WEIGHTS, k):  # a NaN of weight 0 must not spread
                total = merge(total, weigh(cast(load(line(ring, first + k), x, VECTOR), LINE), entry(WEIGHTS, k)))
        return total

    def across(source: Pointer, x: int, channels: int) -> Vector:
        return down(Ring(source, channels, COUNT, 0), 0, x)

    return down, across


@functools.cache
def fixed_kernel(lanes: int, arithmetic: Arithmetic, weights: tuple[int, ...], halved: int) -> Callable[..., None]:
    """The same whole weights down and across."""
    VECTOR = elements_per_step(lanes, arithmetic.line)
    (down, across), emit = fixed_taps(VECTOR, arithmetic, weights), _emitter(VECTOR, arithmetic)

    def compute(ring: Ring, spot: Spot, work: FixedFilter) -> None:
        for x in range(0, spot.length, VECTOR):
            store(work.line, x, down(ring, 0, x))
        for x in range(0, spot.pixels * spot.channels, VECTOR):
            emit(across(work.line, x, spot.channels), x, spot, work)

    return sliding(VECTOR, steps(arithmetic).enter, halving(lanes, halved, compute))
