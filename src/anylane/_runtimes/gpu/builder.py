"""Buffers, constants and launch grids, as OpenCL and OpenGL ES share them."""

import itertools
import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

from ..base import Builder, KernelInfo, Program
from ..operand import Constant, Operand, Temporary
from ..spec import Spec
from .device import Command, Device
from .program import DeviceProgram
from .tensor import DeviceTensor, upload

_MAX_GROUPS = (2**22, 2**15, 2**15)  # in one launch, on each axis


class DeviceBuilder(Builder):
    """The base of the GPU builders. Every array on a device is dense, because uploading makes it so."""

    max_groups = _MAX_GROUPS

    def __init__(self, target: str, device: Device) -> None:
        super().__init__(target)
        self.device: Any = device
        self.commands: list[Command] = []
        self.kernels: list[KernelInfo] = []
        self.examples: dict[Any, Any] = {}  # by position
        self.owned: list[object] = []  # what the commands have bound

    def argument(self, spec: Spec, example: Any) -> Operand:
        self.resident |= isinstance(example, DeviceTensor)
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
        if not isinstance(source.buffer, Constant):
            result = self.temporary(spec)
            fill(self, result)
            return result
        key = self.device, source[1:], how
        tensor = source.buffer.derived.get(key)
        if tensor is None:
            separate_build = type(self)(self.target, self.device)
            separate_build.resident = True
            fill(separate_build, separate_build.result(spec, None))
            tensor = source.buffer.derived[key] = separate_build.finish().run([], None)[0]
        self.owned.append(tensor)
        return Operand.dense(Temporary(spec.nbytes, tensor._buffer), spec)

    def locate(self, operand: Operand) -> Any:
        """Returns an operand's buffer, or, if that changes from run to run, its index among the run's arrays."""
        if isinstance(operand.buffer, Constant):
            return self._upload_constant(operand.buffer)._buffer
        return operand.buffer.place if isinstance(operand.buffer, Temporary) else operand.buffer

    def split_launch(
        self, grid: Sequence[int], group: Sequence[int], operations: int
    ) -> Iterator[tuple[tuple[int, ...], tuple[int, ...]]]:
        """Yields the offsets and sizes, in work-items, of short launches that together cover the grid."""
        spans, groups_left = [], self.device.operations_at_once // (operations * math.prod(group))
        for items, group_size, limit in zip(grid, group, self.max_groups):
            groups = -(-items // group_size)
            step = max(min(groups, groups_left, limit), 1)
            groups_left //= step
            spans.append(
                [(start * group_size, min(step, groups - start) * group_size) for start in range(0, groups, step)]
            )
        for piece in itertools.product(*spans):
            offsets, sizes = zip(*piece)
            yield offsets, sizes

    def finish(self) -> Program:
        return DeviceProgram(self)

    def _locate_temporary(self, size: int) -> Any:
        buffer = self.device.allocate(size)
        self.owned.append(buffer)
        return buffer

    def _upload_constant(self, constant: Constant) -> DeviceTensor:
        tensor = constant.derived.get(self.device)
        if tensor is None:
            tensor = constant.derived[self.device] = upload(self.device, self.target, constant.array)
        self.owned.append(tensor)
        return tensor
