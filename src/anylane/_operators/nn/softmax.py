"""Softmax and log-softmax."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from ..._core import checks
from ..._core.declaration import Example
from ..._core.operator import Operator
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.nn import softmax as cpu
from ..common.example_data import random_tensor
from ..elementwise.math import TINY, ULP
from .rowwise import RowwiseLayer, dispatch_rows, launch_rows, run_rows

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.gles.builder import GlesBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder


class Softmax(RowwiseLayer):
    """`exp(src)` divided by its sum along an axis, or with `log=True` the logarithm of that.

    >>> softmax(np.float32([1000, 1000, -np.inf]))
    array([0.5, 0.5, 0. ], dtype=float32)
    """

    supports_gles = True
    name = "softmax"

    def __init__(self, src: Spec, axis: int = -1, *, log: bool = False) -> None:
        checks.dtype("src", src, "float32")
        self.axis = checks.axis("axis", axis, src.ndim)
        self.row_axes = (self.axis,)
        self.log = checks.flag("log", log)
        self.output = src

    def _subtract_max(self, src: np.ndarray) -> np.ndarray:
        return src.astype(np.float64) - src.max(self.axis, keepdims=True, initial=-np.inf)

    def reference(self, src: np.ndarray) -> np.ndarray:
        shifted = self._subtract_max(src)
        total = np.exp(shifted).sum(self.axis, keepdims=True)
        return shifted - np.log(total) if self.log else np.exp(shifted) / total

    def tolerance(self, src: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            relative = (32 + np.nan_to_num(-self._subtract_max(src), posinf=0)) * ULP
            return relative if self.log else np.nan_to_num(relative * self.reference(src)) + TINY

    def on_cpu(self, build: CpuBuilder, out: Operand, src: Operand) -> None:
        with self.dense_rows(build, out, src) as rows:
            run_rows(build, "softmax", cpu.softmax_kernel, rows, self.log)

    def on_opencl(self, build: OpenCLBuilder, out: Operand, src: Operand) -> None:
        with self.dense_rows(build, out, src) as rows:
            launch_rows(build, "nn/softmax.cl", "softmax", rows, self.log)

    def on_gles(self, build: GlesBuilder, out: Operand, src: Operand) -> None:
        with self.dense_rows(build, out, src) as rows:
            dispatch_rows(build, "nn/softmax.glsl", rows, reads_per_element=1, is_log=self.log)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        for length in (1, 7, 16, 32, 33, 4200):
            yield Example(random_tensor(rng, 2, length) * 20, log=length in (7, 33))
        yield Example(rng.choice(np.array([-np.inf, 1, 2, 300, -1e9] * 9 + [np.nan], "float32"), (3, 5, 9)), 1)


softmax = Operator(Softmax)
