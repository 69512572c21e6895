"""Lowers integer matrix products and convolutions on OpenCL."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._runtimes.opencl.addressing import Divisor, fits_int32, is_vec4_aligned
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ..common.composite import Term, call_operator, lower_term
from ..common.strided_copy import copy
from ..linalg._tensor_cores import multiply_on_tensor_cores
from ..linalg.product import Product, fills_tiles
from ..tensors.reduce import reduce
from .layer import Parameters, bias_kind, is_depthwise, result_kind

if TYPE_CHECKING:
    from ..._runtimes.opencl.builder import OpenCLBuilder

_TILE = 4  # a work-item's pixels, and its outputs
_EPILOGUE_STEPS = 8


def _bytes(operand: Operand) -> tuple[Operand, int]:
    """Returns 8-bit numbers as bytes, and the bit to flip to make them uint8."""
    return operand.viewed_as("uint8"), 0x80 if operand.dtype == np.int8 else 0


def _requantization(out: Operand, p: Parameters, group_channels: int) -> tuple[Any, ...]:
    """Returns the arguments for `REQUANTIZATION` in kernels/quantization/requantize.cl."""
    result = out.as_bytes(), *out.strides[:2], result_kind(out), group_channels
    bias = (p.bias or p.scale).viewed_as("int32"), bias_kind(p.bias)
    return *result, *bias, p.scale, p.scale.strides[0], *_bytes(p.src_zero_point), *_bytes(p.zero_point)


def multiply_on_opencl(
    build: OpenCLBuilder, product: Product, out: Operand, p: Parameters, group_channels: int
) -> None:
    is_symmetric = product.weights.dtype == np.int8 and not p.has_weight_zero_point
    is_wide = not group_channels or fills_tiles(product.groups, product.outputs)
    if build.has_tensor_cores and is_symmetric and is_wide and product.k:
        _multiply_on_tensor_cores(build, product, out, p, group_channels)
    else:
        _multiply_portably(build, product, out, p, group_channels)


def _multiply_on_tensor_cores(
    build: OpenCLBuilder, product: Product, out: Operand, p: Parameters, group_channels: int
) -> None:
    weights = product.weights

    def sum_weights(build: OpenCLBuilder, sums: Operand) -> None:
        lower_term(build, Term(call_operator(build, reduce, weights, "sum", axes=(2, 3, 4))).to("int32"), sums)

    weight_sums = build.prepare(weights, "sums", Spec(weights.shape[:2], "int32"), sum_weights)
    multiply_on_tensor_cores(
        build,
        ("quantization/layer_tensor_cores.cl", "multiply_integers_tensor_cores"),
        product,
        (product.src.dtype, weights.dtype),
        {"RESULT_KIND": result_kind(out), "OUT_WIDE": out.dtype.itemsize == 1 and is_vec4_aligned(-1, out)},
        (weight_sums, _requantization(out, p, group_channels)),
        [out],
    )


def _multiply_portably(
    build: OpenCLBuilder, product: Product, out: Operand, p: Parameters, group_channels: int
) -> None:
    src, y, x = product.src, product.y, product.x
    is_narrow = is_depthwise(product, group_channels)
    # Neighbouring work-items read neighbouring weights.
    view = product.weights.permuted((2, 3, 4, 1, 0) if is_narrow else (0, 2, 3, 4, 1))
    weights = view
    if view.size and not view.is_dense(5):
        weights = build.prepare(view, "dense", Spec(view.shape, view.dtype), lambda build, to: copy(build, to, view))
    weight_strides = (1, product.groups) if is_narrow else (product.k * product.outputs, product.outputs)
    columns = 1 if is_narrow else _TILE
    defines = {"ITEM_PIXELS": _TILE, "ITEM_OUTPUTS": columns, "SMALL": fits_int32(src, weights, out.as_bytes())}
    blocks = math.ceil(product.outputs / columns)
    build.launch(
        build.kernel("quantization/layer.cl", "multiply_integers", defines),
        (product.groups * blocks, math.ceil(product.pixels / _TILE), 1),
        _TILE * columns * (product.k + _EPILOGUE_STEPS),
        (*_bytes(src), *src.strides, src.shape[4], y, x),
        (*_bytes(weights), *weight_strides, p.weight_zero_point.viewed_as("uint8"), p.weight_zero_point.strides[0]),
        (product.groups, product.pixels, product.outputs, Divisor.of(blocks)),
        _requantization(out, p, group_channels),
    )
