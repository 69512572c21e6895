"""Runs one operator so that its faults show, and finds the first element at fault."""

import sys
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._core.declaration import Declaration
from .._core.lowering import input_positions, lower
from .._runtimes.base import Builder, KernelInfo
from .._runtimes.devices import to_device
from .._runtimes.gpu.tensor import tensor_device
from .._runtimes.targets import device_name

# The bytes that results are filled with before a run. Neither makes a NaN, which would look like the kernel's own.
_FIRST_FILL = 0xA5
_SECOND_FILL = 0x5A


class Fault(NamedTuple):
    """The first wrong element among an operator's results."""

    output: int  # the number of the result
    element: tuple[int, ...]
    text: str


class Outcome(NamedTuple):
    """What one run of an operator gave."""

    results: list[np.ndarray]
    kernels: tuple[KernelInfo, ...]
    seconds: float
    unwritten: Fault | None = None


class Comparison(NamedTuple):
    """A node's results on a second target, and their first difference from those on its own."""

    results: list[np.ndarray]
    fault: Fault | None
    lack: str = ""  # what the node would need to run there, if it could not


def run_into(declaration: Declaration, target: str | Builder, inputs: Sequence[Any], outs: list[Any]) -> Outcome:
    """Runs an operator whose results start out as `outs`. On a device, the time leaves out the transfers."""
    arrays: list[Any] = [
        np.array(array, array.dtype.newbyteorder("="), order="C") for array in inputs if array is not None
    ]
    on_device = isinstance(target, str) and device_name(target) is not None
    if on_device:
        arrays = [to_device(array, str(target)) for array in arrays]
        outs = [to_device(out, str(target)) for out in outs]
    program = lower(declaration, target, input_positions(inputs), arrays, outs)
    sys.stdout.flush()  # A kernel's printf should come after what Python has printed.
    start = time.perf_counter()
    program.run(arrays, outs)
    if on_device:
        tensor_device(outs[0]).finish()
    seconds = time.perf_counter() - start
    return Outcome([np.asarray(out) for out in outs], program.kernels, seconds)


def _filled_results(declaration: Declaration, fill: int) -> list[np.ndarray]:
    return [np.full(spec.nbytes, fill, np.uint8).view(spec.dtype).reshape(spec.shape) for spec in declaration.outputs]


def _holds_fill(array: np.ndarray, fill: int) -> np.ndarray:
    """Returns a mask of the elements whose bytes all equal `fill`."""
    element_bytes = array.reshape(-1).view(np.uint8).reshape(-1, array.itemsize)
    return (element_bytes == fill).all(1).reshape(array.shape)


def run(declaration: Declaration, target: str, inputs: Sequence[Any]) -> Outcome:
    """Runs an operator, and finds the elements of its results that it leaves unwritten.

    Those keep each of two fills. The second run happens only if some element kept the first.
    """
    outcome = run_into(declaration, target, inputs, _filled_results(declaration, _FIRST_FILL))
    suspects = [_holds_fill(result, _FIRST_FILL) for result in outcome.results]
    if not any(mask.any() for mask in suspects):
        return outcome
    again = run_into(declaration, target, inputs, _filled_results(declaration, _SECOND_FILL)).results
    masks = [mask & _holds_fill(result, _SECOND_FILL) for mask, result in zip(suspects, again)]
    return outcome._replace(unwritten=first_fault(masks, "left unwritten"))


def first_fault(masks: Sequence[np.ndarray], what: str) -> Fault | None:
    """Returns the first true element in a mask for each result. `what` says what is wrong with such elements."""
    for output, mask in enumerate(masks):
        if mask.any():
            index = tuple(map(int, np.unravel_index(mask.argmax(), mask.shape)))
            where = f" of result {output}" if len(masks) > 1 else ""
            text = f"{np.count_nonzero(mask)} of {mask.size} elements{where} {what}, first {index}"
            return Fault(output, index, text)
    return None


def difference(got: Sequence[np.ndarray], expected: Sequence[np.ndarray], tolerance: Any = 0) -> Fault | None:
    """Returns the first element where two lists of results differ by more than `tolerance`. NaN equals NaN."""
    masks = []
    with np.errstate(all="ignore"):
        for a, b in zip(got, expected):
            is_close = (a == b) | (np.isnan(a) & np.isnan(b)) | (np.abs(a.astype(np.float64) - b) <= tolerance)
            masks.append(np.asarray(~is_close))
    fault = first_fault(masks, "differ")
    if fault is None:
        return None
    actual, wanted = got[fault.output][fault.element], expected[fault.output][fault.element]
    return fault._replace(text=f"{fault.text}: {actual} against {wanted}")
