"""Histograms of oriented gradients, in three kernels: cells, blocks of cells, and scores of windows of blocks.

Between kernels the layout is `[row, feature, column]`, so vectors run along the columns and every sum has a fixed
order. Magnitudes are integers in units of 1/4096, so the order in which a cell adds them does not matter.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy import float32, int32

from ..common.image import Image, row_of
from ..common.line_buffer import LineBuffer, WorkItem, line, line_buffer_kernel
from ..filters.tap_arithmetic import make_cast
from ..simd.ops import (
    Buffer,
    Pointer,
    Vector,
    cast,
    load,
    load_first,
    minimum,
    nearest,
    splat,
    store,
    store_first,
    where,
)

MAGNITUDE_SCALE = 4096
NORM_EPSILON = float(float32(1e-10))  # This is added to a block's squared norm.


class CellParams(NamedTuple):
    dst: Image  # Each of its rows holds `channels` runs of `width`, one for each bin.
    cell_size: int
    boundaries: Buffer  # The cosine and sine of the angle at which each bin starts.
    bin_indices: Buffer  # Scratch for one row of pixels, as is the next.
    magnitudes: Buffer


@functools.cache
def cells_kernel(lanes: int) -> Callable[..., None]:
    """Sums gradient magnitudes by orientation. A work item is one row of cells in one strip."""
    VECTOR = 2 * lanes

    def compute_row(lines: LineBuffer, item: WorkItem, params: CellParams) -> None:
        bins = params.dst.channels
        pitch = params.dst.width
        cell_size = params.cell_size
        dst = row_of(params.dst, item.n, item.y) + item.x
        for k in range(bins):
            for x in range(0, item.pixels, VECTOR):
                store_first(dst, k * pitch + x, item.pixels - x, splat(0, int32, VECTOR))
        for r in range(cell_size):
            above = line(lines, r)
            here = line(lines, r + 1)
            below = line(lines, r + 2)
            for x in range(0, item.pixels * cell_size, VECTOR):
                dx = cast(load(here, x + 2, VECTOR) - load(here, x, VECTOR), float32)
                dy = cast(load(below, x + 1, VECTOR) - load(above, x + 1, VECTOR), float32)
                store(params.magnitudes, x, nearest(np.sqrt(dx * dx + dy * dy) * MAGNITUDE_SCALE))
                # Fold the gradient into the upper half-plane, and count the boundaries that it has passed.
                dx = where(dy > 0.0, dx, where(dy < 0.0, 0.0 - dx, 1.0))
                dy = abs(dy)
                bin_index = splat(0, int32, VECTOR)
                for k in range(2, 2 * bins, 2):
                    bin_index = bin_index + cast(dy * params.boundaries[k] >= dx * params.boundaries[k + 1], int32)
                store(params.bin_indices, x, bin_index)
            # Neighbouring pixels often share a bin, so the cells take turns to avoid waiting on one counter.
            for k in range(cell_size):
                for x in range(item.pixels):
                    dst[params.bin_indices[x * cell_size + k] * pitch + x] += params.magnitudes[x * cell_size + k]

    return line_buffer_kernel(2 * VECTOR, make_cast("int16"), compute_row)


@functools.cache
def blocks_kernel(lanes: int) -> Callable[..., None]:
    """Gathers and normalises one row of blocks for each work item. `values` is scratch for a vector of each feature."""
    VECTOR = 2 * lanes

    def inverse_norm(values: Pointer, count: int) -> Vector:
        total = splat(NORM_EPSILON, float32, VECTOR)
        for f in range(count):
            total = total + load(values, f * VECTOR, VECTOR) * load(values, f * VECTOR, VECTOR)
        return 1.0 / np.sqrt(total)

    def normalize(
        begin: int, end: int, cells: Image, dst: Image, block: int, scale: float, clip: float, values: Pointer
    ) -> None:
        bins, features, columns = cells.channels, dst.channels, dst.width
        for item in range(begin, end):
            n, y = item // dst.height, item % dst.height
            for x in range(0, columns, VECTOR):
                for cell in range(block * block):
                    source = row_of(cells, n, y + cell // block) + (x + cell % block)
                    for k in range(bins):
                        sums = load_first(source, k * cells.width, columns - x, VECTOR)
                        store(values, (cell * bins + k) * VECTOR, cast(sums, float32) * scale)
                factor = inverse_norm(values, features)
                for f in range(features):
                    store(values, f * VECTOR, minimum(load(values, f * VECTOR, VECTOR) * factor, clip))
                factor = inverse_norm(values, features)
                for f in range(features):
                    dst_row = row_of(dst, n, y) + f * dst.width
                    store_first(dst_row, x, dst.width - x, load(values, f * VECTOR, VECTOR) * factor)

    return normalize


def window_vector(lanes: int) -> int:
    return 8 * lanes


@functools.cache
def windows_kernel(lanes: int) -> Callable[..., None]:
    """Scores one row of windows for each work item. Loads may run a vector past the last block."""
    VECTOR = window_vector(lanes)

    def score(
        begin: int,
        end: int,
        blocks: Image,
        dst: Image,
        weights: Pointer,
        window_height: int,
        window_width: int,
        bias: float,
    ) -> None:
        features = blocks.channels
        for item in range(begin, end):
            n, y = item // dst.height, item % dst.height
            for x in range(0, dst.width, VECTOR):
                total = splat(bias, float32, VECTOR)
                for block in range(window_height * window_width):
                    source = row_of(blocks, n, y + block // window_width) + (x + block % window_width)
                    for f in range(features):
                        total = total + load(source, f * blocks.width, VECTOR) * weights[block * features + f]
                store_first(row_of(dst, n, y), x, dst.width - x, total)

    return score
