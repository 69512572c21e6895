"""The builder into which operators are lowered for a CPU variant."""

import functools
import itertools
import math
import operator
import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._base import symbolic
from ..._hardware import optional_features
from ...cpu_variants.optional_features import FEATURES
from ...cpu_variants.runtime import scheduler
from ...cpu_variants.runtime.abi import DOUBLE, FLOAT, INT, SCRATCH_BASE, Kind, Parameter, Record
from ...cpu_variants.variants import VARIANTS
from ..base import Builder, KernelInfo, Program, flatten_arguments
from ..operand import BoundTable, Constant, FilledTable, Operand, Temporary
from ..per_backend import PerBackend, R
from ..spec import ArrayLayout, Spec, aligned_empty
from ..threads import get_num_threads
from . import loader, native_tables, steps
from .buffer_pool import address_of
from .cache_key import ops_of
from .program import Check, CpuProgram, Signature, lay_out_workspace
from .steps import FLOAT_FORMAT, INT_FORMAT, Step, Steps, StepWriter

_NANOSECONDS_PER_THREAD = 25_000  # Less work than this does not repay waking a thread.
_AWAKE_DISCOUNT = 6  # A thread that is still spinning after an earlier step is this many times cheaper.
_CHUNKS_PER_THREAD = 16
_CHUNKS_PER_WAKE = 4  # A chunk may be this many times smaller than the work that repays a thread.


class Kernel(NamedTuple):
    name: str
    function: Callable[..., None]  # (begin, end, *arguments), in the vector layer
    tile: tuple[int, ...] = ()
    needs: tuple[str, ...] = ()  # optional features, of which the builder `has` each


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


def _points_to_narrow_elements(parameter: Parameter) -> bool:
    if isinstance(parameter, Record):
        return any(map(_points_to_narrow_elements, parameter.fields))
    return parameter.pointer and np.dtype(parameter.dtype).itemsize <= 2


@functools.cache
def _gains_from_ssse3(function: Callable[..., None], parameters: tuple[Parameter, ...]) -> bool:
    """Whether a kernel has one of SSSE3's own ops, or may shuffle bytes, for which SSE2 has no instruction."""
    ops = ops_of(function)
    shuffles_bytes = "shuffle" in ops and any(map(_points_to_narrow_elements, parameters))
    return shuffles_bytes or not ops.isdisjoint(FEATURES["ssse3"].instructions)


def _bits_of(number: np.float64) -> int:
    return int(number.view(np.int64))


def _argument_identity(argument: Any) -> Any:
    """Returns a key for a kernel's argument. Tables are made anew for each program, so their key is their content."""
    if not isinstance(argument, Operand):
        return argument
    buffer: Any = argument.buffer
    return argument.offset, buffer.array.tobytes() if buffer.is_table else id(buffer)


@symbolic.per_call
def _share_step(items: int, nanoseconds: float, max_threads: int, serial_nanoseconds: float) -> tuple[int, int, float]:
    """Returns the threads and the grain that a step's estimated time repays, and the next `serial_nanoseconds`.

    That is the time since the last step that ran on several threads.
    """
    total = items * nanoseconds
    are_workers_awake = serial_nanoseconds < 2 * _NANOSECONDS_PER_THREAD
    min_work = _NANOSECONDS_PER_THREAD / (_AWAKE_DISCOUNT if are_workers_awake else 1)
    threads = max(1, min(max_threads, items, int(total / min_work)))
    chunks = min(threads * _CHUNKS_PER_THREAD, _CHUNKS_PER_WAKE * total / min_work)
    return threads, math.ceil(items / max(chunks, 1)), 0.0 if threads > 1 else serial_nanoseconds + total


class _Iteration(NamedTuple):
    """What one iteration of a loop adds to a program."""

    steps: Steps
    scratch_bytes: int
    temporary_sizes: Sequence[int]  # of the first few temporaries


@symbolic.per_call
def _join_iterations(iterations: Sequence[_Iteration], temporaries: int) -> _Iteration:
    """Returns all the steps, and the largest of each size."""
    sizes = itertools.zip_longest([0] * temporaries, *(each.temporary_sizes for each in iterations), fillvalue=0)
    scratch_bytes = max((each.scratch_bytes for each in iterations), default=0)
    return _Iteration(steps.join([each.steps for each in iterations]), scratch_bytes, tuple(map(max, sizes)))


