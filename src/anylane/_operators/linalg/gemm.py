"""The declaration of `gemm`."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._core import checks
from ..._core.broadcasting import broadcast_shapes
from ..._core.checks import BadArgument
from ..._core.declaration import Example
from ..._core.operator import Operator
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.linalg import gemm_f32 as cpu
from ..common.layout import LayoutAgnostic, ensure_layout, output_in_layout
from ._gemm_cpu import _blocks, _factor
from ._gemm_gpu import multiply
from .batch import batch_offsets, batched_matrix

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder

MAX_SIDE = 2**30
MAX_BATCH = 2**24
_THIN, _THIN_SUMS = 3, 4096  # rows for which packing B does not pay, and the sums that stay in L1 for them
_MAX_ITEM_NANOSECONDS = 100e6


class Gemm(LayoutAgnostic):
    """The matrix product `alpha * a @ b + beta * c`, in float32.

    a, b: `(..., M, K)` and `(..., K, N)`, or their transposes with `trans_a` and `trans_b`. Leading axes are a batch,
        and broadcast as in `numpy.matmul`.
    c: anything that broadcasts to the result, such as a bias of shape `(N,)`. With `beta=0` it is not read.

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
    ) -> None:
        for name, spec in (("a", a), ("b", b)):
            checks.dtype(name, spec, "float32")
            if spec.ndim < 2 or max(spec.shape) > MAX_SIDE:
                raise BadArgument(name, "a matrix, or a batch of them, with sides up to 2**30", f"shape {spec.shape}")
        self.alpha, self.beta = checks.float32("alpha", alpha), checks.float32("beta", beta)
        self.trans_a, self.trans_b = checks.flag("trans_a", trans_a), checks.flag("trans_b", trans_b)
        m, self.k = a.shape[-2:][:: -1 if trans_a else 1]
        k, n = b.shape[-2:][:: -1 if trans_b else 1]
        if k != self.k:
            raise BadArgument(
                "b", f"{self.k} {'columns' if trans_b else 'rows'} to match a {a.shape}", f"shape {b.shape}"
            )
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
        a, b = (x.swapaxes(-1, -2) if flag else x for x, flag in ((a, self.trans_a), (b, self.trans_b)))
        return a.astype(np.float64) @ b.astype(np.float64)

    def reference(self, a: np.ndarray, b: np.ndarray, c: Any) -> np.ndarray:
        product = self.alpha * self._product(a, b)
        return (product + self.beta * c.astype(np.float64) if self.beta else product).astype(np.float32)

    def tolerance(self, a: np.ndarray, b: np.ndarray, c: Any) -> np.ndarray:
        size = abs(self.alpha) * self._product(np.abs(a), np.abs(b)) + (np.abs(self.beta * c) if self.beta else 0)
        return (self.k + 4) * 2.0**-24 * size

    def _operands(
        self, build: Any, a: Operand, b: Operand, c: Operand | None, out: Operand
    ) -> tuple[Operand, Operand, Operand, Operand]:
        """A as (..., M, K), B as (..., N, K), C and the output, all cut to the window and with its batch."""
        *images, rows, columns = build.window
        parts = []
        for operand, transposed, part in ((a, self.trans_a, rows), (b, not self.trans_b, columns)):
            operand = operand if operand.strides[-2] == 1 else ensure_layout(build, operand, 1)
            operand = operand.transposed() if transposed else operand
            whole = operand.broadcast((*self.output.shape[:-2], *operand.shape[-2:]))
            parts.append(whole.cropped([*images, part, range(self.k)]))
        if c is not None and self.beta:
            return (
                parts[0],
                parts[1],
                ensure_layout(build, c, 1).broadcast(self.output.shape).cropped(build.window),
                out,
            )
        return parts[0], parts[1], out, out

    def lower(self, build: Any, out: Operand, a: Operand, b: Operand, c: Operand | None) -> None:
        with output_in_layout(build, out, 1) as rows:
            operands = self._operands(build, a, b, c, rows)
            if build.hook != "on_cpu":
                multiply(build, *operands, self.alpha, self.beta)
            elif rows.shape[-2] <= _THIN and operands[1].strides[-2] == 1 and not operands[1].constant:
                self._thin(build, *operands)
            else:
                self._on_cpu(build, *operands)

    def _thin(self, build: CpuBuilder, a: Operand, b: Operand, c: Operand, out: Operand) -> None:
        lanes, (m, n), batch = build.variant.lanes, out.shape[-2:], math.prod(out.shape[:-2])
        shared = min(build.threads // batch, n // 1024)  # less than a page of each row streams badly
        parts = max(math.ceil(n * m / _THIN_SUMS), shared, 1)
        columns = math.ceil(n / parts / (2 * lanes)) * 2 * lanes
        kernel = build.kernel("gemm_thin_float32", cpu.thin_gemm_kernel(lanes), (1, 2 * lanes))
        factors = [
            cpu.GemmOperand(x, build.table(batch_offsets(x)), x.strides[-2], x.strides[-1], False) for x in (a, b)
        ]
        matrices = batched_matrix(build, c), batched_matrix(build, out)
        for nanoseconds, problem in self._split_k((m + 2) * columns * (self.k + 8) / (2 * lanes), m, n, m, columns):
            scratch = build.scratch(m * columns, "float32")
            build.run(kernel, batch * math.ceil(n / columns), nanoseconds, *factors, *matrices, problem, scratch)

    def _split_k(
        self, nanoseconds: float, m: int, n: int, rows: int, columns: int
    ) -> Iterator[tuple[float, cpu.GemmParams]]:
        """Yields the time and the params of each step. A long K takes several, so that Ctrl-C is seen between them."""
        parts = math.ceil(nanoseconds / _MAX_ITEM_NANOSECONDS)
        for part in range(parts):
            yield nanoseconds / parts, cpu.GemmParams(m, n, self.k, rows, columns, self.alpha, self.beta, part, parts)

    def _on_cpu(self, build: CpuBuilder, a: Operand, b: Operand, c: Operand, out: Operand) -> None:
        lanes, tiling = build.variant.lanes, build.variant.gemm
        width, (m, n), batch = tiling.vectors * lanes, out.shape[-2:], math.prod(out.shape[:-2])
        left, right = _factor(build, a, tiling.rows), _factor(build, b, width)
        rows, columns = _blocks(batch, m, n, tiling.rows, width, tiling.columns, build.threads)
        depth = min(self.k, tiling.depth)
        kernel = build.kernel("gemm_float32", cpu.gemm_kernel(lanes, tiling), (tiling.rows, width))
        items, matrices = (
            batch * math.ceil(m / rows) * math.ceil(n / columns),
            (batched_matrix(build, c), batched_matrix(build, out)),
        )
        scratch_sizes = tiling.rows * depth, columns * depth, tiling.rows * width
        for nanoseconds, problem in self._split_k(
            (rows + 16) * columns * (self.k + 8) / (5 * lanes), m, n, rows, columns
        ):
            scratch = cpu.Scratch(*(build.scratch(size, "float32") for size in scratch_sizes))
            build.run(kernel, items, nanoseconds, left, right, *matrices, problem, scratch)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        def matrix(*shape: int, transposed: bool = False) -> np.ndarray:
            shape = (*shape[:-2], shape[-1], shape[-2]) if transposed else shape
            return rng.uniform(-1, 1, shape).astype(np.float32)

        widths = (1, 3, 4, 5, 7, 8, 9, 11, 12, 13, 15, 16, 17, 31, 32, 33, 47, 48, 49, 63, 64, 65, 241, 257, 530)
        for n, (trans_a, trans_b) in itertools.product(widths, itertools.product((False, True), repeat=2)):
            m, k = rng.choice([1, 3, 4, 5, 6, 7, 13, 65]), rng.choice([0, 1, 3, 4, 5, 15, 16, 17, 33, 257, 515])
            a_batch, b_batch = [((), ()), ((), ()), ((2,), ()), ((), (3,)), ((2, 1), (2,))][rng.integers(5)]
            c_shape = [None, None, (m, n), (n,), (m, 1), ()][rng.integers(6)]
            yield Example(
                matrix(*a_batch, m, k, transposed=trans_a),
                matrix(*b_batch, k, n, transposed=trans_b),
                None if c_shape is None else matrix(*c_shape),
                alpha=float(rng.choice([1, 1, -0.7])),
                beta=float(rng.choice([1, 0, 2.5])),
                trans_a=trans_a,
                trans_b=trans_b,
            )


gemm = Operator(Gemm)
