"""Filters that combine taps from the line buffer: weighted sums, means, minima and maxima.

A filter is a few stages, each a list of taps. Every stage but the last writes a line for the next to read, so a
separable filter is a vertical stage and then a horizontal one. Rows are flat arrays in which the next pixel is
`channels` elements further on, so one kernel serves every channel count.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy import int32

from ..common.image import Image
from ..common.line_buffer import (
    LineBuffer,
    WorkItem,
    elements_per_step,
    line,
    line_buffer_kernel,
    line_offset,
    output_pointer,
)
from ..simd.math import identity
from ..simd.memory import make_prefetch
from ..simd.ops import Buffer, Pattern, Pointer, Vector, cast, entry, load, shuffle, splat, store, store_first
from ..simd.scan import make_prefix_sum
from .decimate import make_decimating_row
from .tap_arithmetic import Arithmetic, Epilogue, make_tap_ops, unweighted


class Taps(NamedTuple):
    """The taps of all the stages, one stage after another."""

    rows: Buffer  # Counted from the top of the line buffer.
    columns: Buffer  # In elements.
    weights: Buffer
    ends: Buffer  # 0, followed by the index at which each stage's taps end.
    stages: int
    source_stages: int  # So many read the line buffer. Each of the others starts from the line of the stage before it.


class FilterParams(NamedTuple):
    dst: Image
    epilogue: Epilogue
    taps: Taps
    offsets: Buffer  # Scratch, with an entry for each tap.
    stage_lines: Buffer  # Scratch, with a line for each stage.


class FixedFilterParams(NamedTuple):
    dst: Image
    epilogue: Epilogue
    line: Buffer  # Scratch for the vertical pass.


@functools.cache
def _make_store_output(VECTOR: int, arithmetic: Arithmetic) -> Callable[..., None]:
    finalize = make_tap_ops(arithmetic).finalize
    prefetch_result = make_prefetch(VECTOR, np.dtype(arithmetic.result).itemsize)

    def store_output(total: Vector, x: int, item: WorkItem, params: Any) -> None:
        dst = output_pointer(params.dst, item)
        prefetch_result(dst + params.dst.stride, x)
        store_first(dst, x, item.pixels * item.channels - x, finalize(total, params.epilogue))

    return store_output


@functools.cache
def _make_run_stages(VECTOR: int, arithmetic: Arithmetic, weighted: bool) -> Callable[..., None]:
    """Returns a helper that runs the stages for one row. The source stages' taps are at `offsets` from `base`."""
    _, weigh, merge, _ = make_tap_ops(arithmetic)
    weigh = weigh if weighted else unweighted
    prefetch_source = make_prefetch(VECTOR, np.dtype(arithmetic.source).itemsize)
    store_output = _make_store_output(VECTOR, arithmetic)
    IS_FLOAT, LINE = arithmetic.kind == "float", np.dtype(arithmetic.line).type

    def combine_taps(base: Pointer, offsets: Pointer, weights: Pointer, first: int, last: int) -> Vector:
        total = weigh(load(base, offsets[first], VECTOR), weights[first])
        for t in range(first + 1, last):
            total = merge(total, weigh(load(base, offsets[t], VECTOR), weights[t]))
        return total

    def run_stages(base: Pointer, offsets: Pointer, pitch: int, item: WorkItem, params: FilterParams) -> None:
        taps = params.taps
        for stage in range(taps.stages - 1):
            stage_line = params.stage_lines + stage * pitch
            first = taps.ends[stage]
            last = taps.ends[stage + 1]
            if IS_FLOAT and item.is_first_row:  # It is padded like a line of the buffer.
                store(stage_line, item.line_length, splat(0, LINE, VECTOR))
            for x in range(0, item.line_length, VECTOR):
                if stage == 0:
                    prefetch_source(item.next_source_row, x)
                store(stage_line, x, combine_taps(base + x, offsets, taps.weights, first, last))
            if stage + 1 >= taps.source_stages:
                base, offsets = stage_line, taps.columns
        first = taps.ends[taps.stages - 1]
        last = taps.ends[taps.stages]
        for x in range(0, item.pixels * item.channels, VECTOR):
            if taps.stages == 1:
                prefetch_source(item.next_source_row, x)
            store_output(combine_taps(base + x, offsets, taps.weights, first, last), x, item, params)

    return run_stages


