"""Lowers a batch of matrix products on the CPU."""

from __future__ import annotations

import itertools
import math
from typing import TYPE_CHECKING

import numpy as np

from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.linalg import gemm_f32 as cpu
from .batch import batch_offsets

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder


def _factor(build: CpuBuilder, operand: Operand, width: int) -> cpu.GemmOperand:
    count, depth = operand.shape[-2:]
    strides = [stride if side > 1 else 1 for side, stride in zip((count, depth), operand.strides[-2:])]
    if not (operand.constant and depth):
        return cpu.GemmOperand(operand, build.table(batch_offsets(operand)), strides[0], strides[1], False)
    distinct, which = np.unique(batch_offsets(operand), return_inverse=True)
    panels = math.ceil(count / width)
    (packed,) = build.prepare(
        build.kernel(f"gemm_pack_{width}", cpu.pack_kernel(build.variant.lanes, width), (width,)),
        len(distinct) * panels,
        width * depth / 2,
        cpu.GemmOperand(operand, build.table(distinct), strides[0], strides[1], False),
        *(count, depth),
        outputs=[Spec((len(distinct) * panels * width * depth,), "float32")],
    )
    return cpu.GemmOperand(packed, build.table(which.ravel() * panels * width * depth, "int64"), 0, 0, True)


def _blocks(batch: int, m: int, n: int, rows: int, width: int, most_columns: int, threads: int) -> tuple[int, int]:
    """The rows and columns of a work item: the split on which the busiest thread finishes first."""

    def split(size: int, parts: int, unit: int) -> int:
        return math.ceil(size / parts / unit) * unit

    def finish(block: tuple[int, int]) -> float:
        items = batch * math.ceil(m / block[0]) * math.ceil(n / block[1])
        # Packing B costs about as much as 24 more rows, and fetching A as 12 more columns.
        return math.ceil(items / threads) * (block[0] + 24) * (block[1] + 12)

    fewest = math.ceil(n / most_columns)
    heights = {split(m, parts, rows) for parts in range(1, min(2 * threads, 128))}
    widths = {split(n, parts, width) for parts in range(fewest, fewest + min(2 * threads, 64))}
    return min(sorted(itertools.product(heights, widths), reverse=True), key=finish)
