"""The parts of a graph, and the order in which they can run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from .._base.errors import ValidationError
from .._core.arguments import Symbol, parse_work_group
from .._core.declaration import Declaration
from .._core.lowering import default_target, missing_backend, require_backend
from .._runtimes import targets
from .._runtimes.operand import Constant
from .._runtimes.spec import Spec

if TYPE_CHECKING:
    from .graph import Graph


class Value(Symbol):
    """An array in a graph. Pass it to operators as you would the array."""

    _node: "Node | None" = None

    def __init__(self, graph: "Graph", name: str, spec: Spec, constant: Constant | None = None) -> None:
        self._graph, self._name, self.spec, self._constant = graph, name, spec, constant

    def __getstate__(self) -> dict[str, Any]:
        """The graph links it to its node again. Pickling through those links would recurse as deep as the graph is."""
        return {name: value for name, value in vars(self).items() if name != "_node"}

    @property
    def name(self) -> str:
        return self._name

    @property
    def shape(self) -> tuple[int, ...]:
        return self.spec.shape

    @property
    def dtype(self) -> np.dtype:
        return self.spec.dtype

    def named(self, name: str) -> "Value":
        """Names the node that makes this value, for errors and the debugger. Returns the value."""
        self._graph._rename(self, name)
        return self

    def work_group(self, across: int, down: int = 1) -> "Value":
        """Hints at a work-group size for the OpenCL kernels that make this value. Returns the value."""
        if self._node is None:
            raise ValidationError(f"Graph: {self._name!r} is not made by a node, so it has no work-group")
        self._node.work_group = parse_work_group((across, down))
        return self

    def __repr__(self) -> str:
        return f"<anylane value {self._name!r}: {self.dtype.name} {self.shape}>"

    def __bool__(self) -> bool:
        raise ValidationError(
            f"the graph's value {self._name!r} has no data yet, so it cannot decide a branch: use select"
        )

    def add_node(self, declaration: Any, inputs: Sequence[Any], out: Any, target: str | None) -> Any:
        return self._graph._add(declaration, inputs, out, target)

    def next_node_name(self, operator: str) -> str:
        return self._graph._free_name(operator)


@dataclass(eq=False)
class Node:
    name: str
    declaration: Declaration
    inputs: list[Value | None]  # one for each of the declaration's arrays
    outputs: list[Value]
    target: str | None  # to which it is pinned
    source: str  # the file and line that added it
    work_group: tuple[int, ...] | None = None

    @property
    def arrays(self) -> list[Value]:
        return [value for value in self.inputs if value is not None]

    def __getstate__(self) -> dict[str, Any]:
        """An extension's declaration may hold anything, so it is made again from its arguments."""
        maker = self.declaration.declaring_operator
        return vars(self) | ({"declaration": (maker, self.declaration.call_recipe.arguments)} if maker else {})

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if isinstance(state["declaration"], tuple):
            self.declaration = state["declaration"][0].schema.declare(state["declaration"][1])

    def joined(self, earlier: "Node", declaration: Declaration, inputs: Sequence[Value | None]) -> "Node":
        """One node that does the work of both."""
        name, hint = f"{earlier.name}+{self.name}", self.work_group or earlier.work_group
        return replace(self, name=name, declaration=declaration, inputs=list(inputs), work_group=hint)

    def blamed(self, error: Exception) -> Exception:
        """The same kind of error, naming this node."""
        kind = ValidationError if isinstance(error, ValidationError) else type(error)
        return kind(f"node {self.name!r} ({self.source}): {error}")

    def placed(self, target: Any, fallback: str | None = None) -> str:
        """Where it runs in a graph that was asked to run on `target`."""
        chosen = targets.resolve(self.target or target or targets.requested() or default_target(self.declaration))
        if fallback and not self.target and missing_backend(self.declaration, chosen):
            chosen = targets.resolve(fallback)
        return require_backend(self.declaration, chosen)


def ordered(nodes: Sequence[Node], given: set[Value]) -> list[Node]:
    """Each node after those that feed it, and otherwise as they were added. `given` are the graph's inputs."""
    order: dict[Node, None] = {}
    for root in nodes:
        path = {root: iter(root.arrays)}
        while path:
            node = next(reversed(path))
            value = next(path[node], None)
            if value is None:
                order[path.popitem()[0]] = None
            elif value._node is None and value._constant is None and value not in given:
                raise node.blamed(ValidationError(f"it reads {value.name!r}, which no node writes"))
            elif value._node in path:
                names = [each.name for each in path]
                loop = names[names.index(value._node.name) :]
                raise ValidationError(f"the graph has a cycle: {' -> '.join(map(repr, [loop[0], *loop[::-1]]))}")
            elif value._node is not None and value._node not in order:
                path[value._node] = iter(value._node.arrays)
    return list(order)
