"""Lowers a matrix product on a unit for float16 or bfloat16. Each function returns whether the target has one.

The operands are as for the float32 kernels: A is (..., M, K), B is (..., N, K), and all four have the same batch.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..._base.halves import as_dtype
from ..._runtimes.operand import Operand
from ..._runtimes.per_backend import PerBackend
from ...cpu_variants.linalg.packed_product import PlainResult, plain_epilogue
from ..common.composite import Term, lower_term
from ._packed_product_cpu import multiply_packed
from ._tensor_cores import half_matrices, multiply_on_tensor_cores
from .precision import bfloat_microkernel, with_bfloat_source
from .product import Product

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder


def _on_cpu(
    build: CpuBuilder, precision: str, a: Operand, b: Operand, c: Operand, out: Operand, alpha: float, beta: float
) -> bool:
    if not (microkernel := bfloat_microkernel(build, precision, a.shape[-1])):
        return False
    product = with_bfloat_source(build, Product.of_matrices(build, a, b))
    with product.output_matrices(build, out, False) as result:
        arguments, epilogue = PlainResult(result, *result.strides[:2]), plain_epilogue(microkernel.nr)
        multiply_packed(
            build, "gemm_bfloat16", microkernel, product, build.table([0], "uint8"), epilogue, lambda _: arguments
        )
    if beta:
        lower_term(build, Term(out) * alpha + Term(c) * beta, out)
    elif alpha != 1:
        lower_term(build, Term(out) * alpha, out)
    return True


def _on_opencl(
    build: OpenCLBuilder, precision: str, a: Operand, b: Operand, c: Operand, out: Operand, alpha: float, beta: float
) -> bool:
    if not (build.has_tensor_cores and a.shape[-1]):
        return False
    product, dtype = Product.of_matrices(build, a, b), as_dtype(precision)
    addend = product.input_matrices(build, c, False) if beta else None
    with product.output_matrices(build, out, False) as result:
        defines, matrices = half_matrices(dtype, addend, result)
        kernel, epilogue = ("linalg/gemm_tensor_cores.cl", "gemm_tensor_cores"), (matrices, alpha, beta)
        multiply_on_tensor_cores(build, kernel, product, (dtype, dtype), defines, epilogue, [addend or result, result])
    return True


try_half_gemm = PerBackend(cpu=_on_cpu, opencl=_on_opencl, gles=lambda build, *arguments: False)
