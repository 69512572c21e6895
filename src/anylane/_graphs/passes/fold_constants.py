"""Evaluates nodes whose inputs are all constants."""

from collections.abc import Collection, Iterable, Sequence

from ..._base import symbolic
from ..._base.errors import Error
from ..._core.declaration import Declaration
from ..._core.lowering import lower
from ..._runtimes.operand import Constant
from ..ir import Node, Value


def depends_on_sizes(declaration: Declaration, inputs: Iterable[Constant | None]) -> bool:
    """Whether a call on constants has a symbolic option or input, and so gives another result for each shape."""
    return symbolic.is_symbolic((getattr(declaration, "call_recipe", None), list(inputs)))


def fold_constants(nodes: Sequence[Node], outputs: Collection[Value], constants: dict[Value, Constant]) -> list[Node]:
    """Runs the nodes that depend on no input, adds their results to `constants`, and returns the other nodes."""
    kept = []
    for node in nodes:
        is_constant = all(value in constants for value in node.arrays) and not depends_on_sizes(
            node.declaration, [constants[v] for v in node.arrays]
        )
        if not is_constant or any(value in outputs for value in node.outputs):
            kept.append(node)
            continue
        inputs = [None if value is None else constants[value] for value in node.inputs]
        try:
            results = lower(node.declaration, str(node.target), inputs, [], None).run([], None)
        except Error as error:
            raise node.annotate_error(error) from None
        constants.update(zip(node.outputs, map(Constant.copy_of, results)))
    return kept
