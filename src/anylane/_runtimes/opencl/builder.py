"""What an operator uses to lay out its work on an OpenCL device."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ..contract import Builder, KernelInfo, Program, flattened
from ..operand import Constant, Operand
from ..spec import Spec
from . import binaries
from .device import Device, cl, open_device
from .program import Launch, OpenCLProgram
from .tensor import DeviceTensor

# A display's watchdog resets the GPU after about two seconds. This much work takes a tablet's well under one.
OPERATIONS_PER_UNIT = 2**29
_MOST_ITEMS = (2**30, 2**15, 2**15)  # in one launch, on each axis
_USUAL_GROUP = 64


class Kernel:
    """Each launch has a kernel object of its own, so that its arguments stay bound."""

    def __init__(self, device: Device, program: Any, name: str) -> None:
        self.name, self.handle = name, cl.Kernel(program, name)
        info = cl.kernel_work_group_info
        self.group_limit = min(device.group_limit, self.handle.get_work_group_info(info.WORK_GROUP_SIZE, device.handle))
        self._fits = self.handle.get_work_group_info(info.LOCAL_MEM_SIZE, device.handle) <= device.handle.local_mem_size

    def allows(self, group: Sequence[int]) -> bool:
        return bool(self._fits and math.prod(group) <= self.group_limit)


class OpenCLBuilder(Builder):
    """Everything on a device is dense: arrays are made so as they are uploaded."""

    hook = "on_opencl"

    def __init__(self, target: str) -> None:
        super().__init__(target)
        self._device = open_device(target)
        self._launches: list[Launch] = []
        self._kernels: list[KernelInfo] = []
        self._owned: list[DeviceTensor] = []
        self._resident = False

    def argument(self, spec: Spec, example: Any) -> Operand:
        self._resident |= isinstance(example, DeviceTensor)
        return super().argument(spec, example)

    def allows(self, group: Sequence[int]) -> bool:
        """Whether the device takes this work-group size at all. A kernel may still not."""
        device = self._device
        return math.prod(group) <= device.group_limit and all(map(int.__le__, group, device.group_sides))

    def kernel(self, files: tuple[str, ...], name: str, defines: Mapping[str, str | int]) -> Kernel:
        with self._device.failures():
            return Kernel(self._device, binaries.program(self._device, files, tuple(defines.items())), name)

    def launch(
        self, kernel: Kernel, grid: Sequence[int], operations: int, *arguments: Any, group: Sequence[int] | None = None
    ) -> None:
        """Adds a launch over three axes, of work-items that each take roughly `operations`.

        The grid is rounded up to whole groups, and may be split by global offsets. An int becomes a `long`, a float a
        `float`, an operand a pointer and a `long` offset in elements, and a NamedTuple its fields.
        """
        group = (*(group or self._group(kernel, grid)), 1)
        slots, position = [], itertools.count()
        with self._device.failures():
            for argument in flattened(arguments):
                if isinstance(argument, Operand):
                    if isinstance(argument.buffer, Constant):
                        kernel.handle.set_arg(next(position), self._uploaded(argument.buffer)._buffer)
                    else:
                        slots.append((next(position), argument.buffer))
                    argument = argument.offset
                kernel.handle.set_arg(
                    next(position), (np.float32 if isinstance(argument, float) else np.int64)(argument)
                )
        most_groups = OPERATIONS_PER_UNIT * self._device.info.compute_units // (operations * math.prod(group))
        self._launches.append(Launch(kernel.handle, slots, group, list(_pieces(grid, group, most_groups))))
        self._kernels.append(KernelInfo(kernel.name, self.target, group[:2]))

    def finish(self) -> Program:
        return OpenCLProgram(
            self._device, self.target, self._launches, self._kernels, self.specs[-1], self._resident, self._owned
        )

    def _group(self, kernel: Kernel, grid: Sequence[int]) -> tuple[int, int]:
        """A run along a row, or for short rows a square: a driver that compiles for each size meets only two."""
        total = _power_of_two(min(kernel.group_limit, _USUAL_GROUP))
        across = min(total, _power_of_two(self._device.group_sides[0]), total if grid[0] > 16 else 8)
        return across, min(total // across, _power_of_two(self._device.group_sides[1]))

    def _uploaded(self, constant: Constant) -> DeviceTensor:
        tensor = constant.derived.get(self._device)
        if tensor is None:
            tensor = constant.derived[self._device] = DeviceTensor._upload(self._device, self.target, constant.array)
        self._owned.append(tensor)
        return tensor


def _power_of_two(limit: int) -> int:
    return 1 << (limit.bit_length() - 1)


def _pieces(
    grid: Sequence[int], group: Sequence[int], most_groups: int
) -> Iterator[tuple[tuple[int, ...], tuple[int, ...]]]:
    """Offsets and sizes that cover the grid."""
    spans = []
    for items, side, limit in zip(grid, group, _MOST_ITEMS):
        groups = math.ceil(items / side)
        step = max(min(groups, most_groups, limit // side), 1)
        most_groups //= step
        spans.append([(start * side, min(step, groups - start) * side) for start in range(0, groups, step)])
    for piece in itertools.product(*spans):
        offsets, sizes = zip(*piece)
        yield offsets, sizes
