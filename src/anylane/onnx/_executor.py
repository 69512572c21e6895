"""Runs a model, or the body of a loop, in stages, each of which is planned once for all the sizes of its inputs.

Most models are one stage. Where a shape or a condition is itself the result of a node, the model is split there, and
the next stage takes that result as an input. It is also split around each node that runs on the host.
"""

from __future__ import annotations

import contextlib
import functools
import weakref
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._base.errors import ValidationError
from .._core.lowering import BoundedCache
from .._graphs.compiled import CompiledGraph, sizes_of
from .._graphs.dynamic import DynamicGraph, Leaves
from .._graphs.executable import NodeTime
from .._graphs.ir import GraphIR
from .._runtimes.operand import Constant, table_of
from .._runtimes.spec import Spec
from ._host import HostContext
from ._importer import NeedsInput
from ._loader import check_fits_memory
from ._nodes import Subgraph, TensorSequence, call_handler
from ._stage import COUNT, ITEM, VALUE, Boundary, ImportedStage, ModelImporter, StagePlan

_MAX_SIGNATURES = 16  # for one stage

Arrays = Mapping[str, Any]  # An item may also be a `TensorSequence`, or None for an empty optional.
_NodeStates = defaultdict[tuple[str, ...], dict[str, Any]]  # by the names of each node's outputs


class Run(NamedTuple):
    """What the caller wants of one run."""

    options: Any = None  # whose `terminate` another thread may set
    profile: list[NodeTime] | None = None  # to which the time of each node is appended

    def check_not_terminated(self) -> None:
        if getattr(self.options, "terminate", False):
            raise ValidationError("run_options: terminate is set, so the run was ended")


class _Signature(NamedTuple):
    """What a stage's graph is built for, whatever the sizes."""

    inputs: tuple[tuple[str, int, np.dtype], ...]  # the name, the number of axes and the type of each tensor
    options: tuple[tuple[str, tuple[int, ...]], ...]  # the name and the shape of each that is a shape or an option
    held: tuple[str, ...]  # the names of the inputs that are not tensors


def _import(
    importer: ModelImporter, start: Boundary, signature: _Signature, dimensions: Sequence[Any], leaves: Leaves
) -> ImportedStage:
    """Imports a stage for some leaves: the inputs' sizes, the data of those that are options, and a capacity."""
    graph, remaining, names = GraphIR(), iter(leaves), iter(dimensions)
    earlier: dict[str, int] = {}
    for name, ndim, dtype in signature.inputs:
        # An axis shares the symbol of its namesake in an earlier input. Models do not always keep to their names.
        axes = [(next(names), next(remaining)) for _ in range(ndim)]
        shape = [earlier[each] if each in earlier and earlier[each] == size else size for each, size in axes]
        earlier = {each: size for (each, _), size in zip(axes, shape) if isinstance(each, str)} | earlier
        graph.add_input(name, check_fits_memory(f"input {name!r}", Spec(shape, dtype)).shape, dtype)
    data = {graph.inputs[name]: table_of(next(remaining)) for name, _ in signature.options}
    return importer.import_stage(graph, start, data, signature.held, capacity=next(remaining))


class _Stage:
    """Consecutive nodes of a model whose shapes follow from their inputs."""

    def __init__(self, importer: ModelImporter, start: Boundary) -> None:
        self._importer = importer
        self._start = start.ahead()  # The original is its key in a weak dictionary.
        self._graphs = BoundedCache[DynamicGraph[StagePlan]](_MAX_SIGNATURES)
        self._option_names = tuple(start.shapes)  # of the inputs that have turned out to be shapes or options
        self._capacity = 0  # that its list has needed

    def plan(self, arrays: Arrays, held: tuple[str, ...] = (), for_real_sizes: bool = False) -> StagePlan:
        """Returns the plan for these tensors. Some may be Specs, in which case it may raise `NeedsInput`."""
        inputs = tuple([(name, array.ndim, array.dtype) for name, array in arrays.items()])
        while True:
            names = [name for name in self._option_names if name in arrays]
            capacity, sizes = self._capacity, sizes_of(arrays.values())
            data = [np.array(arrays[name]) for name in names]
            signature = _Signature(inputs, tuple([(name, each.shape) for name, each in zip(names, data)]), held)
            graph = self._graphs.get(signature) or self._graphs.add(signature, self._new_graph(signature))
            leaves = (*sizes, *data, capacity)
            try:
                if for_real_sizes:
                    return graph.for_real_sizes(leaves)
                return graph.plan(leaves, (sizes, capacity, *[each.tobytes() for each in data]))
            except NeedsInput as lack:
                if isinstance(arrays[lack.name], Spec):
                    raise
                self._option_names = tuple(dict.fromkeys([*self._option_names, lack.name]))

    def _new_graph(self, signature: _Signature) -> DynamicGraph[StagePlan]:
        """Sizes that are expected to change are symbolic from the start, and the others once they have."""
        dimensions: list[Any] = []
        for name, ndim, _ in signature.inputs:
            known = self._start.dimensions.get(name, ())
            dimensions += known if len(known) == ndim else [None] * ndim
        optimize = functools.partial(_import, self._importer, self._start, signature, dimensions)
        return DynamicGraph("a model", optimize, [type(each) is not int for each in dimensions])

    def run(self, values: Arrays, run: Run) -> tuple[dict[str, Any], Boundary]:
        """Returns what later stages read and the outputs that are ready, and where it ended."""
        held = tuple([name for name, value in values.items() if value is None or type(value) is TensorSequence])
        arrays = {name: value for name, value in values.items() if name not in held} if held else values
        while True:
            graph, boundary = self.plan(arrays, held, for_real_sizes=run.profile is not None)
            inputs = list(arrays.values())
            outputs = {} if graph is None else graph(*inputs) if isinstance(graph, CompiledGraph) else graph.run(inputs)
            if not boundary.bounded:
                break
            name, grow = boundary.bounded
            count = int(np.asarray(outputs.pop(COUNT + name)))
            if count <= (capacity := outputs[VALUE + name].shape[0]):
                outputs[VALUE + name] = np.asarray(outputs[VALUE + name])[:count].copy()
                break
            self._capacity = max(self._capacity, grow(capacity, count))
        if run.profile is not None and graph is not None:
            run.profile.extend(graph.profile(*inputs) if isinstance(graph, CompiledGraph) else graph.profile(inputs))
        results = {name: values[source] for name, source in boundary.forwarded_inputs.items()}
        for name, length in boundary.sequences.items():
            items = (outputs.pop(f"{ITEM}{index}:{name}") for index in range(length or 0))
            results[name] = None if length is None else TensorSequence(items)
        for name, array in outputs.items():
            results[name.removeprefix(VALUE)] = array
        return results, boundary


