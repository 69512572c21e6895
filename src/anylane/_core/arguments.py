"""Turns what a caller passed into arrays, specs and cache keys."""

import struct
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from .._base.halves import is_half
from .._runtimes import interop as host_interop, targets
from .._runtimes.gpu.tensor import DeviceTensor
from .._runtimes.opencl import interop, queues
from .._runtimes.operand import Constant
from .._runtimes.spec import MAX_AXES, MAX_ELEMENTS, ArrayLayout, Spec, describe
from .checks import BadArgument, integers, short_repr

_FLOAT64 = struct.Struct("d")
_MAX_OPTION_DEPTH, _MAX_OPTION_ELEMENTS = 8, 2**16


class Symbol(ABC):
    """A stand-in for an array in a graph. An operator that is given one adds a node instead of running."""

    spec: Spec

    @abstractmethod
    def add_node(
        self, declaration: Any, inputs: Sequence[Any], out: Any, target: str | None, arguments: Any = None
    ) -> Any:
        """Adds a call to the graph. `arguments` are the caller's own, which may hold open sizes."""

    @abstractmethod
    def with_example_sizes(self, arguments: Any) -> Any:
        """Returns arguments with an example for each size that is open, so that they can be checked."""

    @property
    @abstractmethod
    def example_note(self) -> str:
        """What an error must add if the sizes in it are such examples."""

    @abstractmethod
    def next_node_name(self, operator: str) -> str:
        """Returns the name that the next node of this operator will get."""


def first_symbol(*values: Any) -> Symbol | None:
    return next((value for value in values if isinstance(value, Symbol)), None)


def _wrap_pyopencl(argument: str, array: Any, written: bool = False) -> DeviceTensor:
    try:
        return interop.wrap_array(array, written)
    except ValueError as error:
        raise BadArgument(argument, "an array that a kernel can use as it is", str(error)) from None


def as_array(argument: str, value: Any) -> np.ndarray | DeviceTensor:
    """Returns an argument as a NumPy array or a device tensor, sharing its memory where possible."""
    if isinstance(value, DeviceTensor):
        return value
    if interop.is_array(value):
        return _wrap_pyopencl(argument, value)
    if isinstance(value, Symbol):
        raise BadArgument(argument, "an array", "a graph's value, which only operators take")
    if isinstance(value, Spec):
        raise BadArgument(argument, "an array", "a Spec, which only validate and configure take")
    try:
        array = host_interop.as_readable_array(value)
    except host_interop.CONVERSION_ERRORS as error:
        raise BadArgument(argument, "an array", f"{type(value).__name__} ({error})") from None
    if array.dtype.kind not in "biufc" and not is_half(array.dtype):
        raise BadArgument(argument, "an array of numbers", str(array.dtype) if array.ndim else short_repr(value))
    return array


def spec_of(argument: str, value: Any) -> Spec:
    if isinstance(value, Symbol):
        value = value.spec
    array = value if isinstance(value, Spec) else as_array(argument, value)
    return check_limits(argument, Spec(array.shape, array.dtype))


def check_limits(argument: str, spec: Spec) -> Spec:
    """Returns the spec, or raises if it is larger than any array may be."""
    if spec.size > MAX_ELEMENTS or spec.ndim > MAX_AXES or any(size > MAX_ELEMENTS for size in spec.shape):
        raise BadArgument(argument, f"at most 2**36 elements on {MAX_AXES} axes", f"shape {spec.shape}")
    return spec


def as_output(out: Any) -> np.ndarray | DeviceTensor:
    """Returns `out` as a writable array. Every call checks this, because the cache key does not show it."""
    if isinstance(out, DeviceTensor):
        return out
    if type(out) is not np.ndarray and interop.is_array(out):
        return _wrap_pyopencl("out", out, written=True)
    if type(out) is not np.ndarray and host_interop.has_masked_elements(out):
        raise BadArgument("out", "an array with nothing masked", "a masked array")
    array = out if isinstance(out, np.ndarray) else host_interop.as_shared_array(out)
    if array is None:
        raise BadArgument("out", "a NumPy array, a device tensor, or a buffer in host memory", type(out).__name__)
    if not array.flags.writeable:
        raise BadArgument("out", "a writable array", "a read-only one")
    return array if type(array) is np.ndarray else np.asarray(array)


def as_outputs(out: Any) -> list[Any]:
    return [as_output(each) for each in out] if type(out) is tuple else [as_output(out)]


def unpack_results(results: Sequence[Any]) -> Any:
    """Returns one result by itself, and several as a tuple."""
    return results[0] if len(results) == 1 else tuple(results)


def check_outputs(outs: Sequence[Any] | None, expected: Sequence[Spec]) -> None:
    if outs is not None and len(outs) != len(expected):
        raise BadArgument("out", f"{len(expected)} array(s)", str(len(outs)))
    for out, spec in zip(outs or (), expected):
        _check_output(out, spec)


def _check_output(out: Any, expected: Spec) -> None:
    spec = Spec(out.shape, out.dtype)
    if spec != expected:
        raise BadArgument("out", describe(expected), describe(spec))
    if ArrayLayout.of(out).strides and spec.size:
        extent = spec.dtype.itemsize
        for stride, size in sorted((abs(stride), size) for stride, size in zip(out.strides, out.shape) if size > 1):
            if stride < extent:
                raise BadArgument("out", "an array whose elements do not overlap", f"strides {out.strides}")
            extent += stride * (size - 1)


def device_arrays(values: Iterable[tuple[str, Any]]) -> list[tuple[str, Any]]:
    """Returns the named values that live on a device, as tensors."""
    return [(n, as_array(n, v)) for n, v in values if isinstance(v, DeviceTensor) or interop.is_array(v)]


def choose_target(target: Any, values: Sequence[tuple[str, Any]], default: str | None = None) -> str:
    """Returns the explicit target, or else the device that holds the data, or else the current target."""
    resident = device_arrays(values)
    if target is None:
        target = resident[0][1].target if resident else targets.requested() or default
    chosen = targets.resolve(target)
    for name, tensor in resident:
        if targets.device_name(tensor.target) != targets.device_name(chosen):
            raise BadArgument(name, f"an array that {chosen} can reach", f"a tensor on {tensor.target} (call .numpy())")
    return chosen


def host_copy(argument: str, value: Any) -> Constant:
    return Constant.copy_of(np.asarray(as_array(argument, value)))


def parse_work_group(value: Any) -> tuple[int, ...] | None:
    """Returns a work-group hint as `(x, y)`."""
    if value is None:
        return None
    sizes = [value] if isinstance(value, int | np.integer) else value
    return (*integers("work_group", sizes, 1, 2**16, 1, 2), 1)[:2]


def option_key(value: Any, depth: int = 0) -> Any:
    """Returns an option as part of a cache key. Values that merely compare equal, such as 2 and 2.0, stay apart."""
    kind = type(value)
    if kind is str or kind is int or value is None:
        return value
    if kind is float or kind is bool:
        return kind, _FLOAT64.pack(value)
    if (kind is tuple or kind is list) and depth < _MAX_OPTION_DEPTH:
        return tuple([option_key(item, depth + 1) for item in value])
    is_plain_array = kind is np.ndarray or isinstance(value, np.generic)  # a subclass may hold more, such as a mask
    if is_plain_array and value.dtype.kind != "O" and value.size <= _MAX_OPTION_ELEMENTS:
        return kind, value.dtype, value.shape, value.tobytes()
    if isinstance(value, np.dtype | type | Spec):
        return kind, value
    if queues.is_queue(value):
        return kind, queues.name_of(value)
    return object()  # equal to nothing, so that the call is checked afresh
