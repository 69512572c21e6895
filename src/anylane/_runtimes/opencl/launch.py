"""One kernel, enqueued with its arguments bound."""

import ctypes
import struct
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..gpu.builder import SubLaunch
from ..gpu.tensor import DeviceTensor
from ._import import cl

PACKED_NUMBERS = 64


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
    return None if not numbers else ctypes.byref((ctypes.c_size_t * len(numbers))(*numbers))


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
        sub_launches: Sequence[SubLaunch],
    ) -> None:
        self.kernel, self.slots, self.group = kernel, slots, group
        self.sub_launches = sub_launches = [(start if any(start) else (), size) for start, size in sub_launches]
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
            events.append(_enqueue(queue, self.kernel, size, self.group, offset or None))
            if len(self.sub_launches) > 1:
                queue.flush()  # so that the driver cannot join them again
            if len(events) > 2:
                events[-3].wait()  # with little in the queue, Ctrl-C ends a long launch
        return events


Setter = Callable[[Any, int, Any], None]  # takes a kernel, the index of a parameter, and its value


def set_buffer(kernel: Any, parameter: int, buffer: Any) -> None:
    kernel.set_arg(parameter, buffer)


def set_long(kernel: Any, parameter: int, value: Any) -> None:
    # `set_arg` would first try it as each kind of object, which takes some 20 µs.
    kernel._set_arg_buf(parameter, struct.pack("q", int(value)))


def set_bytes(kernel: Any, parameter: int, value: Any) -> None:
    kernel._set_arg_buf(parameter, value)


def set_packed(kernel: Any, parameter: int, numbers: Sequence[Any]) -> None:
    """Sets the `Packed` of kernels/common/packed.cl. A float32 takes the low half of a word."""
    words = [int(each.view(np.int32) if isinstance(each, np.float32) else each) for each in numbers]
    kernel._set_arg_buf(parameter, struct.pack(f"{PACKED_NUMBERS}q", *words, *[0] * (PACKED_NUMBERS - len(words))))


class SharedKernel:
    """A kernel object that the launches for all the shapes of one trace share, since making one is slow."""

    def __init__(self, handle: Any, parameters: Sequence[tuple[int, Setter]]) -> None:
        """`parameters` has those that depend on the shape, each with the function that sets it."""
        self.handle, self.parameters = handle, parameters
        self.bound: object = None  # stands for the launch whose values they now have


class BoundLaunch(Launch):
    """A launch for one shape, which sets its own arguments if another has run since. The device's lock is held."""

    def __init__(self, queue: Any, shared: SharedKernel, values: Sequence[Any], *launch: Any) -> None:
        super().__init__(queue, shared.handle, *launch)
        self._shared, self._values, self._token = shared, values, object()

    def _set_values(self) -> None:
        if self._shared.bound is not self._token:
            self._shared.bound = None
            for (parameter, set_value), value in zip(self._shared.parameters, self._values):
                set_value(self.kernel, parameter, value)
            self._shared.bound = self._token

    def __call__(self, queue: Any, tensors: list[DeviceTensor]) -> None:
        self._set_values()
        super().__call__(queue, tensors)

    def events(self, queue: Any, tensors: list[DeviceTensor]) -> list[Any]:
        self._set_values()
        return super().events(queue, tensors)
