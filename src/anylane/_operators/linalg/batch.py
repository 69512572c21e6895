"""How kernels find each matrix of a batch."""

from typing import Any

import numpy as np

from ..._runtimes.operand import Operand
from ...cpu_variants.linalg.gemm_f32 import Matrix


def batch_offsets(operand: Operand) -> np.ndarray:
    """Where each matrix of a batch begins."""
    grids = np.indices(operand.shape[:-2], np.int64, sparse=True)
    return np.ravel(sum((grid * stride for grid, stride in zip(grids, operand.strides)), np.int64(0)))


def batched_matrix(build: Any, operand: Operand) -> Matrix:
    return Matrix(operand, build.table(batch_offsets(operand)), *operand.strides[-2:])
