"""A list of kernel calls that runs natively, in one call from Python.

A long one is cut into time slices, for Ctrl-C.
"""

import copy
import ctypes
import functools
import itertools
import struct
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._base import symbolic
from ..._base.errors import TargetUnavailable
from ..._hardware.cpu import architecture
from ...cpu_variants.runtime import scheduler
from ...cpu_variants.variants import baseline
from ..base import KernelInfo, Program
from ..spec import aligned_empty, empty
from . import buffer_pool, loader, steps, thread_pool
from .buffer_pool import ARRAY_DATA_OFFSET, MIN_BYTES, MIN_RESULT_BYTES
from .steps import Steps

# The scheduler reads the tuple of arrays, and each array's data pointer, as C macros would.
_TUPLE_ITEMS = tuple.__basicsize__

Shape = tuple[int, ...]


class _Workspace(threading.local):
    """A thread's own small workspace, which is quicker to find than a block of the pool."""

    block = np.empty(0, np.uint8)


_workspace = _Workspace()


@functools.cache
def _load_scheduler() -> Callable[[bytes, tuple[np.ndarray, ...]], None]:
    def word(address: int) -> int | None:
        return ctypes.c_void_p.from_address(address).value

    arrays = (np.empty(1),)
    if word(id(arrays) + _TUPLE_ITEMS) != id(arrays[0]) or buffer_pool.address_of(arrays[0]) != arrays[0].ctypes.data:
        raise TargetUnavailable("the CPU targets are unavailable: this Python does not lay out objects as CPython does")
    address = loader.address(loader.KernelRequest("scheduler", scheduler.run, None, baseline(architecture()).name))
    return ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.py_object)(address)


def _empty_with_strides(array: np.ndarray) -> np.ndarray:
    """Returns new memory with an array's strides, which the kernels' arguments have fixed."""
    extents = [(size - 1) * stride for size, stride in zip(array.shape, array.strides)]
    memory = empty((sum(map(abs, extents)) + array.itemsize,), np.uint8)
    return np.ndarray(array.shape, array.dtype, memory, -sum(min(extent, 0) for extent in extents), array.strides)


class WorkspaceLayout(NamedTuple):
    """A workspace holds the table of bases, then the temporaries, then each thread's scratch."""

    header: bytes  # of the program
    offsets: list[int]  # of the temporaries
    size: int


def lay_out_workspace(
    array_count: int, temporary_sizes: Sequence[int], scratch_bytes: int, code: Steps
) -> WorkspaceLayout:
    sizes = [8 * (1 + array_count + len(temporary_sizes)), *temporary_sizes]
    *offsets, end = itertools.accumulate(size + 63 & -64 for size in sizes)
    words = [thread_pool.ADDRESS, _TUPLE_ITEMS, ARRAY_DATA_OFFSET, array_count, len(offsets)]
    words += [code.length, end, scratch_bytes, *offsets]
    header = symbolic.per_call(struct.Struct(f"={len(words)}q").pack)(*words)
    return WorkspaceLayout(header, offsets, end + code.threads * scratch_bytes)


class Signature(NamedTuple):
    """What the programs for all the shapes of one trace have in common."""

    kernels: tuple[KernelInfo, ...]
    owned: tuple[object, ...]  # what the steps point into
    allows_in_place: bool


class Check(NamedTuple):
    """A `RunCheck`, of the temporary at this offset in the workspace."""

    offset: int
    shape: Shape
    dtype: np.dtype
    function: Callable[[np.ndarray], None]


class CpuProgram(Program):
    """It holds only its words. Making one is the last step of binding a new shape, so that is kept short."""

    def __init__(
        self,
        signature: Signature,
        header: bytes,
        words: bytes,
        nanoseconds: float,
        threads: int,
        tables: object,
        workspace_bytes: int,
        outputs: Sequence[tuple[Shape, np.dtype, int, bool]],
        copied_inputs: Sequence[tuple[int, Shape, np.dtype]],
        checks: Sequence[Check],
    ) -> None:
        """Each of `outputs` has a shape, a type, a size in bytes, and whether kernels need it dense."""
        self.kernels, self._owned, self.allows_in_place = signature
        self._header, self._words, self._threads = header, words, threads
        self._tables, self._workspace_bytes, self._outputs = tables, workspace_bytes, outputs
        self._copied_inputs, self._checks, self._run = copied_inputs, checks, _load_scheduler()
        if nanoseconds <= steps.TIME_SLICE_NANOSECONDS:
            self._slices, self._is_one_call = [header + words], not checks
        else:
            self._slices, self._is_one_call = [self._with_header(*each) for each in steps.time_slices(words)], False

    def _with_header(self, count: int, words: bytes) -> bytes:
        start = 8 * scheduler.STEP_COUNT
        return self._header[:start] + struct.pack("=q", count) + self._header[start + 8 :] + words

    def timed(self, seconds: list[float]) -> Program:
        slices = [self._with_header(1, steps.pack(step)) for step in steps.unpack(self._words)]

        def run(whole: bytes, arrays: tuple[np.ndarray, ...]) -> None:
            for words in slices:
                start = time.perf_counter()
                self._run(words, arrays)
                seconds.append(time.perf_counter() - start)

        timed_copy = copy.copy(self)
        timed_copy._run, timed_copy._slices = run, self._slices[:1]
        return timed_copy

    def run(self, arrays: list[Any], outs: list[Any] | None) -> list[Any]:
        for slot, shape, dtype in self._copied_inputs:
            dense = empty(shape, dtype)
            dense[...] = arrays[slot]
            arrays[slot] = dense
        results = []
        for shape, dtype, size, copied in self._outputs:
            if outs is None or copied:
                results.append(np.empty(shape, dtype) if size < MIN_RESULT_BYTES else buffer_pool.result(shape, dtype))
                continue
            result = outs[len(results)]
            for array in arrays:
                if not (array is result and self.allows_in_place) and np.may_share_memory(array, result):
                    result = _empty_with_strides(result)
                    break
            results.append(result)

        workspace = _workspace.block
        if len(workspace) < self._workspace_bytes:
            workspace = self._larger_workspace()
        if self._threads > thread_pool.threads:  # at first, and after a fork
            thread_pool.grow(self._threads)
        if self._is_one_call:
            self._run(self._slices[0], (*arrays, *results, workspace))
        else:
            self._run_in_time_slices((*arrays, *results, workspace))

        if outs is None:
            return results
        for out, result in zip(outs, results):
            if out is not result:
                out[...] = result
        return outs

    def _run_in_time_slices(self, arrays: tuple[np.ndarray, ...]) -> None:
        """Runs each time slice, and then the checks.

        A signal handler may call an operator between two slices, so the thread's workspace is hidden meanwhile.
        """
        shared, _workspace.block = _workspace.block, _Workspace.block
        try:
            for words in self._slices:
                self._run(words, arrays)
            for offset, shape, dtype, check in self._checks:
                check(np.ndarray(shape, dtype, arrays[-1], offset))
        finally:
            _workspace.block = shared

    def _larger_workspace(self) -> np.ndarray:
        if self._workspace_bytes > MIN_BYTES:
            return buffer_pool.workspace(self._workspace_bytes)
        _workspace.block = aligned_empty(1 << (self._workspace_bytes - 1).bit_length(), np.uint8)
        return _workspace.block
