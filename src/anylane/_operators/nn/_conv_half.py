"""Lowers a convolution on a unit for float16 or bfloat16. Each function returns whether the target has one."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..._base import symbolic
from ..._base.halves import as_dtype
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.per_backend import PerBackend
from ...cpu_variants.common import activation_kinds
from ...cpu_variants.linalg.packed_product import PlainResult
from ...cpu_variants.nn.conv_bfloat import LayerResult, layer_epilogue
from ..common.layout import channels_last
from ..linalg._packed_product_cpu import multiply_packed
from ..linalg._tensor_cores import half_matrices, multiply_on_tensor_cores
from ..linalg.precision import bfloat_microkernel, with_bfloat_source
from ..linalg.product import Product
from .operands import ConvOperands, convolution_product
from .window import WindowAxis

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder


def _residual(build: Builder, product: Product, operands: ConvOperands) -> Operand | None:
    if not operands.epilogue.has_residual:
        return None
    return product.input_matrices(build, operands.residual.permuted(channels_last(4)), True)


def _on_cpu(build: CpuBuilder, precision: str, operands: ConvOperands, y: WindowAxis, x: WindowAxis) -> bool:
    product = convolution_product(operands.src, operands.weights, y, x)
    if not (microkernel := bfloat_microkernel(build, precision, product.k)):
        return False
    product, residual = with_bfloat_source(build, product), _residual(build, product, operands)
    with product.output_matrices(build, operands.out.permuted(channels_last(4)), True) as out:
        result, addend = (PlainResult(each, *each.strides[:2]) for each in (out, residual or out))
        arguments, epilogue = (
            LayerResult(result, addend, product.outputs, operands.epilogue),
            layer_epilogue(microkernel.nr),
        )
        multiply_packed(
            build, "conv_bfloat16", microkernel, product, build.table([0], "uint8"), epilogue, lambda _: arguments
        )
    return True


def _on_opencl(build: OpenCLBuilder, precision: str, operands: ConvOperands, y: WindowAxis, x: WindowAxis) -> bool:
    if not build.has_tensor_cores:
        return False
    product, dtype, e = (
        convolution_product(operands.src, operands.weights, y, x),
        as_dtype(precision),
        operands.epilogue,
    )
    residual = _residual(build, product, operands)
    with product.output_matrices(build, operands.out.permuted(channels_last(4)), True) as out:
        flags, matrices = half_matrices(dtype, residual, out)
        multiply_on_tensor_cores(
            build,
            ("nn/conv_tensor_cores.cl", "conv_tensor_cores"),
            product,
            (dtype, dtype),
            {**flags, "ACTIVATION": symbolic.pin(e.activation)},
            (matrices, e.scale, e.bias, e.alpha, e.beta, e.low, e.high),
            [residual or out, out],
            has_long_epilogue=symbolic.pin(e.activation) >= activation_kinds.SIGMOID,
        )
    return True


try_half_convolution = PerBackend(cpu=_on_cpu, opencl=_on_opencl, gles=lambda build, *arguments: False)
