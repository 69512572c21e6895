"""The operands of a convolution or a pooling, and the forms in which kernels take them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from ..._runtimes.opencl.addressing import is_vec4_aligned
from ..._runtimes.operand import Operand
from ...cpu_variants.nn import epilogue

if TYPE_CHECKING:
    pass


class Taps(NamedTuple):
    """Along one axis: output `outputs[i]` reads source `i * stride + offsets[t]`, with the weight at `indices[t]`."""

    outputs: range
    stride: int = 1
    offsets: Sequence[int] = (0,)
    indices: Sequence[int] = (0,)


class ConvOperands(NamedTuple):
    """Maps are (N, C, H, W), and weights (groups, outputs, channels, rows, columns)."""

    src: Operand
    weights: Operand
    residual: Operand  # without one, `out`
    out: Operand
    ending: epilogue.Epilogue

    def part(self, down: Taps, across: Taps) -> "Work":
        residual, out = (o.sliced(2, down.outputs).sliced(3, across.outputs) for o in (self.residual, self.out))
        return self._replace(residual=residual, out=out)

    @property
    def ends_in_fours(self) -> bool:
        """Whether it may have `OUT_WIDE` of kernels/nn/epilogue.cl."""
        return is_vec4_aligned(1, self.residual, self.out) and not any(each.offset % 4 for each in self.ending[:2])

    def shader_arguments(self) -> dict[str, Any]:
        """For kernels/nn/epilogue.glsl."""
        return {
            "src": self.src,
            "weights": self.weights,
            "residual": self.residual,
            "dst": self.out,
        } | self.ending._asdict()

    def weight_offsets(self, rows: Sequence[int], columns: Sequence[int]) -> list[int]:
        return [y * self.weights.strides[3] + x * self.weights.strides[4] for y in rows for x in columns]


def as_nchw(operand: Operand) -> Operand:
    """With two spatial axes."""
    return operand.with_axis(2) if len(operand.shape) == 3 else operand


def cpu_feature_map(maps: Operand) -> epilogue.FeatureMap:
    return epilogue.FeatureMap(maps, maps.strides[0], *maps.strides[2:], *maps.shape[2:])


def opencl_feature_map(maps: Operand) -> tuple[Any, ...]:
    return (maps, *maps.strides, *maps.shape[2:])


def winograd_tiles(work: ConvOperands, side: int) -> tuple[int, int, int]:
    """Down an image, across it, and in all."""
    batch, _, height, width = work.out.shape
    rows, columns = -(-height // side), -(-width // side)
    return rows, columns, batch * rows * columns
