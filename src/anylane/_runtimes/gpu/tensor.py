"""An array that lives on a device."""

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._base.errors import ValidationError
from ..spec import Spec, empty

if TYPE_CHECKING:
    from .device import Device


class DeviceTensor:
    """A dense array on a device, made by `to_device` or by an operator. `numpy()` copies it back."""

    __module__ = "anylane"

    def __init__(self, device: "Device", target: str, spec: Spec, buffer: Any = None) -> None:
        self._device, self._target, self._spec = device, target, spec
        self._buffer = device.allocate(spec.nbytes) if buffer is None else buffer
        self._memory, self._layout = self._buffer.int_ptr, (spec._shape, spec._dtype.char, target)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._spec.shape

    @property
    def dtype(self) -> np.dtype:
        return self._spec.dtype

    @property
    def ndim(self) -> int:
        return self._spec.ndim

    @property
    def target(self) -> str:
        return self._target

    def numpy(self) -> np.ndarray:
        """Waits for the work that fills this tensor, and returns a copy in host memory."""
        array = empty(self.shape, self.dtype)
        self._device.copy(array, self._buffer, array.nbytes)
        return array

    def pyopencl(self) -> Any:
        """A `pyopencl.array.Array` that shares its memory, on the queue that fills it."""
        if not hasattr(self._device, "queue"):
            raise ValidationError(f"DeviceTensor.pyopencl: expected a tensor on OpenCL, got one on {self._target}")
        from pyopencl.array import Array

        return Array(self._device.queue, self.shape, self.dtype, data=self._buffer)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("a device tensor cannot be read without a copy")
        return np.asarray(self.numpy(), dtype)

    def __repr__(self) -> str:
        return f"<anylane.DeviceTensor {self.dtype.name} {self.shape} on {self._target}>"


def upload(device: "Device", target: str, array: np.ndarray) -> DeviceTensor:
    """Copies a host array into a new tensor."""
    tensor = DeviceTensor(device, target, Spec(array.shape, array.dtype))
    device.copy(tensor._buffer, np.ascontiguousarray(array, tensor.dtype), tensor._spec.nbytes)
    return tensor


def tensor_device(tensor: DeviceTensor) -> "Device":
    return tensor._device


def tensor_buffer(tensor: DeviceTensor) -> Any:
    """Returns the driver's buffer behind a tensor."""
    return tensor._buffer


def layout_key(array: Any) -> Hashable:
    """Returns everything about a host array or a tensor that a program depends on, as part of a cache key."""
    return (array.shape, array.dtype, array.strides) if type(array) is np.ndarray else array._layout
