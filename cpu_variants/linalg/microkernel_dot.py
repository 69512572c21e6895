"""The microkernels whose instructions sum several products at once: those for 8-bit integers, and for bfloat16.

Both factors are packed, and K is counted in bytes. A has dense rows. B is a panel of NR columns, which holds one group
of K's bytes for each column in turn, and then the next group. A tile starts from one row of sums, and leaves its MR
rows in scratch.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy import int32, uint8, uint16

from ..simd.low_precision import (
    TILE_ROW_BYTES,
    TILE_ROWS,
    dot_bfloat_pairs,
    dot_light_quads,
    dot_octets,
    dot_quads,
    load_tile,
    multiply_tiles,
    store_tile,
)
from ..simd.ops import (
    Buffer,
    Pattern,
    Pointer,
    Vector,
    bitcast,
    concat,
    load,
    load_strided,
    prefetch_far,
    registers,
    shuffle,
    splat,
    store,
    view,
)
from .pack import CACHE_LINE

_LINE_BYTES = 4 * CACHE_LINE


class TileOperands(NamedTuple):
    a: Buffer  # uint8
    a_stride: int
    b: Buffer  # int8
    k: int
    # For a microkernel that sorts its steps: how many groups of K are light, their offsets, and then the others'.
    order: Buffer
    upcoming: Buffer  # Between them, the tiles that share a panel bring the next one into L2.
    prefetch_stride: int
    start: Buffer
    sums: Buffer


TileFunction = Callable[[TileOperands], None]


class DotMicrokernel(NamedTuple):
    name: str
    variant: str
    needs: tuple[str, ...]
    make_tile: Callable[["DotMicrokernel", int], TileFunction]  # for a number of rows
    mr: int  # There is also a tile of half as many rows.
    nr: int
    macs_per_nanosecond: float  # which only chooses the number of threads
    a_dtype: str = "uint8"  # or "int8" or "bfloat16"
    group: int = 4  # bytes of K that go into one sum at once
    k_multiple: int = 4
    min_k: int = 0

    @property
    def sum_dtype(self) -> str:
        return "float32" if self.a_dtype == "bfloat16" else "int32"

    @property
    def sorts_steps(self) -> bool:
        return self.make_tile is _make_sorted_tile

    @property
    def uses_tiles(self) -> bool:
        return self.make_tile is _make_amx_tile


def _dot_bfloat_bytes(sums: Vector, a: Vector, b: Vector) -> Vector:
    return dot_bfloat_pairs(sums, bitcast(a, uint16), bitcast(b, uint16))


@functools.cache
def _make_step(dot: Callable[..., Vector], a_dtype: str, MR: int, NR: int) -> Callable[..., None]:
    """Returns a function that adds the four bytes of K from `k` on."""
    A, STEP_BYTES = np.int8 if a_dtype == "int8" else uint8, 4 * NR

    def step(accumulators: Pointer, t: TileOperands, k: int) -> None:
        prefetch_far(t.upcoming, k * t.prefetch_stride)
        columns = load(t.b, k * NR, STEP_BYTES)
        for m in range(MR):
            row = splat(view(t.a + m * t.a_stride + k, int32)[0], int32, NR)
            accumulators[m] = dot(accumulators[m], bitcast(row, A), columns)

    return step


def _make_plain_tile(microkernel: DotMicrokernel, MR: int) -> TileFunction:
    NR, dot = microkernel.nr, _dot_bfloat_bytes if microkernel.a_dtype == "bfloat16" else dot_quads
    step = _make_step(dot, microkernel.a_dtype, MR, NR)

    def tile(t: TileOperands) -> None:
        accumulators = registers(load(t.start, 0, NR), MR)
        for group in range(t.k >> 2):
            step(accumulators, t, 4 * group)
        for m in range(MR):
            store(t.sums, m * NR, accumulators[m])

    return tile


def _make_sorted_tile(microkernel: DotMicrokernel, MR: int) -> TileFunction:
    """Returns the tile for x86 without VNNI, whose quick instruction saturates if two large weights are neighbours.

    Packing finds the few steps that have such a pair. They come last, and widen their bytes first.
    """
    NR = microkernel.nr
    light_step, exact_step = (_make_step(dot, "uint8", MR, NR) for dot in (dot_light_quads, dot_quads))

    def tile(t: TileOperands) -> None:
        accumulators, light, offsets = registers(load(t.start, 0, NR), MR), t.order[0], t.order + 1
        for index in range(light):
            light_step(accumulators, t, offsets[index])
        for index in range(light, t.k >> 2):
            exact_step(accumulators, t, offsets[index])
        for m in range(MR):
            store(t.sums, m * NR, accumulators[m])

    return tile


def _make_octet_tile(microkernel: DotMicrokernel, MR: int) -> TileFunction:
    """Returns the tile for Arm's i8mm. Each register holds two rows of two columns."""
    NR = microkernel.nr
    ROW_PAIRS, COLUMN_PAIRS, REGISTERS = MR // 2, NR // 2, MR * NR // 4
    FIRST_ROW, SECOND_ROW, TWICE = Pattern((0, 1, 4, 5)), Pattern((2, 3, 6, 7)), Pattern((0, 1, 0, 1))

    def tile(t: TileOperands) -> None:
        accumulators = registers(splat(0, int32, 4), REGISTERS)
        for m in range(ROW_PAIRS):
            for n in range(COLUMN_PAIRS):
                accumulators[m * COLUMN_PAIRS + n] = shuffle(load(t.start, 2 * n, 2), TWICE)
        for group in range(t.k >> 3):
            k = 8 * group
            prefetch_far(t.upcoming, k * t.prefetch_stride)
            for m in range(ROW_PAIRS):
                rows = load_strided(t.a + 2 * m * t.a_stride + k, t.a_stride, 2, 8)
                for n in range(COLUMN_PAIRS):
                    index = m * COLUMN_PAIRS + n
                    accumulators[index] = dot_octets(accumulators[index], rows, load(t.b, k * NR + 16 * n, 16))
        for m in range(ROW_PAIRS):
            for n in range(0, COLUMN_PAIRS, 2):
                both = concat(accumulators[m * COLUMN_PAIRS + n], accumulators[m * COLUMN_PAIRS + n + 1])
                store(t.sums, 2 * m * NR + 2 * n, shuffle(both, FIRST_ROW))
                store(t.sums, (2 * m + 1) * NR + 2 * n, shuffle(both, SECOND_ROW))

    return tile


