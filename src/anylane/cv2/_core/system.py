"""Settings, and the clock."""

import time

from ..._runtimes.threads import MAX_THREADS, get_num_threads
from .._adapter import adapter, limit_threads
from .._arguments import integer

_CHANNEL_SHIFT = 5


@adapter
def setNumThreads(nthreads: int) -> None:
    """Limits the adapters' threads. 0 is one thread, and a negative number restores the default."""
    count = integer("nthreads", nthreads)
    limit_threads(0 if count < 0 else min(max(count, 1), MAX_THREADS))


@adapter
def getNumThreads() -> int:
    """Returns the most threads that an adapter uses."""
    return get_num_threads()


@adapter
def getTickCount() -> int:
    """Returns the nanoseconds of a monotonic clock."""
    return time.monotonic_ns()


@adapter
def getTickFrequency() -> float:
    """Returns the ticks in a second."""
    return 1e9


@adapter
def CV_MAKETYPE(depth: int, channels: int) -> int:
    """Returns the number of an element type with so many channels."""
    return integer("depth", depth, 0, 31) + (integer("channels", channels, 1) - 1 << _CHANNEL_SHIFT)
