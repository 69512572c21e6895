"""Lowers a pointwise layer of a single pixel on the CPU, which is the product of a matrix and a vector."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from ..._base import symbolic
from ...cpu_variants.linalg.microkernel_f32 import microkernel_f32
from ...cpu_variants.nn import conv_vector as cpu
from ._pack_cpu import pack_weights
from .operands import ConvOperands, Taps

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder

_WEIGHTS_PER_NANOSECOND = 8


def try_vector_product(build: CpuBuilder, operands: ConvOperands, y: Taps, x: Taps) -> bool:
    """Adds the layer and returns True, if it has one pixel, one tap and one group. Its channels must be dense."""
    src, weights, residual, out, epilogue = operands
    microkernel = microkernel_f32(build.variant.lanes, build.variant.gemm)
    groups, outputs, channels = weights.shape[:3]
    has_one_tap = list(y.offsets) == list(x.offsets) == [0]
    if not (has_one_tap and groups == 1 and channels and outputs >= microkernel.nr and out.size == outputs):
        return False
    packed = pack_weights(build, microkernel, weights, operands.tap_offsets(y.indices, x.indices))
    width = cpu.STREAMS * microkernel.nr
    panels = outputs // microkernel.nr
    item_panels = symbolic.minimum(math.ceil(panels / build.threads), cpu.STREAMS)
    build.run(
        build.kernel("conv_vector", cpu.vector_product_kernel(microkernel.panel_widths), (1, width)),
        math.ceil(panels / item_panels) + 1,
        item_panels * microkernel.nr * channels / _WEIGHTS_PER_NANOSECOND,
        cpu.VectorProduct(src, packed, residual, out, channels, outputs, item_panels),
        epilogue,
        build.scratch(width, "float32"),
    )
    return True
