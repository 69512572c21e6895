"""Normalisation by the root mean square."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from ..._core import checks
from ..._core.broadcasting import broadcast_shapes
from ..._core.checks import BadArgument
from ..._core.declaration import Example
from ..._core.operator import Operator
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.nn import rms_norm as cpu
from ..common.composite import constant_table
from ..common.example_data import random_tensor
from ..common.layout import ensure_layout
from ..elementwise.math import TINY, ULP
from .rowwise import RowwiseLayer, launch_rows, run_rows

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder


class RmsNorm(RowwiseLayer):
    """`src / sqrt(mean(src ** 2) + epsilon) * scale`, with the mean taken from `axis` onwards.

    scale: anything that broadcasts to those axes.

    >>> rms_norm(np.float32([[2, -2]]), np.float32([3, 1]), epsilon=0)
    array([[ 3., -1.]], dtype=float32)
    """

    name = "rms_norm"

    def __init__(self, src: Spec, scale: Spec | None = None, *, axis: int = -1, epsilon: float = 1e-5) -> None:
        checks.dtype("src", src, "float32")
        first = checks.axis("axis", axis, src.ndim)
        self.epsilon = checks.finite_number("epsilon", epsilon, 0)
        self.row_axes = range(first, src.ndim)
        self.row_shape = (1,) * first + src.shape[first:]
        self.output = src
        if scale:
            checks.dtype("scale", scale, "float32")
            if broadcast_shapes(scale.shape, self.row_shape) != self.row_shape:
                raise BadArgument("scale", f"a shape that broadcasts to {src.shape[first:]}", str(scale.shape))

    def reference(self, src: np.ndarray, scale: np.ndarray | None) -> np.ndarray:
        squares = np.square(src, dtype=np.float64).sum(tuple(self.row_axes), keepdims=True)
        result = src / np.sqrt(squares / max(math.prod(self.row_shape), 1) + self.epsilon)
        return result if scale is None else result * scale

    def tolerance(self, src: np.ndarray, scale: np.ndarray | None) -> np.ndarray:
        return 32 * ULP * np.abs(self.reference(src, scale)) + TINY

    def _dense_scale(self, build: Builder, scale: Operand | None) -> Operand:
        if scale is None:
            return constant_table(build, math.prod(self.row_shape), 1, "float32")
        return ensure_layout(build, scale.broadcast(self.row_shape))

    def on_cpu(self, build: CpuBuilder, out: Operand, src: Operand, scale: Operand | None) -> None:
        with self.dense_rows(build, out, src) as rows:
            run_rows(build, "rms_norm", cpu.rms_norm_kernel, rows, self._dense_scale(build, scale), self.epsilon)

    def on_opencl(self, build: OpenCLBuilder, out: Operand, src: Operand, scale: Operand | None) -> None:
        with self.dense_rows(build, out, src) as rows:
            launch_rows(build, "nn/rms_norm.cl", "rms_norm", rows, self._dense_scale(build, scale), self.epsilon)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        yield Example(random_tensor(rng, 3, 70), random_tensor(rng, 70))
        yield Example(random_tensor(rng, 2, 5, 3), random_tensor(rng, 5, 1), axis=1, epsilon=0.1)
        yield Example(random_tensor(rng, 2, 32))


rms_norm = Operator(RmsNorm)
