"""How kernels find each matrix of a batch."""

import numpy as np

from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ...cpu_variants.linalg.gemm_f32 import Matrix


def batch_offsets(operand: Operand) -> np.ndarray:
    """Returns the offset of each matrix in a batch, in C's order."""
    grids = np.indices(operand.shape[:-2], np.int64, sparse=True)
    return np.ravel(sum((grid * stride for grid, stride in zip(grids, operand.strides)), np.int64(0)))


def batched_matrix(build: Builder, operand: Operand) -> Matrix:
    """Returns a batch of matrices as the argument of a CPU or OpenCL kernel."""
    return Matrix(operand, build.table(batch_offsets(operand)), *operand.strides[-2:])
