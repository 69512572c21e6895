"""Buffers, constants and launch grids, as OpenCL and OpenGL ES share them."""

import itertools
import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from ..._base import symbolic
from ..base import Builder, KernelInfo, Program
from ..operand import BoundTable, Constant, Operand, Temporary
from ..spec import ArrayLayout, Spec
from .device import Command, Device
from .program import DeviceProgram
from .tensor import DeviceTensor, upload

SubLaunch = tuple[tuple[int, ...], tuple[int, ...]]  # a global offset and size

_MAX_GROUPS = (2**22, 2**15, 2**15)  # in one launch, on each axis


def _is_on_device(example: Any) -> bool:
    return example is not None and ArrayLayout.of(example).on_device


def _upload_table(device: Device, table: np.ndarray) -> Any:
    buffer = device.allocate(table.nbytes)
    device.copy(buffer, table, table.nbytes)
    return buffer


@symbolic.per_call
def _split_launch(
    grid: Sequence[int], group: Sequence[int], max_total: int, max_groups: Sequence[int]
) -> list[SubLaunch]:
    """Returns launches of at most `max_total` groups, and of at most `max_groups` along each axis."""
    spans = []
    for items, group_size, limit in zip(grid, group, max_groups):
        groups = -(-items // group_size)
        step = max(min(groups, max_total, limit), 1)
        max_total //= step
        spans.append([(start * group_size, min(step, groups - start) * group_size) for start in range(0, groups, step)])
    return [(offsets, sizes) for offsets, sizes in (zip(*piece) for piece in itertools.product(*spans))]


class DeviceBuilder(Builder):
    """The base of the GPU builders. Every array on a device is dense, because uploading makes it so."""

    max_groups = _MAX_GROUPS

    def __init__(self, target: str, device: Device) -> None:
        super().__init__(target)
        self.device: Any = device
        self.commands: list[Command] = []
        self.kernels: list[KernelInfo] = []
        self.examples: dict[Any, Any] = {}  # by position
        # A traced program holds no temporaries. Each run takes them from the device's pool, as more of its arrays.
        self._is_traced = self.supports_tracing and symbolic.is_tracing()
        self.owned: list[object] = []  # what the commands have bound

    def argument(self, spec: Spec, example: Any) -> Operand:
        self.resident |= _is_on_device(example)
        self.examples[len(self.specs)] = example
        return super().argument(spec, example)

    def allows(self, group: Sequence[int]) -> bool:
        """Whether the device takes this work-group size at all. A kernel may still not."""
        device = self.device
        return math.prod(group) <= device.group_limit and all(map(int.__le__, group, device.max_group_sizes))

    def prepare(self, source: Operand, how: Hashable, spec: Spec, fill: Callable[[Any, Operand], object]) -> Operand:
        """Returns what `fill(build, out)` makes from `source`. If that is a constant, it is made once, now.

        `how` tells apart the different forms of one constant.
        """
        if not isinstance(source.buffer, Constant) or not source.constant:
            result = self.temporary(spec)
            fill(self, result)
            return result
        source, how, spec = symbolic.pin((source, how, spec))
        assert isinstance(source.buffer, Constant)
        key = self.device, source[1:], how
        tensor = source.buffer.derived.get(key)
        if tensor is None:
            separate_build = type(self)(self.target, self.device)
            separate_build.resident = True
            fill(separate_build, separate_build.result(spec, None))
            if symbolic.is_symbolic(program := separate_build.finish()):
                raise symbolic.Untraceable("a constant is prepared in a way that depends on symbolic sizes")
            tensor = source.buffer.derived[key] = program.run([], None)[0]
        self.owned.append(tensor)
        return Operand.dense(Temporary(spec.nbytes, tensor._buffer), spec)

    def locate(self, operand: Operand) -> Any:
        """Returns an operand's buffer, or, if that changes from run to run, its index among the run's arrays."""
        if isinstance(operand.buffer, BoundTable):
            return symbolic.per_call(_upload_table)(self.device, operand.buffer.data)
        if isinstance(operand.buffer, Constant):
            return self._upload_constant(operand.buffer)._buffer
        return operand.buffer.place if isinstance(operand.buffer, Temporary) else operand.buffer

    def split_launch(self, grid: Sequence[int], group: Sequence[int], operations: int) -> list[SubLaunch]:
        """Returns the offsets and sizes, in work-items, of short launches that together cover the grid."""
        return _split_launch(
            grid, group, self.device.operations_at_once // (operations * math.prod(group)), self.max_groups
        )

    def finish(self) -> Program:
        return symbolic.per_call(DeviceProgram)(
            self.device,
            self.target,
            tuple(self.kernels),
            tuple(self.owned),
            self.commands,
            self.outputs,
            [block.size for block in self.temporaries if self._is_traced],
            [(operand.spec, self.locate(operand), check) for operand, check in self.run_checks],
            self.resident,
            all(map(_is_on_device, self.examples.values())),
            self.in_place,
        )

    def _locate_temporary(self, size: int) -> Any:
        if self._is_traced:
            return len(self.specs) + len(self.temporaries)
        buffer = self.device.allocate(size)
        self.owned.append(buffer)
        return buffer

    def _upload_constant(self, constant: Constant) -> DeviceTensor:
        tensor = constant.derived.get(self.device)
        if tensor is None:
            tensor = constant.derived[self.device] = upload(self.device, self.target, constant.array)
        self.owned.append(tensor)
        return tensor
