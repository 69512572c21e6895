"""Evaluates nodes whose inputs are all constants."""

from collections.abc import Collection, Sequence

from ..._base.errors import Error
from ..._core.lowering import lower
from ..._runtimes.operand import Constant
from ..ir import Node, Value


def fold_constants(nodes: Sequence[Node], outputs: Collection[Value], constants: dict[Value, Constant]) -> list[Node]:
    """Runs the nodes that depend on no input, adds their results to `constants`, and returns the other nodes."""
    kept = []
    for node in nodes:
        if any(value not in constants for value in node.arrays) or any(value in outputs for value in node.outputs):
            kept.append(node)
            continue
        inputs = [None if value is None else constants[value] for value in node.inputs]
        try:
            results = lower(node.declaration, str(node.target), inputs, [], None).run([], None)
        except Error as error:
            raise node.annotate_error(error) from None
        constants.update(zip(node.outputs, map(Constant.copy_of, results)))
    return kept
