"""The users' interface for building and compiling a graph."""

from collections.abc import Iterable
from typing import Any

from numpy.typing import ArrayLike, DTypeLike

from .compiled import CompiledGraph, compile_graph
from .ir import GraphIR, Value
from .optimized import CompileOptions


class Graph:
    """A record of operator calls, to be optimised and run together.

    An operator that is given one of the graph's values adds a node instead of running, and returns a value in turn.

    >>> g = Graph()
    >>> x = g.input("x", (2,), "uint8")
    >>> g.output("y", multiply(add(x, 1), 3))
    >>> g.compile()(x=np.uint8([1, 99]))["y"]
    array([  6, 255], dtype=uint8)
    """

    __module__ = "anylane"

    def __init__(self) -> None:
        self._ir = GraphIR()

    def input(self, name: str, shape: Iterable[int | str], dtype: DTypeLike) -> Value:
        """Adds an array that each run is given. A name in its shape is an open dimension, which may have any size."""
        return self._ir.add_input(name, shape, dtype)

    def tensor(self, name: str, shape: Iterable[int | str], dtype: DTypeLike) -> Value:
        """Adds a value that can be used before the node that writes it, through `out=`, has been added."""
        return self._ir.add_tensor(name, shape, dtype)

    def constant(self, array: ArrayLike, name: str | None = None) -> Value:
        """Adds a copy of an array. Operators take plain arrays as constants too; this lets them fold, or share one."""
        return self._ir.add_array(array, name)

    def output(self, name: str, value: Value) -> None:
        """Makes a value part of each run's result."""
        self._ir.add_output(name, value)

    def compile(
        self,
        target: Any = None,
        *,
        fallback: str | None = None,
        fold_constants: bool = True,
        drop_dead_nodes: bool = True,
        fuse: bool = True,
        reuse_memory: bool = True,
    ) -> CompiledGraph:
        """Verifies and optimises the graph as it now is, for nodes that are not pinned to run on `target`.

        With `target="auto"`, the candidates are timed once, and the fastest is remembered. An operator that the
        target lacks is refused, unless `fallback` names another target for it, such as "cpu".
        """
        options = CompileOptions(fold_constants, drop_dead_nodes, fuse, reuse_memory, fallback)
        return compile_graph(self._ir, target, options)


def ir_of(graph: Graph) -> GraphIR:
    """Returns the intermediate representation behind a user's graph."""
    return graph._ir
