"""A list of launches, with everything but the caller's buffers already bound."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..base import KernelInfo, Program
from ..spec import Spec, empty
from .device import Command, Device
from .tensor import DeviceTensor, upload


class _Temporary:
    """A temporary that lasts for one run. Commands take it as they do a tensor."""

    def __init__(self, buffer: Any) -> None:
        self._buffer = buffer


class DeviceProgram(Program):
    def __init__(
        self,
        device: Device,
        target: str,
        kernels: tuple[KernelInfo, ...],
        owned: Sequence[object],
        commands: Sequence[Command],
        outputs: Sequence[Spec],
        temporary_sizes: Sequence[int],
        run_checks: Sequence[tuple[Spec, Any, Callable[[np.ndarray], None]]],
        resident: bool,
        is_all_on_device: bool,
        allows_in_place: bool,
    ) -> None:
        """Each run allocates `temporary_sizes`. Its results stay on the device if `resident` is set."""
        self._device, self._target, self.kernels, self._owned, self._commands = device, target, kernels, owned, commands
        self._outputs, self._temporary_sizes, self._run_checks = outputs, temporary_sizes, run_checks
        self._execute, self._resident, self._allows_in_place = device.execute, resident, allows_in_place
        self._needs_only_launches = is_all_on_device and not run_checks and not temporary_sizes

    def timed(self, seconds: list[float]) -> Program:
        timed_copy = copy.copy(self)
        timed_copy._execute = lambda *work: seconds.extend(self._device.measure(*work))
        return timed_copy

    def run(self, arrays: list[Any], outs: list[Any] | None) -> list[Any]:
        if self._needs_only_launches and outs and len(outs) == 1:
            for tensor in arrays:
                if tensor._memory == outs[0]._memory and not (self._allows_in_place and tensor is outs[0]):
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
            everything: list[Any] = tensors + results
            everything += [_Temporary(device.allocate(size)) for size in self._temporary_sizes]
            self._execute(self._commands, everything)
            for spec, location, check in self._run_checks:
                buffer = everything[location]._buffer if isinstance(location, int) else location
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