def compute_tap_offsets(lines: LineBuffer, rows: Pointer, columns: Pointer, count: int, offsets: Pointer) -> None:
    """Writes each tap's offset in the line buffer, which changes from row to row as the buffer rotates."""
    for t in range(count):
        offsets[t] = line_offset(lines, rows[t]) + columns[t]


@functools.cache
def filter_kernel(lanes: int, arithmetic: Arithmetic, decimated_bytes: int, registers: int) -> Callable[..., None]:
    """Applies any stages of taps, `registers` registers at a time.

    `decimated_bytes` is the size of a pixel if only the even ones are kept, and otherwise 0.
    """
    vector = elements_per_step(lanes, arithmetic.line, registers)
    run_stages = _make_run_stages(vector, arithmetic, True)

    def compute_row(lines: LineBuffer, item: WorkItem, params: FilterParams) -> None:
        taps = params.taps
        compute_tap_offsets(lines, taps.rows, taps.columns, taps.ends[taps.source_stages], params.offsets)
        run_stages(lines.data, params.offsets, lines.pitch, item, params)

    return line_buffer_kernel(
        elements_per_step(lanes, arithmetic.line),
        make_tap_ops(arithmetic).convert,
        make_decimating_row(lanes, decimated_bytes, compute_row),
    )


@functools.cache
def _make_slide_column_sums(VECTOR: int, dtype: str) -> Callable[..., None]:
    """Returns a helper that moves running column sums down by one row.

    The line buffer holds the source's own type, and one line more than the box: the one that has just left it.
    """
    LINE = np.dtype(dtype).type

    def slide_column_sums(lines: LineBuffer, item: WorkItem, sums: Pointer) -> None:
        old = line(lines, 0)
        new = line(lines, lines.height - 1)
        if item.is_first_row:
            for x in range(0, item.line_length, VECTOR):
                total = splat(0, LINE, VECTOR)
                for k in range(lines.height - 1):
                    total += cast(load(line(lines, k), x, VECTOR), LINE)
                store(sums, x, total)
        for x in range(0, item.line_length, VECTOR):
            change = cast(load(new, x, VECTOR), LINE) - cast(load(old, x, VECTOR), LINE)
            store(sums, x, load(sums, x, VECTOR) + change)

    return slide_column_sums


@functools.cache
def box_kernel(lanes: int, arithmetic: Arithmetic) -> Callable[..., None]:
    """Computes box means from running column sums, so that the stages only have to add horizontally.

    The column sums are kept from row to row, after the stages' lines.
    """
    vector = elements_per_step(lanes, arithmetic.line)
    slide_column_sums = _make_slide_column_sums(vector, arithmetic.line)
    run_stages = _make_run_stages(vector, arithmetic, False)

    def compute_row(lines: LineBuffer, item: WorkItem, params: FilterParams) -> None:
        sums = params.stage_lines + (params.taps.stages - 1) * lines.pitch
        slide_column_sums(lines, item, sums)
        run_stages(sums, params.taps.columns, lines.pitch, item, params)

    return line_buffer_kernel(elements_per_step(lanes, arithmetic.source, 2), identity, compute_row)


