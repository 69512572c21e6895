"""Imports as many of a model's nodes as can be one graph, and says what the next stage needs of them."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from .._base import symbolic
from .._base.errors import ValidationError
from .._core.lowering import default_target, missing_backend
from .._graphs.compiled import CompiledGraph, compile_graph, snapshot
from .._graphs.executable import Executable
from .._graphs.ir import GraphIR, Value
from .._graphs.optimized import CompileOptions, OptimizedGraph
from .._runtimes.operand import Constant
from ._importer import BoundedValue, ImportContext, NeedsData, NeedsInput
from ._model import Model

# These prefixes keep the names of a stage's two kinds of output apart, whatever names the model uses.
VALUE = "value:"
COUNT = "count:"

_Values = dict[str, Any]  # A `Value` or a `BoundedValue` for each of the model's names that has been imported.


class Boundary:
    """The place where a stage ends, and what passes it other than the results of the stage's graph."""

    def __init__(self, end: int, constants: dict[str, Constant]) -> None:
        self.end = end  # the index of the next node
        self.constants = constants
        self.forwarded_inputs: dict[str, str] = {}  # from each later name to the name of the input
        # A stage ends at a `BoundedValue`, so it has one at most. This is its name, and its rule of growth.
        self.bounded: tuple[str, Callable[[int, int], int]] | None = None


class StagePlan(NamedTuple):
    """A stage for one set of shapes. On the target "auto" its graph has been timed. Without outputs it has none."""

    graph: Executable | CompiledGraph | None
    boundary: Boundary


class ImportedStage(NamedTuple):
    graph: OptimizedGraph | CompiledGraph | None
    boundary: Boundary
    could_tile_images: bool = False

    def lower(self) -> StagePlan:
        return StagePlan(self.graph.lower() if isinstance(self.graph, OptimizedGraph) else self.graph, self.boundary)


class ModelImporter:
    """Turns a model's nodes into graphs, which share its folded constants."""

    def __init__(self, model: Model, target: str, fallback: str | None, is_default_target: bool) -> None:
        self.model, self._target, self._options = model, target, CompileOptions(fallback=fallback)
        self._is_default_target = is_default_target
        self._folded: weakref.WeakValueDictionary[Any, Constant] = weakref.WeakValueDictionary()

    def import_model(self, graph: GraphIR, inputs: Mapping[str, Value]) -> dict[str, Value]:
        """Adds all of the model to a graph, and returns its outputs."""
        values = dict(inputs)
        end, _ = self._import_nodes(graph, values, Boundary(0, self.model.constants), {})
        if any(isinstance(each, BoundedValue) for each in values.values()):
            end -= 1  # The last node that was imported has the dynamic shape.
        if end < len(self.model.nodes):
            label = self.model.nodes[end].label
            raise ValidationError(f"the model cannot be one graph: a shape at {label} depends on the data")
        return {name: values[name] for name in self.model.output_names}

    def import_stage(
        self, graph: GraphIR, start: Boundary, input_data: Mapping[Value, Constant], capacity: int
    ) -> ImportedStage:
        """Adds the nodes after `start` to a graph that has its inputs, and optimises it. It may raise `NeedsInput`.

        A `BoundedValue` gets room for at least `capacity` rows.
        """
        values: _Values = dict(graph.inputs)
        end, lack = self._import_nodes(graph, values, start, input_data)
        if isinstance(lack, NeedsInput):
            raise lack
        read_later = [name for node in self.model.nodes[end:] for name in node.inputs]
        live_names = dict.fromkeys([*read_later, *self.model.output_names])
        # The constants and the inputs that are needed after this stage bypass its graph.
        unread = [name for name in live_names if name in start.constants and name not in values]
        boundary = Boundary(end, {name: start.constants[name] for name in unread})
        for name in live_names:
            if name in values:
                self._export(graph, boundary, name, values[name], capacity)
        if not graph.outputs:
            return ImportedStage(None, boundary)
        if self._is_default_target:
            self._pin_nodes_without_cpu_kernel(graph)
        if self._target != "auto":
            return ImportedStage(OptimizedGraph(snapshot(graph), self._target, self._options), boundary)
        if symbolic.is_tracing():
            raise symbolic.Untraceable("the target 'auto' is timed for each shape")
        return ImportedStage(compile_graph(graph, self._target, self._options), boundary)

    def _pin_nodes_without_cpu_kernel(self, graph: GraphIR) -> None:
        """Sends each to its own default target, as a graph would, unless the fallback can take it."""
        fallback = self._options.fallback
        for node in graph.nodes:
            if not node.target and (not fallback or missing_backend(node.declaration, fallback)):
                node.target = default_target(node.declaration)

    def _import_nodes(
        self, graph: GraphIR, values: _Values, start: Boundary, input_data: Mapping[Value, Constant]
    ) -> tuple[int, NeedsData | None]:
        """Imports nodes until a shape depends on the data, and adds their results to `values`.

        Returns the index of the first node that is left, and what that one lacks.
        """
        ctx = ImportContext(graph, self.model.opset, self._folded, input_data)

        def look_up(name: str) -> Any:
            if name not in values:
                values[name] = graph.add_constant(start.constants[name], name if graph.is_name_free(name) else None)
            return values[name]

        for index, node in enumerate(self.model.nodes[start.end :], start.end):
            try:
                results = ctx.import_node(node, [look_up(name) if name else None for name in node.inputs])
            except NeedsData as lack:
                return index, lack
            values |= results
            if any(isinstance(each, BoundedValue) for each in results.values()):
                return index + 1, None
        for name in self.model.output_names:
            look_up(name)  # An output may be a constant that no node reads.
        return len(self.model.nodes), None

    def _export(
        self, graph: GraphIR, boundary: Boundary, name: str, value: Value | BoundedValue, capacity: int
    ) -> None:
        """Makes a value available to the later stages, or to the caller."""
        if isinstance(value, BoundedValue):
            node: Any = value.rows.node
            resized = graph.add_node(node.declaration.with_capacity(capacity), node.inputs)
            resized.source = node.source
            graph.add_output(VALUE + name, resized.outputs[0])
            graph.add_output(COUNT + name, resized.outputs[1])
            boundary.bounded = name, node.declaration.growth_rule()
        elif value.node or boundary.end == len(self.model.nodes) or symbolic.is_symbolic(value.constant):
            graph.add_output(VALUE + name, value)
        elif value.constant:
            boundary.constants[name] = value.constant
        else:
            boundary.forwarded_inputs[name] = value.name
