"""The float32 matrix product. A work item is one block, `mc` by `nc`, of one product's output.

A block of B, `kc` by `nc`, is packed into panels and stays in L2. A strip of A, `mr` by `kc`, stays in L1: it is read
in place if its rows are dense, and packed like a panel if they are not. microkernel.py has a sketch.

Each tile resumes from the sums that the block before left in the output. So every element is one chain of
multiply-adds in the order of k, whatever the tiling, the window or the number of threads.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

from numpy import float32

from ..simd.memory import make_copy
from ..simd.ops import Buffer, Pointer, concat, load, load_first, muladd, prefetch, registers, splat, store
from .microkernel import Microkernel, Panel, Rows, Tile, make_store_epilogue
from .pack import CACHE_LINE, panel_width


class GemmOperand(NamedTuple):
    """A, or B transposed: element (i, k) is at `data[offsets[batch] + i * stride + k * k_stride]`.

    One of the strides is 1. If `is_packed`, the data is in panels: `offsets` still applies, and the strides do not.
    """

    data: Buffer
    offsets: Buffer
    stride: int
    k_stride: int
    is_packed: int


class Matrix(NamedTuple):
    """C or the output: element (i, j) is at `data[offsets[batch] + i * stride + j * column_stride]`."""

    data: Buffer
    offsets: Buffer
    stride: int
    column_stride: int  # 1, or 0 if broadcast


class GemmParams(NamedTuple):
    m: int
    n: int
    k: int
    mc: int
    nc: int
    alpha: float
    beta: float  # with 0, C is not read
    k_slice: int = 0  # the part of K for this call, which resumes from the sums that the one before left in the output
    k_slices: int = 1


class Scratch(NamedTuple):
    strip: Buffer
    panels: Buffer
    tile: Buffer


@functools.cache
def _make_scale_row(LANES: int) -> Callable[..., None]:
    """Returns a function that sets part of a row to `alpha * out + beta * c`."""

    def scale_row(out: Pointer, c: Pointer, c_stride: int, begin: int, end: int, alpha: float, beta: float) -> None:
        for j in range(begin, end, LANES):
            result = load(out, j, LANES) * alpha
            if beta != 0:
                result = result + (load(c, j, LANES) if c_stride else splat(c[0], float32, LANES)) * beta
            store(out, j, result)

    return scale_row


def _make_multiply_strip(microkernel: Microkernel, KC: int) -> Callable[..., None]:
    """Returns a function that multiplies one strip of A by `nc` columns of packed B, whose panels are `b_kc` deep."""
    MR, (NR, NR_HALF, LANES) = microkernel.mr, microkernel.panel_widths
    gemm_full, gemm_half, gemm_register = (
        microkernel.make_gemm(MR, nr, make_store_epilogue(MR), False) for nr in microkernel.panel_widths
    )
    copy = make_copy(LANES)

    def multiply_strip(a: Rows, b: Pointer, b_kc: int, c: Tile, nc: int, next_a: Pointer, spare_tile: Pointer) -> None:
        j = 0
        while j < nc:
            panel, remaining = b + (j // NR * NR * b_kc + j % NR), nc - j
            next_c = c.data + (j + NR) if remaining > NR else c.data + MR * c.stride
            for m in range(MR):
                for line in range(0, NR + CACHE_LINE - 1, CACHE_LINE):
                    prefetch(next_c, m * c.stride + line)
                for line in range(0, NR, CACHE_LINE):
                    prefetch(next_a, m * a.stride + (j + line) % KC)
            nr = panel_width(remaining, NR, NR_HALF, LANES)
            sums, sums_stride = c.data + j, c.stride
            if remaining < nr:  # The last columns go through a whole tile in scratch.
                sums, sums_stride = spare_tile, NR
                for m in range(c.last_row + 1 if c.resumes else 0):
                    store(spare_tile, m * NR, splat(0, float32, NR))
                    copy(spare_tile + m * NR, c.data + (m * c.stride + j), 4 * remaining)
            columns, tile = Panel(panel, NR, panel, 0), Tile(sums, sums_stride, c.last_row, c.resumes)
            if nr == NR:
                gemm_full(a, columns, tile, None)
            elif NR_HALF > LANES and nr == NR_HALF:
                gemm_half(a, columns, tile, None)
            else:
                gemm_register(a, columns, tile, None)
            for m in range(c.last_row + 1 if remaining < nr else 0):
                copy(c.data + (m * c.stride + j), spare_tile + m * NR, 4 * remaining)
            j += nr

    return multiply_strip


@functools.cache
def gemm_kernel(microkernel: Microkernel, KC: int) -> Callable[..., None]:
    MR, NR, LANES = microkernel.mr, microkernel.nr, microkernel.lanes
    pack_a, pack_b = (microkernel.packer.make_pack_matrix(LANES, width) for width in (MR, NR))
    multiply_strip = _make_multiply_strip(microkernel, KC)
    scale_row, scale_tail = _make_scale_row(LANES), _make_scale_row(1)

    def gemm(
        begin: int, end: int, a: GemmOperand, b: GemmOperand, c: Matrix, out: Matrix, p: GemmParams, scratch: Scratch
    ) -> None:
        m_blocks, n_blocks = (p.m + p.mc - 1) // p.mc, (p.n + p.nc - 1) // p.nc
        k_blocks = max((p.k + KC - 1) // KC, 1)
        even_kc = (p.k + k_blocks - 1) // k_blocks
        for item in range(begin, end):
            batch = item // (m_blocks * n_blocks)
            top, j = item // n_blocks % m_blocks * p.mc, item % n_blocks * p.nc
            a_data, b_data = a.data + a.offsets[batch], b.data + b.offsets[batch]
            nc = min(p.n - j, p.nc)
            for block in range(k_blocks * p.k_slice // p.k_slices, k_blocks * (p.k_slice + 1) // p.k_slices):
                k = block * even_kc
                kc = min(p.k - k, even_kc)
                panels, b_kc = b_data + (j * p.k + k * NR), p.k
                if not b.is_packed:
                    panels, b_kc = scratch.panels, kc
                    pack_b(b_data + (j * b.stride + k * b.k_stride), b.stride, b.k_stride, nc, kc, panels)
                for i in range(top, min(top + p.mc, p.m), MR):
                    rows, result = min(p.m - i, MR), out.data + (out.offsets[batch] + i * out.stride + j)
                    strip, stride, k_stride = a_data + (i * a.stride + k * a.k_stride), a.stride, 1
                    next_strip = strip + MR * stride
                    if a.is_packed:
                        strip, stride, k_stride = a_data + (i * p.k + k * MR), 1, MR
                    elif a.k_stride != 1:
                        pack_a(strip, 1, a.k_stride, rows, kc, scratch.strip)
                        strip, stride, k_stride = scratch.strip, 1, MR
                    sums = Tile(result, out.stride, rows - 1, block != 0)
                    multiply_strip(Rows(strip, stride, k_stride, kc), panels, b_kc, sums, nc, next_strip, scratch.tile)
                    if block == k_blocks - 1 and (p.alpha != 1 or p.beta != 0):
                        for m in range(rows):
                            addend = c.data + (c.offsets[batch] + (i + m) * c.stride + j * c.column_stride)
                            row, tail = result + m * out.stride, nc // LANES * LANES
                            scale_row(row, addend, c.column_stride, 0, tail, p.alpha, p.beta)
                            scale_tail(row, addend, c.column_stride, tail, nc, p.alpha, p.beta)

    return gemm


@functools.cache
def thin_gemm_kernel(LANES: int) -> Callable[..., None]:
    """Returns the kernel for a few rows of A, and a B with dense rows, which it reads once and does not pack.

    A work item is `nc` columns of one product. Their sums are kept in `scratch`.
    """
    KR, NR = 8, 2 * LANES  # the rows and columns of B in one step
    copy = make_copy(LANES)
    scale_row, scale_tail = _make_scale_row(LANES), _make_scale_row(1)

    def add_rows(a: Pointer, a_k_stride: int, b: Pointer, b_k_stride: int, columns: int, sums: Pointer) -> None:
        factors = registers(splat(0, float32, LANES), KR)
        for k in range(KR):
            factors[k] = splat(a[k * a_k_stride], float32, LANES)
        for j in range(0, columns, NR):
            total = load(sums, j, NR)
            for k in range(KR):
                total = muladd(load(b, k * b_k_stride + j, NR), concat(factors[k], factors[k]), total)
            store(sums, j, total)

    def add_row(factor: float, b: Pointer, first: int, columns: int, sums: Pointer) -> None:
        for j in range(first, columns, LANES):
            store(sums, j, muladd(load_first(b, j, columns - j, LANES), factor, load(sums, j, LANES)))

    def thin_gemm(
        begin: int, end: int, a: GemmOperand, b: GemmOperand, c: Matrix, out: Matrix, p: GemmParams, scratch: Pointer
    ) -> None:
        n_blocks, pitch = (p.n + p.nc - 1) // p.nc, p.nc
        steps = (p.k + KR - 1) // KR
        for item in range(begin, end):
            batch, j = item // n_blocks, item % n_blocks * pitch
            a_data, b_data, nc = a.data + a.offsets[batch], b.data + (b.offsets[batch] + j), min(p.n - j, pitch)
            for x in range(0, p.m * pitch, LANES):
                store(scratch, x, splat(0, float32, LANES))
            for i in range(p.m if p.k_slice else 0):
                copy(scratch + i * pitch, out.data + (out.offsets[batch] + i * out.stride + j), 4 * nc)
            for first in range(steps * p.k_slice // p.k_slices * KR, steps * (p.k_slice + 1) // p.k_slices * KR, KR):
                tail = nc // NR * NR * (first + KR <= p.k)
                for i in range(p.m):
                    row, sums = a_data + i * a.stride, scratch + i * pitch
                    if tail:
                        b_rows = b_data + first * b.k_stride
                        add_rows(row + first * a.k_stride, a.k_stride, b_rows, b.k_stride, tail, sums)
                    for k in range(first, min(first + KR, p.k) if tail < nc else 0):
                        add_row(row[k * a.k_stride], b_data + k * b.k_stride, tail, nc, sums)
            for i in range(p.m):
                addend, sums = c.data + (c.offsets[batch] + i * c.stride + j * c.column_stride), scratch + i * pitch
                if p.k_slice == p.k_slices - 1:
                    scale_row(sums, addend, c.column_stride, 0, nc // LANES * LANES, p.alpha, p.beta)
                    scale_tail(sums, addend, c.column_stride, nc // LANES * LANES, nc, p.alpha, p.beta)
                copy(out.data + (out.offsets[batch] + i * out.stride + j), sums, 4 * nc)

    return thin_gemm


@functools.cache
def prepack_kernel(microkernel: Microkernel, WIDTH: int) -> Callable[..., None]:
    """Returns the kernel that packs constant matrices over their whole K. A work item is one panel."""
    pack = microkernel.packer.make_pack_matrix(microkernel.lanes, WIDTH)

    def prepack(begin: int, end: int, src: GemmOperand, count: int, k: int, dst: Pointer) -> None:
        panels = (count + WIDTH - 1) // WIDTH
        for item in range(begin, end):
            i = item % panels * WIDTH
            first = src.data + (src.offsets[item // panels] + i * src.stride)
            pack(first, src.stride, src.k_stride, min(count - i, WIDTH), k, dst + item * WIDTH * k)

    return prepack
