"""A compiled graph, as users see it."""

import functools
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from .._base.errors import ResourceError, ValidationError
from .._base.pickling import pickle_as
from .._core.arguments import as_array, spec_of
from .._core.auto_target import CpuFallback, choose_fastest
from .._core.checks import BadArgument
from .._core.streaming import stream_frames
from .._runtimes import targets
from .._runtimes.base import KernelInfo
from .._runtimes.spec import Spec, describe
from .._runtimes.threads import get_num_threads
from .dynamic import DynamicGraph, Leaves
from .executable import Executable, NodeTime
from .instantiate import instantiate
from .ir import GraphIR, Subprogram, Value
from .open_sizes import OpenSpec, match_sizes
from .optimized import CompileOptions, OptimizedGraph, Snapshot, assign_targets
from .passes import dead_code


def bind_inputs(inputs: Mapping[str, Value], args: Sequence[Any], named: Mapping[str, Any]) -> dict[str, Any]:
    """Matches a run's arguments to the graph's inputs, in their order, and checks their shapes and types."""
    given = dict(zip(inputs, args), **named)
    if len(given) != len(args) + len(named) or given.keys() != inputs.keys():
        raise ValidationError(f"graph: expected the inputs {list(inputs)}: {_describe_mismatch(inputs, given)}")
    arrays = {}
    try:
        for name, value in inputs.items():
            array = given[name] if type(given[name]) is np.ndarray else as_array(name, given[name])
            if (array.shape, array.dtype) != (value.spec.shape, value.spec.dtype):
                _check_input(name, value.open_spec, array)
            arrays[name] = array
    except BadArgument as error:
        raise ValidationError(f"graph: input {error}") from None
    if open_specs := {name: value.open_spec for name, value in inputs.items() if value.dimensions}:
        match_sizes(open_specs, arrays)
    return arrays


def _check_input(name: str, expected: OpenSpec, array: Any) -> None:
    sizes_match = all(isinstance(size, str) or size == given for size, given in zip(expected.shape, array.shape))
    if not sizes_match or array.ndim != len(expected.shape) or array.dtype.newbyteorder("=") != expected.dtype:
        raise BadArgument(name, f"{expected.dtype.name} of shape {expected.shape}", describe(spec_of(name, array)))


def _describe_mismatch(expected: Collection[str], given: Collection[str]) -> str:
    problems = []
    if missing := [name for name in expected if name not in given]:
        problems.append(f"{missing} missing")
    if unknown := [name for name in given if name not in expected]:
        problems.append(f"{unknown} unknown")
    return "; ".join(problems) or "one given twice, or too many"


def _shown_spec(value: Value) -> Any:
    return value.spec if value.second_spec in (None, value.spec) else value.open_spec


