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

_FILLS = (0xA5, 0x5A)  # neither makes a NaN, which would look like the kernel's own


class Fault(NamedTuple):
    output: int
    element: tuple[int, ...]
    text: str


class Outcome(NamedTuple):
    results: list[np.ndarray]
    kernels: tuple[KernelInfo, ...]
    seconds: float
    unwritten: Fault | None = None


def run_into(declaration: Declaration, target: str | Builder, inputs: Sequence[Any], outs: list[Any]) -> Outcome:
    """The results start out as `outs`. On a device, the time leaves out the transfers."""
    arrays: list[Any] = [
        np.array(array, array.dtype.newbyteorder("="), order="C") for array in inputs if array is not None
    ]
    on_device = isinstance(target, str) and device_name(target) is not None
    if on_device:
        arrays, outs = ([to_device(array, str(target)) for array in each] for each in (arrays, outs))
    program = lower(declaration, target, input_positions(inputs), arrays, outs)
    sys.stdout.flush()  # so that a kernel's printf comes after what Python has printed
    start = time.perf_counter()
    program.run(arrays, outs)
    if on_device:
        tensor_device(outs[0]).finish()
    return Outcome(
        seconds=time.perf_counter() - start, results=[np.asarray(out) for out in outs], kernels=program.kernels
    )


def _filled(declaration: Declaration, fill: int) -> list[np.ndarray]:
    return [np.full(spec.nbytes, fill, np.uint8).view(spec.dtype).reshape(spec.shape) for spec in declaration.outputs]


def _holds(array: np.ndarray, fill: int) -> np.ndarray:
    return (array.reshape(-1).view(np.uint8).reshape(-1, array.itemsize) == fill).all(1).reshape(array.shape)


def run(declaration: Declaration, target: str, inputs: Sequence[Any]) -> Outcome:
    """An element is unwritten if it keeps each of two fills. The second run happens only if some kept the first."""
    outcome = run_into(declaration, target, inputs, _filled(declaration, _FILLS[0]))
    kept = [_holds(result, _FILLS[0]) for result in outcome.results]
    if not any(mask.any() for mask in kept):
        return outcome
    again = run_into(declaration, target, inputs, _filled(declaration, _FILLS[1])).results
    masks = [mask & _holds(result, _FILLS[1]) for mask, result in zip(kept, again)]
    return outcome._replace(unwritten=first_fault(masks, "left unwritten"))


def first_fault(masks: Sequence[np.ndarray], what: str) -> Fault | None:
    for output, mask in enumerate(masks):
        if mask.any():
            index = tuple(map(int, np.unravel_index(mask.argmax(), mask.shape)))
            where = f" of result {output}" * (len(masks) > 1)
            return Fault(
                output, index, f"{np.count_nonzero(mask)} of {mask.size} elements{where} {what}, first {index}"
            )
    return None


def difference(got: Sequence[np.ndarray], expected: Sequence[np.ndarray], tolerance: Any = 0) -> Fault | None:
    """NaN equals NaN."""
    with np.errstate(all="ignore"):
        masks = [
            np.asarray(~((a == b) | (a != a) & (b != b) | (np.abs(a.astype(np.float64) - b) <= tolerance)))
            for a, b in zip(got, expected)
        ]
    fault = first_fault(masks, "differ")
    if fault is None:
        return None
    return fault._replace(
        text=f"{fault.text}: {got[fault.output][fault.element]} against {expected[fault.output][fault.element]}"
    )
