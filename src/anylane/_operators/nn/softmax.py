"""Layers that take one row at a time, each in a single kernel."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..._core import checks
from ..._core.declaration import Example
from ..._core.operator import Operator
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.nn import softmax as cpu
from ..common.example_data import random_tensor
from ..elementwise.math import TINY, ULP
from .rowwise import RowwiseLayer


class Softmax(RowwiseLayer):
    """`exp(src)` divided by its sum along an axis, or with `log=True` the logarithm of that.

    >>> softmax(np.float32([1000, 1000, -np.inf]))
    array([0.5, 0.5, 0. ], dtype=float32)
    """

    supports_gles = True
    name = "softmax"
    kernel_file = "nn/softmax"

    def __init__(self, src: Spec, axis: int = -1, *, log: bool = False) -> None:
        checks.dtype("src", src, "float32")
        self.row_axes, self.log, self.output = (checks.axis("axis", axis, src.ndim),), checks.flag("log", log), src

    def _lowered(self, src: np.ndarray) -> np.ndarray:
        return src.astype(np.float64) - src.max(self.row_axes[0], keepdims=True, initial=-np.inf)

    def reference(self, src: np.ndarray) -> np.ndarray:
        lowered = self._lowered(src)
        total = np.exp(lowered).sum(self.row_axes[0], keepdims=True)
        return lowered - np.log(total) if self.log else np.exp(lowered) / total

    def tolerance(self, src: np.ndarray) -> Any:
        with np.errstate(all="ignore"):
            relative = (32 + np.nan_to_num(-self._lowered(src), posinf=0)) * ULP
            return relative if self.log else np.nan_to_num(relative * self.reference(src)) + TINY

    def shader_arguments(self) -> dict[str, Any]:
        return {"logarithm": self.log}

    def lower(self, build: Any, out: Operand, src: Operand) -> None:
        self.each_row(build, "softmax", cpu.softmax_kernel, out, src, self.log)

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        for length in (1, 7, 16, 32, 33, 4200):
            yield Example(random_tensor(rng, 2, length) * 20, log=length in (7, 33))
        yield Example(rng.choice(np.array([-np.inf, 1, 2, 300, -1e9] * 9 + [np.nan], "float32"), (3, 5, 9)), 1)


softmax = Operator(Softmax)
