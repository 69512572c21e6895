"""The interface between a microkernel and the kernels that it serves: gemm, direct convolution and Winograd.

A microkernel accumulates one tile of C = A B in registers, and hands the accumulators to an epilogue. The words are
XNNPACK's: a tile is `mr` rows by `nr` columns, and a cache block is `mc` rows by `nc` columns by `kc` steps of K.

               nr                B is packed into panels, each `[k][nr]`: see pack.py.
             +----+----+
          kc |    |    |         A is read where it lies, as `mr` rows.
             +----+----+
       kc    +----+----+         Each element is one chain of multiply-adds in the order of k. A later block resumes
    mr [ A ] |tile|    |         from the sums that the one before stored, so results do not depend on the blocking.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from ..simd.ops import Buffer, Pointer, store
from .pack import Packer, PanelWidths

KernelHelper = Callable[..., None]

# Convolutions cover their rows with tiles of two heights, which between them make any even number.
MR_MAX = 6
MR_MIN = 4


class Rows(NamedTuple):
    """Rows of A that are evenly spaced: element (m, k) is at `data[m * stride + k * k_stride]`."""

    data: Buffer
    stride: int
    k_stride: int
    kc: int


class IndirectRows(NamedTuple):
    """Rows of A that lie anywhere, and whose K is in several runs, as a convolution's taps are.

    Element k of a run of row m is at `data[offsets[m] + run_offset + k * k_stride]`.
    """

    data: Buffer
    offsets: Buffer
    k_stride: int
    runs: Buffer  # each run's offset and length
    run_count: int


class Panel(NamedTuple):
    """Packed columns of B. If B is streamed, each step of K also prefetches `prefetch_stride` more of `upcoming`."""

    data: Buffer
    k_stride: int
    upcoming: Buffer
    prefetch_stride: int


class Tile(NamedTuple):
    """Where a tile's sums lie in memory. Rows past `last_row` repeat it: they store the same sums at its address."""

    data: Buffer
    stride: int
    last_row: int
    resumes: bool  # whether the accumulators start from these sums, and not from zero


class Microkernel(NamedTuple):
    """One element type's microkernel on one variant.

    `make_gemm(mr, nr, epilogue, streams_b)` returns `gemm(a: Rows, b: Panel, c: Tile, context)`, and `make_igemm` the
    same for `IndirectRows`. Both end by calling `epilogue(accumulators, c, context)`. `streams_b` says that B comes
    from memory, as weights do at batch 1, and not from a block that is already in L2.
    """

    input_dtype: str
    accumulator_dtype: str
    lanes: int  # accumulators in a register
    mr: int
    nr: int
    make_gemm: Callable[[int, int, KernelHelper, bool], KernelHelper]
    make_igemm: Callable[[int, int, KernelHelper, bool], KernelHelper]
    packer: Packer

    @property
    def panel_widths(self) -> PanelWidths:
        return PanelWidths(self.nr, max(self.nr // 2, self.lanes), self.lanes)


@functools.cache
def make_store_epilogue(MR: int) -> KernelHelper:
    """Returns the epilogue that stores the accumulators as they are."""

    def store_tile(accumulators: Pointer, c: Tile, context: object) -> None:
        for m in range(MR):
            store(c.data, min(m, c.last_row) * c.stride, accumulators[m])

    return store_tile


def tile_height(remaining: int) -> int:
    """Returns the mr of the next tile, when so many rows remain."""
    return MR_MIN if remaining <= MR_MIN or MR_MAX < remaining <= 2 * MR_MIN else MR_MAX


def make_tile_dispatch(make_tile: Callable[[int, int], KernelHelper], widths: PanelWidths) -> KernelHelper:
    """Returns `run_tile(mr, nr, arguments)`, which calls `make_tile(mr, nr)` for a shape that is known at run time."""
    NR, NR_HALF, NR_MIN = widths
    max_full, max_half, max_min = (make_tile(MR_MAX, nr) for nr in widths)
    min_full, min_half, min_min = (make_tile(MR_MIN, nr) for nr in widths)

    def run_tile(mr: int, nr: int, arguments: tuple[Any, ...]) -> None:
        if nr == NR:
            if mr == MR_MAX:
                max_full(*arguments)
            else:
                min_full(*arguments)
        elif NR_HALF > NR_MIN and nr == NR_HALF:
            if mr == MR_MAX:
                max_half(*arguments)
            else:
                min_half(*arguments)
        elif mr == MR_MAX:
            max_min(*arguments)
        else:
            min_min(*arguments)

    return run_tile
