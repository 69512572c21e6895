"""Plans and runs a model for certain inputs.

Most models become one graph, whose open dimensions are symbolic. Where a shape is itself the result of a node, the
model is split there into subgraphs, and each is planned for real sizes when the one before it has run.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import weakref
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._base import locks
from .._base.errors import ValidationError
from .._core.lowering import BoundedCache, planning
from .._graphs.compiled import CompiledGraph, compile_graph, sizes_of, snapshot
from .._graphs.dynamic import DynamicGraph, Sizes
from .._graphs.executable import NodeTime
from .._graphs.ir import GraphIR, Value
from .._graphs.optimized import CompileOptions, OptimizedGraph
from .._runtimes.operand import Constant
from .._runtimes.spec import Spec
from ._importer import BoundedValue, ImportContext, NeedsData
from ._loader import check_fits_memory
from ._model import Model

MAX_PLANS = 16  # for each position in the sequence of subgraphs

# These prefixes keep the names of a subgraph's two kinds of output apart, whatever names the model uses.
_VALUE = "value:"
_COUNT = "count:"

_Values = dict[str, Any]  # A `Value` or a `BoundedValue` for each of the model's names that has been imported.


class Planner:
    """Makes a model's subgraphs for the shapes that runs bring, and keeps the most recently used."""

    def __init__(self, model: Model, target: str, fallback: str | None) -> None:
        self.model = model
        self.target = target
        self.fallback = fallback
        self._folded: weakref.WeakValueDictionary[Any, Constant] = weakref.WeakValueDictionary()
        self._plans: dict[int, dict[Subgraph, object]] = {}  # by depth, each with the key that it was made for
        self._clock = itertools.count()
        self._open_models = BoundedCache[OpenModel](MAX_PLANS)  # by the names and the numbers of axes of the inputs
        self._is_one_graph = target != "auto"  # which is timed for each shape

    def import_nodes(
        self,
        graph: GraphIR,
        values: _Values,
        constants: Mapping[str, Constant],
        start: int,
        input_data: Mapping[Value, Any],
    ) -> tuple[int, ImportContext]:
        """Imports the model's nodes from `start` until a shape depends on the data, and adds their results to `values`.

        Returns the index of the first node that is left, and the context.
        """
        ctx = ImportContext(graph, self.model.opset, self._folded, input_data)

        def look_up(name: str) -> Any:
            if name not in values:
                values[name] = graph.add_constant(constants[name], name if graph.is_name_free(name) else None)
            return values[name]

        for index, node in enumerate(self.model.nodes[start:], start):
            try:
                results = ctx.import_node(node, [look_up(name) if name else None for name in node.inputs])
            except NeedsData:
                return index, ctx
            values |= results
            if any(isinstance(each, BoundedValue) for each in results.values()):
                return index + 1, ctx
        for name in self.model.output_names:
            look_up(name)  # An output may be a constant that no node reads.
        return len(self.model.nodes), ctx

    def import_model(self, graph: GraphIR, inputs: Mapping[str, Value]) -> dict[str, Value]:
        """Adds all of the model to a graph, and returns its outputs."""
        values = dict(inputs)
        end, _ = self.import_nodes(graph, values, self.model.constants, 0, {})
        if any(isinstance(each, BoundedValue) for each in values.values()):
            end -= 1  # The last node that was imported has the dynamic shape.
        if end < len(self.model.nodes):
            label = self.model.nodes[end].label
            raise ValidationError(f"the model cannot be one graph: a shape at {label} depends on the data")
        return {name: values[name] for name in self.model.output_names}

    def open_model(self, arrays: Mapping[str, Any]) -> OpenModel | None:
        """Returns the model as one graph that is ready for these inputs, or None if it has to be split."""
        if not self._is_one_graph:
            return None
        key = tuple((name, len(array.shape)) for name, array in arrays.items())
        model = self._open_models.get(key) or self._open_models.add(key, OpenModel(self, arrays))
        try:
            model.prepare(arrays)
        except NeedsData:
            self._is_one_graph = False
            return None
        return model

    def subgraph(self, previous: Subgraph | None, arrays: Mapping[str, Any]) -> Subgraph:
        """Returns the subgraph that follows `previous`, or the first, for these inputs. It is planned if need be."""
        key = previous, [(name, array.shape, array.dtype) for name, array in arrays.items()]
        plans = self._plans.setdefault(previous.depth + 1 if previous else 0, {})

        def find() -> Subgraph | None:
            return next((each for each, own in plans.copy().items() if own == key and each.accepts(arrays)), None)

        # The first search takes no lock, since the lock is held for as long as anything compiles.
        subgraph = find()
        if subgraph is None:
            with planning("a model"):
                subgraph = find()
                if subgraph is None:
                    subgraph = Subgraph(self, previous, arrays)
                    if len(plans) >= MAX_PLANS:
                        del plans[min(plans, key=lambda each: each.last_use)]
                    plans[subgraph] = key
        subgraph.last_use = next(self._clock)
        return subgraph

    def prepare(self, specs: Mapping[str, Spec]) -> None:
        """Plans the first subgraph before there is data, unless the lack of data would end it early."""
        with contextlib.suppress(NeedsData):
            self.subgraph(None, specs)


