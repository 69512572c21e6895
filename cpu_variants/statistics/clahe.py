"""Contrast-limited adaptive histogram equalisation, in two kernels.

The first makes a table for each tile. The second blends, for each pixel, the tables of the four tiles whose centres
surround it. Those centres are the corners of a cell. The four tables of each cell in a row of cells are interleaved in
scratch, so that one load serves a pixel.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

from numpy import float32, int32, uint8

from ..common.border import REFLECT101, fold_index
from ..common.image import Image, row_of
from ..simd.ops import (
    Pattern,
    Pointer,
    Vector,
    cast,
    constant,
    least_of,
    load,
    load_first,
    minimum,
    nearest,
    prefetch,
    saturate,
    splat,
    store,
    store_first,
    take,
)

COPIES = 4  # Neighbouring pixels count in separate histograms, since they are often equal.
PITCH = 256 + 16


class Tiling(NamedTuple):
    """The grid of tiles, which may reach beyond the image."""

    rows: int
    columns: int
    height: int  # This and `width` are one tile's.
    width: int
    y_scale: float  # the reciprocals of those
    x_scale: float
    limit: int  # the most pixels that a bin may keep
    level_scale: float  # from a number of pixels to a level


def _count_tile(src: Image, n: int, top: int, left: int, tiling: Tiling, counts: Pointer) -> None:
    """Fills the first of the `COPIES` histograms in `counts`. Beyond the image, the tile is reflected."""
    for at in range(0, COPIES * PITCH, 16):
        store(counts, at, splat(0, int32, 16))
    inside = max(min(src.width - left, tiling.width), 0) // COPIES * COPIES
    for y in range(top, top + tiling.height):
        row = row_of(src, n, fold_index(y, src.height, REFLECT101))
        for x in range(left, left + inside, COPIES):
            prefetch(row, x + 2 * src.stride)
            for k in range(COPIES):
                counts[k * PITCH + row[x + k]] += 1
        for x in range(left + inside, left + tiling.width):
            counts[row[fold_index(x, src.width, REFLECT101)]] += 1
    for at in range(0, 256, 16):
        for k in range(1, COPIES):
            store(counts, at, load(counts, at, 16) + load(counts, k * PITCH + at, 16))


def make_tables(begin: int, end: int, src: Image, tiling: Tiling, counts: Pointer, tables: Pointer) -> None:
    """Makes the table of each work item, which is one tile.

    What the limit cuts off is shared among all the bins, and the rest of that division among evenly spaced ones.
    """
    for item in range(begin, end):
        n, row, column = (
            item // tiling.columns // tiling.rows,
            item // tiling.columns % tiling.rows,
            item % tiling.columns,
        )
        _count_tile(src, n, row * tiling.height, column * tiling.width, tiling, counts)
        excess = 0
        for value in range(256):
            excess += max(counts[value] - tiling.limit, 0)
            counts[value] = min(counts[value], tiling.limit)
        rest = excess & 255
        for k in range(rest):
            counts[k * (256 // rest)] += 1
        total = 0
        for value in range(256):
            total += counts[value] + (excess >> 8)
            counts[value] = total
        for at in range(0, 256, 16):
            store(
                tables,
                256 * item + at,
                saturate(nearest(cast(load(counts, at, 16), float32) * tiling.level_scale), uint8),
            )


def locate_cell(positions: Vector, scale: float, tiles: int) -> tuple[Vector, Vector]:
    """Returns each position's cell along an axis, and how far through that it is. Cell k ends at tile k's centre."""
    in_tiles = cast(positions, float32) * scale - 0.5
    cell = minimum(cast(in_tiles + 1.0, int32), tiles)
    return cell, in_tiles - cast(cell - 1, float32)


@functools.cache
def blend_kernel(lanes: int) -> Callable[..., None]:
    """Returns the second kernel. A work item is one row."""
    VECTOR = 2 * lanes
    LANE = Pattern(range(VECTOR))

    def interleave_tables(tables: Pointer, cell_y: int, tiling: Tiling, cells: Pointer) -> None:
        above = tables + max(cell_y - 1, 0) * tiling.columns * 256
        below = tables + min(cell_y, tiling.rows - 1) * tiling.columns * 256
        for cell in range(tiling.columns + 1):
            left, right = max(cell - 1, 0) * 256, min(cell, tiling.columns - 1) * 256
            for at in range(0, 256, VECTOR):
                top = cast(load(above, left + at, VECTOR), int32) | cast(load(above, right + at, VECTOR), int32) << 8
                bottom = cast(load(below, left + at, VECTOR), int32) | cast(load(below, right + at, VECTOR), int32) << 8
                store(cells, cell * 256 + at, top | bottom << 16)

    def blend_pair(pair: Vector, across: Vector) -> Vector:
        return cast(pair & 255, float32) * (1.0 - across) + cast(pair >> 8 & 255, float32) * across

    def blend(begin: int, end: int, src: Image, dst: Image, tiling: Tiling, tables: Pointer, cells: Pointer) -> None:
        held = -1  # the row of cells that is in scratch
        for item in range(begin, end):
            n, y = item // src.height, item % src.height
            cell_y, down = locate_cell(splat(y, int32, VECTOR), tiling.y_scale, tiling.rows)
            if held != least_of(cell_y) or y == 0:
                held = least_of(cell_y)
                interleave_tables(tables + n * tiling.rows * tiling.columns * 256, held, tiling, cells)
            row, out = row_of(src, n, y), row_of(dst, n, y)
            for x in range(0, src.width, VECTOR):
                cell_x, across = locate_cell(constant(LANE, int32) + x, tiling.x_scale, tiling.columns)
                corners = take(cells, cell_x << 8 | cast(load_first(row, x, src.width - x, VECTOR), int32))
                level = blend_pair(corners, across) * (1.0 - down) + blend_pair(corners >> 16, across) * down
                store_first(out, x, src.width - x, saturate(nearest(level), uint8))

    return blend
