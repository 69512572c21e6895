"""One kernel, enqueued with its arguments bound."""

from dataclasses import dataclass
from typing import Any

from ..gpu.tensor import DeviceTensor
from .library import cl

_enqueue = cl.enqueue_nd_range_kernel


@dataclass(frozen=True)
class Launch:
    kernel: Any
    slots: list[tuple[int, int]]  # a kernel parameter, and which of the run's arrays it takes
    group: tuple[int, ...] | None
    pieces: list[tuple[tuple[int, ...] | None, tuple[int, ...]]]  # global offset and size

    def __call__(self, queue: Any, tensors: list[DeviceTensor]) -> list[Any]:
        """Returns the events."""
        kernel, pieces = self.kernel, self.pieces
        for parameter, slot in self.slots:
            kernel.set_arg(parameter, tensors[slot]._buffer)
        if len(pieces) == 1:
            return [_enqueue(queue, kernel, pieces[0][1], self.group, pieces[0][0])]
        events = []
        for offset, size in pieces:
            events.append(_enqueue(queue, kernel, size, self.group, offset))
            queue.flush()  # so that the driver cannot join them again
            if len(events) > 2:
                events[-3].wait()  # with little in the queue, Ctrl-C ends a long launch
        return events
