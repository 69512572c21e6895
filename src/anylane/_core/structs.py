"""Carries NumPy's structured arrays through programs, which know only arrays of numbers.

An array of structs becomes a view with one more axis: of their fields if those are all of one type, as in pyopencl's
vector types, and otherwise of their bytes.
"""

from typing import Any

import numpy as np

from .._runtimes.opencl.interop import is_array
from .._runtimes.spec import Spec
from .checks import BadArgument


def is_structured(value: Any) -> bool:
    return (isinstance(value, np.ndarray | np.void | Spec) or is_array(value)) and value.dtype.kind == "V"


def _plain_type(dtype: np.dtype) -> np.dtype:
    if dtype.hasobject or not dtype.itemsize:
        raise BadArgument("arguments", "structs of numbers", str(dtype))
    fields = [dtype[name] for name in dtype.names or ()]
    is_uniform = len({field.base for field in fields}) == 1 and sum(f.itemsize for f in fields) == dtype.itemsize
    return fields[0].base if is_uniform and fields[0].base.kind in "iuf" else np.dtype(np.uint8)


def plain_view(value: Any) -> Any:
    """Returns an array of structs, or a Spec of one, as numbers. Anything else is returned as it is."""
    if not is_structured(value):
        return value
    plain = _plain_type(value.dtype)
    shape = (*value.shape, value.dtype.itemsize // plain.itemsize)
    if isinstance(value, Spec):
        return Spec(shape, plain)
    if isinstance(value, np.ndarray | np.void):
        return np.asarray(value)[..., None].view(plain)
    if value.offset or not value.flags.c_contiguous:  # one of pyopencl's arrays
        raise BadArgument("arguments", "a whole pyopencl array in C's order", "a slice, or another order (copy it)")
    return value.reshape(value.size).view(plain).reshape(shape)


def structured_view(array: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Undoes `plain_view`."""
    return array.view(dtype)[..., 0]


def native(array: Any) -> Any:
    """Returns structs in the machine's byte order. A view of their bytes could not be converted later."""
    dtype = array.dtype.newbyteorder("=")
    return array if dtype == array.dtype else array.astype(dtype)


def by_value(struct: Any) -> tuple[Any, ...] | bytes:
    """Returns one of pyopencl's vectors as its numbers, and any other struct as its bytes."""
    _plain_type(struct.dtype)
    if "s0" in (struct.dtype.fields or ()) and struct.dtype.names[0] == "x":
        return tuple(struct[name].item() for name in struct.dtype.names if not name.startswith("padding"))
    return bytes(native(np.asarray(struct)).tobytes())
