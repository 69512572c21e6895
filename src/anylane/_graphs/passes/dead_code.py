"""Removes nodes whose results are never used."""

from collections.abc import Collection, Sequence

from ..ir import Node, Value


def remove_dead_nodes(nodes: Sequence[Node], outputs: Collection[Value]) -> list[Node]:
    needed = set(outputs)
    live = []
    for node in reversed(nodes):
        if needed.intersection(node.outputs):
            needed.update(node.arrays)
            live.append(node)
    return live[::-1]
