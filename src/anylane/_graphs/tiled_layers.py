"""Runs a chain of layers one tile of rows at a time, so that the maps between them never leave the cache."""

from __future__ import annotations

import copy
import itertools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeGuard

from .._base import symbolic
from .._core.declaration import Declaration
from .._core.lowering import lower_into
from .._operators.common.layout import LayoutAgnostic, channels_last
from .._operators.nn.conv import Conv
from .._operators.nn.pool import MaxPool
from .._runtimes.operand import Operand
from .._runtimes.spec import Spec
from ..cpu_variants.variants import Variant

if TYPE_CHECKING:
    from .._runtimes.cpu.builder import CpuBuilder

TileableLayer = Conv | MaxPool

_MAX_TILES = 256  # each has its own kernel calls
_MIN_TILE_ROWS = 4  # fewer would mostly repeat their neighbours' work


def tile_bytes(variant: Variant) -> int:
    """Returns the size of one thread's share of a tile: one and a half of gemm's blocks, which are half of L2."""
    gemm_block_bytes = 4 * variant.gemm.kc * variant.gemm.nc
    return gemm_block_bytes * 3 // 2


def is_tileable(layer: Declaration) -> TypeGuard[TileableLayer]:
    if not isinstance(layer, TileableLayer) or len(layer.axes) != 2:
        return False
    if isinstance(layer, Conv) and layer.winograd:  # Winograd's own tiles would not line up with these.
        return False
    if layer.precision == "bfloat16":  # Its kernel gathers one block of windows at a time anyway.
        return False
    if isinstance(layer, MaxPool) and layer.results:  # Its indices count through the whole source.
        return False
    y = layer.axes[0]
    every_row_reads_source = y.before < y.span and y.after < y.span and y.dilation == 1
    return every_row_reads_source and 0 < layer.output.shape[0] <= _MAX_TILES and layer.output.size > 0


def padded_bytes(layer: TileableLayer) -> int:
    """Returns the size of the padded copy that a direct convolution makes of its source, or 0 if it makes none."""
    if not isinstance(layer, Conv) or layer.groups > 1 or not any(axis.before or axis.after for axis in layer.axes):
        return 0
    channels = layer.k // math.prod(axis.size for axis in layer.axes)
    return 4 * layer.output.shape[0] * channels * math.prod(axis.length for axis in layer.axes)


def _restrict_to_rows(layer: TileableLayer, rows: range) -> tuple[TileableLayer, range]:
    """Returns a copy of a layer that computes only these rows of one image, and the source rows that it reads."""
    y, x = layer.axes
    first, count = rows.start * y.stride - y.before, symbolic.length(rows)
    src_rows = symbolic.span(
        symbolic.maximum(first, 0), symbolic.minimum(first + (count - 1) * y.stride + y.span, y.length)
    )
    _, channels, _, width = layer.output.shape
    restricted = copy.copy(layer)
    restricted.axes = [y._replace(length=symbolic.length(src_rows), before=src_rows.start - first, outputs=count), x]
    restricted.output = Spec((1, channels, count, width), "float32")
    return restricted, src_rows


def _crop(operand: Operand, image: int, rows: range) -> Operand:
    return operand.sliced(0, symbolic.span(image, image + 1)).sliced(2, rows)


class TiledLayers(LayoutAgnostic):
    """One layer or a fused chain of them, on the CPU. Its arrays are the source, and then each layer's others."""

    def __init__(self, layers: Sequence[TileableLayer], array_counts: Sequence[int]) -> None:
        """`array_counts` has the number of each layer's arrays after its source."""
        self.layers = list(layers)
        self.array_offsets = [0, *itertools.accumulate(array_counts)]
        self.name = "+".join(layer.name for layer in layers)
        self.output = layers[-1].output

    def preferred_order(self, *arrays: Operand | None) -> Sequence[int]:
        return channels_last(4)

    def on_cpu(self, build: CpuBuilder, out: Operand, src: Operand, *arrays: Operand | None) -> None:
        batch, _, height, _ = out.shape
        capacity = tile_bytes(build.variant) * build.threads
        between_layers = sum(layer.output.nbytes for layer in self.layers[:-1])
        intermediate_bytes = (padded_bytes(self.layers[0]) + between_layers) // batch
        wanted = math.ceil(intermediate_bytes / capacity)
        tiles = symbolic.maximum(symbolic.minimum(wanted, height // _MIN_TILE_ROWS, _MAX_TILES // batch), 1)

        def lower_tile(index: int) -> None:
            image, tile = divmod(index, tiles)
            rows = symbolic.span(height * tile // tiles, height * (tile + 1) // tiles)
            self._lower_tile(build, out, src, arrays, image, rows)

        build.for_each(batch * tiles, lower_tile)

    def _lower_tile(
        self, build: CpuBuilder, out: Operand, src: Operand, arrays: Sequence[Operand | None], image: int, rows: range
    ) -> None:
        out = _crop(out, image, rows)
        # Bounds inference goes backwards, from the rows of the output to those that each layer needs.
        steps: list[tuple[TileableLayer, list[Operand | None]]] = []
        for index in reversed(range(len(self.layers))):
            others = list(arrays[self.array_offsets[index] : self.array_offsets[index + 1]])
            residual = others[-1] if others else None
            if residual:
                others[-1] = _crop(residual, image, rows)
            layer, rows = _restrict_to_rows(self.layers[index], rows)
            steps.insert(0, (layer, others))

        src = _crop(src, image, rows)
        intermediates = []
        for layer, others in steps[:-1]:
            result = build.allocate(layer.output).with_order(channels_last(4))
            lower_into(build, layer, [result], [src, *others])
            intermediates.append(result)
            src = result
        layer, others = steps[-1]
        lower_into(build, layer, [out], [src, *others])
        for intermediate in intermediates:
            build.free(intermediate)
