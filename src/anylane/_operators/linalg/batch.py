"""How kernels find each matrix of a batch."""

from typing import Any

import numpy as np

from ..._runtimes.operand import Operand
from ...cpu_variants.linalg.gemm_f32 import Matrix


def starts(operand: Operand) -> np.ndarray:
    """Where each matrix of a batch begins."""
    grids = np.indices(operand.shape[:-2], np.int64, sparse=True)
    return np.ravel(sum((grid * stride for grid, stride in zip(grids, operand.strides)), np.int64(0)))


def matrix_of(build: Any, operand: Operand) -> Matrix:
    return Matrix(operand, build.table(starts(operand)), *operand.strides[-2:])
