"""The matrix product of the types that `gemm` does not take."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from ..._base.dtypes import opencl_type
from ..._core import checks
from ..._core.broadcasting import broadcast_shapes
from ..._core.checks import BadArgument
from ..._core.declaration import Example, ExtraExample
from ..._core.operator import Operator
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.per_backend import PerBackend
from ..._runtimes.spec import Spec
from ...cpu_variants.linalg import matmul as cpu
from ..common._expression_opencl import require_float64
from ..common.composite import call_operator
from ..common.elementwise import random_values
from ..common.layout import LayoutAgnostic, ensure_layout, output_in_layout
from ..tensors.cumulative import WORD_DTYPES, as_unsigned
from .batch import batched_matrix
from .gemm import MAX_BATCH, MAX_SIZE, gemm

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder

_PRODUCTS_PER_NANOSECOND = 5
_OPENCL_OPERATIONS_PER_PRODUCT = 8


def _multiply_on_cpu(build: CpuBuilder, a: Operand, b: Operand, out: Operand) -> None:
    (m, n), k = out.shape[-2:], a.shape[-1]
    nr = 8 * build.variant.lanes // out.dtype.itemsize
    kernel = build.kernel(f"matmul_{out.dtype}", cpu.matmul_kernel(out.dtype.name, nr), (cpu.MR, nr))
    work_items = math.prod(out.shape[:-2]) * math.ceil(m / cpu.MR)
    matrices = [batched_matrix(build, each) for each in (a, b, out)]
    build.run(kernel, work_items, cpu.MR * n * (k + 1) / _PRODUCTS_PER_NANOSECOND, *matrices, m, n, k)


def _multiply_on_opencl(build: OpenCLBuilder, a: Operand, b: Operand, out: Operand) -> None:
    if out.dtype == np.float64:
        require_float64(build, "matmul")
    (m, n), k = out.shape[-2:], a.shape[-1]
    kernel = build.kernel("linalg/matmul.cl", "matmul", {"T": opencl_type(out.dtype.name)})
    grid, operations = (n, m, math.prod(out.shape[:-2])), (k + 1) * _OPENCL_OPERATIONS_PER_PRODUCT
    matrices = [batched_matrix(build, each) for each in (a, b, out)]
    build.launch(kernel, grid, operations, *matrices, m, n, k, loop_turns=k)


_multiply = PerBackend(cpu=_multiply_on_cpu, opencl=_multiply_on_opencl)


class Matmul(LayoutAgnostic):
    """The matrix product `a @ b`, of floats or integers of 32 or 64 bits. Integers wrap, and float32 is `gemm`.

    a, b: `(..., M, K)` and `(..., K, N)`. Leading axes are a batch, and broadcast.

    >>> matmul(np.int64([[1, 2]]), np.int64([[3], [4]]))
    array([[11]])
    """

    name = "matmul"

    def __init__(self, a: Spec, b: Spec) -> None:
        checks.dtype("a", a, *WORD_DTYPES)
        checks.dtype("b", b, a.dtype.name)
        for name, spec in (("a", a), ("b", b)):
            if spec.ndim < 2 or any(size > MAX_SIZE for size in spec.shape):
                raise BadArgument(name, "a matrix, or a batch of them, with sides up to 2**30", f"shape {spec.shape}")
        if a.shape[-1] != b.shape[-2]:
            raise BadArgument("b", f"{a.shape[-1]} rows to match a {a.shape}", f"shape {b.shape}")
        batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
        if batch is None or math.prod(batch) > MAX_BATCH:
            raise BadArgument("b", f"a batch that broadcasts with {a.shape[:-2]}, to at most 2**24", str(b.shape[:-2]))
        self.output = Spec((*batch, a.shape[-2], b.shape[-1]), a.dtype)

    def reference(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return a.astype(np.float64) @ b if a.dtype.kind == "f" else a @ b

    def tolerance(self, a: np.ndarray, b: np.ndarray) -> np.ndarray | float:
        if a.dtype.kind != "f":
            return 0
        return (a.shape[-1] + 4) * np.finfo(a.dtype).eps * self.reference(np.abs(a), np.abs(b))

    def lower(self, build: Builder, out: Operand, a: Operand, b: Operand) -> None:
        if out.dtype == np.float32:
            call_operator(build, gemm, a, b, out=out)
            return
        a, b = (ensure_layout(build, each, 1).broadcast((*out.shape[:-2], *each.shape[-2:])) for each in (a, b))
        with output_in_layout(build, out, 1) as result:
            _multiply(build, as_unsigned(a), as_unsigned(b), as_unsigned(result))

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        yield Example(random_values(rng, "int32", (2, 1, 7, 37)), random_values(rng, "int32", (3, 37, 35)))
        yield Example(random_values(rng, "int32", (4, 0)), random_values(rng, "int32", (0, 16)))
        for dtype in ("int64", "float32", "float64"):
            yield ExtraExample(random_values(rng, dtype, (5, 9)), random_values(rng, dtype, (9, 19)))


matmul = Operator(Matmul)
