"""A model made runnable for certain inputs.

A graph's shapes are fixed. Most models are one graph for each set of input shapes. Where a shape is itself the result
of a node, the model is cut there into stages, and each is planned when the one before it has run.
"""

import functools
import itertools
import weakref
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._base import locks
from .._base.errors import ValidationError
from .._core.lowering import planning
from .._graphs.compiled import CompiledGraph, CompileOptions, compile_graph
from .._graphs.ir import GraphIR, Value
from .._runtimes.operand import Constant
from .._runtimes.spec import Spec
from ._importer import BoundedValue, ImportContext, NeedsData
from ._loader import check_fits_memory
from ._model import Model

MAX_PLANS = 16  # of each stage


class Planner:
    def __init__(self, model: Model, target: str, fallback: str | None) -> None:
        self.model, self.target, self.fallback = model, target, fallback
        self._folded: weakref.WeakValueDictionary[Any, Constant] = weakref.WeakValueDictionary()
        self._plans: dict[int, dict[Subgraph, Any]] = {}  # by depth, each with what it was made for
        self._clock = itertools.count()

    def import_nodes(
        self,
        graph: GraphIR,
        values: dict[str, Any],
        constants: Mapping[str, Constant],
        start: int,
        data: Mapping[Value, Any],
    ) -> tuple[int, ImportContext]:
        """Adds nodes, and their names to `values`, as far as can be. Returns the number of the first that is left."""
        ctx, nodes = ImportContext(graph, self.model.opset, self._folded, data), self.model.nodes

        def value(name: str) -> Any:
            if name not in values:
                values[name] = graph.add_constant(constants[name], name if graph.is_name_free(name) else None)
            return values[name]

        for index in range(start, len(nodes)):
            try:
                made = ctx.import_node(nodes[index], [value(name) if name else None for name in nodes[index].inputs])
            except NeedsData:
                return index, ctx
            values |= made
            if any(isinstance(each, BoundedValue) for each in made.values()):
                return index + 1, ctx
        for info in self.model.outputs:
            value(info.arg.name)
        return len(nodes), ctx

    def import_model(self, graph: GraphIR, inputs: Mapping[str, Value]) -> dict[str, Value]:
        """Adds all of the model to a graph. Returns its outputs."""
        values = dict(inputs)
        end, _ = self.import_nodes(graph, values, self.model.constants, 0, {})
        is_counted = any(isinstance(each, BoundedValue) for each in values.values())
        if is_counted or end < len(self.model.nodes):
            label = self.model.nodes[end - is_counted].label
            raise ValidationError(f"the model cannot be one graph: a shape at {label} depends on the data")
        return {info.arg.name: values[info.arg.name] for info in self.model.outputs}

    def subgraph(self, earlier: "Subgraph | None", arrays: Mapping[str, Any]) -> "Subgraph":
        key = earlier, [(name, array.shape, array.dtype) for name, array in arrays.items()]
        plans = self._plans.setdefault(earlier.depth + 1 if earlier else 0, {})

        def found() -> Subgraph | None:
            return next((each for each, own in plans.copy().items() if own == key and each.fits(arrays)), None)

        if not (subgraph := found()):  # without the lock, which is held for as long as anything compiles
            with planning("a model"):
                if not (subgraph := found()):
                    subgraph = Subgraph(self, earlier, arrays)
                    if len(plans) >= MAX_PLANS:
                        del plans[min(plans, key=lambda each: each.last_use)]
                    plans[subgraph] = key
        subgraph.last_use = next(self._clock)
        return subgraph

    def prepare(self, specs: Mapping[str, Spec]) -> None:
        """Plans the first stage before there is data, unless that would cut it short."""
        try:
            self.subgraph(None, specs)
        except NeedsData:
            return


class Subgraph:
    last_use = 0

    def __init__(self, planner: Planner, earlier: "Subgraph | None", arrays: Mapping[str, Any]) -> None:
        model, graph = planner.model, GraphIR()
        self.depth: int = earlier.depth + 1 if earlier else 0
        start, constants = (earlier.end, earlier.constants) if earlier else (0, model.constants)
        specs = {
            name: check_fits_memory(f"input {name!r}", Spec(array.shape, array.dtype)) for name, array in arrays.items()
        }
        inputs = {name: graph.add_input(name, spec.shape, spec.dtype) for name, spec in specs.items()}
        data = {inputs[name]: array for name, array in arrays.items() if not isinstance(array, Spec)}
        values: dict[str, Any] = dict(inputs)
        self.end: int
        self.end, ctx = planner.import_nodes(graph, values, constants, start, data)
        self.is_last = self.end == len(model.nodes)
        if not self.is_last and len(data) < len(arrays):
            raise NeedsData
        self._specialized_inputs = {value.name: array.tobytes() for value, array in ctx.specialized_inputs.items()}
        self.is_whole = (
            self.is_last and not earlier and not self._specialized_inputs
        )  # and so serves any data of these shapes

        outputs = [info.arg.name for info in model.outputs]
        needed = dict.fromkeys([*(name for step in model.nodes[self.end :] for name in step.inputs), *outputs])
        self.constants: dict[str, Constant] = {
            name: constants[name] for name in needed if name in constants and name not in values
        }
        self._passed: dict[str, str] = {}  # inputs that later stages read too, under each of their names
        self._counted: tuple[str, GraphIR] | None = None  # a stage ends at such a result, so there is one at most
        for name in filter(values.__contains__, needed):
            value = values[name]
            if isinstance(value, BoundedValue):
                self._counted = name, graph
                graph.add_output(f"count:{name}", value.length)
                graph.add_output(f"value:{name}", value.rows)
            elif value.node or self.is_last:
                graph.add_output(f"value:{name}", value)
            elif value.constant:
                self.constants[name] = value.constant
            else:
                self._passed[name] = value.name
        self._compile = functools.partial(
            compile_graph, target=planner.target, options=CompileOptions(fallback=planner.fallback)
        )
        self.compiled: CompiledGraph | None = self._compile(graph) if graph.outputs else None

    def fits(self, arrays: Mapping[str, Any]) -> bool:
        return all(np.asarray(arrays[name]).tobytes() == data for name, data in self._specialized_inputs.items())

    def run(self, arrays: Mapping[str, Any]) -> dict[str, Any]:
        """Returns what later stages read, and the model's outputs that are ready."""
        made = self.compiled(**arrays) if self.compiled else {}
        if self._counted:
            name, graph = self._counted
            while (count := int(np.asarray(made[f"count:{name}"]))) > made[f"value:{name}"].shape[0]:
                made = self._grow_list(name, graph, count)(**arrays)
            made[f"value:{name}"] = np.asarray(made[f"value:{name}"])[:count].copy()
        results = {name.removeprefix("value:"): array for name, array in made.items() if name.startswith("value:")}
        if self.is_last:
            results |= {name: constant.array.copy() for name, constant in self.constants.items()}
        return results | {name: arrays[source] for name, source in self._passed.items()}

    def _grow_list(self, name: str, graph: GraphIR, count: int) -> CompiledGraph:
        """Compiles the stage again with room for at least `count` rows, unless another thread has just done so."""
        with locks.setup:
            assert self.compiled
            if self.compiled.outputs[f"value:{name}"].shape[0] < count:
                node: Any = graph.outputs[f"value:{name}"].node
                larger = graph.add_node(node.declaration.with_larger_capacity(count), node.inputs)
                larger.source = node.source
                rows, length = larger.outputs
                graph.outputs |= {f"value:{name}": rows, f"count:{name}": length}
                self.compiled = self._compile(graph)
            return self.compiled
