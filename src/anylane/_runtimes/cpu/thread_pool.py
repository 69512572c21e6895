"""The worker threads. `cpu_variants.runtime.scheduler` has what they run, and the layout of their shared memory.

They are bare OS threads that never enter Python. CPython's portable thread and lock functions need no GIL, so native
code can sleep and wake through them on every OS.
"""

import ctypes
import os

from ..._base import locks
from ..._hardware.cpu import architecture
from ...cpu_variants.runtime import scheduler
from ...cpu_variants.variants import baseline
from ..threads import MAX_THREADS
from . import loader

_POINTER = ctypes.c_void_p
_api = ctypes.pythonapi
_allocate = ctypes.PYFUNCTYPE(_POINTER, ctypes.c_size_t, ctypes.c_size_t)(("PyMem_RawCalloc", _api))
_new_lock = ctypes.PYFUNCTYPE(_POINTER)(("PyThread_allocate_lock", _api))
_acquire = ctypes.PYFUNCTYPE(ctypes.c_int, _POINTER, ctypes.c_int)(("PyThread_acquire_lock", _api))
_start_thread = ctypes.PYFUNCTYPE(ctypes.c_long, _POINTER, _POINTER)(("PyThread_start_new_thread", _api))

_WORDS = scheduler.FIRST_WORKER + MAX_THREADS * scheduler.WORKER_WORDS
# Never freed: workers outlive the interpreter.
ADDRESS: int = (_allocate(_WORDS * 8 + 128, 1) + 127) & -128
_words = (ctypes.c_int64 * _WORDS).from_address(ADDRESS)
threads = 1  # that have been asked for, counting the caller


def _held_lock() -> int:
    lock = _new_lock()
    _acquire(lock, 1)
    return int(lock)


def grow(count: int) -> None:
    """Starts workers until there are `count` threads. If the OS refuses one, jobs make do with fewer."""
    global threads
    with locks.setup:
        if count <= threads:
            return
        if threads == 1:
            _words[scheduler.OWNER_LOCK] = _held_lock()
            for word, name in (
                (scheduler.ACQUIRE, "PyThread_acquire_lock"),
                (scheduler.RELEASE, "PyThread_release_lock"),
            ):
                _words[word] = ctypes.cast(_api[name], _POINTER).value or 0
        work = loader.address(loader.KernelRequest("worker", scheduler.work, None, baseline(architecture()).name))
        for index in range(_words[scheduler.WORKERS], count - 1):
            worker = scheduler.FIRST_WORKER + index * scheduler.WORKER_WORDS
            _words[worker + scheduler.LOCK] = _held_lock()
            _words[worker + scheduler.POOL] = ADDRESS
            _words[worker + scheduler.NUMBER] = index + 1
            if _start_thread(work, ADDRESS + worker * 8) == -1:
                break
            _words[scheduler.WORKERS] = index + 1
        threads = count


def _forget_workers() -> None:
    global threads
    threads = 1
    ctypes.memset(ADDRESS, 0, _WORDS * 8)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_workers)
