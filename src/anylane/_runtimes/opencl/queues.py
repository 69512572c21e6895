"""Users' own pyopencl queues, as targets. This module does not import pyopencl: whoever has a queue already has."""

import sys
from typing import Any

from ..._base import locks
from ..._base.errors import TargetUnavailable
from ..._hardware import opencl

MAX_QUEUES = 64

_queues: dict[str, Any] = {}
_names: dict[int, str] = {}  # by the driver's handle, which stays taken while its queue is held


def is_queue(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("pyopencl"), "CommandQueue", ()))


def find_queue(name: str) -> Any:
    return _queues.get(name)


def name_of(queue: Any) -> str:
    """Returns a queue's target name, such as "opencl@1".

    The queue and its programs are then held until the process ends.
    """
    if name := _names.get(queue.int_ptr):
        return name
    unavailable = f"the queue on {queue.device.name.strip()} is unavailable as a target"
    if queue.properties & sys.modules["pyopencl"].command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE:
        raise TargetUnavailable(f"{unavailable}: it runs its commands out of order")
    if why := opencl.why_unusable(queue.device):
        raise TargetUnavailable(f"{unavailable}: {why}")
    with locks.setup:
        if queue.int_ptr not in _names:
            if len(_queues) >= MAX_QUEUES:
                raise TargetUnavailable(f"{unavailable}: a process may use {MAX_QUEUES} queues, so reuse one")
            _queues[name := f"opencl@{len(_queues) + 1}"] = queue
            _names[queue.int_ptr] = name
        return _names[queue.int_ptr]
