"""Makes a colour conversion that feeds a shrinking resize convert only the rows that the resize reads."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

from ..._operators.color.convert import ConvertColor
from ..._operators.geometry.resize import Resize
from ...cpu_variants.variants import VARIANTS
from ..ir import Node, Value

_MAX_FRACTION_READ = 0.9  # If more of the rows are read, skipping the others gains too little.


def skip_unread_rows(nodes: Sequence[Node], outputs: Collection[Value]) -> list[Node]:
    reader_counts = Counter(value for node in nodes for value in node.arrays)
    producer_indices = {node.outputs[0]: index for index, node in enumerate(nodes)}
    result = list(nodes)
    for index, node in enumerate(nodes):
        resize = node.declaration
        if not isinstance(resize, Resize) or not resize.output.size or node.target not in VARIANTS:
            continue
        value = node.arrays[0]
        if value not in producer_indices or reader_counts[value] != 1 or value in outputs:
            continue
        producer = nodes[producer_indices[value]]
        conversion = producer.declaration
        if not isinstance(conversion, ConvertColor) or not conversion.can_select_rows or producer.target != node.target:
            continue
        rows = resize.rows_read(range(resize.result.height))
        if 0 < len(rows) <= _MAX_FRACTION_READ * resize.source.height:
            partial_conversion = conversion.select_rows(rows)
            converted_rows = Value(value.graph, value.name, partial_conversion.output)
            result[producer_indices[value]] = replace(
                producer, declaration=partial_conversion, outputs=[converted_rows]
            )
            result[index] = replace(node, declaration=resize.with_source_rows(rows), inputs=[converted_rows])
    return result
