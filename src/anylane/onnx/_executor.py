"""Runs a model in stages, each of which is planned once for all the sizes of its inputs.

Most models are one stage. Where a shape is itself the result of a node, the model is split there, and the next stage
takes that result as an input.
"""

from __future__ import annotations

import contextlib
import functools
import weakref
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._core.lowering import BoundedCache
from .._graphs.compiled import CompiledGraph, sizes_of
from .._graphs.dynamic import DynamicGraph, Leaves
from .._graphs.executable import NodeTime
from .._graphs.ir import GraphIR
from .._runtimes.operand import table_of
from .._runtimes.spec import Spec
from ._importer import NeedsInput
from ._loader import check_fits_memory
from ._stage import COUNT, VALUE, Boundary, ImportedStage, ModelImporter, StagePlan

_MAX_SIGNATURES = 16  # for one stage

Arrays = Mapping[str, Any]


class _Signature(NamedTuple):
    """What a stage's graph is built for, whatever the sizes."""

    inputs: tuple[tuple[str, int, np.dtype], ...]  # the name, the number of axes and the type of each
    options: tuple[tuple[str, tuple[int, ...]], ...]  # the name and the shape of each that is a shape or an option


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
    return importer.import_stage(graph, start, data, capacity=next(remaining))


class _Stage:
    """Consecutive nodes of a model whose shapes follow from their inputs."""

    def __init__(self, importer: ModelImporter, start: Boundary) -> None:
        self._importer = importer
        self._start = Boundary(start.end, start.constants)  # The original is its key in a weak dictionary.
        self._graphs = BoundedCache[DynamicGraph[StagePlan]](_MAX_SIGNATURES)
        self._option_names: tuple[str, ...] = ()  # of the inputs that have turned out to be shapes or options
        self._capacity = 0  # that its list has needed

    def plan(self, arrays: Arrays, for_real_sizes: bool = False) -> StagePlan:
        """Returns the plan for these inputs. Some may be Specs, in which case it may raise `NeedsInput`."""
        inputs = tuple([(name, array.ndim, array.dtype) for name, array in arrays.items()])
        while True:
            names, capacity, sizes = self._option_names, self._capacity, sizes_of(arrays.values())
            data = [np.array(arrays[name]) for name in names]
            signature = _Signature(inputs, tuple([(name, each.shape) for name, each in zip(names, data)]))
            graph = self._graphs.get(signature) or self._graphs.add(signature, self._new_graph(signature))
            leaves = (*sizes, *data, capacity)
            try:
                if for_real_sizes:
                    return graph.for_real_sizes(leaves)
                return graph.plan(leaves, (sizes, capacity, *[each.tobytes() for each in data]))
            except NeedsInput as lack:
                if isinstance(arrays[lack.name], Spec):
                    raise
                self._option_names = (*names, lack.name)

    def _new_graph(self, signature: _Signature) -> DynamicGraph[StagePlan]:
        """Sizes that the model leaves open are symbolic from the start. Those of later stages are once they change."""
        dimensions: list[Any] = []
        for name, ndim, _ in signature.inputs:
            info = None if self._start.end else self._importer.model.inputs[name]
            dimensions += info.arg.shape if info and info.has_shape else [None if info else 0] * ndim
        optimize = functools.partial(_import, self._importer, self._start, signature, dimensions)
        return DynamicGraph("a model", optimize, [type(each) is not int for each in dimensions])

    def run(self, arrays: Arrays, profile: list[NodeTime] | None) -> tuple[dict[str, Any], Boundary]:
        """Returns what later stages read and the model's outputs that are ready, and where it ended."""
        while True:
            graph, boundary = self.plan(arrays, for_real_sizes=profile is not None)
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
        if profile is not None and graph is not None:
            profile += graph.profile(*inputs) if isinstance(graph, CompiledGraph) else graph.profile(inputs)
        results = {name.removeprefix(VALUE): array for name, array in outputs.items()}
        return results | {name: arrays[source] for name, source in boundary.forwarded_inputs.items()}, boundary


class Executor:
    def __init__(self, importer: ModelImporter) -> None:
        self._importer = importer
        self._first = _Stage(importer, Boundary(0, importer.model.constants))
        self._later: weakref.WeakKeyDictionary[Boundary, _Stage] = weakref.WeakKeyDictionary()

    def prepare(self, specs: Mapping[str, Spec]) -> None:
        """Plans the first stage before there is data, unless it depends on that."""
        with contextlib.suppress(NeedsInput):
            self._first.plan(specs)

    def run(self, arrays: Arrays, profile: list[NodeTime] | None = None) -> dict[str, Any]:
        """Returns the model's outputs by name. It appends the time of each node to `profile`, if that is given."""
        results, boundary = self._first.run(arrays, profile)
        while boundary.end < len(self._importer.model.nodes):
            stage = self._later.get(boundary) or self._later.setdefault(boundary, _Stage(self._importer, boundary))
            results, boundary = stage.run(results, profile)
        return results | {name: constant.array.copy() for name, constant in boundary.constants.items()}