def _pack_tasks(private_bytes: int, tasks: Sequence[_Iteration]) -> bytes:
    return steps.pack_tasks(private_bytes, [task.steps for task in tasks])


class CpuBuilder(Builder):
    kernel = Kernel
    supports_tracing = True
    is_interpreted = False  # whether kernels will run as plain Python

    def __init__(self, target: str) -> None:
        super().__init__(target)
        self.variant = VARIANTS[target]
        self.threads = get_num_threads()
        self._steps = StepWriter()
        self.kernels: list[KernelInfo] = []
        self.copied: set[int] = set()  # the arrays that kernels cannot take as they are
        self.owned: list[object] = []  # what the steps point into
        self._scratch_used = self.scratch_bytes = 0
        self._serial_nanoseconds = math.inf  # since the last step that ran on several threads
        self._tables: dict[Any, Operand] | None = None  # by content, while tasks are being added
        self._outer: tuple[Any, ...] = ()  # the state outside those tasks
        self._before_tasks: dict[object, Operand] = {}

    def select(self, functions: PerBackend[..., R]) -> Callable[..., R] | None:
        return functions.cpu

    def has(self, feature: str) -> bool:
        """Whether a kernel may name an optional feature among its needs."""
        return FEATURES[feature].variant == self.target and not self.is_interpreted and self._is_usable(feature)

    def available(self, *features: str) -> tuple[str, ...]:
        """Returns the needs of a kernel that uses these optional features wherever it can."""
        return tuple(filter(self.has, features))

    def _is_usable(self, feature: str) -> bool:
        return optional_features.is_usable(feature)

    def argument(self, spec: Spec, example: Any) -> Operand:
        operand = super().argument(spec, example)
        layout, size = ArrayLayout.of(spec if example is None else example), spec.dtype.itemsize
        if not layout.dtype.isnative or any(stride % size for stride in layout.strides or ()):
            self.copied.add(len(self.specs) - 1)
        elif layout.strides is not None:
            return operand._replace(strides=tuple(stride // size for stride in layout.strides))
        return operand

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

        Arguments are ints, floats, operands, scratch, and NamedTuples of those. Only an `np.float64` keeps 64 bits.
        """
        words: list[Any] = []
        parameters = tuple(self._encode(argument, words) for argument in arguments)
        formats = [FLOAT_FORMAT if isinstance(word, float) else INT_FORMAT for word in words]
        self._steps.add(self._schedule(self._address(kernel, parameters), items, nanoseconds), formats, words)
        self.kernels.append(KernelInfo(kernel.name, self.target, symbolic.hint(kernel.tile)))
        self.scratch_bytes, self._scratch_used = symbolic.maximum(self.scratch_bytes, self._scratch_used), 0

    def _schedule(self, function: int, items: int, nanoseconds: float, arguments: bytes = b"") -> Step:
        threads, grain = 1, items
        if self.threads > 1:
            threads, grain, self._serial_nanoseconds = _share_step(
                items, nanoseconds, self.threads, self._serial_nanoseconds
            )
        return Step(function, 0, items, grain, threads, nanoseconds, arguments)

    def for_each(self, count: int, add_kernels: Callable[[int], object]) -> None:
        """A symbolic count stays a loop, which binding a shape unrolls."""
        if not symbolic.is_symbolic(count):
            super().for_each(count, add_kernels)
            return
        outer_steps, outer_scratch = self._steps, self.scratch_bytes
        outer_sizes = [block.size for block in self.temporaries]

        def trace_iteration(index: int) -> _Iteration:
            self._steps, self.scratch_bytes, self._serial_nanoseconds = StepWriter(), 0, 0.0
            add_kernels(index)
            sizes = [block.size for block in self.temporaries]
            # The body's symbols may not leave it. Its sizes come back through the loop's result.
            for block, size in itertools.zip_longest(self.temporaries, outer_sizes, fillvalue=0):
                block.size = size  # type: ignore[union-attr]
            return _Iteration(self._steps.finish(), self.scratch_bytes, sizes)

        iterations = symbolic.for_each(count, trace_iteration)
        loop = _join_iterations(iterations, len(self.temporaries))
        self._steps, self._serial_nanoseconds = outer_steps, 0.0
        self._steps.extend(loop.steps)
        self.scratch_bytes = symbolic.maximum(outer_scratch, loop.scratch_bytes)
        for block, size in zip(self.temporaries, loop.temporary_sizes):
            block.size = symbolic.maximum(block.size, size)

    def run_tasks(self, count: int, add_task: Callable[[int], object], tile: tuple[int, ...]) -> None:
        """Adds one step of `count` tasks. `add_task(index)` adds kernel calls, which one thread makes in order.

        A task's temporaries are private to its thread, and lie just before that thread's scratch.
        """
        outer = self._steps, self.kernels, self.threads, self.temporaries, self._free_blocks, self.scratch_bytes
        self.kernels, self.threads, self._tables = [], 1, {}
        self._outer, self._before_tasks = (outer[0], *outer[3:5]), {}

        def lower_task(index: int) -> _Iteration:
            self._steps, self.temporaries, self._free_blocks, self.scratch_bytes = StepWriter(), [], [], 0
            add_task(index)
            return _Iteration(self._steps.finish(), self.scratch_bytes, [self.temporary_bytes])

        tasks = symbolic.for_each(count, lower_task)
        name = "+".join(dict.fromkeys(kernel.name for kernel in self.kernels))
        self._steps, self.kernels, self.threads, self.temporaries, self._free_blocks, self.scratch_bytes = outer
        everything, scratch_bytes, (private_bytes,) = _join_iterations(tasks, 1)
        arguments = symbolic.per_call(_pack_tasks)(private_bytes, tasks)
        step = self._schedule(scheduler.TASKS, count, everything.nanoseconds / count, arguments)
        self._steps.tables.append(everything.tables)
        self._steps.add(step, [], [])
        self.kernels.append(KernelInfo(name, self.target, symbolic.hint(tile)))
        self.scratch_bytes, self._tables = symbolic.maximum(self.scratch_bytes, private_bytes + scratch_bytes), None
        self.strip_bytes = symbolic.maximum(self.strip_bytes, private_bytes * step.threads)

    def before_tasks(self, key: object, add: Callable[[], Operand]) -> Operand:
        """Returns memory that all the tasks now being added share. `add` makes and fills it, once for each key."""
        if key not in self._before_tasks:
            inner = self._steps, self.temporaries, self._free_blocks, self._tables, self.kernels
            self._steps, self.temporaries, self._free_blocks = self._outer
            self._tables, self.kernels = None, []
            self._before_tasks[key] = add()
            self._steps, self.temporaries, self._free_blocks, self._tables, self.kernels = inner
        return self._before_tasks[key]

    def _locate_temporary(self, size: int) -> int | Scratch:
        if self._tables is None:
            return len(self.temporaries)
        return Scratch(np.dtype(np.uint8), -self.temporary_bytes - -(-size // 64) * 64)

    def _reuse_temporary(self, block: Temporary, size: int) -> None:
        if not isinstance(block.place, Scratch):
            super()._reuse_temporary(block, size)
        elif size > block.size:  # A task's block cannot grow, so this comparison leaves a guard.
            raise AssertionError("a block was chosen that is too small")

    def table(self, values: Any, dtype: Any = None) -> Any:
        """Returns small constant data. Tasks share equal tables, which then stay in the cache."""
        if self._tables is None or symbolic.is_symbolic(values):
            return super().table(values, dtype)
        array = np.asarray(values, dtype)
        if (key := (array.dtype, array.shape, array.tobytes())) not in self._tables:
            self._tables[key] = super().table(array)
        return self._tables[key]

    def fill_tables(self, kernel: Kernel, *arguments: Any, outputs: Sequence[Spec]) -> list[Operand]:
        """Returns tables that `kernel` fills once for each shape, for those that Python would take too long over.

        The kernel has one work item. It takes integers, and then the tables, which it must write in full.
        """
        places, size = [], 0
        for spec in outputs:
            places.append(Scratch(spec.dtype, -(-size // 64) * 64))
            size = places[-1].offset + spec.nbytes
        size = -(-size // 8) * 8  # Whole words can be viewed as any type.
        words: list[Any] = []
        parameters = tuple(self._encode(argument, words) for argument in (*arguments, *places))
        packed = symbolic.per_call(struct.Struct(f"={len(words)}{INT_FORMAT}").pack)(*words)
        data = native_tables.fill(self._address(kernel, parameters), packed, size)
        buffer = FilledTable(data, size) if symbolic.is_symbolic(data) else self.table(data).buffer
        return [
            Operand.dense(buffer, spec)._replace(offset=place.offset // spec.dtype.itemsize)
            for spec, place in zip(outputs, places)
        ]

    def prepare(
        self, kernel: Kernel, items: int, nanoseconds: float, *arguments: Any, outputs: Sequence[Spec]
    ) -> list[Operand]:
        """Runs `kernel` now, on constants, to fill new constants that it takes as its last arguments.

        The first operand is the constant that they derive from. Programs that ask for the same thing share it.
        """
        items, nanoseconds, arguments, outputs = symbolic.pin((items, nanoseconds, arguments, outputs))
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
        first_output = len(self.specs) - len(self.outputs)
        specs = list(enumerate(self.specs))
        code, sizes = self._steps.finish(), [block.size for block in self.temporaries]
        workspace = lay_out_workspace(len(specs), sizes, self.scratch_bytes, code)
        checks = [
            Check(workspace.offsets[operand.buffer.place], operand.shape, operand.dtype, check)  # type: ignore[union-attr]
            for operand, check in self.run_checks
        ]
        return symbolic.per_call(CpuProgram)(
            Signature(tuple(self.kernels), tuple(self.owned), self.in_place),
            workspace.header,
            code.words,
            code.nanoseconds,
            code.threads,
            code.tables,
            workspace.size,
            [(spec.shape, spec.dtype, spec.nbytes, slot in self.copied) for slot, spec in specs[first_output:]],
            [(slot, spec.shape, spec.dtype) for slot, spec in specs[:first_output] if slot in self.copied],
            checks,
        )

    def _address(self, kernel: Kernel, parameters: tuple[Parameter, ...]) -> int:
        return loader.address(self._request(kernel, parameters))

    def _request(self, kernel: Kernel, parameters: tuple[Parameter, ...]) -> loader.KernelRequest:
        needs = kernel.needs
        if self.target == "sse2" and not needs and _gains_from_ssse3(kernel.function, parameters):
            needs = self.available("ssse3")
        return loader.KernelRequest(kernel.name, kernel.function, parameters, self.target, needs)

    def _locate(self, buffer: int | Constant | Temporary) -> tuple[int, int]:
        """Returns the base and the offset of a buffer, and keeps a constant alive."""
        if isinstance(buffer, BoundTable):
            self._steps.tables.append(buffer.data)
            return 0, symbolic.per_call(address_of)(buffer.data)
        if isinstance(buffer, Constant):
            self.owned += (buffer, array := buffer.array)
            return 0, address_of(array)
        if not isinstance(buffer, Temporary):
            return 1 + buffer, 0
        if isinstance(buffer.place, Scratch):
            return SCRATCH_BASE, buffer.place.offset
        return 1 + len(self.specs) + buffer.place, 0

    def _encode(self, argument: Any, words: list[Any]) -> Parameter:
        """Appends an argument's words, as `cpu_variants.runtime.abi` specifies them, and returns its type."""
        if isinstance(argument, Operand):
            base, start = self._locate(argument.buffer)
            words += [base, start + argument.offset * argument.dtype.itemsize]
            return _pointer_to(argument.dtype)
        if isinstance(argument, Scratch):
            words += [SCRATCH_BASE, argument.offset]
            return _pointer_to(argument.dtype)
        if isinstance(argument, tuple):
            return Record(type(argument), tuple(self._encode(field, words) for field in argument))
        if isinstance(argument, np.float64):
            words.append(symbolic.per_call(_bits_of)(argument))
            return DOUBLE
        if isinstance(argument, float | np.floating):
            words.append(symbolic.to_float(argument))
            return FLOAT
        is_symbolic_int = symbolic.is_symbolic(argument) and isinstance(argument, int | np.integer)
        words.append(argument if is_symbolic_int else operator.index(argument))
        return INT