def _make_amx_tile(microkernel: DotMicrokernel, MR: int) -> TileFunction:
    """Returns the tile for AMX. Registers 0 to 3 hold sums, 4 and 5 rows of A, and 6 and 7 columns of B."""
    NR, SUM, IS_TALL = microkernel.nr, np.dtype(microkernel.sum_dtype).type, MR > TILE_ROWS

    def tile(t: TileOperands) -> None:
        load_tile(0, t.start, 0)
        load_tile(1, t.start + TILE_ROWS, 0)
        if IS_TALL:
            load_tile(2, t.start, 0)
            load_tile(3, t.start + TILE_ROWS, 0)
        for k in range(0, t.k, TILE_ROW_BYTES):
            load_tile(4, t.a + k, t.a_stride)
            load_tile(6, t.b + k * NR, 4 * NR)
            multiply_tiles(0, 4, 6, SUM)
            load_tile(7, t.b + k * NR + TILE_ROW_BYTES, 4 * NR)
            multiply_tiles(1, 4, 7, SUM)
            if IS_TALL:
                load_tile(5, t.a + TILE_ROWS * t.a_stride + k, t.a_stride)
                multiply_tiles(2, 5, 6, SUM)
                multiply_tiles(3, 5, 7, SUM)
            for line in range(t.prefetch_stride):
                prefetch_far(t.upcoming, k * t.prefetch_stride + line * _LINE_BYTES)
        store_tile(0, t.sums, NR)
        store_tile(1, t.sums + TILE_ROWS, NR)
        if IS_TALL:
            store_tile(2, t.sums + TILE_ROWS * NR, NR)
            store_tile(3, t.sums + TILE_ROWS * NR + TILE_ROWS, NR)

    return tile


# Best first. A product takes the first whose variant, features and least K it has.
INTEGER_MICROKERNELS = (
    DotMicrokernel("amx", "avx512", ("amx-int8",), _make_amx_tile, 32, 32, 1000, k_multiple=64, min_k=33),
    DotMicrokernel("vnni", "avx512", ("avx512vnni",), _make_plain_tile, 8, 32, 300),
    DotMicrokernel("pairs", "avx512", (), _make_sorted_tile, 8, 32, 100),
    DotMicrokernel("vnni", "avx2", ("avxvnni",), _make_plain_tile, 6, 16, 180),
    DotMicrokernel("pairs", "avx2", (), _make_sorted_tile, 4, 16, 80),
    DotMicrokernel("pairs", "sse4", (), _make_sorted_tile, 4, 8, 40),
    DotMicrokernel("pairs", "sse2", ("ssse3",), _make_sorted_tile, 4, 8, 40),
    DotMicrokernel("words", "sse2", (), _make_plain_tile, 4, 8, 25),
    DotMicrokernel("i8mm", "neon", ("i8mm",), _make_octet_tile, 8, 8, 150, group=8, k_multiple=8),
    DotMicrokernel("dotprod", "neon", ("dotprod",), _make_plain_tile, 6, 16, 70, "int8"),
    DotMicrokernel("words", "neon", (), _make_plain_tile, 4, 8, 12),
)
BFLOAT_MICROKERNELS = (
    DotMicrokernel("amx", "avx512", ("amx-bf16",), _make_amx_tile, 32, 32, 1000, "bfloat16", k_multiple=64),
    DotMicrokernel("pairs", "avx512", ("avx512bf16",), _make_plain_tile, 8, 32, 200, "bfloat16"),
)
