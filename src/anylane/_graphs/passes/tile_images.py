"""Finds the image operators whose results would not stay in cache, and has them run together, strip by strip."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

from ..._core.row_tiling import RowTiler, is_one_image
from ..._operators.common.elementwise import Elementwise
from ...cpu_variants.variants import VARIANTS
from .. import tiled_images
from ..ir import Node, Value
from ..tiled_images import Source, Stage, TiledChain

_MAX_STAGES = 12  # since their borders add up


def row_tiler(node: Node) -> RowTiler | None:
    if node.target not in VARIANTS or not all(is_one_image(value.spec) for value in node.outputs):
        return None
    return node.declaration.row_tiler([None if value is None else value.spec for value in node.inputs])


def _takes_rows(node: Node, tiler: RowTiler, value: Value) -> bool:
    reads = tiler(range(1)).reads
    return all(read is not None for each, read in zip(node.inputs, reads) if each is value)


def _as_one(nodes: Sequence[Node], tilers: dict[Node, RowTiler]) -> Node:
    made = {value: Source(stage, n) for stage, node in enumerate(nodes) for n, value in enumerate(node.outputs)}
    inputs = list(dict.fromkeys(value for node in nodes for value in node.arrays if value not in made))
    sources = made | {value: Source(None, number) for number, value in enumerate(inputs)}
    stages = [Stage(n.declaration, tilers[n], [None if v is None else sources[v] for v in n.inputs]) for n in nodes]
    name = "+".join(node.name for node in nodes)
    return replace(nodes[-1], name=name, declaration=TiledChain(stages), inputs=list(inputs))


def tile_images(nodes: Sequence[Node], outputs: Collection[Value]) -> list[Node]:
    """A node joins a chain if nothing else reads its results. Element-wise nodes alone make none."""
    readers: dict[Value, list[Node]] = defaultdict(list)
    tilers: dict[Node, RowTiler] = {}
    chain_of: dict[Node, list[Node]] = {}  # each with its last node first
    for node in reversed(nodes):
        for value in node.arrays:
            readers[value].append(node)
        chain_of[node], uses = [node], [(reader, value) for value in node.outputs for reader in readers[value]]
        if not uses or sum(value.spec.nbytes for value in node.outputs) < tiled_images.TILE_BYTES // 2:
            continue
        chain = chain_of[uses[0][0]]
        if len(chain) == _MAX_STAGES or chain[0].target != node.target or any(v in outputs for v in node.outputs):
            continue
        for each in (node, chain[0]):
            if each not in tilers and (tiler := row_tiler(each)):
                tilers[each] = tiler
        if {node, chain[0]} <= tilers.keys() and all(
            chain_of[reader] is chain and _takes_rows(reader, tilers[reader], value) for reader, value in uses
        ):
            chain.append(node)
            chain_of[node] = chain

    result = []
    for node in nodes:
        chain = chain_of[node]
        if len(chain) == 1 or all(isinstance(each.declaration, Elementwise) for each in chain):
            result.append(node)
        elif node is chain[0]:
            result.append(_as_one(chain[::-1], tilers))
    return result
