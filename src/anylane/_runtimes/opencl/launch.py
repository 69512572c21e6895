"""One kernel, enqueued with its arguments bound."""

import ctypes
import sys
from collections.abc import Sequence
from typing import Any

from ..gpu.tensor import DeviceTensor
from ._import import cl

SubLaunch = tuple[tuple[int, ...] | None, tuple[int, ...]]  # a global offset and size


def _find_native_enqueue() -> Any:
    """Returns the driver's `clEnqueueNDRangeKernel`, searched for as the dynamic linker would, or None.

    pyopencl always asks for an event, which on NVIDIA costs more than the launch.
    """
    for library in (None, cl._cl.__file__) if sys.platform == "linux" else ():
        try:
            return ctypes.CDLL(library).clEnqueueNDRangeKernel
        except (AttributeError, OSError):
            continue
    return None


_enqueue, _enqueue_without_event = cl.enqueue_nd_range_kernel, _find_native_enqueue()


def _sizes(numbers: Sequence[int] | None) -> Any:
    return None if numbers is None else ctypes.byref((ctypes.c_size_t * len(numbers))(*numbers))


class Launch:
    """A command that enqueues one kernel.

    Each of `slots` is a kernel parameter, and the index of the run's array for it.
    """

    def __init__(
        self,
        queue: Any,
        kernel: Any,
        slots: list[tuple[int, int]],
        group: tuple[int, ...] | None,
        sub_launches: list[SubLaunch],
    ) -> None:
        self.kernel, self.slots, self.group, self.sub_launches = kernel, slots, group, sub_launches
        self._set, self._arguments = kernel.set_arg, tuple[Any, ...]()
        if (
            _enqueue_without_event
            and len(sub_launches) == 1
            and len(group or sub_launches[0][1]) == len(sub_launches[0][1])
        ):
            handles = (ctypes.c_void_p.from_param(each.int_ptr) for each in (queue, kernel))
            self._arguments = *handles, len(sub_launches[0][1]), *map(_sizes, (*sub_launches[0], group)), 0, None, None

    def __call__(self, queue: Any, tensors: list[DeviceTensor]) -> None:
        """Enqueues on the queue that it was made for. If the driver refuses, pyopencl tries again, and says why."""
        for parameter, slot in self.slots:
            self._set(parameter, tensors[slot]._buffer)
        if not self._arguments or _enqueue_without_event(*self._arguments):
            self.events(queue, tensors)

    def events(self, queue: Any, tensors: list[DeviceTensor]) -> list[Any]:
        """Enqueues on any queue, and returns the events."""
        for parameter, slot in self.slots:
            self._set(parameter, tensors[slot]._buffer)
        events = []
        for offset, size in self.sub_launches:
            events.append(_enqueue(queue, self.kernel, size, self.group, offset))
            if len(self.sub_launches) > 1:
                queue.flush()  # so that the driver cannot join them again
            if len(events) > 2:
                events[-3].wait()  # with little in the queue, Ctrl-C ends a long launch
        return events
