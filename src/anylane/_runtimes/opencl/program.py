"""A list of OpenCL launches, with everything but the caller's buffers already bound."""

import copy
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ..contract import Program
from ..spec import empty
from .device import cl
from .tensor import DeviceTensor

if TYPE_CHECKING:
    from .builder import OpenCLBuilder

Command = Callable[[Any, list[DeviceTensor]], object]  # enqueues something, given the queue and the run's arrays


@dataclass(frozen=True)
class Launch:
    kernel: Any
    slots: list[tuple[int, int]]  # a kernel parameter, and which of the run's arrays it takes
    group: tuple[int, ...] | None
    pieces: list[tuple[tuple[int, ...] | None, tuple[int, ...]]]  # global offset and size

    def __call__(self, queue: Any, tensors: list[DeviceTensor]) -> None:
        for parameter, slot in self.slots:
            self.kernel.set_arg(parameter, tensors[slot]._buffer)
        events = []
        for offset, size in self.pieces:
            events.append(cl.enqueue_nd_range_kernel(queue, self.kernel, size, self.group, offset))
            if len(self.pieces) > 1:
                queue.flush()  # so that the driver cannot join them again
            if len(events) > 2:
                events.pop(0).wait()  # with little in the queue, Ctrl-C ends a long launch


class OpenCLProgram(Program):
    def __init__(self, build: "OpenCLBuilder") -> None:
        self._device, self._target, self._commands, self._outputs = (
            build.device,
            build.target,
            build.commands,
            build.outputs,
        )
        self.kernels, self._resident, self._owned = tuple(build.kernels), build.resident, build.owned
        self._watches = [(operand.spec, build.locate(operand), check) for operand, check in build.watches]

    def timed(self, seconds: list[float]) -> Program:
        def run(queue: Any, tensors: list[DeviceTensor]) -> None:
            queue.finish()
            start = time.perf_counter()
            for command in self._commands:
                command(queue, tensors)
                if isinstance(command, Launch):
                    queue.finish()
                    seconds.append(-start + (start := time.perf_counter()))

        twin = copy.copy(self)
        twin._commands = [run]
        return twin

    def run(self, arrays: list[Any], outs: list[Any] | None) -> list[Any]:
        device, target = self._device, self._target
        tensors = [a if isinstance(a, DeviceTensor) else DeviceTensor._upload(device, target, a) for a in arrays]
        results = [
            out if isinstance(out, DeviceTensor) and out not in tensors else DeviceTensor(device, target, spec)
            for out, spec in zip(outs or [None] * len(self._outputs), self._outputs)
        ]
        tensors += results
        with device.failures(), device.turn:
            for command in self._commands:
                command(device.queue, tensors)
            for spec, buffer, check in self._watches:
                device.copy(seen := empty(spec.shape, spec.dtype), buffer, spec.nbytes)
                check(seen)

        if outs is None:
            return results if self._resident else [result.numpy() for result in results]
        for out, result in zip(outs, results):
            if isinstance(out, DeviceTensor):
                device.copy(out._buffer, result._buffer, result._spec.nbytes * (out is not result))
            elif out.flags.c_contiguous and out.dtype.isnative:
                device.copy(out, result._buffer, out.nbytes)
            else:
                out[...] = result.numpy()
        return outs
