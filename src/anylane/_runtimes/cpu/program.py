"""A list of kernel calls that runs natively, in one call from Python.

A long one is cut into time slices, for Ctrl-C.
"""

import copy
import ctypes
import functools
import itertools
import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..._base.errors import TargetUnavailable
from ..._hardware.cpu import architecture
from ...cpu_variants.runtime import scheduler
from ...cpu_variants.variants import baseline
from ..base import Program
from ..spec import Spec, aligned_empty, empty
from . import buffer_pool, loader, thread_pool

if TYPE_CHECKING:
    from .builder import CpuBuilder

_MAX_SHARED_WORKSPACE = 32 << 20  # Each thread keeps up to this much. A larger workspace belongs to its program.
TIME_SLICE_NANOSECONDS = 100e6  # of estimated work, between two chances for Python to handle a signal

# Asking NumPy for an address costs over a microsecond an array. The scheduler instead reads the tuple of arrays, and
# each array's data pointer, as C macros would.
_TUPLE_ITEMS = tuple.__basicsize__
_ARRAY_DATA = object.__basicsize__


class Step(NamedTuple):
    function: int
    arguments: Sequence[int]
    items: range
    grain: int
    threads: int
    nanoseconds: float  # for each item, roughly


def _encode_steps(steps: Sequence[Step]) -> list[int]:
    words = [len(steps)]
    for step in steps:
        words += [step.function, step.items.start, len(step.items), step.grain, step.threads]
        words += [len(step.arguments), *step.arguments]
    return words


def encode_tasks(private_bytes: int, tasks: Sequence[Sequence[Step]]) -> list[int]:
    """Returns the argument words of a `scheduler.TASKS` step."""
    lists = list(map(_encode_steps, tasks))
    starts = itertools.accumulate(map(len, lists[:-1]), initial=1 + len(lists))
    return [private_bytes, *starts, *itertools.chain(*lists)]


