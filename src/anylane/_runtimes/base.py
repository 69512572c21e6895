"""The interface of a back end. Operators add kernels to a builder, which makes a program, which runs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._base import symbolic
from .operand import Operand, Temporary, table_of
from .per_backend import PerBackend, R
from .spec import Spec


class KernelInfo(NamedTuple):
    """A description of one kernel that a plan runs."""

    name: str
    target: str
    tile: tuple[int, ...]  # what one step of a CPU kernel covers, or an OpenCL kernel's work-group size


Window = Sequence[range]


class Program(ABC):
    """Compiled work for arrays of fixed shapes, types and strides. It is safe to run from many threads at once."""

    kernels: tuple[KernelInfo, ...] = ()

    @abstractmethod
    def run(self, arrays: list[Any], outs: list[Any] | None) -> list[Any]:
        """Runs, and returns `outs`, which may overlap the inputs, or else new arrays.

        It may replace items of `arrays`.
        """

    def timed(self, seconds: list[float]) -> "Program":
        """Returns a copy that runs its kernels one by one, and appends the time of each to `seconds`."""
        raise NotImplementedError


class RunCheck(NamedTuple):
    """A function that is shown a temporary after each run, and may raise.

    One that depends on sizes is made by a `symbolic.per_call` function, since a closure would keep their symbols.
    """

    operand: Operand
    check: Callable[[np.ndarray], None]


class Builder(ABC):
    """Collects the kernels of a program.

    Declare the inputs and then the outputs, lower operators, and call `finish`.
    """

    kernels: Sequence[KernelInfo]  # that have been added so far
    supports_tracing = False  # whether its sizes may be symbolic
    has_tensor_cores = False  # whether products of float16, bfloat16 and int8 run on those
    is_graph = False  # whether it takes many operators, so that another trace would be costly
    strip_bytes = 0  # the total of the temporaries that are private to each thread
    work_group: tuple[int, ...] | None = None  # the user's hint for the operator now being added
    window: Window = ()  # the part of its output that the operator now being added must compute

    def __init__(self, target: str) -> None:
        self.target = target
        self.specs: list[Spec] = []  # of the inputs, and then of the outputs
        self.outputs: list[Spec] = []
        self.resident = False  # whether new results stay on the device
        self.in_place = False  # whether a result may be written straight over an argument that is the same array
        self.reuses_memory = True
        self.temporaries: list[Temporary] = []
        self.writable: list[Operand] = []  # the results, and then the temporaries, of the operator now being added
        self.run_checks: list[RunCheck] = []
        self._free_blocks: list[Temporary] = []

    def argument(self, spec: Spec, example: Any) -> Operand:
        """Declares the next input. It will have the layout of `example`, or be dense if that is None."""
        self.specs.append(spec)
        return Operand.dense(len(self.specs) - 1, spec)

    def result(self, spec: Spec, example: Any) -> Operand:
        """Declares the next output, as `argument` does an input."""
        self.outputs.append(spec)
        return self.argument(spec, example)

    def allocate(self, spec: Spec) -> Operand:
        """Returns uninitialised memory, until it is freed: the smallest free block that fits, or a new one."""
        size = symbolic.hint(spec.nbytes)
        fitting = [block for block in self._free_blocks if symbolic.hint(block.size) >= size]
        if not fitting:
            self.temporaries.append(block := Temporary(spec.nbytes, self._locate_temporary(spec.nbytes)))
            return Operand.dense(block, spec)
        self._free_blocks.remove(block := min(fitting, key=lambda block: symbolic.hint(block.size)))
        self._reuse_temporary(block, spec.nbytes)
        return Operand.dense(block, spec)

    def free(self, operand: Operand) -> None:
        if self.reuses_memory and isinstance(operand.buffer, Temporary):
            self._free_blocks.append(operand.buffer)

    @property
    def temporary_bytes(self) -> int:
        return _total_bytes([block.size for block in self.temporaries])

    def _locate_temporary(self, size: int) -> Any:
        """Returns the location of a new temporary: by default, its number."""
        return len(self.temporaries)

    def _reuse_temporary(self, block: Temporary, size: int) -> None:
        """Makes a block hold `size` bytes for every shape. It does so for the shape that is being traced."""
        block.size = symbolic.maximum(block.size, size)

    def for_each(self, count: int, add_kernels: Callable[[int], object]) -> None:
        """Calls `add_kernels(index)` for each index below `count`. It frees the temporaries that it allocates."""
        for index in range(count):
            add_kernels(index)

    def temporary(self, spec: Spec) -> Operand:
        """Returns uninitialised memory for passing data between one operator's kernels. It is freed after them."""
        self.writable.append(operand := self.allocate(spec))
        return operand

    def checked_temporary(self, spec: Spec, check: Callable[[np.ndarray], None]) -> Operand:
        """Returns a temporary that `check` is shown after each run, so that it can refuse bad data."""
        self.run_checks.append(RunCheck(self.allocate(spec), check))
        return self.run_checks[-1].operand

    def dense(self, operand: Operand, axes: int) -> Operand:
        """Returns a whole argument or constant with its last `axes` axes dense. If need be, each run copies it."""
        return operand

    def table(self, values: Any, dtype: Any = None) -> Any:
        """Returns small constant data for a kernel, such as indices or weights. It may be symbolic."""
        return Operand.of_constant(table_of(values, dtype))

    @abstractmethod
    def select(self, functions: PerBackend[..., R]) -> Callable[..., R] | None:
        """Returns the one of these functions that takes this kind of builder."""

    @abstractmethod
    def finish(self) -> Program:
        """Returns the program, which is itself symbolic if any size is."""


@symbolic.per_call
def _total_bytes(sizes: Sequence[int]) -> int:
    return sum(-(-size // 64) * 64 for size in sizes)


def flatten_arguments(arguments: Iterable[Any]) -> Iterator[Any]:
    """Yields a kernel's arguments, with each record replaced by its fields."""
    for argument in arguments:
        if isinstance(argument, tuple) and not isinstance(argument, Operand):
            yield from flatten_arguments(argument)
        else:
            yield argument
