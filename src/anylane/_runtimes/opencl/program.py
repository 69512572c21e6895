"""A list of OpenCL launches, with everything but the caller's buffers already bound."""

import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

from ..contract import KernelInfo, Program
from ..spec import Spec
from .device import Device, cl
from .tensor import DeviceTensor


class Launch(NamedTuple):
    kernel: Any
    slots: list[tuple[int, int]]  # a kernel parameter, and which of the run's arrays it takes
    group: tuple[int, ...]
    pieces: list[tuple[tuple[int, ...], tuple[int, ...]]]  # global offset and size


class OpenCLProgram(Program):
    def __init__(
        self,
        device: Device,
        target: str,
        launches: Sequence[Launch],
        kernels: Sequence[KernelInfo],
        output: Spec,
        resident: bool,
        owned: Sequence[DeviceTensor],
    ) -> None:
        """If `resident`, a new result stays on the device. `owned` is what the launches have bound."""
        self._device, self._target, self._launches, self._output = device, target, launches, output
        self.kernels, self._resident, self._owned = tuple(kernels), resident, owned
        self._binding = threading.Lock()

    def run(self, arrays: list[Any], out: Any) -> Any:
        device = self._device
        tensors = [a if isinstance(a, DeviceTensor) else DeviceTensor._upload(device, self._target, a) for a in arrays]
        in_place = isinstance(out, DeviceTensor) and out not in tensors
        result = out if in_place else DeviceTensor(device, self._target, self._output)
        tensors.append(result)
        with device.failures(), self._binding:
            for kernel, slots, group, pieces in self._launches:
                for parameter, slot in slots:
                    kernel.set_arg(parameter, tensors[slot]._buffer)
                for offset, size in pieces:
                    cl.enqueue_nd_range_kernel(device.queue, kernel, size, group, offset)
                    if len(pieces) > 1:
                        device.queue.flush()  # so that the driver cannot join them again

        if out is None:
            return result if self._resident else result.numpy()
        if isinstance(out, DeviceTensor):
            if not in_place:
                device.copy(out._buffer, result._buffer, self._output.nbytes)
        elif out.flags.c_contiguous and out.dtype.isnative:
            device.copy(out, result._buffer, out.nbytes)
        else:
            out[...] = result.numpy()
        return out