def _read_only_array(constant: Constant) -> np.ndarray:
    view = constant.array.view()
    view.flags.writeable = False
    return view


class _HostStep:
    """One node that runs on the host, between two stages."""

    def __init__(self, importer: ModelImporter, start: Boundary, states: _NodeStates) -> None:
        self._importer, self._node, self._states = importer, start.nodes[0], states
        self._constants, self._dimensions = start.constants, start.dimensions
        self._end = start.ahead(1)
        self._live_names = self._end.live_names()
        self._end.constants = {name: each for name, each in start.constants.items() if name in self._live_names}
        self._bodies: dict[Subgraph, Executor] = {}

    def _executor_of(self, body: Subgraph) -> Executor:
        if body not in self._bodies:
            constants = {name: self._constants[name] for name in body.captures if name in self._constants}
            start = Boundary(body.nodes, body.outputs, constants)
            declared = {name: [size or None for size in spec.shape] for name, spec in body.declared.items()}
            start.dimensions = self._dimensions | declared
            self._bodies[body] = Executor(self._importer, start, self._states)
        return self._bodies[body]

    def run(self, values: Arrays, run: Run) -> tuple[dict[str, Any], Boundary]:
        def run_subgraph(body: Subgraph, inputs: Sequence[Any]) -> list[Any]:
            if len(inputs) != len(body.inputs):
                raise ValidationError(f"expected a body with {len(inputs)} inputs, got one with {len(body.inputs)}")
            run.check_not_terminated()
            captured = {name: values[name] for name in body.captures if name in values}
            results = self._executor_of(body).run(captured | dict(zip(body.inputs, inputs)), run)
            return [results[name] for name in body.outputs]

        def look_up(name: str) -> Any:
            return values[name] if name in values else _read_only_array(self._constants[name])

        node = self._node
        ctx = HostContext(node, self._importer.host_target, run_subgraph, self._states[tuple(node.outputs)])
        results = call_handler(ctx, node, [look_up(name) if name else None for name in node.inputs])
        assert not isinstance(results, Subgraph)
        produced = {**values, **dict(zip(node.outputs, results))}
        return {name: value for name, value in produced.items() if name and name in self._live_names}, self._end


class Executor:
    """Runs the nodes after a boundary."""

    def __init__(self, importer: ModelImporter, start: Boundary, states: _NodeStates | None = None) -> None:
        self._importer = importer
        self._states: _NodeStates = defaultdict(dict) if states is None else states
        self._first = _Stage(importer, start)
        self._later: weakref.WeakKeyDictionary[Boundary, _Stage | _HostStep] = weakref.WeakKeyDictionary()
        # Each trace of a stage ends at a boundary of its own. Most leave the same work, which is then planned once.
        self._by_work: weakref.WeakValueDictionary[Hashable, _Stage | _HostStep] = weakref.WeakValueDictionary()

    def prepare(self, specs: Mapping[str, Spec]) -> None:
        """Plans the first stage before there is data, unless it depends on that."""
        with contextlib.suppress(NeedsInput):
            self._first.plan(specs)

    def _step_after(self, boundary: Boundary) -> _Stage | _HostStep:
        step = self._by_work.get(key := boundary.key())
        if step is None:
            on_host = boundary.starts_on_host
            step = _HostStep(self._importer, boundary, self._states) if on_host else _Stage(self._importer, boundary)
            self._by_work[key] = step
        return self._later.setdefault(boundary, step)

    def run(self, values: Arrays, run: Run) -> dict[str, Any]:
        """Returns the outputs by name."""
        results, boundary = self._first.run(values, run)
        while boundary.nodes:
            run.check_not_terminated()
            results, boundary = (self._later.get(boundary) or self._step_after(boundary)).run(results, run)
        return results | {name: constant.array.copy() for name, constant in boundary.constants.items()}
