"""Memory that shows a stray access: a forbidden page on one side of an array, and guard bytes all around it."""

import ctypes
import mmap
import sys

import numpy as np

FILL = 0xA5
_LIBC = None if sys.platform == "win32" else ctypes.CDLL(None)


def fenced_bytes(size, at_end):
    """`size` bytes flush against a page that faults, and the whole accessible block that holds them."""
    page = mmap.PAGESIZE
    pages = size // page + 1
    memory = np.frombuffer(mmap.mmap(-1, (pages + 2) * page), np.uint8)
    if _LIBC:
        for start in (0, (pages + 1) * page):
            address = ctypes.c_void_p(memory.ctypes.data + start)
            assert _LIBC.mprotect(address, ctypes.c_size_t(page), 0) == 0
    block = memory[page:-page]
    block[:] = FILL
    return block[len(block) - size :] if at_end else block[:size], block


def fenced_empty(count, dtype):
    return fenced_bytes(count * np.dtype(dtype).itemsize, at_end=True)[0].view(dtype)


def _padded(shape, itemsize):
    """A crop of a larger image: gaps between rows, and between images."""
    strides, step = [], itemsize
    for axis in reversed(range(len(shape))):
        step += 3 * itemsize * (axis <= len(shape) - 3 or axis == 0)
        strides.insert(0, step)
        step *= max(shape[axis], 1)
    return strides


def _dense(shape, itemsize):
    return [itemsize * int(np.prod(shape[axis + 1 :])) for axis in range(len(shape))]


LAYOUTS = {
    "dense": _dense,
    "padded": _padded,
    "upside down": lambda *a: [-s if axis == 0 else s for axis, s in enumerate(_padded(*a))],
    "reversed": lambda *a: [-s for s in _dense(*a)],
    "stepped": lambda *a: [2 * s for s in _dense(*a)],
    "fortran": lambda shape, itemsize: _dense(shape[::-1], itemsize)[::-1],
    "misaligned rows": lambda *a: [s + (axis == 0) for axis, s in enumerate(_dense(*a))],
}


class Guarded:
    def __init__(self, shape, dtype, layout, at_end):
        itemsize = np.dtype(dtype).itemsize
        strides = LAYOUTS[layout](shape, itemsize)
        reaches = [max(side - 1, 0) * stride for side, stride in zip(shape, strides)]
        data, self._block = fenced_bytes(sum(map(abs, reaches)) + itemsize, at_end)
        self.array = np.ndarray(shape, dtype, data, -sum(min(reach, 0) for reach in reaches), strides)

    @classmethod
    def copy_of(cls, array, layout, at_end):
        guarded = cls(array.shape, array.dtype, layout, at_end)
        guarded.array[...] = array
        return guarded

    def take(self):
        """The array's values, after checking that nothing around them was written."""
        values = self.array.copy()
        self.array.view(f"u{values.itemsize}")[...] = int.from_bytes([FILL] * values.itemsize, "little")
        assert (self._block == FILL).all(), "guard bytes were overwritten"
        return values
