"""Optimisations. Each takes nodes in running order, leaves them unchanged, and takes linear time."""

from collections import Counter
from collections.abc import Collection, Sequence

from ..._operators.common.elementwise import Elementwise, Fused
from ..._operators.common.expression import Expression
from ..ir import Node, Value

# A fused kernel stays quick to compile, and its parameters fit the 1024 bytes that OpenCL promises.
_MAX_PRIMITIVES, _MAX_LEAVES = 64, 24
_MAX_SHADER_ARRAYS = 6  # with the result and the layout, the 8 buffers that the gles target asks of a device


def _try_fuse(node: Node, producer: Node) -> Node | None:
    """`node` with `producer` computed inside it, if that is allowed and stays small."""
    consumer, source, (value,) = node.declaration, producer.declaration, producer.outputs
    assert isinstance(consumer, Elementwise) and isinstance(source, Elementwise)
    if any(node.inputs[index] is value for index in consumer.tables):
        return None
    arrays = list(dict.fromkeys(each for each in (*node.arrays, *producer.arrays) if each is not value))
    inner = source.expression.substituted([None if each is None else arrays.index(each) for each in producer.inputs])
    replacements: list[Expression | int | None]
    replacements = [inner if each is value else None if each is None else arrays.index(each) for each in node.inputs]
    fused = Fused("fused", consumer.expression.substituted(replacements), consumer.output)
    parts = list(fused.expression.nodes())
    if len(parts) > _MAX_PRIMITIVES or sum(not part.children for part in parts) > _MAX_LEAVES:
        return None
    if node.target == "gles" and len(arrays) > _MAX_SHADER_ARRAYS:
        return None
    if any(part.primitive == "array" and part.value in fused.tables for part in parts):
        return None
    return node.fuse_with(producer, fused, arrays)


def fuse_elementwise(nodes: Sequence[Node], outputs: Collection[Value]) -> list[Node]:
    """Computes an element-wise result inside the one node that reads it. Not if broadcast, which would repeat it."""
    readers = Counter(value for node in nodes for value in set(node.arrays))
    result: dict[Node, None] = {}
    candidates: dict[Value, Node] = {}
    for node in nodes:
        if isinstance(node.declaration, Elementwise) and node.target != "reference":
            (output,) = node.outputs
            for value in dict.fromkeys(node.arrays):
                producer = candidates.get(value)
                alike = producer and producer.target == node.target and value.shape == output.shape
                if producer and alike and (fused := _try_fuse(node, producer)):
                    del result[producer]
                    node = fused
            if readers[output] == 1 and output not in outputs:
                candidates[output] = node
        result[node] = None
    return list(result)
