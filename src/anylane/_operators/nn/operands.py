"""The operands of a convolution or a pooling, and the forms in which kernels take them."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from ..._runtimes.opencl.addressing import is_vec4_aligned
from ..._runtimes.operand import Operand
from ...cpu_variants.linalg.packed_product import ProductAxis
from ...cpu_variants.nn.epilogue import Epilogue, FeatureMap
from ..common.layout import channels_last
from ..linalg.product import Product
from .window import WindowAxis


class Taps(NamedTuple):
    """One axis of a convolution: `outputs[i]` reads source `i * stride + offsets[t]`, with the weight at `indices[t]`.

    A transposed convolution has several of these for each axis, called phases, whose outputs interleave.
    """

    outputs: range
    stride: int = 1
    offsets: Sequence[int] = (0,)
    indices: Sequence[int] = (0,)


class ConvOperands(NamedTuple):
    """The arrays of one layer. Maps are (N, C, H, W), and weights are (groups, outputs, channels, rows, columns)."""

    src: Operand
    weights: Operand
    residual: Operand  # `out` if there is none
    out: Operand
    epilogue: Epilogue

    def phase(self, y: Taps, x: Taps) -> "ConvOperands":
        """Returns the operands with the output and the residual cut to one phase."""
        residual, out = (each.sliced(2, y.outputs).sliced(3, x.outputs) for each in (self.residual, self.out))
        return self._replace(residual=residual, out=out)

    @property
    def has_vec4_epilogue(self) -> bool:
        """Whether kernels/nn/epilogue.cl may be built with `OUT_WIDE`."""
        vectors_are_aligned = self.epilogue.scale.offset % 4 == 0 and self.epilogue.bias.offset % 4 == 0
        return vectors_are_aligned and is_vec4_aligned(1, self.residual, self.out)

    def shader_arguments(self) -> dict[str, Any]:
        """Returns the arguments that kernels/nn/epilogue.glsl expects."""
        arrays = {"src": self.src, "weights": self.weights, "residual": self.residual, "dst": self.out}
        return arrays | self.epilogue._asdict()

    def tap_offsets(self, rows: Sequence[int], columns: Sequence[int]) -> list[int]:
        """Returns the offset in the weights of each of these taps, row by row."""
        return [y * self.weights.strides[3] + x * self.weights.strides[4] for y in rows for x in columns]


class WinogradTiles(NamedTuple):
    """How many tiles cover an output: along each axis of one image, and in the whole batch."""

    y: int
    x: int
    total: int


def winograd_tiles(out: Operand, tile_size: int) -> WinogradTiles:
    batch, _, height, width = out.shape
    y, x = math.ceil(height / tile_size), math.ceil(width / tile_size)
    return WinogradTiles(y, x, batch * y * x)


def as_nchw(operand: Operand) -> Operand:
    """Returns a tensor with two spatial axes, giving a height of 1 to one that has only a width."""
    return operand.with_axis(2) if len(operand.shape) == 3 else operand


def convolution_product(src: Operand, weights: Operand, y: WindowAxis, x: WindowAxis) -> Product:
    """Returns a convolution as a `Product`, given a source and weights as `ConvOperands` has them."""
    maps, (groups, _, channels) = src.permuted(channels_last(4)), weights.shape[:3]
    grouped = maps._replace(
        shape=(groups, *maps.shape[:3], channels), strides=(channels * src.strides[1], *maps.strides)
    )
    axes = (ProductAxis(a.length, a.outputs, a.size, a.stride, a.dilation, a.before) for a in (y, x))
    return Product(grouped, weights.permuted((0, 1, 3, 4, 2)), *axes)


def cpu_feature_map(operand: Operand) -> FeatureMap:
    return FeatureMap(operand, operand.strides[0], *operand.strides[2:], *operand.shape[2:])


def opencl_feature_map(operand: Operand) -> tuple[Operand | int, ...]:
    """Returns the arguments for `FEATURE_MAP` in kernels/nn/epilogue.cl."""
    return (operand, *operand.strides, *operand.shape[2:])