class OpenModel:
    """A whole model as one graph, for any sizes of its inputs. It is imported, folded and fused once."""

    is_last = is_whole_model = True

    def __init__(self, planner: Planner, arrays: Mapping[str, Any]) -> None:
        self._planner = planner
        self._dimensions: dict[str, list[Any]] = {}  # for each input, the model's sizes and names
        for name, array in arrays.items():
            info = planner.model.inputs[name]
            self._dimensions[name] = list(info.arg.shape) if info.has_shape else [None] * len(array.shape)
        axes = [size for dimensions in self._dimensions.values() for size in dimensions]
        self._graph = DynamicGraph(
            "a model", self._optimize, {n for n, each in enumerate(axes) if type(each) is not int}
        )

    def _optimize(self, sizes: Sizes) -> OptimizedGraph:
        planner, graph, remaining = self._planner, GraphIR(), iter(sizes)
        earlier: dict[Any, int] = {}
        for name, dimensions in self._dimensions.items():
            # An axis shares the symbol of its namesake in an earlier input. Models do not always keep to their names.
            axes = list(zip(dimensions, remaining))
            shape = [earlier[each] if each and earlier.get(each) == size else size for each, size in axes]
            earlier = {each: size for each, size in zip(dimensions, shape) if isinstance(each, str)} | earlier
            spec = check_fits_memory(f"input {name!r}", Spec(shape, planner.model.inputs[name].dtype))
            graph.add_input(name, spec.shape, spec.dtype)
        values: _Values = dict(graph.inputs)
        end, _ = planner.import_nodes(graph, values, planner.model.constants, 0, {})
        if end < len(planner.model.nodes) or any(isinstance(each, BoundedValue) for each in values.values()):
            raise NeedsData
        for name in dict.fromkeys(planner.model.output_names):
            graph.add_output(name, values[name])
        return OptimizedGraph(snapshot(graph), planner.target, CompileOptions(fallback=planner.fallback))

    def prepare(self, arrays: Mapping[str, Any]) -> None:
        self._graph.executable(sizes_of(arrays.values()))

    def run(self, arrays: Mapping[str, Any]) -> dict[str, Any]:
        inputs = [arrays[name] for name in self._dimensions]
        return self._graph.executable(sizes_of(inputs)).run(inputs)

    def profile(self, arrays: Mapping[str, Any]) -> list[NodeTime]:
        return self._graph.for_real_sizes(sizes_of(arrays.values())).profile(list(arrays.values()))


