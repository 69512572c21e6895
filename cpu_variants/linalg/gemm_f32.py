"""`gemm`. A work item is one block of one product's output.

              panels of B, `vectors` registers wide
            +----+----+----+      A block of B, `depth` by `columns`, is packed into panels and stays in L2.
    depth   |    |    |    |      A strip of A, `rows` by `depth`, stays in L1. It is read in place if its rows
            +----+----+----+      are dense, and packed like a panel if they are not.
     A      +----+----+----+
  [ rows ]  |tile|    |    |      A tile stays in registers over the block's depth.

Each tile goes on from the sums that the block before left in the output. So every element is one chain of multiply-adds
in the order of k, whatever the tiling, the window or the number of threads.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

from numpy import float32

from ..simd.memory import make_copy
from ..simd.ops import (
    Buffer,
    Pattern,
    Pointer,
    concat,
    load,
    load_first,
    load_strided,
    muladd,
    prefetch,
    registers,
    shuffle,
    splat,
    store,
)
from ..variants import GemmTiling


class GemmOperand(NamedTuple):
    """A, or B transposed: element (i, k) is at `data[starts[batch] + i * stride + k * k_stride]`.

    One of the strides is 1. If `packed`, the data is in panels, `starts` still applies, and the strides do not.
    """

    data: Buffer
    starts: Buffer
    stride: int
    k_stride: int
    packed: int


class Matrix(NamedTuple):
    data: Buffer
    starts: Buffer
    stride: int
    column_stride: int  # 1, or 0 if broadcast


class GemmParams(NamedTuple):
    m: int
    n: int
    k: int
    block_rows: int
    block_columns: int
    alpha: float
    beta: float  # with 0, C is not read
    part: int = 0  # of K. Each call goes on from the sums that the one before left in the output
    parts: int = 1


class Scratch(NamedTuple):
    strip: Buffer
    panels: Buffer
    tile: Buffer


@functools.cache
def packer(lanes: int, WIDTH: int) -> Callable[[Pointer, int, int, int, int, Pointer], None]:
    """`pack(src, stride, k_stride, count, depth, dst)` writes `dst[panel][k][i]`, padding the last panel with zeros."""
    GROUP = lanes if WIDTH % lanes == 0 else WIDTH
    K0, K1, K2, K3 = (Pattern(range(k, 4 * GROUP, 4)) for k in range(4))

    def pack(src: Pointer, stride: int, k_stride: int, count: int, depth: int, dst: Pointer) -> None:
        whole, done = count // GROUP * GROUP, depth
        if stride == 1:
            for k in range(depth):
                row, to = src + k * k_stride, dst + k * WIDTH
                for i in range(0, count - WIDTH + 1, WIDTH):
                    for line in range(0, WIDTH, 16):
                        prefetch(row, i + line + 8 * k_stride)
                    store(to, i * depth, load(row, i, WIDTH))
                for i in range(count // WIDTH * WIDTH, whole, GROUP):
                    store(to, i // WIDTH * WIDTH * depth + i % WIDTH, load(row, i, GROUP))
        else:
            done = depth & -4
            for i in range(0, whole, GROUP):
                to = dst + (i // WIDTH * WIDTH * depth + i % WIDTH)
                for k in range(0, done, 4):
                    for line in range(0, GROUP, 4):
                        prefetch(src, (i + GROUP + min(line + (k >> 2 & 3), GROUP - 1)) * stride + k)
                    block = load_strided(src + (i * stride + k), stride, GROUP, 4)
                    store(to, k * WIDTH, shuffle(block, K0))
                    store(to, (k + 1) * WIDTH, shuffle(block, K1))
                    store(to, (k + 2) * WIDTH, shuffle(block, K2))
                    store(to, (k + 3) * WIDTH, shuffle(block, K3))
        for i in range(0 if done < depth else whole, (count + GROUP - 1) // GROUP * GROUP):
            to = dst + (i // WIDTH * WIDTH * depth + i % WIDTH)
            for k in range(done if i < whole else 0, depth):
                to[k * WIDTH] = src[i * stride + k * k_stride] if i < count else 0.0

    return pack


@functools.cache
def _tile_multiplier(ROWS: int, WIDTH: int, PANEL: int) -> Callable[..., None]:
    """Rows past `last` repeat that row: they compute the same sums, and store them in the same place."""

    def multiply(
        a: Pointer, stride: int, step: int, last: int, b: Pointer, depth: int, c: Pointer, c_stride: int, fresh: bool
    ) -> None:
        sums = registers(splat(0, float32, WIDTH), ROWS)
        if not fresh:
            for r in range(ROWS):
                sums[r] = load(c, min(r, last) * c_stride, WIDTH)
        for k in range(depth):
            for line in range(0, WIDTH, 16):
                prefetch(b, (k + 12) * PANEL + line)
            row = load(b, k * PANEL, WIDTH)
            for r in range(ROWS):
                sums[r] = muladd(row, (a + min(r, last) * stride)[k * step], sums[r])
        for r in range(ROWS):
            store(c, min(r, last) * c_stride, sums[r])

    return multiply


@functools.cache
def _make_scale_row(LANES: int) -> Callable[..., None]:
    def scale(out: Pointer, c: Pointer, c_step: int, begin: int, end: int, alpha: float, beta: float) -> None:
        for j in range(begin, end, LANES):
            result = load(out, j, LANES) * alpha
            if beta != 0:
                result = result + (load(c, j, LANES) if c_step else splat(c[0], float32, LANES)) * beta
            store(out, j, result)

    return scale


@functools.cache
def gemm_kernel(LANES: int, tiling: GemmTiling) -> Callable[..., None]:
    ROWS, WIDTH, DEPTH = tiling.rows, tiling.vectors * LANES, tiling.depth
    NARROW = max(tiling.vectors // 2, 1) * LANES
    pack_a, pack_b, copy = packer(LANES, ROWS), packer(LANES, WIDTH), make_copy(LANES)
    multiply, multiply_narrow, multiply_one = (_tile_multiplier(ROWS, width, WIDTH) for width in (WIDTH, NARROW, LANES))
    scale, scale_tail = _make_scale_row(LANES), _make_scale_row(1)

    def multiply_strip(
        a: Pointer,
        stride: int,
        step: int,
        rows: int,
        b: Pointer,
        b_depth: int,
        depth: int,
        c: Pointer,
        c_stride: int,
        columns: int,
        fresh: bool,
        upcoming: Pointer,
        tile: Pointer,
    ) -> None:
        j = 0
        while j < columns:
            panel, left = b + (j // WIDTH * WIDTH * b_depth + j % WIDTH), columns - j
            following = c + (j + WIDTH) if left > WIDTH else c + ROWS * c_stride
            for r in range(ROWS):
                for line in range(0, WIDTH + 15, 16):
                    prefetch(following, r * c_stride + line)
                for line in range(0, WIDTH, 16):
                    prefetch(upcoming, r * stride + (j + line) % DEPTH)
            width = WIDTH if left > WIDTH - LANES else NARROW if left > NARROW - LANES else LANES
            to, to_stride = c + j, c_stride
            if left < width:  # the last columns go through a whole tile in scratch
                to, to_stride = tile, WIDTH
                for r in range(0 if fresh else rows):
                    store(tile, r * WIDTH, splat(0, float32, WIDTH))
                    copy(tile + r * WIDTH, c + (r * c_stride + j), 4 * left)
            if width == WIDTH:
                multiply(a, stride, step, rows - 1, panel, depth, to, to_stride, fresh)
            elif NARROW > LANES and width == NARROW:
                multiply_narrow(a, stride, step, rows - 1, panel, depth, to, to_stride, fresh)
            else:
                multiply_one(a, stride, step, rows - 1, panel, depth, to, to_stride, fresh)
            for r in range(rows if left < width else 0):
                copy(c + (r * c_stride + j), tile + r * WIDTH, 4 * left)
            j += width

    def gemm(
        begin: int, end: int, a: GemmOperand, b: GemmOperand, c: Matrix, out: Matrix, p: GemmParams, scratch: Scratch
    ) -> None:
        down, across = (p.m + p.block_rows - 1) // p.block_rows, (p.n + p.block_columns - 1) // p.block_columns
        blocks = max((p.k + DEPTH - 1) // DEPTH, 1)
        even_depth = (p.k + blocks - 1) // blocks
        for item in range(begin, end):
            batch, top, j = (
                item // (down * across),
                item // across % down * p.block_rows,
                item % across * p.block_columns,
            )
            a_data, b_data, columns = a.data + a.starts[batch], b.data + b.starts[batch], min(p.n - j, p.block_columns)
            for block in range(blocks * p.part // p.parts, blocks * (p.part + 1) // p.parts):
                k = block * even_depth
                depth = min(p.k - k, even_depth)
                panels, b_depth = b_data + (j * p.k + k * WIDTH), p.k
                if not b.packed:
                    panels, b_depth = scratch.panels, depth
                    pack_b(b_data + (j * b.stride + k * b.k_stride), b.stride, b.k_stride, columns, depth, panels)
                for i in range(top, min(top + p.block_rows, p.m), ROWS):
                    rows, result = min(p.m - i, ROWS), out.data + (out.starts[batch] + i * out.stride + j)
                    strip, stride, step = a_data + (i * a.stride + k * a.k_stride), a.stride, 1
                    upcoming = strip + ROWS * stride
                    if a.packed:
                        strip, stride, step = a_data + (i * p.k + k * ROWS), 1, ROWS
                    elif a.k_stride != 1:
                        pack_a(strip, 1, a.k_stride, rows, depth, scratch.strip)
                        strip, stride, step = scratch.strip, 1, ROWS
                    multiply_strip(
                        strip,
                        stride,
                        step,
                        rows,
                        panels,
                        b_depth,
                        depth,
                        result,
                        out.stride,
                        columns,
                        block == 0,
                        upcoming,
                        scratch.tile,
                    )
                    if block == blocks - 1 and (p.alpha != 1 or p.beta != 0):
                        for r in range(rows):
                            addend = c.data + (c.starts[batch] + (i + r) * c.stride + j * c.column_stride)
                            row, whole = result + r * out.stride, columns // LANES * LANES
                            scale(row, addend, c.column_stride, 0, whole, p.alpha, p.beta)
                            scale_tail(row, addend, c.column_stride, whole, columns, p.alpha, p.beta)

    return gemm


@functools.cache
def thin_gemm_kernel(LANES: int) -> Callable[..., None]:
    """For a few rows of A, and B with dense rows, which are read once where they lie. The sums wait in `scratch`."""
    STEP, WIDTH, copy = 8, 2 * LANES, make_copy(LANES)
    scale, scale_tail = _make_scale_row(LANES), _make_scale_row(1)

    def add_rows(a: Pointer, a_step: int, b: Pointer, b_step: int, columns: int, sums: Pointer) -> None:
        factors = registers(splat(0, float32, LANES), STEP)
        for k in range(STEP):
            factors[k] = splat(a[k * a_step], float32, LANES)
        for j in range(0, columns, WIDTH):
            total = load(sums, j, WIDTH)
            for k in range(STEP):
                total = muladd(load(b, k * b_step + j, WIDTH), concat(factors[k], factors[k]), total)
            store(sums, j, total)

    def add_row(factor: float, b: Pointer, first: int, columns: int, sums: Pointer) -> None:
        for j in range(first, columns, LANES):
            store(sums, j, muladd(load_first(b, j, columns - j, LANES), factor, load(sums, j, LANES)))

    def thin(
        begin: int, end: int, a: GemmOperand, b: GemmOperand, c: Matrix, out: Matrix, p: GemmParams, scratch: Pointer
    ) -> None:
        across, pitch = (p.n + p.block_columns - 1) // p.block_columns, p.block_columns
        steps = (p.k + STEP - 1) // STEP
        for item in range(begin, end):
            batch, j = item // across, item % across * pitch
            left, right, columns = a.data + a.starts[batch], b.data + (b.starts[batch] + j), min(p.n - j, pitch)
            for x in range(0, p.m * pitch, LANES):
                store(scratch, x, splat(0, float32, LANES))
            for i in range(p.m if p.part else 0):
                copy(scratch + i * pitch, out.data + (out.starts[batch] + i * out.stride + j), 4 * columns)
            for first in range(steps * p.part // p.parts * STEP, steps * (p.part + 1) // p.parts * STEP, STEP):
                whole = columns // WIDTH * WIDTH * (first + STEP <= p.k)
                for i in range(p.m):
                    row, sums = left + i * a.stride, scratch + i * pitch
                    if whole:
                        lines = right + first * b.k_stride
                        add_rows(row + first * a.k_stride, a.k_stride, lines, b.k_stride, whole, sums)
                    for k in range(first, min(first + STEP, p.k) if whole < columns else 0):
                        add_row(row[k * a.k_stride], right + k * b.k_stride, whole, columns, sums)
            for i in range(p.m):
                addend, sums = c.data + (c.starts[batch] + i * c.stride + j * c.column_stride), scratch + i * pitch
                if p.part == p.parts - 1:
                    scale(sums, addend, c.column_stride, 0, columns // LANES * LANES, p.alpha, p.beta)
                    scale_tail(sums, addend, c.column_stride, columns // LANES * LANES, columns, p.alpha, p.beta)
                copy(out.data + (out.starts[batch] + i * out.stride + j), sums, 4 * columns)

    return thin


@functools.cache
def pack_kernel(lanes: int, WIDTH: int) -> Callable[..., None]:
    """Packs constant matrices whole. A work item is one panel."""
    pack = packer(lanes, WIDTH)

    def pack_whole(begin: int, end: int, src: GemmOperand, count: int, depth: int, dst: Pointer) -> None:
        panels = (count + WIDTH - 1) // WIDTH
        for item in range(begin, end):
            i = item % panels * WIDTH
            first = src.data + (src.starts[item // panels] + i * src.stride)
            pack(first, src.stride, src.k_stride, min(count - i, WIDTH), depth, dst + item * WIDTH * depth)

    return pack_whole
