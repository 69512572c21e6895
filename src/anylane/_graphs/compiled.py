"""Compiles a graph: assigns its nodes to targets, runs the passes, and executes the resulting programs."""

import functools
import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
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
    """The keyword arguments of `Graph.compile`."""

    fold_constants: bool = True
    drop_dead_nodes: bool = True
    fuse: bool = True
    reuse_memory: bool = True
    fallback: str | None = None


class NodeTime(NamedTuple):
    """One row of a profile: a node, its kernels, and the time that they took."""

    name: str
    operator: str
    shape: tuple[int, ...]  # of its first result
    kernels: tuple[str, ...]
    seconds: float


def bind_inputs(inputs: Mapping[str, Value], args: Sequence[Any], named: Mapping[str, Any]) -> dict[Value, Any]:
    """Matches a run's arguments to the graph's inputs, and checks their shapes and types."""
    given = dict(zip(inputs, args), **named)
    if len(given) != len(args) + len(named) or given.keys() != inputs.keys():
        raise ValidationError(f"graph: expected the inputs {list(inputs)}: {_describe_mismatch(inputs, given)}")
    arrays = {}
    try:
        for name, value in inputs.items():
            array = given[name] if type(given[name]) is np.ndarray else as_array(name, given[name])
            if (array.shape, array.dtype) != (value.shape, value.dtype):
                spec = spec_of(name, array)  # The byte order alone may differ, which a Spec ignores.
                if spec != value.spec:
                    raise BadArgument(name, describe(value.spec), describe(spec))
            arrays[value] = array
    except BadArgument as error:
        raise ValidationError(f"graph: input {error}") from None
    return arrays


def _describe_mismatch(expected: Collection[str], given: Collection[str]) -> str:
    problems = []
    if missing := [name for name in expected if name not in given]:
        problems.append(f"{missing} missing")
    if unknown := [name for name in given if name not in expected]:
        problems.append(f"{unknown} unknown")
    return "; ".join(problems) or "one given twice, or too many"


class _Built(NamedTuple):
    """A graph's programs and the thread count that they were made for. Other threads see both change at once."""

    threads: int
    segments: list[Segment]


class CompiledGraph(CpuFallback):
    """A graph that is ready to run. Threads may share it.

    Call it with the graph's inputs, by name or in order, for a dictionary of its outputs. Those are NumPy arrays. If an
    input is a device tensor, the outputs that a device computes stay there.
    """

    def __init__(
        self,
        nodes: Sequence[Node],
        inputs: Mapping[str, Value],
        outputs: Mapping[str, Value],
        target: str | None,
        options: CompileOptions,
    ) -> None:
        self._inputs = dict(inputs)
        self._outputs = dict(outputs)
        self._reuse_memory = options.reuse_memory
        output_values = set(outputs.values())
        if options.drop_dead_nodes:
            nodes = dead_code.remove_dead_nodes(nodes, output_values)
        nodes = _assign_targets(nodes, target, options.fallback)
        constants = {value: value.constant for node in nodes for value in node.arrays if value.constant}
        if options.fold_constants:
            nodes = fold_constants.fold_constants(nodes, output_values, constants)
        if variant := next((node.target for node in nodes if node.target in VARIANTS), None):
            record_lowering(_lowering_for_any_variant(nodes, output_values, dict(constants), options.fuse, variant))
        self._nodes = _fuse_and_tile(nodes, output_values, constants) if options.fuse else nodes
        # Only the constants that are still read are kept, so that the others can be freed.
        self._constants = {
            value: constants[value] for node in self._nodes for value in node.arrays if value in constants
        }
        self._built = self._build_segments()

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
        return tuple(kernel for segment in self._built.segments for kernel in segment.program.kernels)

    @property
    def intermediate_bytes(self) -> int:
        """The memory that carries values between nodes on the same target."""
        return sum(segment.temporary_bytes for segment in self._built.segments)

    def __call__(self, /, *args: Any, **named: Any) -> dict[str, Any]:
        try:
            return self._run(self._current_segments(), bind_inputs(self._inputs, args, named))
        except ResourceError as error:
            outputs: dict[str, Any] = self._fall_back_to_cpu(error, (*args, *named.values()))(*args, **named)
            return outputs

    def stream(self, frames: Iterable[Any]) -> Iterator[dict[str, Any]]:
        """Yields the outputs for each frame in turn, as a plan's `stream` does."""
        targets = {segment.target for segment in self._built.segments}
        return stream_frames(self, targets.pop() if len(targets) == 1 else "cpu", frames)

    def profile(self, /, *args: Any, **named: Any) -> list[NodeTime]:
        """Times one run, kernel by kernel. Nodes that need no kernel, such as most reshapes, are left out."""
        seconds: list[float] = []
        segments = [segment._replace(program=segment.program.timed(seconds)) for segment in self._current_segments()]
        self._run(segments, bind_inputs(self._inputs, args, named))
        nodes = [node for segment in segments for node in segment.kernel_nodes]
        names = [kernel.name for segment in segments for kernel in segment.program.kernels]
        rows = []
        for node, calls in itertools.groupby(zip(nodes, names, seconds), key=lambda call: call[0]):
            _, kernel_names, times = zip(*calls)
            rows.append(NodeTime(node.name, node.declaration.name, node.outputs[0].shape, kernel_names, sum(times)))
        return rows

    def _current_segments(self) -> list[Segment]:
        """Returns the programs, which are built again if the number of threads has changed."""
        built = self._built
        if built.threads != get_num_threads():
            built = self._built = self._build_segments()
        return built.segments

    def _build_segments(self) -> _Built:
        threads = get_num_threads()
        segments = partition(self._nodes, self._outputs.values(), self._constants, self._reuse_memory, new_builder)
        return _Built(threads, segments)

    def _run(self, segments: list[Segment], arrays: dict[Value, Any]) -> dict[str, Any]:
        stays_on_device = any(isinstance(array, DeviceTensor) for array in arrays.values())
        for segment in segments:
            given = [_make_accessible(arrays[value], device_name(segment.target)) for value in segment.inputs]
            arrays.update(zip(segment.outputs, segment.program.run(given, None)))
            for value in segment.dead_inputs:
                del arrays[value]
        if stays_on_device:
            return {name: arrays[value] for name, value in self._outputs.items()}
        return {name: _make_accessible(arrays[value], None) for name, value in self._outputs.items()}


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