def _time_slices(steps: Sequence[Step]) -> Iterator[list[Step]]:
    """Divides steps into groups of about `TIME_SLICE_NANOSECONDS`, splitting a long step by its items."""
    time_slice: list[Step] = []
    taken = 0.0
    for step in steps:
        each = step.nanoseconds / step.threads
        size = math.ceil(min(TIME_SLICE_NANOSECONDS / max(each, 1e-9), len(step.items)) / step.threads) * step.threads
        for start in range(0, len(step.items), size or 1):
            if taken >= TIME_SLICE_NANOSECONDS:
                yield time_slice
                time_slice, taken = [], 0.0
            items = step.items[start : start + size]
            time_slice.append(step._replace(items=items, grain=max(step.grain * len(items) // len(step.items), 1)))
            taken += each * len(items)
    yield time_slice


class _Workspace(threading.local):
    block = np.empty(0, np.uint8)


_workspace = _Workspace()


@functools.cache
def _load_scheduler() -> Callable[[int, tuple[np.ndarray, ...]], None]:
    def word(address: int) -> int | None:
        return ctypes.c_void_p.from_address(address).value

    arrays = (np.empty(1),)
    if word(id(arrays) + _TUPLE_ITEMS) != id(arrays[0]) or word(id(arrays[0]) + _ARRAY_DATA) != arrays[0].ctypes.data:
        raise TargetUnavailable("the CPU targets are unavailable: this Python does not lay out objects as CPython does")
    address = loader.address(loader.KernelRequest("scheduler", scheduler.run, None, baseline(architecture()).name))
    return ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.py_object)(address)


def _empty_with_strides(array: np.ndarray) -> np.ndarray:
    """Returns new memory with an array's strides, which the kernels' arguments have fixed."""
    extents = [(size - 1) * stride for size, stride in zip(array.shape, array.strides)]
    memory = empty((sum(map(abs, extents)) + array.itemsize,), np.uint8)
    return np.ndarray(array.shape, array.dtype, memory, -sum(min(extent, 0) for extent in extents), array.strides)


def _choose_allocator(spec: Spec) -> Callable[[Any, Any], np.ndarray]:
    if spec.nbytes < buffer_pool.MIN_BYTES:
        return np.empty
    return buffer_pool.allocate if spec.nbytes <= buffer_pool.MAX_BYTES else empty


class CpuProgram(Program):
    def __init__(self, build: "CpuBuilder") -> None:
        steps, specs, inputs = build.steps, build.specs, len(build.specs) - len(build.outputs)
        self.kernels, self._owned = tuple(build.kernels), tuple(build.owned)
        self._outputs = [
            (spec.shape, spec.dtype, _choose_allocator(spec), inputs + n in build.copied)
            for n, spec in enumerate(build.outputs)
        ]
        self._copied_inputs = [(slot, spec) for slot, spec in enumerate(specs[:inputs]) if slot in build.copied]
        self.allows_in_place, self._run_checks, self._steps = build.in_place, build.run_checks, steps
        self._threads = max((step.threads for step in steps), default=1)
        # The workspace holds the temporaries, then the table of bases, then each thread's scratch.
        bases_bytes = -(-8 * (len(specs) + 2) // 64) * 64
        scratch_start = build.temporary_bytes + bases_bytes
        self._workspace_bytes = scratch_start + self._threads * build.scratch_bytes
        self._spare_workspaces: list[np.ndarray] = []

        self._header = [
            thread_pool.ADDRESS,
            _TUPLE_ITEMS,
            _ARRAY_DATA,
            len(specs),
            build.temporary_bytes,
            scratch_start,
            build.scratch_bytes,
        ]
        self._tables = [self._encode(time_slice) for time_slice in _time_slices(steps)]
        self._addresses = [table.ctypes.data for table in self._tables]
        self._run, self._is_one_call = _load_scheduler(), len(self._tables) == 1 and not self._run_checks
        thread_pool.grow(self._threads)

    def _encode(self, steps: Sequence[Step]) -> np.ndarray:
        return np.array([*self._header, *_encode_steps(steps)], np.int64)

    def timed(self, seconds: list[float]) -> Program:
        tables = [(table, table.ctypes.data) for table in (self._encode([step]) for step in self._steps)]

        def run(whole: int, arrays: tuple[np.ndarray, ...]) -> None:
            for _, address in tables:
                start = time.perf_counter()
                self._run(address, arrays)
                seconds.append(time.perf_counter() - start)

        timed_copy = copy.copy(self)
        timed_copy._run, timed_copy._addresses = run, self._addresses[:1]
        return timed_copy

    def run(self, arrays: list[Any], outs: list[Any] | None) -> list[Any]:
        for slot, spec in self._copied_inputs:
            dense = empty(spec.shape, spec.dtype)
            dense[...] = arrays[slot]
            arrays[slot] = dense
        results = []
        for index, (shape, dtype, make, copied) in enumerate(self._outputs):
            if outs is None or copied:
                results.append(make(shape, dtype))
                continue
            result = outs[index]
            for array in arrays:
                if not (array is result and self.allows_in_place) and np.may_share_memory(array, result):
                    result = _empty_with_strides(result)
                    break
            results.append(result)

        workspace = _workspace.block
        if len(workspace) < self._workspace_bytes:
            workspace = self._larger_workspace()
        if self._threads > thread_pool.threads:  # after a fork
            thread_pool.grow(self._threads)
        if self._is_one_call:
            self._run(self._addresses[0], (*arrays, *results, workspace))
        else:
            self._run_in_time_slices((*arrays, *results, workspace))
        if workspace is not _workspace.block:
            self._spare_workspaces.append(workspace)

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
            for address in self._addresses:
                self._run(address, arrays)
            for operand, check in self._run_checks:
                place = operand.buffer.place  # type: ignore[union-attr]
                check(np.ndarray(operand.shape, operand.dtype, arrays[-1], place))
        finally:
            _workspace.block = shared

    def _larger_workspace(self) -> np.ndarray:
        if self._workspace_bytes <= _MAX_SHARED_WORKSPACE:
            _workspace.block = aligned_empty(self._workspace_bytes, np.uint8)
            return _workspace.block
        try:
            return self._spare_workspaces.pop()
        except IndexError:
            return aligned_empty(self._workspace_bytes, np.uint8)
