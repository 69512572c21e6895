"""Fuses chains of element-wise nodes into one kernel each."""

from collections import Counter
from collections.abc import Collection, Sequence

from ..._base.errors import Error
from ..._operators.common.elementwise import Elementwise, Fused
from ..._operators.common.expression import Expression
from ..ir import Node, Value

# With these limits a fused kernel stays quick to compile, and its parameters fit the 1024 bytes that OpenCL promises.
_MAX_PRIMITIVES = 64
_MAX_LEAVES = 24
_MAX_SHADER_ARRAYS = 6  # With the result and the layout, these make the 8 buffers that gles asks of a device.


def _try_fuse(node: Node, producer: Node) -> Node | None:
    """Returns `node` with `producer` computed inside it, or None if that is not possible or makes it too large."""
    outer, inner = node.declaration.as_elementwise(), producer.declaration.as_elementwise()
    assert isinstance(outer, Elementwise) and isinstance(inner, Elementwise)
    (value,) = producer.outputs
    if any(node.inputs[index] is value for index in outer.tables):
        return None  # A lookup table has to be in memory.
    arrays = list(dict.fromkeys(each for each in (*node.arrays, *producer.arrays) if each is not value))

    def index_of(array: Value | None) -> int | None:
        return None if array is None else arrays.index(array)

    inlined = inner.expression.substituted([index_of(each) for each in producer.inputs])
    replacements: list[Expression | int | None] = [inlined if each is value else index_of(each) for each in node.inputs]
    fused = Fused("fused", outer.expression.substituted(replacements), outer.output)
    parts = list(fused.expression.nodes())
    if len(parts) > _MAX_PRIMITIVES or sum(not part.children for part in parts) > _MAX_LEAVES:
        return None
    if node.target == "gles" and len(arrays) > _MAX_SHADER_ARRAYS:
        return None
    if any(part.primitive == "array" and part.value in fused.tables for part in parts):
        return None  # One array cannot be both a lookup table and an element-wise operand.
    return node.fuse_with(producer, fused, arrays)


def _as_elementwise(node: Node) -> object:
    try:
        return node.declaration.as_elementwise()
    except Error as error:  # A user's kernel is translated here.
        raise node.annotate_error(error) from None


def fuse_elementwise(nodes: Sequence[Node], outputs: Collection[Value]) -> list[Node]:
    """Computes each element-wise result that only one element-wise node reads inside that node.

    A result that is broadcast stays apart, since its work would be repeated.
    """
    reader_counts = Counter(value for node in nodes for value in set(node.arrays))
    result: dict[Node, None] = {}
    candidates: dict[Value, Node] = {}  # the producers that their reader may take in
    for node in nodes:
        if node.target != "reference" and _as_elementwise(node):
            (output,) = node.outputs
            for value in dict.fromkeys(node.arrays):
                producer = candidates.get(value)
                if producer is None or producer.target != node.target or value.shape != output.shape:
                    continue
                if fused := _try_fuse(node, producer):
                    del result[producer]
                    node = fused
            if reader_counts[output] == 1 and output not in outputs:
                candidates[output] = node
        result[node] = None
    return list(result)
