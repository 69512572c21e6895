"""Memory for large results.

The C library often hands such a block back to the OS when it is freed, and faulting the next one in can take longer
than filling it. So a few that nobody uses any more are kept.
"""

import collections
import math
import weakref

import numpy as np

from ..spec import empty

SMALLEST, LARGEST = 1 << 20, 32 << 20  # bytes
_idle: collections.deque[np.ndarray] = collections.deque(maxlen=8)  # whose methods need no lock


def _block(size: int) -> np.ndarray:
    for _ in range(len(_idle)):
        try:
            block = _idle.popleft()
        except IndexError:
            break
        if len(block) == size:
            return block
        _idle.append(block)
    return empty((size,), np.uint8)


def recycled(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    block = _block(math.prod(shape) * dtype.itemsize)
    # Through a memoryview, so that every view of the result refers to `lease`, and not straight to the block.
    lease = np.frombuffer(block.data, dtype)
    weakref.finalize(lease, _idle.append, block).atexit = False
    return lease.reshape(shape)
