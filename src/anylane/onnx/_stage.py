"""Imports as many of a model's nodes as can be one graph, and says what the next stage needs of them."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from .._base import symbolic
from .._base.errors import ValidationError
from .._core.lowering import default_target, missing_backend
from .._graphs.compiled import CompiledGraph, compile_graph, snapshot
from .._graphs.executable import Executable
from .._graphs.ir import GraphIR, Value
from .._graphs.optimized import CompileOptions, OptimizedGraph
from .._runtimes.operand import Constant
from ._importer import BoundedValue, ImportContext, NeedsData, NeedsInput, is_like_a_shape
from ._loader import SMALL_CONSTANT_BYTES
from ._model import Model
from ._nodes import OnnxNode, Subgraph, TensorSequence, identity

# These prefixes keep the names of a stage's kinds of output apart, whatever names the model uses.
VALUE = "value:"
COUNT = "count:"
ITEM = "item:"

# For each name that has been imported: a `Value`, a `BoundedValue`, a `_Held`, a sequence of values, or None for an
# empty optional.
_Values = dict[str, Any]


class _Held(NamedTuple):
    """An input that no graph can take, being a sequence or an empty optional. Nodes that read it run on the host."""

    name: str


class Boundary:
    """A place between two nodes where a stage starts or ends, and what passes it other than the results of a graph."""

    def __init__(self, nodes: Sequence[OnnxNode], outputs: Sequence[str], constants: Mapping[str, Constant]) -> None:
        self.nodes, self.outputs = nodes, outputs  # that are still to run, and that are wanted in the end
        self.constants = dict(constants)
        self.starts_on_host = False  # whether the first of the nodes runs there
        # The axes of each tensor that passes: a size that seems fixed, a name that equal sizes share, or None.
        # All the axes of a tensor that is not here may change.
        self.dimensions: dict[str, Sequence[int | str | None]] = {}
        self.shapes: list[str] = []  # the tensors that hold sizes, with which the next stage goes on computing
        self.forwarded_inputs: dict[str, str] = {}  # from each later name to the name of the input
        self.sequences: dict[str, int | None] = {}  # the length of each, or None for an empty optional
        # A stage ends at a `BoundedValue`, so it has one at most. This is its name, and its rule of growth.
        self.bounded: tuple[str, Callable[[int, int], int]] | None = None

    def live_names(self) -> dict[str, None]:
        return dict.fromkeys([*(name for node in self.nodes for name in node.reads), *self.outputs])

    def key(self) -> Hashable:
        """Returns a key that is equal for boundaries after which the same work is left."""

        def content(constant: Constant) -> Hashable:
            is_small = constant.spec.nbytes <= SMALL_CONSTANT_BYTES
            return (constant.spec, constant.array.tobytes()) if is_small else constant

        nodes = tuple((node.handler, *node.inputs, *node.outputs) for node in self.nodes)
        constants = frozenset((name, content(each)) for name, each in self.constants.items())
        return nodes, constants, self.starts_on_host, tuple(self.shapes)

    def ahead(self, skipped: int = 0) -> Boundary:
        """Returns a copy of what the later nodes need, without the first few of them."""
        later = Boundary(self.nodes[skipped:], self.outputs, self.constants)
        later.dimensions, later.shapes = self.dimensions, self.shapes
        return later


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


def _spliced(node: OnnxNode, body: Subgraph) -> list[OnnxNode]:
    """Returns the nodes of a subgraph, and then those that hand its results to the outputs of `node`."""
    pairs = zip(body.outputs, node.outputs)
    return [*body.nodes, *(OnnxNode(node.label, identity, [result], [name], {}) for result, name in pairs if name)]


def _dimensions_of(value: Value) -> list[int | str | None]:
    sizes: Iterable[Any] = value.shape
    return [str(size.number) if symbolic.is_symbolic(size) else size for size in sizes]


class ModelImporter:
    """Turns a model's nodes into graphs, which share its folded constants."""

    def __init__(
        self, model: Model, target: str, fallback: str | None, is_default_target: bool, precision: str
    ) -> None:
        self.model, self._target, self._options = model, target, CompileOptions(fallback=fallback)
        self._is_default_target, self._precision = is_default_target, precision
        self._folded: weakref.WeakValueDictionary[Any, Constant] = weakref.WeakValueDictionary()
        # Nodes between stages make direct calls, which are neither timed nor have a fallback of their own.
        self.host_target = "cpu" if target == "auto" else fallback if fallback and target == "gles" else target

    def start(self) -> Boundary:
        """Returns the place before the model's first node."""
        start = Boundary(self.model.nodes, self.model.output_names, self.model.constants)
        start.dimensions = {name: info.arg.shape for name, info in self.model.inputs.items() if info.has_shape}
        return start

    def import_model(self, graph: GraphIR, inputs: Mapping[str, Value]) -> dict[str, Value]:
        """Adds all of the model to a graph, and returns its outputs."""
        values: _Values = dict(inputs)
        end, obstacle, _ = self._import_nodes(graph, values, self.start(), {})
        if obstacle:
            reason = "runs on the host" if end.starts_on_host else "has a shape that depends on the data"
            raise ValidationError(f"the model cannot be one graph: {obstacle.label} {reason}")
        if others := [name for name in end.outputs if not isinstance(values[name], Value)]:
            raise ValidationError(f"the model cannot be one graph: its output {others[0]!r} is not a tensor")
        return {name: values[name] for name in end.outputs}

    def import_stage(
        self,
        graph: GraphIR,
        start: Boundary,
        input_data: Mapping[Value, Constant],
        held: Collection[str],
        capacity: int,
    ) -> ImportedStage:
        """Adds the nodes after `start` to a graph that has its inputs, and optimises it. It may raise `NeedsInput`.

        `held` names the inputs that are not tensors. A `BoundedValue` gets room for at least `capacity` rows.
        """
        values: _Values = {**graph.inputs, **{name: _Held(name) for name in held}}
        values |= {name: graph.add_constant(input_data[values[name]]) for name in start.shapes if name in values}
        boundary, _, lack = self._import_nodes(graph, values, start, input_data)
        if isinstance(lack, NeedsInput):
            raise lack
        for name in boundary.live_names():
            if name in values:
                self._export(graph, boundary, name, values[name], capacity)
            elif name in start.constants:  # The constants that are needed after this stage bypass its graph.
                boundary.constants[name] = start.constants[name]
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
    ) -> tuple[Boundary, OnnxNode | None, NeedsData | None]:
        """Imports nodes until one needs data or runs on the host, and adds their results to `values`.

        Returns where it ended, the node that ended it, and what that one lacks.
        """
        ctx = ImportContext(graph, self._folded, input_data, self._precision)
        ctx.count_readers(start.nodes, start.outputs)
        pending = list(reversed(start.nodes))

        def look_up(name: str) -> Any:
            if name not in values:
                values[name] = graph.add_constant(start.constants[name], name if graph.is_name_free(name) else None)
            return values[name]

        def end_here(on_host: bool = False) -> Boundary:
            end = Boundary(pending[::-1], start.outputs, {})
            end.starts_on_host = on_host
            return end

        while pending:
            node = pending[-1]
            inputs = [look_up(name) if name else None for name in node.inputs]
            if getattr(node.handler, "runs_on_host", False) or any(isinstance(each, _Held) for each in inputs):
                return end_here(on_host=True), node, None
            try:
                results = ctx.import_node(node, inputs)
            except NeedsData as lack:
                # The next stage can get only the node's inputs. Anything else would be lacking there too, without end.
                assert isinstance(lack, NeedsInput) or any(isinstance(x, Value) and x.node for x in inputs), node.label
                return end_here(), node, lack
            pending.pop()
            if isinstance(results, Subgraph):
                ctx.count_readers(replacement := _spliced(node, results))
                pending += reversed(replacement)
                continue
            values |= results
            if any(isinstance(each, BoundedValue) for each in results.values()):
                return end_here(), node, None
        for name in start.outputs:
            look_up(name)  # An output may be a constant that no node reads.
        return end_here(), None, None

    def _export(self, graph: GraphIR, boundary: Boundary, name: str, value: Any, capacity: int) -> None:
        """Makes a value available to the later stages, or to the caller."""
        if isinstance(value, BoundedValue):
            node: Any = value.rows.node
            resized = graph.add_node(node.declaration.with_capacity(capacity), node.inputs)
            resized.source = node.source
            graph.add_output(VALUE + name, resized.outputs[0])
            graph.add_output(COUNT + name, resized.outputs[1])
            boundary.bounded = name, node.declaration.growth_rule()
            boundary.dimensions[name] = [None, *_dimensions_of(value.rows)[1:]]
        elif isinstance(value, _Held):
            boundary.forwarded_inputs[name] = value.name
        elif value is None or isinstance(value, TensorSequence):
            boundary.sequences[name] = None if value is None else len(value)
            for index, item in enumerate(value or ()):
                graph.add_output(f"{ITEM}{index}:{name}", item)
        else:
            self._export_tensor(graph, boundary, name, value)

    def _export_tensor(self, graph: GraphIR, boundary: Boundary, name: str, value: Value) -> None:
        boundary.dimensions[name] = _dimensions_of(value)
        is_symbolic_constant = symbolic.is_symbolic(value.constant)
        if value.node or not boundary.nodes or is_symbolic_constant:
            graph.add_output(VALUE + name, value)
            if is_symbolic_constant and is_like_a_shape(value):
                boundary.shapes.append(name)
        elif value.constant:
            boundary.constants[name] = value.constant
        else:
            boundary.forwarded_inputs[name] = value.name
