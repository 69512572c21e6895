"""A graph made runnable."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._base.errors import Error, ResourceError, ValidationError
from .._base.pickling import pickle_as
from .._core.arguments import as_array, spec_of
from .._core.auto_target import CpuFallback, choose_fastest
from .._core.checks import BadArgument
from .._core.streaming import stream_frames
from .._hardware.float_mode import standard_float_mode
from .._runtimes.base import Builder, KernelInfo
from .._runtimes.devices import RecordedLowering, new_builder, record_lowering
from .._runtimes.gpu.tensor import DeviceTensor
from .._runtimes.operand import Constant
from .._runtimes.spec import Spec, describe
from .._runtimes.targets import device_name, resolve
from .._runtimes.threads import get_num_threads
from ..cpu_variants.variants import VARIANTS
from .ir import GraphIR, Node, Value
from .partition import Segment, partition
from .passes import (
    dead_code,
    fold_constants,
    fuse_elementwise,
    fuse_epilogue,
    skip_unread_rows,
    tile_images,
    tile_layers,
)


class CompileOptions(NamedTuple):
    fold_constants: bool = True
    drop_dead_nodes: bool = True
    fuse: bool = True
    reuse_memory: bool = True
    fallback: str | None = None


class NodeTime(NamedTuple):
    name: str
    operator: str
    shape: tuple[int, ...]  # of its first result
    kernels: tuple[str, ...]
    seconds: float


def bind_inputs(inputs: Mapping[str, Value], args: Sequence[Any], named: Mapping[str, Any]) -> dict[Value, Any]:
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


class CompiledGraph(CpuFallback):
    """Call it with the graph's inputs, by name or in order, for a dictionary of its outputs. Threads may share it.

    Outputs are NumPy arrays. If an input is a device tensor, those that a device computes stay there.
    """

    def __init__(
        self,
        nodes: Sequence[Node],
        inputs: Mapping[str, Value],
        outputs: Mapping[str, Value],
        target: str | None,
        options: CompileOptions,
    ) -> None:
        self._inputs, self._outputs, self._reuse = dict(inputs), dict(outputs), options.reuse_memory
        kept = set(outputs.values())
        for asked in (target, options.fallback):
            if asked is not None:
                resolve(asked)
        nodes = dead_code.remove_dead_nodes(nodes, kept) if options.drop_dead_nodes else nodes
        placed = []
        for node in nodes:
            try:
                placed.append(replace(node, target=node.resolve_target(target, options.fallback)))
            except Error as error:
                raise node.annotate_error(error) from None
        self._constants: dict[Value, Constant] = {v: v.constant for n in nodes for v in n.arrays if v.constant}
        placed = fold_constants.fold_constants(placed, kept, self._constants) if options.fold_constants else placed
        if here := next((node.target for node in placed if node.target in VARIANTS), None):
            record_lowering(_lowering_for_any_variant(placed, kept, dict(self._constants), options.fuse, here))
        self._nodes = _fuse_and_tile(placed, kept, self._constants, options.fuse)
        self._constants = {v: self._constants[v] for node in self._nodes for v in node.arrays if v in self._constants}
        self._built = get_num_threads(), self._build_segments()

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
        try:
            return self._run(self._current_segments(), bind_inputs(self._inputs, args, named))
        except ResourceError as error:
            outputs: dict[str, Any] = self._fall_back_to_cpu(error, (*args, *named.values()))(*args, **named)
            return outputs

    def stream(self, frames: Iterable[Any]) -> Iterator[dict[str, Any]]:
        """The outputs for each frame in turn, as for a plan's `stream`."""
        targets = {segment.target for segment in self._built[1]}
        return stream_frames(self, targets.pop() if len(targets) == 1 else "cpu", frames)

    def profile(self, /, *args: Any, **named: Any) -> list[NodeTime]:
        """Runs it once, kernel by kernel. Nodes that need no kernel, such as most reshapes, are left out."""
        seconds: list[float] = []
        segments = [segment._replace(program=segment.program.timed(seconds)) for segment in self._current_segments()]
        self._run(segments, bind_inputs(self._inputs, args, named))
        steps = [pair for segment in segments for pair in zip(segment.kernel_nodes, segment.program.kernels)]
        rows = []
        for node, run in itertools.groupby(zip(steps, seconds), key=lambda step: step[0][0]):
            names, times = zip(*((kernel.name, time) for (_, kernel), time in run))
            rows.append(NodeTime(node.name, node.declaration.name, node.outputs[0].shape, names, sum(times)))
        return rows

    def _current_segments(self) -> list[Segment]:
        threads, segments = self._built
        if threads != get_num_threads():
            _, segments = self._built = get_num_threads(), self._build_segments()
        return segments

    def _run(self, segments: list[Segment], arrays: dict[Value, Any]) -> dict[str, Any]:
        resident = any(isinstance(array, DeviceTensor) for array in arrays.values())
        for segment in segments:
            given = [_make_accessible(arrays[value], device_name(segment.target)) for value in segment.inputs]
            arrays.update(zip(segment.outputs, segment.program.run(given, None)))
            for value in segment.dead_inputs:
                del arrays[value]
        return {name: arrays[v] if resident else _make_accessible(arrays[v], None) for name, v in self._outputs.items()}

    def _build_segments(self) -> list[Segment]:
        return partition(self._nodes, self._outputs.values(), self._constants, self._reuse, new_builder)


