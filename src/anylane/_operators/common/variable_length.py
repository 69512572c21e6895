"""Results whose length depends on the data, such as lists of corners or boxes.

Kernels write such a list into arrays of a fixed capacity, and report its length in a count. If the caller names a
limit, that is the capacity. Otherwise the list must be whole: a call or a plan runs again with a larger capacity until
it fits, and trims the arrays to it. In a graph, or with `out=`, shapes are fixed, so a list that does not fit raises.
"""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from ..._base.errors import ValidationError
from ..._core import checks
from ..._core.declaration import Declaration, Lowering
from ..._runtimes.base import Builder, Program, RunCheck
from ..._runtimes.gpu.tensor import DeviceTensor, tensor_device, upload
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from . import strided_copy

if TYPE_CHECKING:
    from ..._runtimes.reference import ReferenceBuilder

MAX_CAPACITY = 2**24  # entries in one list
_GROWTH_FACTOR = 4  # when the count says only that the list is full


class CapacityExceeded(ValidationError):
    """A list that has no limit did not fit. It has at least `count` entries."""

    def __init__(self, message: str, count: int = 0) -> None:
        super().__init__(message)
        self.count = count


class VariableLength(Declaration):
    """An operator whose results are lists and then an int32 count, with one count for each list of a batch.

    A subclass calls `set_limit`, defines `outputs_for`, and reads `capacity` only when it is lowered. The lists run
    along the first axis after the count's own. A count stops at the capacity, unless `count_is_exact` is set.
    """

    limit_name: ClassVar[str] = "limit"  # of the option
    default_capacity: ClassVar[int]  # where there is no limit
    count_is_exact: ClassVar[bool] = False  # whether the count goes on beyond the capacity, to the true length

    limit: int | None
    capacity: int
    max_entries: int  # that the input could give

    def outputs_for(self, capacity: int) -> tuple[Spec, ...]:
        raise NotImplementedError

    def set_limit(self, limit: Any, max_entries: int) -> None:
        """Checks the caller's limit, which may be None, and sets `capacity` and `output`."""
        self.limit = None if limit is None else checks.integer(self.limit_name, limit, 1, MAX_CAPACITY)
        self.max_entries = max_entries
        self.capacity = self.limit or self.default_capacity
        self.output = self.outputs_for(self.capacity)

    @property
    def may_overflow(self) -> bool:
        """Whether some input could lose entries that the caller wants."""
        return self.limit is None and self.capacity < self.max_entries

    def check_count(self, counts: np.ndarray) -> None:
        """Raises if a list may have lost entries. Without an exact count, that includes one that is exactly full."""
        count = int(np.max(counts, initial=0))
        if self.may_overflow and (count > self.capacity if self.count_is_exact else count >= self.capacity):
            found = count if self.count_is_exact else f"{count} or more"
            raise CapacityExceeded(
                f"{self.name} found {found}, and has a fixed capacity of {self.capacity} in a graph or with out=. "
                f"Give {self.limit_name}= the most that you want",
                count,
            )

    def with_larger_capacity(self, count: int) -> VariableLength:
        """Returns a copy with a larger capacity, after a run that found at least `count` entries."""
        if self.capacity >= MAX_CAPACITY or count > MAX_CAPACITY:
            raise ValidationError(
                f"{self.name} found {count} or more, and a list holds at most {MAX_CAPACITY}. "
                f"Give {self.limit_name}= the most that you want"
            )
        # The spare half saves building another program when the next frame has a few more.
        wanted = count + count // 2 if self.count_is_exact else _GROWTH_FACTOR * self.capacity
        larger = copy.copy(self)
        larger.capacity = min(wanted, self.max_entries, MAX_CAPACITY)
        larger.output = larger.outputs_for(larger.capacity)
        return larger

    def on_reference(self, build: ReferenceBuilder, out: Any, *operands: Operand | None) -> None:
        index = len(build.run_checks)
        build.run_checks.append(RunCheck(out[-1], self.check_count))

        def definition(*arrays: Any) -> Any:
            results = self.reference(*arrays)
            build.run_checks[index].check(results[-1])  # by now, a graph has made this check name its node
            return results

        build.evaluate(self.name, definition, out, operands)

    def add_result_checks(self, build: Builder, outs: Sequence[Operand]) -> None:
        if self.may_overflow and build.target != "reference":
            count = build.dense(outs[-1], len(outs[-1].shape))
            strided_copy.copy(build, build.checked_temporary(count.spec, self.check_count), count)

    def lower_direct_call(self, lower: Lowering, arrays: Sequence[Any]) -> Program:
        return lower(self, arrays) if self.limit is not None else _GrowingProgram(self, lower, arrays)

    def named_results(self, results: Any) -> dict[str, np.ndarray]:
        """Cuts a single list to its length, even if a limit was named."""
        return super().named_results(results if results[-1].ndim else tuple(trim_lists(results)))


def trim_lists(results: Sequence[Any]) -> list[Any]:
    """Cuts lists to the length of the longest. The last result is their count."""
    *lists, counts = results
    kept = (*[slice(None)] * counts.ndim, slice(int(np.max(np.asarray(counts), initial=0))))

    def trim(array: Any) -> Any:
        part = np.asarray(array)[kept].copy()
        return upload(tensor_device(array), array.target, part) if isinstance(array, DeviceTensor) else part

    return [*map(trim, lists), counts]


class _GrowingProgram(Program):
    """Runs again with a larger capacity until the lists fit. The next run starts from that capacity."""

    def __init__(self, declaration: VariableLength, lower: Lowering, arrays: Sequence[Any]) -> None:
        self._lower = lower
        self._current = declaration, lower(declaration, arrays)
        self.kernels = self._current[1].kernels

    def run(self, arrays: list[Any], outs: list[Any] | None) -> list[Any]:
        declaration, program = self._current
        while True:
            try:
                return trim_lists(program.run(list(arrays), None))
            except CapacityExceeded as overflow:
                declaration = declaration.with_larger_capacity(overflow.count)
            program = self._lower(declaration, arrays)
            self._current = declaration, program
