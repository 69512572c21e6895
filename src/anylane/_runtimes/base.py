"""What every back end provides. An operator adds work to a builder; the builder makes a program; the program runs."""

import bisect
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from .operand import Constant, Operand, Temporary
from .per_backend import PerBackend, R
from .spec import Spec


class KernelInfo(NamedTuple):
    """A kernel that a plan runs."""

    name: str
    target: str
    tile: tuple[int, ...]  # what one step of a CPU kernel covers, or an OpenCL kernel's work-group size


Window = Sequence[range]


class Program(ABC):
    """Work for arrays of fixed shapes, types and strides. Safe to run from many threads at once."""

    kernels: tuple[KernelInfo, ...] = ()

    @abstractmethod
    def run(self, arrays: list[Any], outs: list[Any] | None) -> list[Any]:
        """Returns the results: `outs`, which may overlap the inputs, or else new arrays. `arrays` may be changed."""

    def timed(self, seconds: list[float]) -> "Program":
        """A twin that runs its kernels one by one, and appends the time of each to `seconds`."""
        raise NotImplementedError


class RunCheck(NamedTuple):
    operand: Operand
    check: Callable[[np.ndarray], None]


class Builder(ABC):
    """Declare each input in order, then each output, then let operators add their work, then finish."""

    kernels: Sequence[KernelInfo]  # that have been added so far
    strip_bytes = 0  # of the temporaries that threads have for themselves, all together
    work_group: tuple[int, ...] | None = None  # the user's hint for the operator now being added
    window: Window = ()  # the part of its output that the operator now being added must compute

    def __init__(self, target: str) -> None:
        self.target = target
        self.specs: list[Spec] = []  # of the inputs, and then of the outputs
        self.outputs: list[Spec] = []
        self.resident = False  # whether new results stay on the device
        self.in_place = False  # whether a result may be written straight over an argument that is the same array
        self.reuses_memory, self.temporary_bytes = True, 0
        self.writable: list[Operand] = []  # the results, and then the temporaries, of the operator now being added
        self.run_checks: list[RunCheck] = []
        self._free_blocks: list[Temporary] = []

    def argument(self, spec: Spec, example: Any) -> Operand:
        """The next array that each run is given. It will be laid out like `example`, or densely if that is None."""
        self.specs.append(spec)
        return Operand.dense(len(self.specs) - 1, spec)

    def result(self, spec: Spec, example: Any) -> Operand:
        self.outputs.append(spec)
        return self.argument(spec, example)

    def allocate(self, spec: Spec) -> Operand:
        """Uninitialised memory, until it is given back: the smallest free block that will do, or a new one."""
        index = bisect.bisect_left(self._free_blocks, spec.nbytes, key=lambda block: block.size)
        if index < len(self._free_blocks):
            return Operand.dense(self._free_blocks.pop(index), spec)
        block = Temporary(spec.nbytes, self._locate_temporary(spec.nbytes))
        self.temporary_bytes += -(-spec.nbytes // 64) * 64
        return Operand.dense(block, spec)

    def free(self, operand: Operand) -> None:
        if self.reuses_memory and isinstance(operand.buffer, Temporary):
            bisect.insort(self._free_blocks, operand.buffer, key=lambda block: block.size)

    def _locate_temporary(self, size: int) -> Any:
        """Where a new temporary is: by default, its offset in one block that holds them all."""
        return self.temporary_bytes

    def temporary(self, spec: Spec) -> Operand:
        """Uninitialised memory for one of an operator's kernels to write and a later one to read."""
        self.writable.append(operand := self.allocate(spec))
        return operand

    def checked_temporary(self, spec: Spec, check: Callable[[np.ndarray], None]) -> Operand:
        """A temporary that `check` is shown after each run. By raising, it refuses data that only a run could see."""
        self.run_checks.append(RunCheck(self.allocate(spec), check))
        return self.run_checks[-1].operand

    def dense(self, operand: Operand, axes: int) -> Operand:
        """A whole argument or constant with its last `axes` axes dense. If they are not, each run works on a copy."""
        return operand

    def table(self, values: Any, dtype: Any = None) -> Any:
        """Small constant data for a kernel, such as indices or weights."""
        constant = Constant.copy_of(np.asarray(values, dtype))
        constant.is_table = True
        return Operand.of_constant(constant)

    @abstractmethod
    def select(self, functions: PerBackend[..., R]) -> Callable[..., R] | None:
        """Returns the one of these functions that takes this kind of builder."""

    @abstractmethod
    def finish(self) -> Program: ...


def flatten_arguments(arguments: Iterable[Any]) -> Iterator[Any]:
    """A kernel's arguments, with each record replaced by its fields."""
    for argument in arguments:
        if isinstance(argument, tuple) and not isinstance(argument, Operand):
            yield from flatten_arguments(argument)
        else:
            yield argument
