"""The interface that tensors, builders and programs need from a device."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from ..._base.errors import TargetUnavailable

if TYPE_CHECKING:
    from .tensor import DeviceTensor

Command = Callable[[Any, list["DeviceTensor"]], object]  # enqueues something, given the queue and the run's arrays

_LLVMPIPE_STEPS = 60_000  # it silently leaves a kernel's loops after 65,535 turns in all


class Device(ABC):
    """A GPU whose work runs in the order in which it is enqueued.

    Each buffer has an `int_ptr` that identifies its memory.
    """

    name: str
    group_limit: int
    max_group_sizes: tuple[int, ...]
    operations_at_once: int  # in one launch. A display's watchdog resets the GPU after about two seconds

    def __init__(self) -> None:
        # Held while work is enqueued. It also keeps runs out of each other's temporaries.
        self.lock = threading.RLock()

    @property
    def cuts_loops_short(self) -> bool:
        return "llvmpipe" in self.name

    def require_steps(self, target: str, kernel: str, steps: int) -> None:
        """Raises if a work-item that takes this many steps could be cut short."""
        if self.cuts_loops_short and steps > _LLVMPIPE_STEPS:
            limit = f"{self.name} ends a kernel after {_LLVMPIPE_STEPS} steps"
            raise TargetUnavailable(f"target {target!r} is unavailable: {limit}, and this {kernel} takes {steps}")

    @abstractmethod
    def allocate(self, size: int) -> Any:
        """Returns a buffer, which is reused once it is dropped."""

    @abstractmethod
    def copy(self, to: Any, source: Any, size: int) -> None:
        """Copies between buffers and dense host arrays. It waits if either is in host memory."""

    @abstractmethod
    def execute(self, commands: Sequence[Command], tensors: list["DeviceTensor"]) -> None:
        """Enqueues the commands, and does not wait."""

    @abstractmethod
    def measure(self, commands: Sequence[Command], tensors: list["DeviceTensor"]) -> list[float]:
        """Executes the commands, and returns the seconds of each that runs a kernel."""

    @abstractmethod
    def finish(self) -> None: ...
