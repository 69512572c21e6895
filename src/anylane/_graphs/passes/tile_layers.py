"""Finds the layers whose maps would not stay in cache, and fuses them to run one tile of rows at a time."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from ..._base import symbolic
from ..._operators.nn.conv import Conv
from ...cpu_variants.variants import VARIANTS
from ..ir import Node, Value
from ..tiled_layers import TileableLayer, TiledLayers, is_tileable, padded_bytes, tile_bytes


class _Chain(NamedTuple):
    """Layers that run as one node."""

    node: Node
    layers: list[TileableLayer]
    array_counts: list[int]  # of each layer, after its source

    def accepts(self, following: _Chain) -> bool:
        """Returns whether a layer continues a pattern.

        One is a convolution, a layer with a window, and a pointwise one. The other is a convolution, and a pointwise
        one that narrows its result again.
        """
        layer = following.layers[0]
        if self.node.target != following.node.target:
            return False
        if layer.axes[0].span > 1:
            return len(self.layers) == 1
        if len(self.layers) == 1:
            return isinstance(layer, Conv) and layer.output.shape[1] < layer.k
        return len(self.layers) == 2 and self.layers[1].axes[0].span > 1

    def join(self, following: _Chain) -> _Chain:
        layers = self.layers + following.layers
        array_counts = self.array_counts + following.array_counts
        inputs = [*self.node.inputs, *following.node.inputs[1:]]
        node = following.node.fuse_with(self.node, TiledLayers(layers, array_counts), inputs)
        return _Chain(node, layers, array_counts)

    def is_worth_extending(self) -> bool:
        """Returns whether it starts with a convolution, and its result may be too large to stay in cache."""
        return self._outgrows_cache(self.node.outputs[0].spec.nbytes, 2 if len(self.layers) == 1 else 1)

    def is_worth_tiling_alone(self) -> bool:
        """Returns whether the padded copy of its source may be too large to stay in cache."""
        return len(self.layers) == 1 and self._outgrows_cache(padded_bytes(self.layers[0]), 4)

    def _outgrows_cache(self, size: int, tiles: int) -> bool:
        first, capacity = self.layers[0], tile_bytes(VARIANTS[str(self.node.target)])
        if not isinstance(first, Conv) or not size:
            return False
        if symbolic.is_symbolic(first.output.shape[2:]):
            # A guard for each layer would multiply traces. Large maps have small weights, which each tile reads again.
            return 4 * first.k * first.output.shape[1] <= capacity // 2
        return size > tiles * capacity * first.output.shape[0]


def tile_layers(nodes: Sequence[Node], outputs: Collection[Value]) -> list[Node]:
    """Returns the nodes with chains of layers fused. Chains are short, so little of a halo is computed twice."""
    readers = Counter(value for node in nodes for value in node.arrays)
    result: dict[Node, None] = {}  # an ordered set
    open_chains: dict[Value, _Chain] = {}  # by their result, which one node alone reads
    for node in nodes:
        if node.target in VARIANTS and is_tileable(node.declaration):
            chain = _Chain(node, [node.declaration], [len(node.inputs) - 1])
            earlier = open_chains.get(node.arrays[0])
            if earlier and earlier.accepts(chain):
                del result[earlier.node]
                chain = earlier.join(chain)
                node = chain.node
            (value,) = node.outputs
            if readers[value] == 1 and value not in outputs and chain.is_worth_extending():
                open_chains[value] = chain
        result[node] = None
    return [_tiled_alone(node) for node in result]


def _tiled_alone(node: Node) -> Node:
    if node.target in VARIANTS and is_tileable(node.declaration):
        chain = _Chain(node, [node.declaration], [len(node.inputs) - 1])
        if chain.is_worth_tiling_alone():
            return replace(node, declaration=TiledLayers(chain.layers, chain.array_counts))
    return node
