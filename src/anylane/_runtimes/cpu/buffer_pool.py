"""One bounded pool of memory, for large workspaces and large results.

The C library often hands such a block back to the OS when it is freed, and faulting the next one in can take longer
than filling it. So the latest few blocks are remembered, and one is used again once nothing else refers to it. Every
view of a block refers to it, so the reference count tells. A finaliser would swallow Ctrl-C.

Smaller results are faulted in again too, where a program collects a batch of them and then drops it. Sizes that recur
therefore get blocks of their own.
"""

import collections
import contextlib
import ctypes
import math
import sys

import numpy as np

from ..._hardware import memory
from ..spec import empty

MIN_BYTES = 1 << 20
MIN_RESULT_BYTES = 1 << 18
_MAX_BLOCKS = 12
_MAX_RECURRING_SIZES, _MAX_BYTES_OF_ONE_SIZE = 3, 24 << 20  # for results under `MIN_BYTES`
_MEMORY_SHARE, _MAX_BYTES = 1 / 8, 4 << 30  # for all the blocks together
_MAX_RESULT_SLACK = 2  # A result holds its whole block for as long as the caller keeps it.
_SIZE_CLASS_BITS = 3  # Blocks come in eight sizes for each power of two, so that a nearby size fits too.
_ALIGNMENT = 64

# Each block is alone in a list, which makes its count the same wherever it is asked. A deque's methods need no lock.
_Holder = list[np.ndarray]
_recent: collections.deque[_Holder] = collections.deque(maxlen=_MAX_BLOCKS)
_by_size: dict[int, collections.deque[_Holder]] = {}


def _count_references(holder: _Holder) -> int:
    return sys.getrefcount(holder[0])


_UNUSED = _count_references([np.empty(0)])


def _is_idle(holder: _Holder) -> bool:
    return _count_references(holder) == _UNUSED and holder[0].flags.writeable


def _take(size: int, max_size: float) -> np.ndarray | None:
    """Returns the smallest idle block with a size in this range. Of equal ones, the latest is still in the cache."""
    best, best_size = None, max_size
    for holder in _recent.copy():
        if size <= len(holder[0]) <= best_size and _is_idle(holder):
            best, best_size = holder, len(holder[0])
    if best is None:
        return None
    block = best[0]
    # Threads that take one block at once each count the other's reference, and so neither uses it.
    return block if _count_references(best) == _UNUSED + 1 else None


def _add(size: int, replaces_from: int) -> np.ndarray:
    """Returns a new block. It replaces the idle ones from `replaces_from` bytes up to its size, and the oldest."""
    granule = 1 << max(size.bit_length() - 1 - _SIZE_CLASS_BITS, 0)
    budget = min(memory.limit() * _MEMORY_SHARE, _MAX_BYTES)
    if (rounded := -(-size // granule) * granule) > budget:
        return empty((size,), np.uint8)
    with contextlib.suppress(IndexError):  # Other threads may be taking blocks out too.
        for _ in range(len(_recent)):
            holder = _recent.popleft()
            if not (replaces_from <= len(holder[0]) < size and _is_idle(holder)):
                _recent.append(holder)
        holder = []
        while rounded + total_bytes() > budget:
            _recent.popleft()
    block = empty((rounded,), np.uint8)
    _recent.append([block])
    return block


def total_bytes() -> int:
    return sum(len(holder[0]) for holder in _recent.copy())


def _take_recurring(size: int) -> np.ndarray | None:
    """Returns a block of just this size, unless the size is new."""
    if (holders := _by_size.pop(size, None)) is None:
        for oldest in list(_by_size)[: -_MAX_RECURRING_SIZES + 1]:
            _by_size.pop(oldest, None)
        _by_size[size] = collections.deque(maxlen=_MAX_BYTES_OF_ONE_SIZE // size)
        return None
    # No other thread has these blocks until they are put back.
    block = next((holder[0] for holder in holders if _is_idle(holder)), None)
    if block is None:
        holders.append([block := np.empty(size, np.uint8)])
    _by_size[size] = holders
    return block


def result(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    size = math.prod(shape) * dtype.itemsize
    if size < MIN_BYTES:
        return np.ndarray(shape, dtype, _take_recurring(size))
    block = _take(size, size * _MAX_RESULT_SLACK)
    return np.ndarray(shape, dtype, _add(size, replaces_from=size // _MAX_RESULT_SLACK) if block is None else block)


def workspace(size: int) -> np.ndarray:
    """Returns at least this many bytes, which start on a cache line. They go back to the pool when they are dropped."""
    size += _ALIGNMENT
    block = _take(size, math.inf)
    if block is None:
        block = _add(size, replaces_from=MIN_BYTES)
    return block[-address_of(block) % _ALIGNMENT :]


# Asking NumPy for an address costs over a microsecond. The scheduler checks that arrays are laid out like this.
ARRAY_DATA_OFFSET = object.__basicsize__


def address_of(array: np.ndarray) -> int:
    return ctypes.c_size_t.from_address(id(array) + ARRAY_DATA_OFFSET).value
