"""One OpenCL device: its context, its in-order queue and its pool of buffers."""

import contextlib
import importlib
import os
import threading
import warnings
from collections.abc import Iterator
from typing import Any

from ... import _locks
from ..._errors import ResourceError, TargetUnavailable
from ..._hardware.opencl import DeviceInfo, listing
from ..targets import opencl_index

_IDLE_SHARE = 4  # the pool gives idle buffers back when they pass a quarter of the device's memory


def _import_pyopencl() -> Any:
    """pyopencl keeps a database in the user's cache folder, and raises if it cannot. It is told not to try."""
    try:
        import platformdirs

        folder = platformdirs.user_cache_dir("pytools")
        if os.path.isabs(folder):
            os.makedirs(folder, exist_ok=True)
        writable = os.access(folder, os.W_OK)
    except (KeyError, OSError, RuntimeError):
        writable = False
    if not writable:
        os.environ.setdefault("PYOPENCL_NO_CACHE", "1")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        importlib.import_module("pyopencl.tools")
        return importlib.import_module("pyopencl")


cl = _import_pyopencl()

_devices: dict[int, "Device"] = {}
_owner: int | None = None  # the process that first touched the driver


def _require_owner() -> None:
    if _owner not in (None, os.getpid()):
        raise TargetUnavailable(
            "target 'opencl' is unavailable: this process was forked after OpenCL was used, and a driver does not "
            "survive that. Start processes with 'spawn', or use the cpu target in them"
        )


class Device:
    def __init__(self, info: DeviceInfo) -> None:
        self.info = info
        # Held while the queue is used. With the queue in order, it also keeps runs out of each other's temporaries.
        self.turn = threading.RLock()
        with self.failures():
            platform, index = info.position
            self.handle = cl.get_platforms()[platform].get_devices()[index]
            self.context = cl.Context([self.handle])
            self.queue = cl.CommandQueue(self.context)
            self.group_limit: int = self.handle.max_work_group_size
            self.group_sides: tuple[int, ...] = tuple(self.handle.max_work_item_sizes)
            self._largest_buffer: int = self.handle.max_mem_alloc_size
            self._pool = cl.tools.MemoryPool(cl.tools.ImmediateAllocator(self.queue))
        self._kept: list[Any] = []

    @contextlib.contextmanager
    def failures(self) -> Iterator[None]:
        """Surrounds every call into the driver."""
        _require_owner()
        try:
            yield
        except (cl.Error, MemoryError) as error:
            raise ResourceError(f"the OpenCL device {self.info.name} failed: {error}") from error

    def allocate(self, size: int) -> Any:
        """A buffer that returns to the pool when it is dropped. The queue is in order, so it can be reused at once."""
        if size > self._largest_buffer:
            raise ResourceError(f"{self.info.name} takes at most {self._largest_buffer} bytes in one array, not {size}")
        with self.failures(), self.turn:
            return self._take(max(size + -size % 4, 4))  # kernels may load the whole word that holds the last byte

    def _take(self, size: int) -> Any:
        if self.info.platform == "Oclgrind":  # from which larger and reused buffers would hide mistakes
            # None is ever freed: its check for uninitialised values would take the next buffer for that one.
            self._kept.append(cl.Buffer(self.context, cl.mem_flags.READ_WRITE, size))
            return self._kept[-1]
        if self._pool.managed_bytes - self._pool.active_bytes > self.info.memory // _IDLE_SHARE:
            self._pool.free_held()
        return self._pool.allocate(size)

    def finish(self) -> None:
        with self.failures(), self.turn:
            self.queue.finish()

    def copy(self, to: Any, source: Any, size: int) -> None:
        """Between buffers and dense host arrays. It waits if either is in host memory."""
        with self.failures(), self.turn:
            if size and all(isinstance(end, cl.MemoryObjectHolder) for end in (to, source)):
                cl.enqueue_copy(self.queue, to, source, byte_count=size)
            elif size:
                cl.enqueue_copy(self.queue, to, source, is_blocking=True)


def open_device(target: str) -> Device:
    """`target` has been resolved."""
    global _owner
    _require_owner()
    index = opencl_index(target) or 0
    with _locks.setup:
        if index not in _devices:
            _owner = os.getpid()
            _devices[index] = Device(listing().devices[index])
        return _devices[index]
