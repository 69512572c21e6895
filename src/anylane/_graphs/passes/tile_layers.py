"""Finds the layers whose maps would not stay in cache, and has them run together, band by band."""

from collections import Counter
from collections.abc import Collection, Sequence

from ..._operators.nn.conv import Conv
from ...cpu_variants.variants import VARIANTS
from ..ir import Node, Value
from ..tiled_layers import Banded, band_bytes, can_band


def tile_layers(nodes: Sequence[Node], outputs: Collection[Value]) -> list[Node]:
    """A chain is a convolution, a layer with a window, and perhaps a pointwise one. Little is then made twice."""
    readers = Counter(value for node in nodes for value in node.arrays)
    result: dict[Node, None] = {}
    chains: dict[Value, tuple[Node, list[Node]]] = {}  # by their result, if one node alone reads it
    for node in nodes:
        layers = [node]
        if node.target in VARIANTS and can_band(node.declaration):
            earlier, before = chains.get(node.arrays[0], (None, []))
            is_pointwise = node.declaration.axes[0].span == 1
            if earlier and earlier.target == node.target and len(before) == 1 + is_pointwise:
                layers = [*before, node]
                inputs = [*earlier.inputs, *node.inputs[1:]]
                declaration = Banded([(each.declaration, len(each.inputs) - 1) for each in layers])
                node = node.fuse_with(earlier, declaration, inputs)
                del result[earlier]
            (made,) = node.outputs
            (batch, *_), room = made.shape, band_bytes(VARIANTS[str(node.target)])
            is_large = made.spec.nbytes > batch * room * (2 if len(layers) == 1 else 1)
            if is_large and readers[made] == 1 and made not in outputs and isinstance(layers[0].declaration, Conv):
                chains[made] = node, layers
        result[node] = None
    return list(result)
