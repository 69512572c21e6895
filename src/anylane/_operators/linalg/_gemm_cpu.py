"""Lowers a batch of matrix products on the CPU."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from ..._base import symbolic
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.linalg import gemm_f32 as cpu
from ...cpu_variants.linalg.microkernel import Microkernel
from ...cpu_variants.linalg.microkernel_f32 import microkernel_f32
from .batch import batch_offsets, batched_matrix

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder

FMAS_PER_NANOSECOND = 5  # of whole registers. Such estimates only choose the number of threads
K_OVERHEAD = 8  # loading and storing a tile takes about as long as this many steps of K

_MAX_THIN_ROWS = 3  # for so few rows of A, packing B does not pay
_THIN_SUMS_IN_L1 = 4096
_PAGE_FLOATS, _MIN_THIN_COLUMNS, _MANY_THREADS = 1024, 128, 4
_PACK_B_ROWS = 24  # packing B costs about as much as this many more rows of A
_FETCH_A_COLUMNS = 12  # and fetching A as much as this many more columns of B
_MAX_ITEM_NANOSECONDS = 100e6


def gemm_on_cpu(build: CpuBuilder, a: Operand, b: Operand, c: Operand, out: Operand, alpha: float, beta: float) -> None:
    """Adds `out = alpha * a @ b.T + beta * c`, for A of (..., M, K) and B of (..., N, K), each with one axis dense."""
    is_thin = out.shape[-2] <= _MAX_THIN_ROWS and b.strides[-2] == 1 and not b.constant
    lower = _lower_thin if is_thin else _lower_blocked
    lower(build, a, b, c, out, alpha, beta)


def _lower_thin(build: CpuBuilder, a: Operand, b: Operand, c: Operand, out: Operand, alpha: float, beta: float) -> None:
    m, n = out.shape[-2:]
    k = a.shape[-1]
    batch = math.prod(out.shape[:-2])
    nr = 2 * build.variant.lanes
    # Less than a page of each row streams badly, which only many threads make up for.
    min_columns = _PAGE_FLOATS if build.threads < _MANY_THREADS else _MIN_THIN_COLUMNS
    threads_per_product = symbolic.minimum(build.threads // batch, n // min_columns)
    nc = _block_size(n, symbolic.maximum(math.ceil(n * m / _THIN_SUMS_IN_L1), threads_per_product, 1), nr)

    kernel = build.kernel("gemm_thin_float32", cpu.thin_gemm_kernel(build.variant.lanes), (1, nr))
    inputs = [cpu.GemmOperand(x, build.table(batch_offsets(x)), x.strides[-2], x.strides[-1], False) for x in (a, b)]
    matrices = batched_matrix(build, c), batched_matrix(build, out)
    work_items = batch * math.ceil(n / nc)
    rows_with_overhead = m + 2
    ns_per_item = rows_with_overhead * nc * (k + K_OVERHEAD) / nr
    for nanoseconds, params in _slice_k(ns_per_item, cpu.GemmParams(m, n, k, m, nc, alpha, beta)):
        build.run(kernel, work_items, nanoseconds, *inputs, *matrices, params, build.scratch(m * nc, "float32"))


def _lower_blocked(
    build: CpuBuilder, a: Operand, b: Operand, c: Operand, out: Operand, alpha: float, beta: float
) -> None:
    tiling = build.variant.gemm
    microkernel = microkernel_f32(build.variant.lanes, tiling)
    mr, nr = microkernel.mr, microkernel.nr
    m, n = out.shape[-2:]
    k = a.shape[-1]
    batch = math.prod(out.shape[:-2])
    mc, nc = _choose_block(batch, m, n, mr, nr, tiling.nc, build.threads)
    kc = symbolic.minimum(k, tiling.kc)

    inputs = _pack_if_constant(build, microkernel, a, mr), _pack_if_constant(build, microkernel, b, nr)
    kernel = build.kernel("gemm_float32", cpu.gemm_kernel(microkernel, tiling.kc), (mr, nr))
    matrices = batched_matrix(build, c), batched_matrix(build, out)
    work_items = batch * math.ceil(m / mc) * math.ceil(n / nc)
    rows_with_packing = mc + 16
    ns_per_item = rows_with_packing * nc * (k + K_OVERHEAD) / (FMAS_PER_NANOSECOND * microkernel.lanes)
    for nanoseconds, params in _slice_k(ns_per_item, cpu.GemmParams(m, n, k, mc, nc, alpha, beta)):
        scratch = cpu.Scratch(
            strip=build.scratch(mr * kc, microkernel.input_dtype),
            panels=build.scratch(1 if b.constant else nc * kc, microkernel.input_dtype),
            tile=build.scratch(mr * nr, microkernel.accumulator_dtype),
        )
        build.run(kernel, work_items, nanoseconds, *inputs, *matrices, params, scratch)


def _slice_k(ns_per_item: float, params: cpu.GemmParams) -> Iterator[tuple[float, cpu.GemmParams]]:
    """Yields the time and the params of each step. A long K takes several, so that Ctrl-C is seen between them."""
    slices = symbolic.pin(math.ceil(ns_per_item / _MAX_ITEM_NANOSECONDS))
    for index in range(slices):
        yield ns_per_item / slices, params._replace(k_slice=index, k_slices=slices)


def _pack_if_constant(build: CpuBuilder, microkernel: Microkernel, operand: Operand, width: int) -> cpu.GemmOperand:
    """Returns A or B as the kernel takes it. A constant is packed now, into panels of `width`."""
    count, k = operand.shape[-2:]
    stride = operand.strides[-2] if count > 1 else 1
    k_stride = operand.strides[-1] if k > 1 else 1
    if not (operand.constant and k):
        return cpu.GemmOperand(operand, build.table(batch_offsets(operand)), stride, k_stride, False)
    # A matrix that is broadcast over the batch is packed only once.
    distinct_offsets, matrix_indices = np.unique(batch_offsets(operand), return_inverse=True)
    panels = math.ceil(count / width)
    packed_size = panels * width * k
    (packed,) = build.prepare(
        build.kernel(f"gemm_pack_{width}", cpu.prepack_kernel(microkernel, width), (width,)),
        len(distinct_offsets) * panels,
        width * k / 2,
        cpu.GemmOperand(operand, build.table(distinct_offsets), stride, k_stride, False),
        count,
        k,
        outputs=[Spec((len(distinct_offsets) * packed_size,), microkernel.input_dtype)],
    )
    return cpu.GemmOperand(packed, build.table(matrix_indices.ravel() * packed_size, "int64"), 0, 0, True)


def _block_size(size: int, blocks: int, multiple: int) -> int:
    return math.ceil(size / blocks / multiple) * multiple


@symbolic.per_call
def _choose_block(batch: int, m: int, n: int, mr: int, nr: int, max_nc: int, threads: int) -> tuple[int, int]:
    """Returns the (mc, nc) with which the busiest thread finishes first."""

    def makespan(block: tuple[int, int]) -> float:
        mc, nc = block
        work_items = batch * math.ceil(m / mc) * math.ceil(n / nc)
        return math.ceil(work_items / threads) * (mc + _PACK_B_ROWS) * (nc + _FETCH_A_COLUMNS)

    min_n_blocks = math.ceil(n / max_nc)
    m_block_counts = range(1, min(2 * threads, 128))
    n_block_counts = range(min_n_blocks, min_n_blocks + min(2 * threads, 64))
    heights = {_block_size(m, count, mr) for count in m_block_counts}
    widths = {_block_size(n, count, nr) for count in n_block_counts}
    return min(sorted(itertools.product(heights, widths), reverse=True), key=makespan)
