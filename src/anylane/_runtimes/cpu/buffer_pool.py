"""Reuses the memory of large results.

The C library often hands such a block back to the OS when it is freed, and faulting the next one in can take longer
than filling it. So the latest few blocks are remembered, and one is used again once nothing else refers to it. Every
view of a result refers to its block, so the reference count tells. A finaliser would swallow Ctrl-C.
"""

import collections
import math
import sys

import numpy as np

from ..spec import empty

MIN_BYTES, MAX_BYTES = 1 << 20, 32 << 20  # bytes
# Each block is alone in a list, which makes its count the same wherever it is asked. A deque's methods need no lock.
_recent: collections.deque[list[np.ndarray]] = collections.deque(maxlen=8)


def _count_references(holder: list[np.ndarray]) -> int:
    return sys.getrefcount(holder[0])


_UNUSED = _count_references([np.empty(0)])


def _take_block(size: int) -> list[np.ndarray]:
    for _ in range(len(_recent)):
        try:
            holder = _recent.pop()
        except IndexError:  # other threads are looking too
            break
        if _count_references(holder) == _UNUSED and holder[0].shape == (size,) and holder[0].flags.writeable:
            return holder
        _recent.appendleft(holder)
    return [empty((size,), np.uint8)]


def allocate(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    holder = _take_block(math.prod(shape) * dtype.itemsize)
    result = holder[0].view(dtype).reshape(shape)
    _recent.append(holder)
    return result
