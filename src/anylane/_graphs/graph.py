"""`Graph`: operators, recorded instead of run."""

import functools
import os
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from .._base.errors import ValidationError
from .._base.pickling import pickle_as
from .._core.arguments import check_outputs, host_copy, spec_of
from .._core.auto_target import choose_fastest
from .._core.checks import BadArgument, short_repr
from .._core.declaration import Declaration
from .._hardware.float_mode import standard_float_mode
from .._operators.elementwise.select import copy
from .._runtimes.operand import Constant
from .._runtimes.spec import Spec
from .compiled import CompiledGraph, Optimisations
from .ir import Node, Value, ordered

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


def _caller() -> str:
    frame: Any = sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    return f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}"


class Graph:
    """Operators that are given one of its values add a node, and return a value in turn.

    >>> g = Graph()
    >>> x = g.input("x", (2,), "uint8")
    >>> g.output("y", multiply(add(x, 1), 3))
    >>> g.compile()(x=np.uint8([1, 99]))["y"]
    array([  6, 255], dtype=uint8)
    """

    __module__ = "anylane"

    def __init__(self) -> None:
        self._nodes: list[Node] = []
        self._inputs: dict[str, Value] = {}
        self._outputs: dict[str, Value] = {}
        self._values: dict[str, Value] = {}
        self._counts: Counter[str] = Counter()

    def input(self, name: str, shape: Iterable[int], dtype: Any) -> Value:
        """An array that each run is given."""
        self._inputs[name] = value = self.tensor(name, shape, dtype)
        return value

    def tensor(self, name: str, shape: Iterable[int], dtype: Any) -> Value:
        """A value that can be used before the node that writes it, through `out=`, has been added."""
        return self._new_value(name, spec_of(f"Graph: {name!r}", Spec(shape, dtype)))

    def constant(self, array: Any, name: str | None = None) -> Value:
        """A copy of an array. Operators take plain arrays as constants too; this lets them fold, or share one."""
        return self._shared(host_copy("Graph.constant: array", array), name)

    def _shared(self, constant: Constant, name: str | None = None) -> Value:
        return self._new_value(self._free_name("constant") if name is None else name, constant.spec, constant)

    def output(self, name: str, value: Value) -> None:
        """Makes a value part of each run's result."""
        if not isinstance(name, str) or name in self._outputs:
            raise ValidationError(
                f"Graph.output: name: expected a string that no other output has, got {short_repr(name)}"
            )
        if not isinstance(value, Value) or value._graph is not self:
            raise ValidationError(f"Graph.output: value: expected a value of this graph, got {short_repr(value)}")
        borrowed = (
            value._constant is not None or self._inputs.get(value.name) is value or value in self._outputs.values()
        )
        self._outputs[name] = copy(value) if borrowed else value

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
        wanted = Optimisations(fold_constants, drop_dead_nodes, fuse, reuse_memory, fallback)
        return self._compiled(self._verified(), dict(self._inputs), dict(self._outputs), target, wanted)

    def _compiled(
        self,
        nodes: list[Node],
        inputs: dict[str, Value],
        outputs: dict[str, Value],
        target: str | None,
        wanted: Optimisations,
    ) -> CompiledGraph:
        def make(chosen: str | None) -> CompiledGraph:
            with standard_float_mode():  # for the constants that passes compute
                return CompiledGraph(nodes, inputs, outputs, chosen, wanted)

        if target == "auto":
            wiring = [
                (n.declaration.call_recipe, n.target, [value.name for value in n.arrays + n.outputs]) for n in nodes
            ]
            work = repr((wiring, [value.name for value in outputs.values()], wanted))
            compiled = choose_fastest(work, [value.spec for value in inputs.values()], make)
        else:
            compiled = make(target)
        pickle_as(compiled, functools.partial(self._compiled, nodes, inputs, outputs, target, wanted))
        return compiled

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        for node in self._nodes:
            for value in node.outputs:
                value._node = node

    def _verified(self) -> list[Node]:
        if not self._outputs:
            raise ValidationError("the graph has no output: call output() on it")
        nodes = ordered(self._nodes, set(self._inputs.values()))
        for name, value in self._outputs.items():
            if value._node is None:
                raise ValidationError(f"the output {name!r} is {value.name!r}, which no node writes")
        return nodes

    def _free_name(self, stem: str) -> str:
        while not self._is_free(name := f"{stem}_{self._counts[stem] + 1}"):
            self._counts[stem] += 1
        return name

    def _is_free(self, name: Any) -> bool:
        return isinstance(name, str) and name != "" and name not in self._values and f"{name}.0" not in self._values

    def _check_name(self, name: Any) -> None:
        if not self._is_free(name):
            raise ValidationError(f"Graph: name: expected a string that nothing else in it has, got {short_repr(name)}")

    def _new_value(self, name: str, spec: Spec, constant: Constant | None = None) -> Value:
        self._check_name(name)
        self._values[name] = value = Value(self, name, spec, constant)
        return value

    def _rename(self, value: Value, name: str) -> None:
        node = value._node
        if node is None:
            raise ValidationError(f"Graph: {value.name!r} is not made by a node, and keeps its name")
        self._check_name(name)
        node.name = name
        for output, new in zip(node.outputs, _output_names(name, len(node.outputs))):
            self._values[new] = self._values.pop(output.name)
            output._name = new

    def _add(self, declaration: Declaration, inputs: Sequence[Any], out: Any, target: str | None) -> Any:
        node = Node(self._free_name(declaration.name), declaration, [], [], target, _caller())
        outs = None if out is None else list(out) if isinstance(out, tuple) else [out]
        try:
            for value in (*inputs, *(outs or ())):
                if isinstance(value, Value) and value._graph is not self:
                    raise ValidationError(f"{value.name!r} belongs to another graph")
            for value in outs or ():
                if not isinstance(value, Value) or value._node or value._constant or value.name in self._inputs:
                    raise BadArgument("out", "a value from Graph.tensor that no node writes yet", short_repr(value))
            check_outputs(outs, declaration.outputs)
            node.inputs = [v if v is None or isinstance(v, Value) else self.constant(v) for v in inputs]
        except ValidationError as error:
            raise node.blamed(error) from None
        names = _output_names(node.name, len(declaration.outputs))
        node.outputs = outs or [self._new_value(name, spec) for name, spec in zip(names, declaration.outputs)]
        node.name = outs[0].name if outs else node.name
        for value in node.outputs:
            value._node = node
        self._nodes.append(node)
        return node.outputs[0] if len(node.outputs) == 1 else tuple(node.outputs)


def _output_names(node: str, count: int) -> list[str]:
    return [node] if count == 1 else [f"{node}.{index}" for index in range(count)]
