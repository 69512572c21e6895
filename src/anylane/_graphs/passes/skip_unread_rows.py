"""Before a resize that shrinks, converts the colour of only those rows that it reads."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

from ..._operators.color.convert import ConvertColor
from ..._operators.geometry.resize import Resize
from ...cpu_variants.variants import VARIANTS
from ..ir import Node, Value

_WORTHWHILE = 0.9  # of the rows, at most


def skip_unread_rows(nodes: Sequence[Node], outputs: Collection[Value]) -> list[Node]:
    readers = Counter(value for node in nodes for value in node.arrays)
    places = {node.outputs[0]: index for index, node in enumerate(nodes)}
    result = list(nodes)
    for index, node in enumerate(nodes):
        resize = node.declaration
        if not (isinstance(resize, Resize) and resize.output.size and (value := node.arrays[0]) in places):
            continue
        maker = nodes[places[value]]
        colour, is_private = maker.declaration, readers[value] == 1 and value not in outputs
        if not (isinstance(colour, ConvertColor) and colour.picks_rows and is_private):
            continue
        rows = resize.rows_read(range(resize.result.height))
        if maker.target == node.target in VARIANTS and 0 < len(rows) <= _WORTHWHILE * resize.source.height:
            few = Value(value.graph, value.name, (picking := colour.of_rows(rows)).output)
            result[places[value]] = replace(maker, declaration=picking, outputs=[few])
            result[index] = replace(node, declaration=resize.given_rows(rows), inputs=[few])
    return result