class Subgraph:
    """Consecutive nodes of a model whose shapes are all known, compiled as one graph."""

    def __init__(self, planner: Planner, previous: Subgraph | None, arrays: Mapping[str, Any]) -> None:
        """Plans the nodes after `previous`. Its inputs are `arrays`, which may be Specs if there is no data yet."""
        model = planner.model
        self.last_use = 0
        self.depth: int = previous.depth + 1 if previous else 0  # the number of subgraphs before it
        start = previous.end if previous else 0
        constants = previous.constants if previous else model.constants

        self._graph = GraphIR()
        for name, array in arrays.items():
            spec = check_fits_memory(f"input {name!r}", Spec(array.shape, array.dtype))
            self._graph.add_input(name, spec.shape, spec.dtype)
        input_data = {self._graph.inputs[name]: array for name, array in arrays.items() if not isinstance(array, Spec)}
        values: _Values = dict(self._graph.inputs)
        end, ctx = planner.import_nodes(self._graph, values, constants, start, input_data)
        self.end: int = end  # the index of the first node after it
        self.is_last = end == len(model.nodes)
        if not self.is_last and len(input_data) < len(arrays):
            raise NeedsData
        self._specialized_inputs = {value.name: array.tobytes() for value, array in ctx.specialized_inputs.items()}
        # Such a subgraph serves any data of these shapes.
        self.is_whole_model = self.is_last and not previous and not self._specialized_inputs

        read_later = [name for node in model.nodes[end:] for name in node.inputs]
        live_names = dict.fromkeys([*read_later, *model.output_names])
        # The constants and the inputs that are needed after this subgraph bypass its graph.
        self.constants: dict[str, Constant] = {
            name: constants[name] for name in live_names if name in constants and name not in values
        }
        self._forwarded_inputs: dict[str, str] = {}  # from each later name to the name of the input
        self._bounded_name: str | None = None  # A subgraph ends at a `BoundedValue`, so it has one at most.
        for name in live_names:
            if name in values:
                self._export(name, values[name])

        options = CompileOptions(fallback=planner.fallback)
        self._compile = functools.partial(compile_graph, self._graph, planner.target, options)
        self.compiled: CompiledGraph | None = self._compile() if self._graph.outputs else None

    def _export(self, name: str, value: Value | BoundedValue) -> None:
        """Makes a value available to the later subgraphs, or to the caller."""
        if isinstance(value, BoundedValue):
            self._bounded_name = name
            self._graph.add_output(_COUNT + name, value.length)
            self._graph.add_output(_VALUE + name, value.rows)
        elif value.node or self.is_last:
            self._graph.add_output(_VALUE + name, value)
        elif value.constant:
            self.constants[name] = value.constant
        else:
            self._forwarded_inputs[name] = value.name

    def accepts(self, arrays: Mapping[str, Any]) -> bool:
        """Returns whether the inputs that it is specialised on hold the same data in `arrays`."""
        return all(np.asarray(arrays[name]).tobytes() == data for name, data in self._specialized_inputs.items())

    def run(self, arrays: Mapping[str, Any]) -> dict[str, Any]:
        """Returns what later subgraphs read, and the model's outputs that are ready."""
        outputs = self.compiled(**arrays) if self.compiled else {}
        if self._bounded_name is not None:
            rows_name, count_name = _VALUE + self._bounded_name, _COUNT + self._bounded_name
            while (count := int(np.asarray(outputs[count_name]))) > outputs[rows_name].shape[0]:
                outputs = self._grow_capacity(rows_name, count_name, count)(**arrays)
            outputs[rows_name] = np.asarray(outputs[rows_name])[:count].copy()
        results = {name.removeprefix(_VALUE): array for name, array in outputs.items() if name.startswith(_VALUE)}
        if self.is_last:
            results |= {name: constant.array.copy() for name, constant in self.constants.items()}
        return results | {name: arrays[source] for name, source in self._forwarded_inputs.items()}

    def profile(self, arrays: Mapping[str, Any]) -> list[NodeTime]:
        return self.compiled.profile(**arrays) if self.compiled else []

    def _grow_capacity(self, rows_name: str, count_name: str, count: int) -> CompiledGraph:
        """Compiles the graph again with a capacity of at least `count` rows, unless another thread has just done so."""
        with locks.setup:
            assert self.compiled
            if self.compiled.outputs[rows_name].shape[0] < count:
                node: Any = self._graph.outputs[rows_name].node
                larger = self._graph.add_node(node.declaration.with_larger_capacity(count), node.inputs)
                larger.source = node.source
                self._graph.outputs[rows_name], self._graph.outputs[count_name] = larger.outputs
                self.compiled = self._compile()
            return self.compiled
