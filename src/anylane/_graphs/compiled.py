"""A graph made runnable: each run of nodes on one target becomes one program."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .. import _locks
from .._errors import Error, ValidationError
from .._operators.arguments import as_array, spec_of
from .._operators.checks import BadArgument
from .._runtimes.contract import KernelInfo, Program
from .._runtimes.devices import new_builder
from .._runtimes.opencl.tensor import DeviceTensor
from .._runtimes.operand import Constant, Operand
from .._runtimes.spec import Spec, describe
from .._runtimes.targets import opencl_index, resolve
from .._runtimes.threads import get_num_threads
from . import banding, layer_fusion, passes
from .nodes import Node, Value
from .placement import Placement


class Optimisations(NamedTuple):
    fold_constants: bool
    drop_dead_nodes: bool
    fuse: bool
    reuse_memory: bool


class NodeTime(NamedTuple):
    name: str
    operator: str
    shape: tuple[int, ...]  # of its first result
    kernels: tuple[str, ...]
    seconds: float


class _Segment(NamedTuple):
    program: Program
    device: int | None
    inputs: list[Value]
    outputs: list[Value]
    finished: list[Value]  # which no later segment reads
    temporary_bytes: int
    owners: list[Node]  # of each of its kernels


def bound(inputs: Mapping[str, Value], args: Sequence[Any], named: Mapping[str, Any]) -> dict[Value, Any]:
    """A run's arrays, checked."""
    given = dict(zip(inputs, args), **named)
    if len(given) != len(args) + len(named) or given.keys() != inputs.keys():
        missing, unknown = (
            [name for name in inputs if name not in given],
            [name for name in given if name not in inputs],
        )
        problem = f"{missing} missing" if missing else "one given twice, or too many" if not unknown else ""
        problem = "; ".join(filter(None, [problem, f"{unknown} unknown" * bool(unknown)]))
        raise ValidationError(f"graph: expected the inputs {list(inputs)}: {problem}")
    arrays = {}
    try:
        for name, value in inputs.items():
            arrays[value] = array = given[name] if type(given[name]) is np.ndarray else as_array(name, given[name])
            if (array.shape, array.dtype) != (value.shape, value.dtype) and (
                spec := spec_of(name, array)
            ) != value.spec:
                raise BadArgument(name, describe(value.spec), describe(spec))
    except BadArgument as error:
        raise ValidationError(f"graph: input {error}") from None
    return arrays