@functools.cache
def prefix_box_kernel(LANES: int, arithmetic: Arithmetic) -> Callable[..., None]:
    """Computes box means of one channel, each from two prefix sums of the column sums. Those may wrap in int32.

    `params.line` has room for three lines: the column sums, and then a vector of zeros and the prefix sums.
    """
    VECTOR = elements_per_step(LANES, "int32")
    slide_column_sums = _make_slide_column_sums(VECTOR, "int32")
    store_output = _make_store_output(VECTOR, arithmetic)
    prefix_sum = make_prefix_sum(LANES, 1, "int32")
    prefetch_source = make_prefetch(VECTOR, np.dtype(arithmetic.source).itemsize)
    LAST = Pattern([LANES - 1] * LANES)

    def compute_row(lines: LineBuffer, item: WorkItem, params: FixedFilterParams) -> None:
        slide_column_sums(lines, item, params.line)
        prefixes, carry = params.line + (lines.pitch + LANES), splat(0, int32, LANES)
        store(prefixes, -LANES, carry)
        for start in range(0, item.line_length, VECTOR):
            prefetch_source(item.next_source_row, start)
            for offset in range(0, VECTOR, LANES):
                sums = prefix_sum(load(params.line, start + offset, LANES))
                store(prefixes, start + offset, sums + carry)
                carry += shuffle(sums, LAST)
        last_column = item.line_length - item.pixels
        for x in range(0, item.pixels, VECTOR):
            store_output(load(prefixes, x + last_column, VECTOR) - load(prefixes, x - 1, VECTOR), x, item, params)

    return line_buffer_kernel(elements_per_step(LANES, arithmetic.source, 2), identity, compute_row)


@functools.cache
def make_fixed_passes(
    VECTOR: int, arithmetic: Arithmetic, weights: tuple[int, ...]
) -> tuple[Callable[..., Vector], ...]:
    """Returns `vertical(lines, first, x)` and `horizontal(source, x, channels)`, with the weights compiled in."""
    WEIGHTS = Pattern(weights)
    COUNT = len(weights)
    LINE = np.dtype(arithmetic.line).type
    _, weigh, merge, _ = make_tap_ops(arithmetic)
    FIRST = int(np.flatnonzero(weights)[0])

    def vertical(lines: LineBuffer, first: int, x: int) -> Vector:
        total = weigh(cast(load(line(lines, first + FIRST), x, VECTOR), LINE), entry(WEIGHTS, FIRST))
        for k in range(FIRST + 1, COUNT):
            if entry(WEIGHTS, k):  # A NaN under a weight of 0 must not spread.
                total = merge(total, weigh(cast(load(line(lines, first + k), x, VECTOR), LINE), entry(WEIGHTS, k)))
        return total

    def horizontal(source: Pointer, x: int, channels: int) -> Vector:
        # Successive pixels act as the lines of a buffer whose pitch is one pixel.
        return vertical(LineBuffer(source, channels, COUNT, 0), 0, x)

    return vertical, horizontal


@functools.cache
def fixed_kernel(
    lanes: int, arithmetic: Arithmetic, weights: tuple[int, ...], decimated_bytes: int
) -> Callable[..., None]:
    """Applies a separable filter whose integer weights are compiled in, and are the same on both axes."""
    VECTOR = elements_per_step(lanes, arithmetic.line)
    vertical, horizontal = make_fixed_passes(VECTOR, arithmetic, weights)
    prefetch_source = make_prefetch(VECTOR, np.dtype(arithmetic.source).itemsize)
    store_output = _make_store_output(VECTOR, arithmetic)

    def compute_row(lines: LineBuffer, item: WorkItem, params: FixedFilterParams) -> None:
        for x in range(0, item.line_length, VECTOR):
            prefetch_source(item.next_source_row, x)
            store(params.line, x, vertical(lines, 0, x))
        for x in range(0, item.pixels * item.channels, VECTOR):
            store_output(horizontal(params.line, x, item.channels), x, item, params)

    return line_buffer_kernel(
        VECTOR, make_tap_ops(arithmetic).convert, make_decimating_row(lanes, decimated_bytes, compute_row)
    )
