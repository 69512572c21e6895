"""ONNX Runtime's `OrtValue` and `IOBinding`, over NumPy arrays and device tensors."""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._base.errors import TargetUnavailable
from .._core import checks
from .._core.arguments import as_array
from .._core.checks import short_repr
from .._runtimes.devices import to_device
from .._runtimes.gpu.tensor import DeviceTensor, tensor_buffer, tensor_device
from .._runtimes.spec import MAX_ELEMENTS, Spec, describe
from ._errors import InvalidArgument
from ._loader import DTYPES, check_fits_memory, type_name
from ._providers import gpu_target

_GPU_DEVICE_TYPES = ("cuda", "gpu", "dml", "webgpu", "opencl")
_ONNX_TYPES = {dtype: number for number, dtype in DTYPES.items()}

# A device's memory has no address that others could use, so a pointer to it is good only for finding its tensor again.
_tensors_by_pointer: weakref.WeakValueDictionary[int, DeviceTensor] = weakref.WeakValueDictionary()


def _target_of(device_type: str, device_id: int) -> str | None:
    """Returns the target that holds the values of one of ONNX Runtime's devices, or None for the host."""
    if checks.choice("device_type", device_type, ("cpu", *_GPU_DEVICE_TYPES)) == "cpu":
        return None
    if target := gpu_target(device_id, may_be_any_device=device_type == "opencl"):
        return target
    raise TargetUnavailable(f"the device {device_type!r} is unavailable: OpenCL has no GPU here")


def _spec_of(shape: Sequence[int], element_type: Any) -> Spec:
    dtype = DTYPES.get(element_type) if isinstance(element_type, int) else element_type
    name = checks.element_type(
        "element_type", element_type if dtype is None else dtype, [each.name for each in DTYPES.values()]
    )
    return check_fits_memory("shape", Spec(checks.integers("shape", list(shape), 0, MAX_ELEMENTS), name))


def _moved(array: Any, target: str | None) -> Any:
    if target is None:
        return np.asarray(array)
    return array if isinstance(array, DeviceTensor) and array.target == target else to_device(np.asarray(array), target)


def _copy_into(name: str, destination: Any, source: Any) -> None:
    expected, given = Spec(destination.shape, destination.dtype), Spec(source.shape, source.dtype)
    if given != expected:
        raise InvalidArgument(f"{name}: expected {describe(expected)}, which its memory has, got {describe(given)}")
    if isinstance(destination, np.ndarray):
        destination[...] = np.asarray(source)
    elif expected.nbytes:
        on_device = _moved(source, destination.target)
        tensor_device(destination).copy(tensor_buffer(destination), tensor_buffer(on_device), expected.nbytes)


class OrtValue:
    """A tensor on the host or on a device, in place of ONNX Runtime's class of this name. A GPU means OpenCL."""

    __module__ = "anylane.onnx"

    def __init__(self, array: Any) -> None:
        """It wraps a NumPy array or a `DeviceTensor`, without copying it."""
        self._array = array

    @classmethod
    def ortvalue_from_numpy(cls, numpy_obj: Any, device_type: str = "cpu", device_id: int = 0) -> OrtValue:
        """On the CPU, it shares the array's memory."""
        array = as_array("numpy_obj", numpy_obj)
        _spec_of(array.shape, array.dtype)
        return cls(_moved(array, _target_of(device_type, device_id)))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls, shape: Sequence[int], element_type: Any, device_type: str = "cpu", device_id: int = 0
    ) -> OrtValue:
        """`element_type` is NumPy's or ONNX's."""
        spec = _spec_of(shape, element_type)
        return cls.ortvalue_from_numpy(np.zeros(spec.shape, spec.dtype), device_type, device_id)

    def numpy(self) -> np.ndarray:
        return np.asarray(self._array)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self._array, dtype) if copy else np.asarray(self._array, dtype)

    def update_inplace(self, data: Any) -> None:
        _copy_into("update_inplace: data", self._array, as_array("data", unwrapped(data)))

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def element_type(self) -> int:
        return int(_ONNX_TYPES[self._array.dtype.newbyteorder("=")])

    def data_type(self) -> str:
        return f"tensor({type_name(self.element_type())})"

    def tensor_size_in_bytes(self) -> int:
        return Spec(self._array.shape, self._array.dtype).nbytes

    def device_name(self) -> str:
        return "opencl" if isinstance(self._array, DeviceTensor) else "cpu"

    def data_ptr(self) -> int:
        """Returns its address. On a device that is only a handle, for an `IOBinding`."""
        if isinstance(self._array, DeviceTensor):
            _tensors_by_pointer[id(self._array)] = self._array
            return id(self._array)
        if not self._array.flags.c_contiguous:
            raise InvalidArgument("data_ptr: expected a value whose array is dense (use np.ascontiguousarray)")
        return int(self._array.ctypes.data)

    def has_value(self) -> bool:
        return self._array is not None

    def is_tensor(self) -> bool:
        return isinstance(self._array, np.ndarray | DeviceTensor)

    def is_tensor_sequence(self) -> bool:
        return isinstance(self._array, list)

    def is_sparse_tensor(self) -> bool:
        return False


