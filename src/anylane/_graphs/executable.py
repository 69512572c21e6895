"""The programs of a graph for one set of shapes, and how arrays pass between them."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._base.errors import ValidationError
from .._core.arguments import as_output, check_outputs
from .._core.checks import BadArgument, short_repr
from .._runtimes.base import KernelInfo, Program
from .._runtimes.gpu.tensor import DeviceTensor, tensor_buffer, tensor_device
from .._runtimes.spec import Spec
from .._runtimes.targets import device_name


class NodeTime(NamedTuple):
    """One row of a profile: a node, its kernels, and the time that they took."""

    name: str
    operator: str
    shape: tuple[int, ...]  # of its first result
    kernels: tuple[str, ...]
    seconds: float


class Wiring(NamedTuple):
    """Where a program runs, and the values that enter and leave it, by number. The graph's inputs come first."""

    target: str
    inputs: list[int]
    outputs: list[int]
    dead_inputs: list[int]  # that no later program reads
    temporary_bytes: int
    kernel_nodes: list[tuple[str, str, tuple[int, ...]]]  # for each kernel, the start of its node's `NodeTime`


class Executable(NamedTuple):
    """A graph's programs in running order. It holds no node, so a trace can make one for each new shape."""

    programs: Sequence[Program]
    wirings: Sequence[Wiring]
    outputs: Mapping[str, int]
    output_specs: Sequence[tuple[tuple[int, ...], np.dtype]]
    node_targets: Mapping[str, str]

    @property
    def kernels(self) -> tuple[KernelInfo, ...]:
        return tuple(kernel for program in self.programs for kernel in program.kernels)

    def run(self, inputs: Sequence[Any], out: Any = None) -> dict[str, Any]:
        """Returns the outputs by name. `out` is the caller's dictionary of arrays for some of them."""
        given = {} if out is None else self._check_out(out)
        stays_on_device = any(isinstance(array, DeviceTensor) for array in inputs)
        arrays = dict(enumerate(inputs))
        for program, wiring in zip(self.programs, self.wirings):
            device = device_name(wiring.target)
            arguments = [_make_accessible(arrays[number], device) for number in wiring.inputs]
            # An earlier program may not write there, since a later one may read an input that shares the memory.
            outs = _direct_outputs(given, wiring, device) if given and wiring is self.wirings[-1] else None
            arrays.update(zip(wiring.outputs, program.run(arguments, outs)))
            for number in wiring.dead_inputs:
                del arrays[number]
        results = {}
        for name, number in self.outputs.items():
            if number in given:
                _copy(given[number], arrays[number])
                results[name] = out[name]
            else:
                results[name] = arrays[number] if stays_on_device else _make_accessible(arrays[number], None)
        return results

    def profile(self, inputs: Sequence[Any]) -> list[NodeTime]:
        seconds: list[float] = []
        self._replace(programs=[program.timed(seconds) for program in self.programs]).run(inputs)
        nodes = [node for wiring in self.wirings for node in wiring.kernel_nodes]
        rows = []
        for (name, operator, shape), calls in itertools.groupby(
            zip(nodes, self.kernels, seconds), key=lambda call: call[0]
        ):
            _, kernels, times = zip(*calls)
            rows.append(NodeTime(name, operator, shape, tuple(kernel.name for kernel in kernels), sum(times)))
        return rows

    def _check_out(self, out: Any) -> dict[int, Any]:
        """Returns the caller's arrays by the numbers of their values, or raises before anything is written."""
        if not isinstance(out, Mapping) or any(name not in self.outputs for name in out):
            got = str(list(out)) if isinstance(out, Mapping) else short_repr(out)
            raise ValidationError(f"graph: out: expected a dictionary with some of {list(self.outputs)}, got {got}")
        arrays: dict[int, Any] = {}
        for (name, number), (shape, dtype) in zip(self.outputs.items(), self.output_specs):
            if name in out:
                try:
                    check_outputs([array := as_output(out[name])], [Spec(shape, dtype)])
                    if any(_share_memory(array, other) for other in arrays.values()):
                        raise BadArgument("out", "an array of its own", "one that overlaps another output's")
                except BadArgument as error:
                    raise ValidationError(f"graph: output {name!r}: {error}") from None
                arrays[number] = array
        return arrays


def _share_memory(a: Any, b: Any) -> bool:
    if isinstance(a, DeviceTensor) and isinstance(b, DeviceTensor):
        return bool(tensor_buffer(a).int_ptr == tensor_buffer(b).int_ptr)
    return isinstance(a, np.ndarray) and isinstance(b, np.ndarray) and np.shares_memory(a, b)


def _is_accessible(array: np.ndarray | DeviceTensor, device: str | None) -> bool:
    if isinstance(array, DeviceTensor):
        return device_name(array.target) == device
    return array.flags.c_contiguous and array.dtype.isnative


def _make_accessible(array: np.ndarray | DeviceTensor, device: str | None) -> np.ndarray | DeviceTensor:
    """Returns the array in a form that a program on `device`, or on the host for None, can take.

    That is a tensor on the same device, or else a dense array in host memory, which a device's program uploads.
    """
    if _is_accessible(array, device):
        return array
    return (
        array.numpy() if isinstance(array, DeviceTensor) else np.array(array, array.dtype.newbyteorder("="), order="C")
    )


def _direct_outputs(given: Mapping[int, Any], wiring: Wiring, device: str | None) -> list[Any] | None:
    """Returns the caller's arrays if a program can write all its results straight into them."""
    if all(number in given and _is_accessible(given[number], device) for number in wiring.outputs):
        return [given[number] for number in wiring.outputs]
    return None


def _copy(out: np.ndarray | DeviceTensor, result: np.ndarray | DeviceTensor) -> None:
    if out is result:
        return
    if isinstance(out, np.ndarray):
        out[...] = np.asarray(result)
        return
    source = _make_accessible(result, device_name(out.target))
    data = tensor_buffer(source) if isinstance(source, DeviceTensor) else source
    tensor_device(out).copy(tensor_buffer(out), data, Spec(out.shape, out.dtype).nbytes)
