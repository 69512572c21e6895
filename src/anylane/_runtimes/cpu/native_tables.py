"""Runs the kernels that fill tables, which happens when a shape is bound and not on each run."""

import ctypes
from collections.abc import Callable

import numpy as np

from ..._base import symbolic
from ..._hardware import memory
from .buffer_pool import address_of

_Entry = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_char_p, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)
_BASES = bytes(8)  # There are no arrays, so only the null base.
_entries: dict[int, Callable[..., None]] = {}


def _allocate(size: int) -> np.ndarray:
    """Returns bytes that start on a cache line."""
    memory.require(size, "the tables of an operator")
    block = np.empty(size + 63, np.uint8)
    start = -address_of(block) & 63
    return block[start : start + size]


@symbolic.per_call
def fill(kernel: int, arguments: bytes, size: int) -> np.ndarray:
    """Calls the kernel at this address for one work item, and returns the `size` bytes that it had as its scratch."""
    tables = _allocate(size)
    entry = _entries.get(kernel) or _entries.setdefault(kernel, _Entry(kernel))
    entry(arguments, _BASES, address_of(tables), 0, 1)
    return tables
