"""The builder into which operators are lowered for a CPU variant."""

import functools
import math
import operator
import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...cpu_variants.runtime import scheduler
from ...cpu_variants.runtime.abi import FLOAT, INT, SCRATCH_BASE, Kind, Parameter, Record
from ...cpu_variants.variants import VARIANTS
from ..base import Builder, KernelInfo, Program, flatten_arguments
from ..operand import Constant, Operand, Temporary
from ..per_backend import PerBackend, R
from ..spec import Spec, aligned_empty
from ..threads import get_num_threads
from . import loader
from .program import CpuProgram, Step, encode_tasks

_NANOSECONDS_PER_THREAD = 25_000  # Less work than this does not repay waking a thread.
_AWAKE_DISCOUNT = 6  # A thread that is still spinning after an earlier step is this many times cheaper.
_CHUNKS_PER_THREAD = 16
_CHUNKS_PER_WAKE = 4  # A chunk may be this many times smaller than the work that repays a thread.


class Kernel(NamedTuple):
    name: str
    function: Callable[..., None]  # (begin, end, *arguments), in the vector layer
    tile: tuple[int, ...] = ()


class Scratch(NamedTuple):
    dtype: np.dtype
    offset: int  # bytes


class _Prepared:
    def __init__(self, operands: list[Operand]) -> None:
        self.operands = operands


@functools.cache
def _pointer_to(dtype: np.dtype) -> Kind:
    """Returns the type of a pointer argument. NumPy is slow to name a dtype, so this is remembered."""
    return Kind("uint8" if dtype.kind == "b" else dtype.name, pointer=True)


def _argument_identity(argument: Any) -> Any:
    """Returns a key for a kernel's argument. Tables are made anew for each program, so their key is their content."""
    if not isinstance(argument, Operand):
        return argument
    buffer: Any = argument.buffer
    return argument.offset, buffer.array.tobytes() if buffer.is_table else id(buffer)


