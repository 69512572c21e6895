"""The general matrix product."""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Iterator

import numpy as np

from ..._base import symbolic
from ..._base.halves import Precision
from ..._core import checks
from ..._core.broadcasting import broadcast_shapes
from ..._core.checks import BadArgument
from ..._core.declaration import Example, ExtraExample
from ..._core.operator import Operator
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.per_backend import PerBackend
from ..._runtimes.spec import Spec
from ..common.layout import RESULT, LayoutAgnostic, ensure_layout, output_in_layout
from ._gemm_cpu import gemm_on_cpu
from ._gemm_gpu import gemm_on_gles, gemm_on_opencl
from ._gemm_half import try_half_gemm
from .precision import check_precision, rounding_bound

MAX_SIZE = 2**30
MAX_BATCH = 2**24

_lower_gemm = PerBackend(cpu=gemm_on_cpu, opencl=gemm_on_opencl, gles=gemm_on_gles)


def _matrix_shape(spec: Spec, is_transposed: bool) -> tuple[int, int]:
    rows, columns = spec.shape[-2:]
    return (columns, rows) if is_transposed else (rows, columns)


class Gemm(LayoutAgnostic):
    """The matrix product `alpha * a @ b + beta * c`, in float32.

    a, b: `(..., M, K)` and `(..., K, N)`, or their transposes with `trans_a` and `trans_b`. Leading axes are a batch,
        and broadcast as in `numpy.matmul`.
    c: anything that broadcasts to the result, such as a bias of shape `(N,)`. With `beta=0` it is not read.
    precision: "float16" or "bfloat16" lets a target that has a unit for that type round `a` and `b` to it.

    A constant `a` or `b` given to `configure` is packed once.

    >>> gemm(np.float32([[1, 2]]), np.float32([[3], [4]]), np.float32([100]), alpha=2)
    array([[122.]], dtype=float32)
    """

    supports_gles = True
    name = "gemm"
    whole_axes = ()

    def __init__(
        self,
        a: Spec,
        b: Spec,
        c: Spec | None = None,
        *,
        alpha: float = 1.0,
        beta: float = 1.0,
        trans_a: bool = False,
        trans_b: bool = False,
        precision: Precision = "float32",
    ) -> None:
        for name, spec in (("a", a), ("b", b)):
            checks.dtype(name, spec, "float32")
            if spec.ndim < 2 or any(size > MAX_SIZE for size in spec.shape):
                raise BadArgument(name, "a matrix, or a batch of them, with sides up to 2**30", f"shape {spec.shape}")
        self.precision = check_precision(precision)
        self.alpha = checks.float32("alpha", alpha)
        self.beta = checks.float32("beta", beta)
        self.trans_a = checks.flag("trans_a", trans_a)
        self.trans_b = checks.flag("trans_b", trans_b)
        m, self.k = _matrix_shape(a, self.trans_a)
        k, n = _matrix_shape(b, self.trans_b)
        if k != self.k:
            axis_name = "columns" if trans_b else "rows"
            raise BadArgument("b", f"{self.k} {axis_name} to match a {a.shape}", f"shape {b.shape}")
        batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
        if batch is None or math.prod(batch) > MAX_BATCH:
            raise BadArgument("b", f"a batch that broadcasts with {a.shape[:-2]}, to at most 2**24", str(b.shape[:-2]))
        self.output = Spec((*batch, m, n), "float32")
        if c is None:
            self.beta = 0.0
        else:
            checks.dtype("c", c, "float32")
            if broadcast_shapes(c.shape, self.output.shape) != self.output.shape:
                raise BadArgument("c", f"a shape that broadcasts to {self.output.shape}", str(c.shape))

    def _product(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        a = a.swapaxes(-1, -2) if self.trans_a else a
        b = b.swapaxes(-1, -2) if self.trans_b else b
        return a.astype(np.float64) @ b.astype(np.float64)

    def reference(self, a: np.ndarray, b: np.ndarray, c: np.ndarray | None) -> np.ndarray:
        result = self.alpha * self._product(a, b)
        if c is not None and self.beta:
            result = result + self.beta * c.astype(np.float64)
        return result.astype(np.float32)

    def tolerance(self, a: np.ndarray, b: np.ndarray, c: np.ndarray | None) -> np.ndarray:
        magnitude = abs(self.alpha) * self._product(np.abs(a), np.abs(b))
        if c is not None and self.beta:
            magnitude = magnitude + np.abs(self.beta * c)
        rounding = rounding_bound(self.precision, np.abs(a, dtype=float), np.abs(b, dtype=float), self._product)
        unit = 2.0**-24 if self.precision == "float32" else 2.0**-22  # Tensor cores cut their sums towards zero.
        return (self.k + 4) * unit * magnitude + abs(self.alpha) * rounding

    def half_positions(self, build: Builder) -> Collection[int]:
        return (RESULT, 0, 1, 2) if build.has_tensor_cores and self.precision != "float32" and self.k else ()

    def _with_k_last(self, build: Builder, operand: Operand, needs_transpose: bool, rows: range) -> Operand:
        """Returns A or B as (..., M or N, K), with one of those axes dense, and cut to the window."""
        if operand.strides[-2] != 1:
            operand = ensure_layout(build, operand, 1)
        if needs_transpose:
            operand = operand.transposed()
        batched = operand.broadcast((*self.output.shape[:-2], *operand.shape[-2:]))
        return batched.cropped([*build.window[:-2], rows, symbolic.span(self.k)])

    def lower(self, build: Builder, out: Operand, a: Operand, b: Operand, c: Operand | None) -> None:
        with output_in_layout(build, out, 1) as result:
            a = self._with_k_last(build, a, self.trans_a, build.window[-2])
            b = self._with_k_last(build, b, not self.trans_b, build.window[-1])
            addend = result  # With a beta of 0 it is not read.
            if c is not None and self.beta:
                addend = ensure_layout(build, c, 1).broadcast(self.output.shape).cropped(build.window)
            operands = a, b, addend, result, self.alpha, self.beta
            if self.precision == "float32" or not try_half_gemm(build, self.precision, *operands):
                _lower_gemm(build, *operands)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        def random_matrix(*shape: int, transposed: bool = False) -> np.ndarray:
            shape = (*shape[:-2], shape[-1], shape[-2]) if transposed else shape
            return rng.uniform(-1, 1, shape).astype(np.float32)

        widths = (1, 3, 4, 5, 7, 8, 9, 11, 12, 13, 15, 16, 17, 31, 32, 33, 47, 48, 49, 63, 64, 65, 241, 257, 530)
        for n, (trans_a, trans_b) in itertools.product(widths, itertools.product((False, True), repeat=2)):
            m, k = rng.choice([1, 3, 4, 5, 6, 7, 13, 65]), rng.choice([0, 1, 3, 4, 5, 15, 16, 17, 33, 257, 515])
            a_batch, b_batch = [((), ()), ((), ()), ((2,), ()), ((), (3,)), ((2, 1), (2,))][rng.integers(5)]
            c_shape = [None, None, (m, n), (n,), (m, 1), ()][rng.integers(6)]
            yield Example(
                random_matrix(*a_batch, m, k, transposed=trans_a),
                random_matrix(*b_batch, k, n, transposed=trans_b),
                None if c_shape is None else random_matrix(*c_shape),
                alpha=float(rng.choice([1, 1, -0.7])),
                beta=float(rng.choice([1, 0, 2.5])),
                trans_a=trans_a,
                trans_b=trans_b,
            )
        a, b, c = random_matrix(2, 37, 70), random_matrix(70, 41), random_matrix(41)
        yield Example(a, b, c, alpha=0.5, precision="bfloat16")
        yield Example(*(each.astype(np.float16) for each in (a[0, :, :64], random_matrix(64, 40))))
        yield ExtraExample(a, random_matrix(2, 9, 70), alpha=2, trans_b=True, precision="bfloat16")


gemm = Operator(Gemm)
