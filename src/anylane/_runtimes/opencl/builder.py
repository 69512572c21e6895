"""What an operator uses to lay out its work on an OpenCL device."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ..contract import Builder, KernelInfo, Program, flattened
from ..operand import Constant, Operand, Temporary
from ..spec import Spec
from . import binaries
from .device import Device, cl, open_device
from .program import Command, Launch, OpenCLProgram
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
        self.device = open_device(target)
        self.commands: list[Command] = []
        self.kernels: list[KernelInfo] = []
        self.owned: list[object] = []  # what the launches have bound

    def argument(self, spec: Spec, example: Any) -> Operand:
        self.resident |= isinstance(example, DeviceTensor)
        return super().argument(spec, example)

    def allows(self, group: Sequence[int]) -> bool:
        """Whether the device takes this work-group size at all. A kernel may still not."""
        device = self.device
        return math.prod(group) <= device.group_limit and all(map(int.__le__, group, device.group_sides))

    def kernel(self, files: tuple[str, ...], name: str, defines: Mapping[str, str | int]) -> Kernel:
        with self.device.failures():
            return Kernel(self.device, binaries.program(self.device, files, tuple(defines.items())), name)

    def grouped_kernel(
        self, files: tuple[str, ...], name: str, defines: Mapping[str, str | int], *groups: tuple[int, int]
    ) -> tuple[Kernel, tuple[int, int]]:
        """Built with GROUP_X and GROUP_Y for the first of these work-groups that it can have, or else for one of 1."""
        for group in filter(self.allows, (*groups, (1, 1))):
            kernel = self.kernel(files, name, {"GROUP_X": group[0], "GROUP_Y": group[1], **defines})
            if kernel.allows(group):
                break
        return kernel, group

    def launch(
        self, kernel: Kernel, grid: Sequence[int], operations: int, *arguments: Any, group: Sequence[int] | None = None
    ) -> None:
        """Adds a launch over three axes, of work-items that each take roughly `operations`.

        The grid is rounded up to whole groups, and may be split by global offsets. An int becomes a `long`, a float a
        `float`, an operand a pointer and a `long` offset in elements, and a NamedTuple its fields.
        """
        group = (*(group or self._group(kernel, grid)), 1)
        slots: list[tuple[int, int]] = []
        position = itertools.count()
        with self.device.failures():
            for argument in flattened(arguments):
                if isinstance(argument, Operand):
                    self.bind(kernel.handle, next(position), argument, slots)
                    argument = argument.offset
                kernel.handle.set_arg(
                    next(position), (np.float32 if isinstance(argument, float) else np.int64)(argument)
                )
        most_groups = OPERATIONS_PER_UNIT * self.device.info.compute_units // (operations * math.prod(group))
        self.commands.append(Launch(kernel.handle, slots, group, list(_pieces(grid, group, most_groups))))
        self.kernels.append(KernelInfo(kernel.name, self.target, group[:2]))

    def run_source(
        self,
        source: str,
        name: str,
        global_size: Sequence[int],
        *arguments: Any,
        local_size: Sequence[int] | None = None,
        options: str = "",
    ) -> None:
        """Adds a launch of a user's kernel, exactly as it is. Arguments are checked against its signature."""
        from .foreign import add_launch

        with self.device.failures():
            add_launch(self, source, name, options, tuple(global_size), local_size and tuple(local_size), arguments)

    def _place(self, size: int) -> Any:
        self.owned.append(buffer := self.device.allocate(size))
        return buffer

    def is_writable(self, operand: Operand) -> bool:
        return any(operand.buffer == each.buffer for each in self.writable)

    def copier(self, to: Any, source: Any) -> Command:
        """A copy between two operands, or an operand and an image."""
        ends = [self.locate(end) if isinstance(end, Operand) else end for end in (to, source)]
        operand = to if isinstance(to, Operand) else source
        whole = {"offset": 0, "origin": (0, 0), "region": operand.shape[1::-1]}
        extent = {"byte_count": operand.spec.nbytes} if type(to) is type(source) else whole

        def copy(queue: Any, tensors: list[DeviceTensor]) -> None:
            if operand.size:
                cl.enqueue_copy(
                    queue, *(tensors[end]._buffer if isinstance(end, int) else end for end in ends), **extent
                )

        return copy

    def locate(self, operand: Operand) -> Any:
        """An operand's buffer, or if that changes from run to run, its position among the run's arrays."""
        if isinstance(operand.buffer, Constant):
            return self._uploaded(operand.buffer)._buffer
        return operand.buffer.place if isinstance(operand.buffer, Temporary) else operand.buffer

    def bind(self, kernel: Any, parameter: int, operand: Operand, slots: list[tuple[int, int]]) -> None:
        if isinstance(place := self.locate(operand), int):
            slots.append((parameter, place))
        else:
            kernel.set_arg(parameter, place)

    def finish(self) -> Program:
        return OpenCLProgram(self)

    def _group(self, kernel: Kernel, grid: Sequence[int]) -> tuple[int, int]:
        """A run along a row, or for short rows a square: a driver that compiles for each size meets only two."""
        total = _power_of_two(min(kernel.group_limit, _USUAL_GROUP))
        across = min(total, _power_of_two(self.device.group_sides[0]), total if grid[0] > 16 else 8)
        return across, min(total // across, _power_of_two(self.device.group_sides[1]))

    def _uploaded(self, constant: Constant) -> DeviceTensor:
        tensor = constant.derived.get(self.device)
        if tensor is None:
            tensor = constant.derived[self.device] = DeviceTensor._upload(self.device, self.target, constant.array)
        self.owned.append(tensor)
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
