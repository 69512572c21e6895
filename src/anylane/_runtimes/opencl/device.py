"""One OpenCL device: its context, its in-order queue and its pool of buffers."""

import contextlib
import ctypes
import functools
import os
import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..._base import locks
from ..._base.errors import ResourceError, TargetUnavailable
from ..._hardware import opencl
from ..gpu import device as gpu
from ..gpu.tensor import DeviceTensor
from ..targets import device_name
from . import queues
from ._import import cl
from .device_defaults import family_of
from .launch import Launch

_IDLE_SHARE = 4  # the pool gives idle buffers back when they pass a quarter of the device's memory
_OPERATIONS_PER_LANE = 2**26  # in one launch: a fraction of a second on a tablet
_FIRST_ANSWER_SECONDS = 5.0
_FORK_ADVICE = "A driver does not survive a fork: start processes with 'spawn', or use the cpu target in them"

_devices: dict[str, "Device"] = {}
_silent_queues: list[Any] = []  # releasing one would wait for ever


def _refuse_fork() -> None:
    raise TargetUnavailable(
        f"target 'opencl' is unavailable: this process was forked after OpenCL was used. {_FORK_ADVICE}"
    )


def _open_queue(info: opencl.DeviceInfo) -> tuple[Any, Any]:
    """Returns a queue that has proved to run commands, and the buffer that proved it.

    Other code may have started the driver in a parent process. Its threads are then gone, and any wait would hang.
    """
    if not _silent_queues:
        platform, index = info.position
        try:
            queue = cl.CommandQueue(cl.Context([cl.get_platforms()[platform].get_devices()[index]]))
            buffer = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, 4)
            filled = cl.enqueue_fill_buffer(queue, buffer, np.zeros(1, np.int32), 0, 4)
            queue.flush()
            deadline = time.monotonic() + _FIRST_ANSWER_SECONDS
            while filled.command_execution_status > 0 and time.monotonic() < deadline:
                time.sleep(1e-4)
            if filled.command_execution_status <= 0:
                return queue, buffer
        except (cl.Error, IndexError) as error:
            raise TargetUnavailable(
                f"target 'opencl' is unavailable: {info.name} cannot be opened ({error}). {_FORK_ADVICE}"
            ) from None
        _silent_queues.append((queue, buffer, filled))
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(_silent_queues))  # so that it outlives the interpreter
    raise TargetUnavailable(f"target 'opencl' is unavailable: {info.name} does not answer. {_FORK_ADVICE}")


class Device(gpu.Device):
    def __init__(self, info: opencl.DeviceInfo, queue: Any = None) -> None:
        super().__init__()
        self.info, self.name = info, info.name
        self._process = os.getpid()  # servers such as uWSGI fork without telling Python
        self._kept: list[Any] = []
        if queue is None:
            queue, buffer = _open_queue(info)
            self._kept.append(buffer)
        with self.failures():
            self.queue, self.handle, self.context = queue, queue.device, queue.context
            self.group_limit, self.max_group_sizes = (
                self.handle.max_work_group_size,
                tuple(self.handle.max_work_item_sizes),
            )
            self.local_bytes: int = self.handle.local_mem_size
            self.family = family_of(info.kind, f"{self.handle.vendor} {info.name}")
            self.nvidia = 0  # the compute capability, as 90 for 9.0
            if info.platform == "NVIDIA CUDA":
                self.nvidia = 10 * self.handle.compute_capability_major_nv + self.handle.compute_capability_minor_nv
            self._largest_buffer: int = self.handle.max_mem_alloc_size
            self._allocator = cl.tools.ImmediateAllocator(queue)
            self._pool = cl.tools.MemoryPool(self._allocator)
        self.operations_at_once = _OPERATIONS_PER_LANE * self.family.lanes * info.compute_units

    @property
    def identity(self) -> str:
        """What tuning is keyed by."""
        return f"{self.name} | {self.info.platform} | {self.info.driver}"

    def _failure(self, error: Exception) -> ResourceError:
        return ResourceError(f"the OpenCL device {self.name} failed: {error}")

    @contextlib.contextmanager
    def failures(self) -> Iterator[None]:
        """Surrounds calls into the driver. It takes a microsecond, so the two that a launch makes spell it out."""
        if os.getpid() != self._process:
            _refuse_fork()
        try:
            yield
        except (cl.Error, MemoryError) as error:
            raise self._failure(error) from error

    def allocate(self, size: int) -> Any:
        if os.getpid() != self._process:
            _refuse_fork()
        if size > self._largest_buffer:
            raise ResourceError(f"{self.name} takes at most {self._largest_buffer} bytes in one array, not {size}")
        try:
            with self.lock:
                return self._take(size or 1)
        except (cl.Error, MemoryError) as error:
            raise ResourceError(f"{self.name} has no memory left for {size} more bytes: {error}") from error

    def _take(self, size: int) -> Any:
        if self.info.platform == "Oclgrind":  # from which larger and reused buffers would hide mistakes
            # None is ever freed: its check for uninitialised values would take the next buffer for that one.
            self._kept.append(cl.Buffer(self.context, cl.mem_flags.READ_WRITE, size))
            return self._kept[-1]
        if size > self._largest_buffer // 2:  # the pool would round it up, perhaps beyond the limit
            self._pool.free_held()
            return self._allocator(size)
        if self._pool.managed_bytes - self._pool.active_bytes > self.info.memory // _IDLE_SHARE:
            self._pool.free_held()
        return self._pool.allocate(size)

    def execute(self, commands: Sequence[gpu.Command], tensors: list[DeviceTensor]) -> None:
        if os.getpid() != self._process:
            _refuse_fork()
        try:
            for command in commands:
                command(self.queue, tensors)
        except (cl.Error, MemoryError) as error:
            raise self._failure(error) from error

    @functools.cached_property
    def _profiled_queue(self) -> Any:
        return cl.CommandQueue(self.context, self.handle, cl.command_queue_properties.PROFILING_ENABLE)

    def measure(self, commands: Sequence[gpu.Command], tensors: list[DeviceTensor]) -> list[float]:
        with self.failures():
            self.queue.finish()
            launches = []
            try:
                for command in commands:
                    if isinstance(command, Launch):
                        launches.append(command.events(self._profiled_queue, tensors))
                    else:
                        command(self._profiled_queue, tensors)
            finally:
                self._profiled_queue.finish()
            return [sum(event.profile.end - event.profile.start for event in each) * 1e-9 for each in launches]

    def finish(self) -> None:
        with self.failures(), self.lock:
            self.queue.finish()

    def copy(self, to: Any, source: Any, size: int) -> None:
        with self.failures(), self.lock:
            if size and all(isinstance(end, cl.MemoryObjectHolder) for end in (to, source)):
                cl.enqueue_copy(self.queue, to, source, byte_count=size)
            elif size:
                cl.enqueue_copy(self.queue, to, source, is_blocking=True)


def open_device(target: str) -> Device:
    """Returns the device of a resolved target, opening it on first use."""
    if any(device._process != os.getpid() for device in list(_devices.values())):
        _refuse_fork()
    name = str(device_name(target))
    with locks.setup:
        if name not in _devices and (queue := queues.find_queue(name)) is not None:
            _devices[name] = Device(opencl.describe_device(queue.device), queue)
        elif name not in _devices:
            _devices[name] = Device(opencl.listing().devices[int(name.removeprefix("opencl:"))])
        return _devices[name]