class CompiledGraph:
    """Call it with the graph's inputs, by name or in order, for a dictionary of its outputs. Threads may share it.

    Outputs are NumPy arrays. If an input is a device tensor, those that a device computes stay there.
    """

    def __init__(
        self,
        nodes: Sequence[Node],
        inputs: Mapping[str, Value],
        outputs: Mapping[str, Value],
        target: str | None,
        wanted: Optimisations,
    ) -> None:
        self._inputs, self._outputs, self._reuse = dict(inputs), dict(outputs), wanted.reuse_memory
        kept = set(outputs.values())
        if target is not None:
            resolve(target)
        nodes = passes.without_dead(nodes, kept) if wanted.drop_dead_nodes else nodes
        placed = []
        for node in nodes:
            try:
                placed.append(replace(node, target=node.placed(target)))
            except Error as error:
                raise node.blamed(error) from None
        self._constants: dict[Value, Constant] = {v: v._constant for n in nodes for v in n.arrays if v._constant}
        placed = passes.folded(placed, kept, self._constants) if wanted.fold_constants else placed
        if wanted.fuse:
            placed = banding.banded(passes.fused(layer_fusion.fused(placed, kept, self._constants), kept), kept)
        self._nodes = placed
        self._constants = {v: self._constants[v] for node in self._nodes for v in node.arrays if v in self._constants}
        self._built = get_num_threads(), self._segments()

    @property
    def inputs(self) -> dict[str, Spec]:
        return {name: value.spec for name, value in self._inputs.items()}

    @property
    def outputs(self) -> dict[str, Spec]:
        return {name: value.spec for name, value in self._outputs.items()}

    @property
    def nodes(self) -> dict[str, str]:
        """The target of each node that is left, in running order. Fused nodes have their names joined by "+"."""
        return {node.name: str(node.target) for node in self._nodes}

    @property
    def kernels(self) -> tuple[KernelInfo, ...]:
        return tuple(kernel for segment in self._built[1] for kernel in segment.program.kernels)

    @property
    def intermediate_bytes(self) -> int:
        """The memory that carries values between nodes on the same target."""
        return sum(segment.temporary_bytes for segment in self._built[1])

    def __call__(self, /, *args: Any, **named: Any) -> dict[str, Any]:
        return self._run(self._current(), bound(self._inputs, args, named))

    def profile(self, /, *args: Any, **named: Any) -> list[NodeTime]:
        """Runs it once, kernel by kernel. Nodes that need no kernel, such as most reshapes, are left out."""
        seconds: list[float] = []
        segments = [segment._replace(program=segment.program.timed(seconds)) for segment in self._current()]
        self._run(segments, bound(self._inputs, args, named))
        steps = [pair for segment in segments for pair in zip(segment.owners, segment.program.kernels)]
        rows = []
        for node, run in itertools.groupby(zip(steps, seconds), key=lambda step: step[0][0]):
            names, times = zip(*((kernel.name, time) for (_, kernel), time in run))
            rows.append(NodeTime(node.name, node.declaration.name, node.outputs[0].shape, names, sum(times)))
        return rows

    def _current(self) -> list[_Segment]:
        threads, segments = self._built
        if threads != get_num_threads():
            _, segments = self._built = get_num_threads(), self._segments()
        return segments

    def _run(self, segments: list[_Segment], arrays: dict[Value, Any]) -> dict[str, Any]:
        resident = any(isinstance(array, DeviceTensor) for array in arrays.values())
        for segment in segments:
            given = [_reachable(arrays[value], segment.device) for value in segment.inputs]
            arrays.update(zip(segment.outputs, segment.program.run(given, None)))
            for value in segment.finished:
                del arrays[value]
        return {name: arrays[v] if resident else _reachable(arrays[v], None) for name, v in self._outputs.items()}

    def _segments(self) -> list[_Segment]:
        last_use = {value: index for index, node in enumerate(self._nodes) for value in (*node.outputs, *node.arrays)}
        last_use |= dict.fromkeys(self._outputs.values(), len(self._nodes))
        runs = itertools.groupby(enumerate(self._nodes), key=lambda pair: pair[1].target)
        with _locks.setup:
            return [self._segment(str(target), dict(run), last_use) for target, run in runs]

    def _segment(self, target: str, nodes: dict[int, Node], last_use: dict[Value, int]) -> _Segment:
        made, end = dict.fromkeys(value for node in nodes.values() for value in node.outputs), max(nodes)
        read = dict.fromkeys(value for node in nodes.values() for value in node.arrays)
        inputs = [value for value in read if value not in made and value not in self._constants]
        outputs = [value for value in made if last_use[value] > end]

        build = new_builder(target)
        build.resident, build.reuses_memory = True, self._reuse
        given = {value: Operand.of_constant(self._constants[value]) for value in read if value in self._constants}
        given |= {value: build.argument(value.spec, None) for value in inputs}
        given |= {value: build.result(value.spec, None) for value in outputs}
        placement, owners = Placement(build, given, nodes.values()), list[Node]()
        for index, node in nodes.items():
            placement.add(node)
            owners += [node] * (len(build.kernels) - len(owners))
            for value in dict.fromkeys((*node.arrays, *node.outputs)):
                if last_use[value] == index and value in made:
                    placement.release(value)
        finished = [value for value in inputs if last_use[value] <= end]
        return _Segment(build.finish(), opencl_index(target), inputs, outputs, finished, build.temporary_bytes, owners)


def _reachable(array: Any, device: int | None) -> Any:
    """Dense, and in host memory unless it is already on that device. An OpenCL program uploads what it is given."""
    if isinstance(array, DeviceTensor):
        return array if opencl_index(array.target) == device else array.numpy()
    return (
        array
        if array.flags.c_contiguous and array.dtype.isnative
        else np.array(array, array.dtype.newbyteorder("="), order="C")
    )
