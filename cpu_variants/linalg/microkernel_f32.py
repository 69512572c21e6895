"""The float32 microkernel: an MR by NR tile of accumulators that stays in registers over K.

Each step of K loads NR elements of B, and multiplies them by one broadcast element from each of the MR rows of A.
microkernel.py describes the operands.
"""

import functools

from numpy import float32

from ..simd.ops import Pointer, load, muladd, prefetch, prefetch_far, registers, splat
from ..variants import GemmTiling
from .microkernel import IndirectRows, KernelHelper, Microkernel, Panel, Rows, Tile
from .pack import CACHE_LINE, PACKER_F32

_PREFETCH_STEPS = 12  # how far along K a panel is prefetched from L2


@functools.cache
def _make_k_loop(MR: int, NR: int, streams_b: bool, unrolls_k: bool) -> KernelHelper:
    """Returns a function that adds one run of K to the accumulators."""

    def step(accumulators: Pointer, a: IndirectRows, run: Pointer, b: Panel, k: int) -> None:
        columns = load(b.data, k * b.k_stride, NR)
        for m in range(MR):
            accumulators[m] = muladd(columns, (run + a.offsets[m])[k * a.k_stride], accumulators[m])

    def loop_cached(accumulators: Pointer, a: IndirectRows, run: Pointer, b: Panel, kc: int) -> None:
        for k in range(kc):
            for line in range(0, NR, CACHE_LINE):
                prefetch(b.data, (k + _PREFETCH_STEPS) * b.k_stride + line)
            step(accumulators, a, run, b, k)

    def loop_streamed(accumulators: Pointer, a: IndirectRows, run: Pointer, b: Panel, kc: int) -> None:
        # Between them, the tiles that share a panel bring the next one into L2.
        for k in range(kc):
            prefetch_far(b.upcoming, k * b.prefetch_stride)
            step(accumulators, a, run, b, k)

    def loop_streamed_unrolled(accumulators: Pointer, a: IndirectRows, run: Pointer, b: Panel, kc: int) -> None:
        for pair in range(kc >> 1):
            k = 2 * pair
            prefetch_far(b.upcoming, k * b.prefetch_stride)
            step(accumulators, a, run, b, k)
            prefetch_far(b.upcoming, k * b.prefetch_stride + b.prefetch_stride)
            step(accumulators, a, run, b, k + 1)
        if kc & 1:
            step(accumulators, a, run, b, kc - 1)

    if not streams_b:
        return loop_cached
    return loop_streamed_unrolled if unrolls_k else loop_streamed


@functools.cache
def _make_igemm(tiling: GemmTiling, MR: int, NR: int, epilogue: KernelHelper, streams_b: bool) -> KernelHelper:
    unrolls_k = tiling.unrolls_full_tile or tiling.mr * tiling.nr > MR * NR
    k_loop = _make_k_loop(MR, NR, streams_b, unrolls_k)

    def igemm(a: IndirectRows, b: Panel, c: Tile, context: object) -> None:
        accumulators = registers(splat(0, float32, NR), MR)
        if c.resumes:
            for m in range(MR):
                accumulators[m] = load(c.data, min(m, c.last_row) * c.stride, NR)
        k = 0
        for run in range(a.run_count):
            offset, length = a.runs[2 * run], a.runs[2 * run + 1]
            rest = Panel(b.data + k * b.k_stride, b.k_stride, b.upcoming + k * b.prefetch_stride, b.prefetch_stride)
            k_loop(accumulators, a, a.data + offset, rest, length)
            k += length
        epilogue(accumulators, c, context)

    return igemm


@functools.cache
def _make_gemm(tiling: GemmTiling, MR: int, NR: int, epilogue: KernelHelper, streams_b: bool) -> KernelHelper:
    igemm = _make_igemm(tiling, MR, NR, epilogue, streams_b)

    def gemm(a: Rows, b: Panel, c: Tile, context: object) -> None:
        offsets, one_run = registers(0, MR), registers(0, 2)
        for m in range(MR):
            offsets[m] = min(m, c.last_row) * a.stride
        one_run[1] = a.kc
        igemm(IndirectRows(a.data, offsets, a.k_stride, one_run, 1), b, c, context)

    return gemm


@functools.cache
def microkernel_f32(lanes: int, tiling: GemmTiling) -> Microkernel:
    return Microkernel(
        input_dtype="float32",
        accumulator_dtype="float32",
        lanes=lanes,
        mr=tiling.mr,
        nr=tiling.nr,
        make_gemm=functools.partial(_make_gemm, tiling),
        make_igemm=functools.partial(_make_igemm, tiling),
        packer=PACKER_F32,
    )
