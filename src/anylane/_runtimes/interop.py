"""Views other libraries' arrays as NumPy arrays, sharing their memory wherever they allow it."""

import ctypes
import sys
from typing import Any

import numpy as np

CONVERSION_ERRORS = (TypeError, ValueError, RuntimeError, BufferError, OSError)  # what those libraries raise

# The modes that Pillow stores as NumPy would. It pads RGB and LA to four bytes a pixel.
_PILLOW_MODES = {
    "L": ("u1", ()),
    "RGBA": ("u1", (4,)),
    "RGBX": ("u1", (4,)),
    "CMYK": ("u1", (4,)),
    "I;16": ("<u2", ()),
    "I": ("i4", ()),
    "F": ("f4", ()),
}
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _ArrowArray(ctypes.Structure):
    """The start of the Arrow C data interface's struct."""


_ArrowArray._fields_ = [
    *((name, ctypes.c_int64) for name in ("length", "null_count", "offset", "n_buffers", "n_children")),
    ("buffers", ctypes.POINTER(ctypes.c_void_p)),
    ("children", ctypes.POINTER(ctypes.POINTER(_ArrowArray))),
]


class _ArrayInterface:
    def __init__(self, owner: Any, address: int, shape: tuple[int, ...], dtype: str) -> None:
        self.owner = owner
        self.__array_interface__ = {
            "version": 3,
            "data": (address, True),
            "shape": shape,
            "typestr": np.dtype(dtype).str,
        }


def _pillow_pixels(image: Any, pillow: Any) -> np.ndarray | None:
    """Returns a view of a Pillow image through its Arrow interface, or None. Its array interface would copy."""
    image.load()
    if image.mode not in _PILLOW_MODES or not hasattr(image, "__arrow_c_array__") or 0 in image.size:
        return None
    if image.readonly or pillow.core.get_alignment() != 1:
        return None
    try:
        capsule = image.__arrow_c_array__()[1]
    except ValueError:
        return None
    array = _ArrowArray.from_address(_capsule_pointer(capsule, b"arrow_array"))
    array = array.children[0].contents if array.n_children else array
    if array.n_buffers != 2 or array.offset or not array.buffers[1]:
        return None
    dtype, channels = _PILLOW_MODES[image.mode]
    return np.asarray(
        _ArrayInterface((capsule, image), array.buffers[1], (image.height, image.width, *channels), dtype)
    )


def has_masked_elements(value: Any) -> bool:
    """Whether it is a masked array that hides something, or a list of arrays with one among them."""
    masked = sys.modules.get("numpy.ma")  # without which there can be none
    parts = value if isinstance(value, list | tuple) else [value]
    return masked is not None and any(isinstance(part, masked.MaskedArray) and masked.is_masked(part) for part in parts)


def as_readable_array(value: Any) -> np.ndarray:
    """Returns any array-like value as a NumPy array, copying only if it must."""
    if has_masked_elements(value):
        raise ValueError("it has masked elements, which operators would read as data: use its filled() or compressed()")
    pillow = sys.modules.get("PIL.Image")
    if pillow and isinstance(value, pillow.Image) and (pixels := _pillow_pixels(value, pillow)) is not None:
        return pixels
    if hasattr(value, "__dlpack__") and not hasattr(value, "__array__"):
        return np.from_dlpack(value)
    return np.asarray(memoryview(value) if isinstance(value, bytes) else value)


def as_shared_array(value: Any) -> np.ndarray | None:
    """Returns a view that is sure not to be a copy, which `__array__` does not promise, or None."""
    try:
        if not hasattr(value, "__dlpack__"):
            return np.asarray(memoryview(value))
        view = np.from_dlpack(value)
        if view.flags.writeable or not hasattr(value, "__array__"):
            return view
        other = np.asarray(value)  # older DLPack cannot say that memory may be written
        return other if (other.ctypes.data, other.strides) == (view.ctypes.data, view.strides) else view
    except CONVERSION_ERRORS:
        return None
