"""Finds the float32 values that a program may keep in float16 or bfloat16, on a device with tensor cores.

One kind is read only as a factor by products that would round it anyway, so no result changes. The other kind is a
half in its model, which the importer holds as a float32.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence

from .._base.halves import HALVES
from .._operators.common.layout import LayoutAgnostic, View
from .._operators.tensors.reshape import Reshape
from .._runtimes.base import Builder
from .ir import Node, Value

_FACTORS = (0, 1)  # among a product's arrays


def _is_view(node: Node) -> bool:
    return isinstance(node.declaration, View | Reshape)


def _half_for(build: Builder, node: Node, position: int, value: Value) -> str | None:
    """Returns the half in which a node can read a value, if there is one."""
    declaration = node.declaration
    if not isinstance(declaration, LayoutAgnostic) or position not in declaration.half_positions(build):
        return None
    if declaration.precision in HALVES:
        return declaration.precision if position in _FACTORS or value.model_half == declaration.precision else None
    return value.model_half


def choose_half_storage(build: Builder, nodes: Sequence[Node], given: Collection[Value]) -> dict[Value, str]:
    """Returns the half for each value that gets one. A view has that of its source. `given` values keep their type."""
    if not build.has_tensor_cores:
        return {}
    sources: dict[Value, Value] = {}
    wishes: dict[Value, set[str | None]] = defaultdict(set)
    for node in nodes:
        for position, value in enumerate(node.inputs):
            if value is not None and not _is_view(node):
                source = sources.get(value, value)
                wishes[source].add(_half_for(build, node, position, value if value.model_half else source))
        for value in node.outputs:
            sources[value] = sources.get(node.arrays[0], node.arrays[0]) if _is_view(node) else value
            declaration = node.declaration
            if value in given or value.dtype != "float32" or not isinstance(declaration, LayoutAgnostic):
                wishes[sources[value]].add(None)
            elif declaration.precision in HALVES:  # Its kernel writes no other kind of half.
                wishes[value].add(declaration.precision)
            elif declaration.moves_elements and not _is_view(node):
                wishes[value].add(None)
    agreed = {
        source: next(iter(halves)) for source, halves in wishes.items() if len(halves) == 1 and source not in given
    }
    return {value: half for value, source in sources.items() if (half := agreed.get(source))}