class CompiledGraph(CpuFallback):
    """A graph that is ready to run, as `Graph.compile` returns it. Threads may share it.

    Call it with the graph's inputs, by name or in order, for a dictionary of its outputs. Those are NumPy arrays. If an
    input is a device tensor, the outputs that a device computes stay there. `out=` takes a dictionary of arrays into
    which to write some or all of the outputs, unless that is the name of an input.

    With open dimensions, `nodes`, `kernels` and `intermediate_bytes` describe the plan that the latest run used.
    """

    def __init__(self, graph: Snapshot, target: str | None, options: CompileOptions) -> None:
        self._inputs, self._outputs = graph.inputs, graph.outputs
        self._dynamic: DynamicGraph[Executable] | None = None
        if any(value.dimensions for value in graph.inputs.values()):
            self._dynamic = _plan_open_graph(graph, target, options)
            self._latest = 0, Executable([], [], {}, [], {})
        else:
            self._optimized = OptimizedGraph(graph, target, options)
            self._latest = get_num_threads(), self._optimized.lower()  # Other threads see both change at once.

    @property
    def inputs(self) -> dict[str, Spec]:
        """The Spec of each input. One with open sizes is a named tuple `(shape, dtype)`, with names for those."""
        return {name: _shown_spec(value) for name, value in self._inputs.items()}

    @property
    def outputs(self) -> dict[str, Spec]:
        """The Spec of each output, in the form of `inputs`."""
        return {name: _shown_spec(value) for name, value in self._outputs.items()}

    @property
    def nodes(self) -> dict[str, str]:
        """The target of each node that is left, in running order. Fused nodes have their names joined by "+"."""
        return dict(self._latest[1].node_targets)

    @property
    def kernels(self) -> tuple[KernelInfo, ...]:
        """The kernels that run, as for a plan."""
        return self._latest[1].kernels

    @property
    def intermediate_bytes(self) -> int:
        """The memory that carries values between nodes on the same target."""
        return sum(wiring.temporary_bytes for wiring in self._latest[1].wirings)

    def __call__(self, /, *args: Any, **named: Any) -> dict[str, Any]:
        inputs = dict(named)
        out = None if "out" in self._inputs else inputs.pop("out", None)
        try:
            arrays = list(bind_inputs(self._inputs, args, inputs).values())
            return self._executable(arrays).run(arrays, out)
        except ResourceError as error:
            given = *args, *inputs.values(), *(out.values() if isinstance(out, Mapping) else ())
            outputs: dict[str, Any] = self._fall_back_to_cpu(error, given)(*args, **named)
            return outputs

    def stream(self, frames: Iterable[Any]) -> Iterator[dict[str, Any]]:
        """Yields the outputs for each frame in turn, as a plan's `stream` does."""
        used = set() if self._dynamic else {wiring.target for wiring in self._latest[1].wirings}
        return stream_frames(self, used.pop() if len(used) == 1 else "cpu", frames)

    def profile(self, /, *args: Any, **named: Any) -> list[NodeTime]:
        """Times one run, kernel by kernel. Nodes that need no kernel, such as most reshapes, are left out."""
        arrays = list(bind_inputs(self._inputs, args, named).values())
        executable = self._dynamic.for_real_sizes(sizes_of(arrays)) if self._dynamic else self._executable(arrays)
        return executable.profile(arrays)

    def _executable(self, arrays: Sequence[Any]) -> Executable:
        """Returns the programs for these inputs, and for the number of threads that there is now."""
        threads, executable = self._latest
        if self._dynamic:
            sizes = sizes_of(arrays)
            self._latest = threads, (executable := self._dynamic.plan(sizes, sizes))
        elif threads != get_num_threads():
            self._latest = get_num_threads(), (executable := self._optimized.lower())
        return executable


def sizes_of(arrays: Iterable[Any]) -> tuple[int, ...]:
    return tuple([size for array in arrays for size in array.shape])


def snapshot(graph: GraphIR) -> Snapshot:
    """Verifies a graph as it now is. Later changes to the graph do not reach the result."""
    return Snapshot(graph.verify(), dict(graph.inputs), dict(graph.outputs))


def _plan_open_graph(graph: Snapshot, target: str | None, options: CompileOptions) -> DynamicGraph[Executable]:
    requested = targets.requested()
    live = dead_code.remove_dead_nodes(graph.nodes, set(graph.outputs.values()))
    assign_targets([node for node in live if not isinstance(node.declaration, Subprogram)], target, options.fallback)

    def optimize(sizes: Leaves) -> OptimizedGraph:
        remaining, by_name = iter(sizes), dict[str, int]()
        specs = {}
        for name, value in graph.inputs.items():
            # The axes of one name are equal, so one symbol stands for all of them.
            axes = zip(value.open_spec.shape, remaining)
            shape = [by_name.setdefault(each, size) if isinstance(each, str) else each for each, size in axes]
            specs[name] = Spec(shape, value.dtype)
        with targets.as_requested(requested):  # as it was when the graph was compiled
            return OptimizedGraph(snapshot(instantiate(graph, specs)), target, options)

    dimensions = [size for value in graph.inputs.values() for size in value.open_spec.shape]
    return DynamicGraph("a graph", optimize, [isinstance(size, str) for size in dimensions])


def compile_graph(graph: GraphIR, target: str | None, options: CompileOptions) -> CompiledGraph:
    return _compile_snapshot(graph, snapshot(graph), target, options)


def _compile_snapshot(graph: GraphIR, taken: Snapshot, target: str | None, options: CompileOptions) -> CompiledGraph:
    compile_for = functools.partial(CompiledGraph, taken, options=options)
    if target == "auto":
        wiring = [
            (
                getattr(node.declaration, "call_recipe", node.name),
                node.target,
                [v.name for v in node.arrays + node.outputs],
            )
            for node in taken.nodes
        ]
        description = repr((wiring, [value.name for value in taken.outputs.values()], options))
        compiled = choose_fastest(description, [value.spec for value in taken.inputs.values()], compile_for)
    else:
        compiled = compile_for(target)
    # The graph comes first in the pickle, so that its nodes are complete when it links its values to them.
    pickle_as(compiled, functools.partial(_compile_snapshot, graph, taken, target, options))
    return compiled
