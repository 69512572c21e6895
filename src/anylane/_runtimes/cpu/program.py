"""A list of kernel calls that runs natively, start to end, in one call from Python."""

import ctypes
import functools
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._errors import TargetUnavailable
from ..._hardware.cpu import architecture
from ...cpu_variants import scheduler
from ...cpu_variants.variants import baseline
from ..contract import KernelInfo, Program
from ..spec import Spec, aligned_empty, empty
from . import objects, pool

_KEPT_WORKSPACE = 32 << 20  # a larger one is given back after each run

# Asking NumPy for an address costs over a microsecond an array. The scheduler instead reads the tuple of arrays, and
# each array's data pointer, as C macros would.
_TUPLE_ITEMS = tuple.__basicsize__
_ARRAY_DATA = object.__basicsize__


class Step(NamedTuple):
    function: int
    arguments: Sequence[int]
    items: int
    grain: int
    threads: int


class _Workspace(threading.local):
    block = np.empty(0, np.uint8)


_workspace = _Workspace()


@functools.cache
def _runner() -> Callable[[int, tuple[np.ndarray, ...]], None]:
    def word(address: int) -> int | None:
        return ctypes.c_void_p.from_address(address).value

    arrays = (np.empty(1),)
    if word(id(arrays) + _TUPLE_ITEMS) != id(arrays[0]) or word(id(arrays[0]) + _ARRAY_DATA) != arrays[0].ctypes.data:
        raise TargetUnavailable("the CPU targets are unavailable: this Python does not lay out objects as CPython does")
    address = objects.address("scheduler", scheduler.run, None, baseline(architecture()))
    return ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.py_object)(address)


def _twin(array: np.ndarray) -> np.ndarray:
    """New memory with the same strides, which the kernels' arguments have fixed."""
    reaches = [(side - 1) * stride for side, stride in zip(array.shape, array.strides)]
    memory = empty((sum(map(abs, reaches)) + array.itemsize,), np.uint8)
    return np.ndarray(array.shape, array.dtype, memory, -sum(min(reach, 0) for reach in reaches), array.strides)


class CpuProgram(Program):
    def __init__(
        self,
        steps: Sequence[Step],
        kernels: Sequence[KernelInfo],
        specs: Sequence[Spec],
        copied: set[int],
        scratch_bytes: int,
        owned: Sequence[object],
    ) -> None:
        """`copied` lists the arrays that the kernels cannot take as they are. `owned` is what the steps point into."""
        self.kernels, self._owned = tuple(kernels), tuple(owned)
        self._shape, self._dtype = specs[-1].shape, specs[-1].dtype
        self._copied_inputs = [(slot, spec) for slot, spec in enumerate(specs[:-1]) if slot in copied]
        self._copied_output = len(specs) - 1 in copied
        self._threads = max((step.threads for step in steps), default=1)
        bases_bytes = -(-8 * (len(specs) + 1) // 64) * 64
        self._workspace_bytes = bases_bytes + self._threads * scratch_bytes

        words = [pool.ADDRESS, _TUPLE_ITEMS, _ARRAY_DATA, len(specs), bases_bytes, scratch_bytes, len(steps)]
        for step in steps:
            words += [step.function, step.items, step.grain, step.threads, len(step.arguments), *step.arguments]
        self._table = np.array(words, np.int64)
        self._address = self._table.ctypes.data
        self._run = _runner()

    def run(self, arrays: list[Any], out: Any) -> Any:
        for slot, spec in self._copied_inputs:
            copy = empty(spec.shape, spec.dtype)
            copy[...] = arrays[slot]
            arrays[slot] = copy
        result = None if self._copied_output else out
        if result is not None:
            for array in arrays:
                if np.may_share_memory(array, result):
                    result = None
                    break
        if result is None:
            result = empty(self._shape, self._dtype) if out is None or self._copied_output else _twin(out)

        workspace = _workspace.block
        if len(workspace) < self._workspace_bytes:
            workspace = aligned_empty(self._workspace_bytes, np.uint8)
            if len(workspace) <= _KEPT_WORKSPACE:
                _workspace.block = workspace
        if self._threads > pool.threads:
            pool.grow(self._threads)
        self._run(self._address, (*arrays, result, workspace))

        if out is None or out is result:
            return result
        out[...] = result
        return out