def compile_graph(graph: GraphIR, target: str | None, options: CompileOptions) -> CompiledGraph:
    """Verifies and compiles a graph as it now is. Later changes to the graph do not reach the result."""
    return _compile_snapshot(graph, graph.verify(), dict(graph.inputs), dict(graph.outputs), target, options)


def _compile_snapshot(
    graph: GraphIR,
    nodes: list[Node],
    inputs: dict[str, Value],
    outputs: dict[str, Value],
    target: str | None,
    options: CompileOptions,
) -> CompiledGraph:
    def compile_for(chosen: str | None) -> CompiledGraph:
        with standard_float_mode():  # for the constants that passes compute
            return CompiledGraph(nodes, inputs, outputs, chosen, options)

    if target == "auto":
        wiring = [
            (node.declaration.call_recipe, node.target, [value.name for value in node.arrays + node.outputs])
            for node in nodes
        ]
        description = repr((wiring, [value.name for value in outputs.values()], options))
        compiled = choose_fastest(description, [value.spec for value in inputs.values()], compile_for)
    else:
        compiled = compile_for(target)
    # The graph comes first in the pickle, so that its nodes are complete when it links its values to them.
    pickle_as(compiled, functools.partial(_compile_snapshot, graph, nodes, inputs, outputs, target, options))
    return compiled


def _fuse_and_tile(
    nodes: Sequence[Node], kept: set[Value], constants: dict[Value, Constant], fuse: bool
) -> Sequence[Node]:
    if not fuse:
        return nodes
    nodes = fuse_epilogue.fuse_epilogue(nodes, kept, constants)
    for step in (
        fuse_elementwise.fuse_elementwise,
        tile_layers.tile_layers,
        skip_unread_rows.skip_unread_rows,
        tile_images.tile_images,
    ):
        nodes = step(nodes, kept)
    return nodes


def _lowering_for_any_variant(
    nodes: Sequence[Node], kept: set[Value], constants: dict[Value, Constant], fuse: bool, here: str
) -> RecordedLowering:
    """Folding is done, and what follows depends on the variant."""

    def work(variant: str, builder: Callable[[str], Builder]) -> object:
        moved, own = [replace(node, target=variant) if node.target == here else node for node in nodes], dict(constants)
        return partition(_fuse_and_tile(moved, kept, own, fuse), kept, own, True, builder)

    return work


def _make_accessible(array: Any, device: str | None) -> Any:
    """Dense, and in host memory unless it is already on that device. A device's program uploads what it is given."""
    if isinstance(array, DeviceTensor):
        return array if device_name(array.target) == device else array.numpy()
    return (
        array
        if array.flags.c_contiguous and array.dtype.isnative
        else np.array(array, array.dtype.newbyteorder("="), order="C")
    )