def unwrapped(value: Any) -> Any:
    """Returns what an `OrtValue` holds, also one of ONNX Runtime's own, and anything else as it is."""
    if isinstance(value, OrtValue):
        return value._array
    return value.numpy() if type(value).__name__ == "OrtValue" else value


def _array_at(pointer: Any, spec: Spec, target: str | None) -> Any:
    """Returns the array whose memory a caller has named. On the host, only the caller can vouch for that."""
    if target is not None:
        tensor = _tensors_by_pointer.get(pointer)
        if tensor is None or Spec(tensor.shape, tensor.dtype) != spec:
            expected = f"the data_ptr() of an OrtValue on the device, of {describe(spec)}"
            raise InvalidArgument(f"buffer_ptr: expected {expected}, since OpenCL cannot use another library's memory")
        return tensor
    if not spec.nbytes:
        return np.empty(spec.shape, spec.dtype)
    address = checks.integer("buffer_ptr", pointer, 1, 2**64 - 1)
    memory = memoryview((ctypes.c_char * spec.nbytes).from_address(address))
    return np.frombuffer(memory, spec.dtype).reshape(spec.shape)


class IOBinding:
    """The inputs and outputs of `run_with_iobinding`, in place of ONNX Runtime's class of this name."""

    __module__ = "anylane.onnx"

    def __init__(self, session: Any) -> None:
        self._output_names = [each.name for each in session.get_outputs()]
        self._inputs: dict[str, Any] = {}
        self._destinations: dict[str, Any] = {}  # for each output, its memory, or else its target, or None for the host
        self._results: list[Any] = []

    def bind_cpu_input(self, name: str, arr_on_cpu: Any) -> None:
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: Any) -> None:
        self._inputs[name] = unwrapped(ortvalue)

    def bind_input(
        self, name: str, device_type: str, device_id: int, element_type: Any, shape: Sequence[int], buffer_ptr: int
    ) -> None:
        """The memory must stay valid while it is bound."""
        self._inputs[name] = _array_at(buffer_ptr, _spec_of(shape, element_type), _target_of(device_type, device_id))

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Without `buffer_ptr`, each run allocates the output on the device."""
        target = _target_of(device_type, device_id)
        if buffer_ptr is None:
            self._bind_destination(name, target)
        elif shape is None or element_type is None:
            raise InvalidArgument("bind_output: expected element_type and shape with buffer_ptr")
        else:
            self._bind_destination(name, _array_at(buffer_ptr, _spec_of(shape, element_type), target))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        if not isinstance(ortvalue, OrtValue):
            raise InvalidArgument(f"ortvalue: expected an anylane.onnx.OrtValue, got {short_repr(ortvalue)}")
        self._bind_destination(name, unwrapped(ortvalue))

    def _bind_destination(self, name: str, destination: Any) -> None:
        if name not in self._output_names:
            raise InvalidArgument(f"name: expected one of {self._output_names}, got {short_repr(name)}")
        self._destinations[name] = destination

    def get_outputs(self) -> list[OrtValue]:
        """Returns the results of the last run, in the order in which they were bound."""
        return [OrtValue(each) for each in self._results]

    def copy_outputs_to_cpu(self) -> list[np.ndarray]:
        return [np.array(each) for each in self._results]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._destinations.clear()
        self._results = []

    def synchronize_inputs(self) -> None:
        """Does nothing, since a device's queue keeps its work in order."""

    def synchronize_outputs(self) -> None:
        """Does nothing, since reading a device's tensor waits for it."""

    def _run(self, session: Any, run_options: Any) -> None:
        if not self._destinations:
            raise InvalidArgument("iobinding: expected at least one bound output")
        results = session.run(list(self._destinations), self._inputs, run_options)
        for index, (name, destination) in enumerate(self._destinations.items()):
            if destination is None or isinstance(destination, str):
                is_tensor = isinstance(results[index], np.ndarray | DeviceTensor)
                results[index] = _moved(results[index], destination) if is_tensor else results[index]
            else:
                _copy_into(f"output {name!r}", destination, results[index])
                results[index] = destination
        self._results = results
