"""Lowers integer matrix products and convolutions on the CPU."""

from __future__ import annotations

import functools
import math
from typing import TYPE_CHECKING

import numpy as np

from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.linalg.microkernel_dot import INTEGER_MICROKERNELS
from ...cpu_variants.quantization import conv_depthwise, requantize
from ..linalg._packed_product_cpu import choose_microkernel, multiply_packed, source_argument, weights_argument
from ..linalg.blocking import round_up
from ..linalg.product import Product
from .layer import Parameters, bias_kind, is_depthwise, result_kind

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder

_TAPS_PER_NANOSECOND = 3  # of whole registers
_EPILOGUE_TAPS = 6  # Widening an input and making a result take about as long as this many taps.


def _zero_point(operand: Operand) -> requantize.ZeroPoint:
    return requantize.ZeroPoint(operand.viewed_as("uint8"), operand.strides[0], 0x80 if operand.dtype == np.int8 else 0)


def _requantization(
    build: CpuBuilder, out: Operand, p: Parameters, group_channels: int, width: int, rows: int
) -> requantize.Requantization:
    return requantize.Requantization(
        out.as_bytes(),
        out.strides[0],
        out.strides[1],
        result_kind(out),
        group_channels,
        (p.bias or p.scale).viewed_as("int32"),
        bias_kind(p.bias),
        p.scale,
        p.scale.strides[0],
        _zero_point(p.src_zero_point),
        _zero_point(p.weight_zero_point),
        p.has_weight_zero_point,
        _zero_point(p.zero_point),
        build.scratch(width, "float32"),
        build.scratch(width, "float32"),
        build.scratch(width, "int32"),
        build.scratch(rows, "int32"),
    )


def multiply_on_cpu(build: CpuBuilder, product: Product, out: Operand, p: Parameters, group_channels: int) -> None:
    if is_depthwise(product, group_channels):
        _convolve_depthwise(build, product, out, p)
        return
    microkernel = choose_microkernel(build, INTEGER_MICROKERNELS, product.k)
    assert microkernel  # Each variant's last needs nothing.
    epilogue = requantize.integer_epilogue(microkernel.nr, microkernel.a_dtype == "int8")
    arguments = functools.partial(_requantization, build, out, p, group_channels, microkernel.nr)
    multiply_packed(build, "int8", microkernel, product, p.src_zero_point.viewed_as("uint8"), epilogue, arguments)


def _pack_depthwise(build: CpuBuilder, weights: Operand, zero_point: Operand, width: int) -> Operand:
    channels, _, rows, columns, _ = weights.shape
    blocks, spec = math.ceil(channels / width), Spec((2 * round_up(channels, width) * rows * columns,), "int16")
    kernel = build.kernel("pack_depthwise_table", conv_depthwise.pack_kernel(width), (width,))
    arguments = weights_argument(weights, 0)._replace(outputs=channels), _zero_point(zero_point)
    if weights.constant and zero_point.constant:
        return build.prepare(kernel, blocks, width * rows * columns, *arguments, outputs=[spec])[0]
    packed = build.temporary(spec)
    build.run(kernel, blocks, width * rows * columns, *arguments, packed)
    return packed


def _convolve_depthwise(build: CpuBuilder, product: Product, out: Operand, p: Parameters) -> None:
    lanes, y, x, channels = build.variant.lanes, product.y, product.x, product.groups
    width = 2 * lanes
    weights = _pack_depthwise(build, product.weights, p.weight_zero_point, width)
    ungrouped = product._replace(src=product.src.permuted((4, 1, 2, 3, 0))).with_dense_channels(build)
    line_width = (round_up(x.outputs, conv_depthwise.PIXELS) - 1) * x.stride + (x.size - 1) * x.dilation + 1
    slots = (y.size - 1) * y.dilation + 1
    needs = build.available("avxvnni", "avx512vnni")
    build.run(
        build.kernel("int8_depthwise", conv_depthwise.depthwise_kernel(lanes), (conv_depthwise.PIXELS, width), needs),
        product.src.shape[1] * y.outputs,
        x.outputs * channels * (product.k + _EPILOGUE_TAPS) / (_TAPS_PER_NANOSECOND * lanes),
        source_argument(ungrouped, p.src_zero_point.viewed_as("uint8"), "uint8"),
        weights,
        _requantization(build, out, p, 0, width, 1),
        conv_depthwise.LineBuffer(
            build.scratch(slots * line_width * round_up(channels, width), "int16"),
            line_width,
            slots,
            build.scratch(slots, "int64"),
            build.scratch(product.k, "int64"),
        ),
        build.scratch(conv_depthwise.STRIP * width, "int32"),
    )
