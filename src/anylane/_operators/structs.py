"""Carries NumPy's structured arrays through programs, which know only arrays of numbers.

An array of structs becomes a view with one more axis: of their fields if those are all of one type, as in pyopencl's
vector types, and otherwise of their bytes.
"""

from typing import Any

import numpy as np

from .._runtimes.spec import Spec
from .checks import BadArgument


def is_structured(value: Any) -> bool:
    dtype = getattr(value, "dtype", None)
    return isinstance(dtype, np.dtype) and dtype.kind == "V"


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
    if isinstance(value, Spec):
        return Spec((*value.shape, value.dtype.itemsize // plain.itemsize), plain)
    return value.reshape(*value.shape, 1).view(plain)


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
