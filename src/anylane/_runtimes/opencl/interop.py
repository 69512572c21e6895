"""Users' own pyopencl arrays, as tensors that share their memory."""

import sys
from typing import Any

from ..gpu.tensor import DeviceTensor
from ..spec import Spec
from . import queues


def is_array(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("pyopencl.array"), "Array", ()))


def _find_problem(array: Any, written: bool) -> str | None:
    """Returns why kernels cannot use an array as it is, continuing "a pyopencl array that", or None."""
    cl, buffer = sys.modules["pyopencl"], array.base_data
    if array.queue is None:
        return "has no queue (call .with_queue())"
    if array.dtype.kind not in "biufc" or not array.dtype.isnative:
        return f"holds {array.dtype}"
    if not array.size:
        return None
    if array.offset or not array.flags.c_contiguous:
        return "is a slice or is not in C's order (copy it)"
    if not isinstance(buffer, cl.MemoryObjectHolder) or buffer.get_info(cl.mem_info.FLAGS) & cl.mem_flags.USE_HOST_PTR:
        return "is in shared or host memory, whose alignment is unknown (copy it)"
    if buffer.get_info(cl.mem_info.CONTEXT) != array.queue.context:
        return "is in another context than its queue"
    if buffer.get_info(cl.mem_info.SIZE) < array.nbytes:
        return "is larger than its buffer"
    forbidden = cl.mem_flags.READ_ONLY if written else cl.mem_flags.WRITE_ONLY
    return (
        f"kernels may not {'write' if written else 'read'}" if buffer.get_info(cl.mem_info.FLAGS) & forbidden else None
    )


def wrap_array(array: Any, written: bool = False) -> DeviceTensor:
    """Returns a tensor that shares a pyopencl array's memory, or raises `ValueError` with the reason."""
    from ._import import cl
    from .device import open_device

    if fault := _find_problem(array, written):
        raise ValueError(f"a pyopencl array that {fault}")
    target = queues.name_of(array.queue)
    tensor = DeviceTensor(
        open_device(target), target, Spec(array.shape, array.dtype), array.base_data if array.size else None
    )
    if (parent := tensor._buffer.get_info(cl.mem_info.ASSOCIATED_MEMOBJECT)) is not None:
        tensor._memory = parent.int_ptr  # sub-buffers may overlap
    if pending := [event for event in array.events if event.command_queue != array.queue]:
        cl.enqueue_barrier(array.queue, pending)
    return tensor
