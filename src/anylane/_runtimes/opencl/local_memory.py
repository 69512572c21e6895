"""Finds how much local memory a work-group can really have."""

import functools

import numpy as np

from ..._base.errors import CompileError
from . import binaries
from ._import import cl
from .device import Device

_COMPILER_RESERVE = 64  # bytes, of which NVIDIA's compiler adds some to what a kernel declares
_HOPPER, _HOPPER_BYTES = 90, 200 * 1024


def _runs_with(device: Device, size: int) -> bool:
    result = np.zeros(1, np.uint32)
    try:
        program = binaries.program(device, "common/local_memory_probe.cl", (("WORDS", size // 4),))
        queue, buffer = cl.CommandQueue(device.context, device.handle), device.allocate(result.nbytes)
        with device.lock:
            device.queue.finish()  # The pool's buffer may have been in use.
            cl.Kernel(program, "probe_local_memory")(queue, (1,), (1,), buffer)
            cl.enqueue_copy(queue, result, buffer)
    except (cl.Error, CompileError):
        return False
    return bool(result[0] == size // 4)


@functools.cache
def usable_local_bytes(device: Device) -> int:
    """Returns how much a kernel may declare. NVIDIA reports 48 KB for every card, but its drivers grant Hopper more."""
    if device.nvidia == _HOPPER and _runs_with(device, _HOPPER_BYTES):
        return _HOPPER_BYTES
    return device.local_bytes - _COMPILER_RESERVE