class CpuBuilder(Builder):
    kernel = Kernel

    def __init__(self, target: str) -> None:
        super().__init__(target)
        self.variant = VARIANTS[target]
        self.threads = get_num_threads()
        self.steps: list[Step] = []
        self.kernels: list[KernelInfo] = []
        self.copied: set[int] = set()  # the arrays that kernels cannot take as they are
        self.owned: list[object] = []  # what the steps point into
        self._scratch_used = self.scratch_bytes = 0
        self._serial_nanoseconds = math.inf  # since the last step that ran on several threads
        self._tables: dict[Any, Operand] | None = None  # by content, while tasks are being added

    def select(self, functions: PerBackend[..., R]) -> Callable[..., R] | None:
        return functions.cpu

    def argument(self, spec: Spec, example: Any) -> Operand:
        operand = super().argument(spec, example)
        if example is None:
            return operand
        size = spec.dtype.itemsize
        if not example.dtype.isnative or any(stride % size for stride in example.strides):
            self.copied.add(len(self.specs) - 1)
            return operand
        return operand._replace(strides=tuple(stride // size for stride in example.strides))

    def dense(self, operand: Operand, axes: int) -> Operand:
        if not isinstance(operand.buffer, int) or operand.is_dense(axes):
            return operand
        self.copied.add(operand.buffer)
        return Operand.dense(operand.buffer, operand.spec)

    def scratch(self, count: int, dtype: Any) -> Any:
        """Returns uninitialised memory for the next kernel, of which each thread has its own."""
        scratch = Scratch(np.dtype(dtype), self._scratch_used)
        self._scratch_used += -(-count * scratch.dtype.itemsize // 64) * 64
        return scratch

    def run(self, kernel: Kernel, items: int, nanoseconds: float, *arguments: Any) -> None:
        """Adds a call of `kernel` over `items` independent items, each taking roughly `nanoseconds`.

        Arguments are ints, floats, operands, scratch, and NamedTuples of those.
        """
        words: list[int] = []
        parameters = tuple(self._encode(argument, words) for argument in arguments)
        info = KernelInfo(kernel.name, self.target, kernel.tile)
        self._add_step(self._address(kernel, parameters), words, items, nanoseconds, info)
        self.scratch_bytes, self._scratch_used = max(self.scratch_bytes, self._scratch_used), 0

    def _add_step(self, function: int, words: list[int], items: int, nanoseconds: float, info: KernelInfo) -> None:
        """Adds a step, with as many threads and as small chunks as its estimated time repays."""
        total = items * nanoseconds
        are_workers_awake = self._serial_nanoseconds < 2 * _NANOSECONDS_PER_THREAD
        min_work = _NANOSECONDS_PER_THREAD / (_AWAKE_DISCOUNT if are_workers_awake else 1)
        threads = max(1, min(self.threads, items, int(total / min_work)))
        self._serial_nanoseconds = 0 if threads > 1 else self._serial_nanoseconds + total
        chunks = min(threads * _CHUNKS_PER_THREAD, _CHUNKS_PER_WAKE * total / min_work)
        self.steps.append(Step(function, words, range(items), math.ceil(items / max(chunks, 1)), threads, nanoseconds))
        self.kernels.append(info)

    def run_tasks(self, tasks: Sequence[Callable[[], object]], tile: tuple[int, ...]) -> None:
        """Adds one step whose work items are the tasks. Each task adds kernel calls, which one thread makes in order.

        A task's temporaries are private to its thread, and lie just before that thread's scratch.
        """
        outer = self.steps, self.kernels, self.threads, self.temporary_bytes, self._free_blocks, self.scratch_bytes
        self.kernels, self.threads, self.scratch_bytes, self._tables = [], 1, 0, {}
        lists, private_bytes = [], 0
        for task in tasks:
            self.steps, self.temporary_bytes, self._free_blocks = [], 0, []
            task()
            lists.append(self.steps)
            private_bytes = max(private_bytes, self.temporary_bytes)
        name, scratch = (
            "+".join(dict.fromkeys(kernel.name for kernel in self.kernels)),
            private_bytes + self.scratch_bytes,
        )
        self.steps, self.kernels, self.threads, self.temporary_bytes, self._free_blocks, self.scratch_bytes = outer
        each = sum(len(step.items) * step.nanoseconds for steps in lists for step in steps) / len(tasks)
        self._add_step(
            scheduler.TASKS, encode_tasks(private_bytes, lists), len(tasks), each, KernelInfo(name, self.target, tile)
        )
        self.scratch_bytes, self._tables = max(self.scratch_bytes, scratch), None
        self.strip_bytes = max(self.strip_bytes, private_bytes * self.steps[-1].threads)

    def _locate_temporary(self, size: int) -> int:
        return self.temporary_bytes if self._tables is None else (-self.temporary_bytes - max(size, 1)) // 64 * 64

    def table(self, values: Any, dtype: Any = None) -> Any:
        """Returns small constant data. Tasks share equal tables, which then stay in the cache."""
        if self._tables is None:
            return super().table(values, dtype)
        array = np.asarray(values, dtype)
        if (key := (array.dtype, array.shape, array.tobytes())) not in self._tables:
            self._tables[key] = super().table(array)
        return self._tables[key]

    def prepare(
        self, kernel: Kernel, items: int, nanoseconds: float, *arguments: Any, outputs: Sequence[Spec]
    ) -> list[Operand]:
        """Runs `kernel` now, on constants, to fill new constants that it takes as its last arguments.

        The first operand is the constant that they derive from. Programs that ask for the same thing share it.
        """
        leaves = list(flatten_arguments(arguments))
        source: Any = next(leaf for leaf in leaves if isinstance(leaf, Operand)).buffer
        derived, key = source.derived, (kernel.function, items, *map(_argument_identity, leaves))
        prepared = derived.get(key)
        if prepared is None:
            arrays = [aligned_empty(spec.size, spec.dtype).reshape(spec.shape) for spec in outputs]
            prepared = _Prepared([Operand.of_constant(Constant(array)) for array in arrays])
            now = CpuBuilder(self.target)
            now.run(kernel, items, nanoseconds, *arguments, *prepared.operands)
            now.finish().run([], None)
            derived[key] = prepared
        self.owned.append(prepared)
        return prepared.operands

    def finish(self) -> Program:
        return CpuProgram(self)

    def _address(self, kernel: Kernel, parameters: tuple[Parameter, ...]) -> int:
        return loader.address(loader.KernelRequest(kernel.name, kernel.function, parameters, self.target))

    def _encode(self, argument: Any, words: list[int]) -> Parameter:
        """Appends an argument's words, as `cpu_variants.runtime.abi` specifies them, and returns its type."""
        if isinstance(argument, Operand):
            offset = argument.offset * argument.dtype.itemsize
            if isinstance(argument.buffer, Constant):
                self.owned += (argument.buffer, array := argument.buffer.array)
                words += [0, array.ctypes.data + offset]
            elif isinstance(argument.buffer, Temporary):
                words += [SCRATCH_BASE if argument.buffer.place < 0 else 1, argument.buffer.place + offset]
            else:
                words += [argument.buffer + 2, offset]
            return _pointer_to(argument.dtype)
        if isinstance(argument, Scratch):
            words += [SCRATCH_BASE, argument.offset]
            return _pointer_to(argument.dtype)
        if isinstance(argument, tuple):
            return Record(type(argument), tuple(self._encode(field, words) for field in argument))
        if isinstance(argument, float | np.floating):
            words += struct.unpack("I", struct.pack("f", argument))
            return FLOAT
        words.append(operator.index(argument))
        return INT
