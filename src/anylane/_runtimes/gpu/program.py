"""A list of launches, with everything but the caller's buffers already bound."""

import copy
from typing import TYPE_CHECKING, Any

from ..base import Program
from ..spec import empty
from .tensor import DeviceTensor, upload

if TYPE_CHECKING:
    from .builder import DeviceBuilder


class DeviceProgram(Program):
    def __init__(self, build: "DeviceBuilder") -> None:
        self._device, self._target, self._commands = build.device, build.target, build.commands
        self._outputs, self._execute = build.outputs, build.device.execute
        self.kernels, self._resident, self._owned = tuple(build.kernels), build.resident, build.owned
        self._run_checks = [(operand.spec, build.locate(operand), check) for operand, check in build.run_checks]
        # Whether every array that it is given, results included, is on the device already.
        self._is_all_on_device = not build.run_checks and all(
            type(each) is DeviceTensor for each in build.examples.values()
        )

    def timed(self, seconds: list[float]) -> Program:
        timed_copy = copy.copy(self)
        timed_copy._execute = lambda *work: seconds.extend(self._device.measure(*work))
        return timed_copy

    def run(self, arrays: list[Any], outs: list[Any] | None) -> list[Any]:
        if self._is_all_on_device and outs and len(outs) == 1:
            for tensor in arrays:
                if tensor._memory == outs[0]._memory:
                    break
            else:
                with self._device.lock:
                    self._execute(self._commands, arrays + outs)
                return outs
        device, target = self._device, self._target
        tensors = [a if type(a) is DeviceTensor else upload(device, target, a) for a in arrays]
        if outs is None:
            results = [DeviceTensor(device, target, spec) for spec in self._outputs]
        else:
            read = [tensor._memory for tensor in tensors]
            results = [
                out if type(out) is DeviceTensor and out._memory not in read else DeviceTensor(device, target, spec)
                for out, spec in zip(outs, self._outputs)
            ]
        with device.lock:
            self._execute(self._commands, tensors + results)
            for spec, buffer, check in self._run_checks:
                device.copy(seen := empty(spec.shape, spec.dtype), buffer, spec.nbytes)
                check(seen)

        if outs is None:
            return results if self._resident else [result.numpy() for result in results]
        for out, result in zip(outs, results):
            if out is result:
                continue
            if type(out) is DeviceTensor:
                device.copy(out._buffer, result._buffer, result._spec.nbytes)
            elif out.flags.c_contiguous and out.dtype.isnative:
                device.copy(out, result._buffer, out.nbytes)
            else:
                out[...] = result.numpy()
        return outs
