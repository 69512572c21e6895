"""How kernels find each matrix of a batch."""

import functools
from collections.abc import Sequence

import numpy as np

from ..._base import symbolic
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ...cpu_variants.linalg.gemm_f32 import Matrix


def batch_offsets(operand: Operand) -> np.ndarray:
    """Returns the offset of each matrix in a batch, in C's order."""
    axes = [(size, stride) for size, stride in zip(operand.shape[:-2], operand.strides) if size != 1]
    return _offsets(axes)


@symbolic.per_call
def _offsets(axes: Sequence[tuple[int, int]]) -> np.ndarray:
    steps = [np.arange(size, dtype=np.int64) * stride for size, stride in axes]
    return functools.reduce(np.add.outer, steps).ravel() if steps else np.zeros(1, np.int64)


def batched_matrix(build: Builder, operand: Operand) -> Matrix:
    """Returns a batch of matrices as the argument of a CPU or OpenCL kernel."""
    return Matrix(operand, build.table(batch_offsets(operand)), *operand.strides[-2:])
