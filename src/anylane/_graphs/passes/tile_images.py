"""Finds chains of image operators whose results would not stay in cache, and makes each one tiled node."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

from ..._core.declaration import Declaration
from ..._core.row_tiling import RowTiler, is_one_image
from ..._operators.common.elementwise import Elementwise
from ...cpu_variants.variants import VARIANTS
from .. import tiled_images
from ..ir import Node, Value
from ..tiled_images import Source, Stage, TiledChain

_MAX_STAGES = 12  # The stages' halos add up.


def has_image_operators(nodes: Sequence[Node]) -> bool:
    """Whether a node on the CPU may be tiled by rows, other than an element-wise one."""
    declarations = [node.declaration for node in nodes if node.target in VARIANTS]
    return len(declarations) > 1 and any(
        each.border is not Declaration.border or type(each).row_tiler is not Declaration.row_tiler
        for each in declarations
        if not isinstance(each, Elementwise)
    )


def tile_images(nodes: Sequence[Node], outputs: Collection[Value]) -> list[Node]:
    """Replaces each chain by one node. Element-wise nodes alone make no chain."""
    chain_of, tilers = _find_chains(nodes, outputs)
    result = []
    for node in nodes:
        chain = chain_of[node]
        if len(chain) == 1 or all(isinstance(each.declaration, Elementwise) for each in chain):
            result.append(node)
        elif node is chain[0]:
            result.append(_merge_chain(chain[::-1], tilers))
    return result


def _find_chains(
    nodes: Sequence[Node], outputs: Collection[Value]
) -> tuple[dict[Node, list[Node]], dict[Node, RowTiler]]:
    """Returns each node's chain, with the last node first, and the tilers of the nodes in chains.

    Chains grow backwards. A node joins one if its results are large, and only that chain reads them, by rows.
    """
    readers: dict[Value, list[Node]] = defaultdict(list)
    tilers: dict[Node, RowTiler] = {}
    chain_of: dict[Node, list[Node]] = {}
    for node in reversed(nodes):
        for value in node.arrays:
            readers[value].append(node)
        chain_of[node] = [node]
        uses = [(reader, value) for value in node.outputs for reader in readers[value]]
        is_large = sum(value.spec.nbytes for value in node.outputs) >= tiled_images.TILE_BYTES // 2
        if not uses or not is_large or any(value in outputs for value in node.outputs):
            continue
        chain = chain_of[uses[0][0]]
        last = chain[0]
        if len(chain) == _MAX_STAGES or last.target != node.target:
            continue
        for each in (node, last):
            if each not in tilers and (tiler := _row_tiler(each)):
                tilers[each] = tiler
        if node not in tilers or last not in tilers:
            continue
        if all(chain_of[reader] is chain and _reads_by_rows(reader, tilers[reader], value) for reader, value in uses):
            chain.append(node)
            chain_of[node] = chain
    return chain_of, tilers


def _row_tiler(node: Node) -> RowTiler | None:
    if node.target not in VARIANTS or not all(is_one_image(value.spec) for value in node.outputs):
        return None
    return node.declaration.row_tiler([None if value is None else value.spec for value in node.inputs])


def _reads_by_rows(node: Node, tiler: RowTiler, value: Value) -> bool:
    """Returns whether a tile of the node needs only a range of the value's rows."""
    reads = tiler(range(1)).reads
    return all(rows is not None for each, rows in zip(node.inputs, reads) if each is value)


def _merge_chain(nodes: Sequence[Node], tilers: dict[Node, RowTiler]) -> Node:
    """Returns one node that runs a chain, which is given in running order."""
    sources = {
        value: Source(stage, number) for stage, node in enumerate(nodes) for number, value in enumerate(node.outputs)
    }
    inputs = list(dict.fromkeys(value for node in nodes for value in node.arrays if value not in sources))
    sources |= {value: Source(None, number) for number, value in enumerate(inputs)}
    stages = [
        Stage(node.declaration, tilers[node], [None if value is None else sources[value] for value in node.inputs])
        for node in nodes
    ]
    name = "+".join(node.name for node in nodes)
    return replace(nodes[-1], name=name, declaration=TiledChain(stages), inputs=list(inputs))