def _assign_targets(nodes: Sequence[Node], target: str | None, fallback: str | None) -> list[Node]:
    """Returns copies of the nodes, each pinned to the target that will run it."""
    for requested in (target, fallback):
        if requested is not None:
            resolve(requested)  # A wrong name is refused even if no node would use it.
    assigned = []
    for node in nodes:
        try:
            assigned.append(replace(node, target=node.resolve_target(target, fallback)))
        except Error as error:
            raise node.annotate_error(error) from None
    return assigned


def _fuse_and_tile(nodes: Sequence[Node], outputs: set[Value], constants: dict[Value, Constant]) -> Sequence[Node]:
    """Runs the passes that `fuse` switches on. They may add to `constants`."""
    nodes = fuse_epilogue.fuse_epilogue(nodes, outputs, constants)
    nodes = fuse_elementwise.fuse_elementwise(nodes, outputs)
    nodes = tile_layers.tile_layers(nodes, outputs)
    nodes = skip_unread_rows.skip_unread_rows(nodes, outputs)
    return tile_images.tile_images(nodes, outputs)


def _lowering_for_any_variant(
    nodes: Sequence[Node], outputs: set[Value], constants: dict[Value, Constant], fuse: bool, native_variant: str
) -> RecordedLowering:
    """Returns a function that lowers the graph for another CPU variant, as a bundle needs.

    It starts after constant folding, since only the later passes depend on the variant.
    """

    def lower_for(variant: str, make_builder: Callable[[str], Builder]) -> object:
        moved = [replace(node, target=variant) if node.target == native_variant else node for node in nodes]
        own_constants = dict(constants)
        optimized = _fuse_and_tile(moved, outputs, own_constants) if fuse else moved
        return partition(optimized, outputs, own_constants, reuse_memory=True, new_builder=make_builder)

    return lower_for


def _make_accessible(array: np.ndarray | DeviceTensor, device: str | None) -> np.ndarray | DeviceTensor:
    """Returns the array in a form that a program on `device`, or on the host for None, can take.

    That is a tensor on the same device, or else a dense array in host memory, which a device's program uploads.
    """
    if isinstance(array, DeviceTensor):
        return array if device_name(array.target) == device else array.numpy()
    if array.flags.c_contiguous and array.dtype.isnative:
        return array
    return np.array(array, array.dtype.newbyteorder("="), order="C")
