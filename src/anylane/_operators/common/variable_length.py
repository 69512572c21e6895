"""Results whose length depends on the data, such as lists of corners or boxes.

Kernels write such a list into arrays of a fixed capacity, and report its length in a count. If the caller names a
limit, that is the capacity. Otherwise the list must be whole: a call or a plan runs again with a larger capacity until
it fits, and trims the arrays to it. In a graph, or with `out=`, shapes are fixed, so a list that does not fit raises.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from ..._base import symbolic
from ..._base.errors import ValidationError
from ..._core import checks
from ..._core.declaration import CapacityRequest, Declaration
from ..._runtimes.base import Builder, Program, RunCheck
from ..._runtimes.gpu.tensor import DeviceTensor, tensor_device, upload
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from .composite import Term, lower_term

if TYPE_CHECKING:
    from ..._runtimes.reference import ReferenceBuilder

MAX_CAPACITY = 2**24  # entries in one list
_GROWTH_FACTOR = 4  # when the count says only that the list is full
_MAX_EXCESS = 4  # A repeated call gives up a capacity that is this many times what it needs.


class CapacityExceeded(ValidationError):
    """A list that has no limit did not fit. It has at least `count` entries."""

    def __init__(self, message: str, count: int = 0) -> None:
        super().__init__(message)
        self.count = count


class _Capacity(NamedTuple):
    """What a run needs to know of a `VariableLength`. Unlike the declaration, a trace can rebuild it for new sizes."""

    operator: str
    limit_name: str
    entries: int
    count_is_exact: bool
    counts_one_more: bool
    max_capacity: int
    trim: Callable[[Sequence[Any]], list[Any]]

    def check(self, counts: np.ndarray) -> None:
        """Raises if a list may have lost entries. That includes a full one, if its count cannot go further."""
        count = _longest(counts)
        is_complete = count <= self.entries if self.count_is_exact or self.counts_one_more else count < self.entries
        if not is_complete:
            found = count if self.count_is_exact else f"{count} or more"
            raise CapacityExceeded(
                f"{self.operator} found {found}, and has a fixed capacity of {self.entries} in a graph or with out=. "
                f"Give {self.limit_name}= the most that you want",
                count,
            )

    def grown(self, count: int) -> int:
        """Returns a larger capacity, after a run that found at least `count` entries."""
        if self.entries >= self.max_capacity or count > self.max_capacity:
            raise ValidationError(
                f"{self.operator} found {count} or more, and a list holds at most {self.max_capacity}. "
                f"Give {self.limit_name}= the most that you want"
            )
        wanted = _with_spare(count) if self.count_is_exact else _GROWTH_FACTOR * self.entries
        return min(wanted, self.max_capacity)


def _longest(counts: Any) -> int:
    return max(np.asarray(counts).ravel().tolist(), default=0)


def _with_spare(count: int) -> int:
    """Returns a capacity that saves a second run when the next frame has a few more entries."""
    return count + count // 2


class VariableLength(Declaration):
    """An operator whose results are lists and then an int32 count, with one count for each list of a batch.

    A subclass calls `set_limit`, defines `outputs_for`, and reads `capacity` only when it is lowered. The lists run
    along the first axis after the count's own. A count stops at the capacity, unless a flag below says otherwise.
    """

    limit_name: ClassVar[str] = "limit"  # of the option
    default_capacity: ClassVar[int]  # where there is no limit
    count_is_exact: ClassVar[bool] = False  # whether the count goes on beyond the capacity, to the true length
    counts_one_more: ClassVar[bool] = False  # whether it goes on by one, so that a full list is known to be complete
    max_capacity: ClassVar[int] = MAX_CAPACITY

    is_trimmed = False  # whether no caller will see what follows the longest list
    limit: int | None
    capacity: int
    max_entries: int  # that the input could give

    def outputs_for(self, capacity: int) -> tuple[Spec, ...]:
        raise NotImplementedError

    @staticmethod
    def trim(results: Sequence[Any]) -> list[Any]:
        """Cuts the results of a direct call to what they hold."""
        return trim_lists(results)

    def set_limit(self, limit: Any, max_entries: int) -> None:
        """Checks the caller's limit, which may be None, and sets `capacity` and `output`."""
        self.limit = None if limit is None else checks.integer(self.limit_name, limit, 1, self.max_capacity)
        self.max_entries = max_entries
        self.capacity = self.default_capacity if self.limit is None else self.limit
        self.output = self.outputs_for(self.capacity)

    @property
    def may_overflow(self) -> bool:
        """Whether some input could lose entries that the caller wants."""
        return self.limit is None and self.capacity < self.max_entries

    @property
    def checks_count(self) -> bool:
        """Whether a run raises `CapacityExceeded` if a list does not fit."""
        return self.may_overflow

    def _capacity(self) -> _Capacity:
        flags = self.count_is_exact, self.counts_one_more
        return _Capacity(self.name, self.limit_name, self.capacity, *flags, self.max_capacity, self.trim)

    def _count_check(self) -> Callable[[np.ndarray], None]:
        return symbolic.per_call(lambda capacity: capacity.check)(self._capacity())

    def with_capacity(self, wanted: int) -> VariableLength:
        """Returns a copy with at least its own capacity, and with `wanted` as far as the input could fill that."""
        capacity = symbolic.maximum(self.capacity, symbolic.minimum(wanted, self.max_entries))
        resized = copy.copy(self)
        resized.capacity, resized.output = capacity, self.outputs_for(capacity)
        return resized

    def growth_rule(self) -> Callable[[int, int], int]:
        """Returns a function that gives a larger capacity, from the one that overflowed and the count of that run."""
        rule = symbolic.hint(self._capacity())
        return lambda capacity, count: rule._replace(entries=capacity).grown(count)

    def on_reference(self, build: ReferenceBuilder, out: Any, *operands: Operand | None) -> None:
        if not self.checks_count:
            return super().on_reference(build, out, *operands)
        index = len(build.run_checks)
        build.run_checks.append(RunCheck(out[-1], self._count_check()))

        def definition(*arrays: Any) -> Any:
            results = self.reference(*arrays)
            build.run_checks[index].check(results[-1])  # by now, a graph has made this check name its node
            return results

        build.evaluate(self.name, definition, out, operands)

    def add_result_checks(self, build: Builder, outs: Sequence[Operand]) -> None:
        if self.checks_count and build.target != "reference":
            count = build.dense(outs[-1], len(outs[-1].shape))
            lower_term(build, Term(count), build.checked_temporary(count.spec, self._count_check()))

    def lower_direct_call(self, lower: Callable[[Declaration], Program], capacity: int) -> Program:
        if self.limit is not None:
            return lower(self)
        resized = self.with_capacity(capacity)
        resized.is_trimmed = True
        return symbolic.per_call(_WholeLists)(lower(resized), resized._capacity(), self.capacity)

    def named_results(self, results: Any) -> dict[str, np.ndarray]:
        """Cuts a single list to its length, even if a limit was named."""
        return super().named_results(results if results[-1].ndim else tuple(trim_lists(results)))


def trim_lists(results: Sequence[Any]) -> list[Any]:
    """Cuts lists to the length of the longest. The last result is their count."""
    *lists, counts = results
    kept = (*[slice(None)] * counts.ndim, slice(_longest(counts)))
    return [*(copy_part(each, kept) for each in lists), counts]


def copy_part(array: Any, part: slice | tuple[slice, ...]) -> Any:
    """Returns a copy of a part of a result. That of a device's tensor is on the device."""
    copied = np.asarray(array)[part].copy()
    return upload(tensor_device(array), array.target, copied) if isinstance(array, DeviceTensor) else copied


class _WholeLists(Program):
    """Trims a program's lists, or asks for a larger capacity if they do not fit.

    Its capacity may come from other calls. If the first run shows that to be far too large, the next asks for less.
    """

    def __init__(self, program: Program, capacity: _Capacity, min_entries: int) -> None:
        self.kernels, self._program, self._capacity, self._min_entries = program.kernels, program, capacity, min_entries
        self._first_needed: int | None = None

    def run(self, arrays: list[Any], outs: list[Any] | None) -> list[Any]:
        if self._first_needed and self._capacity.entries > _MAX_EXCESS * self._first_needed:
            raise CapacityRequest(self._first_needed)
        try:
            results = self._capacity.trim(self._program.run(list(arrays), None))
        except CapacityExceeded as overflow:
            raise CapacityRequest(self._capacity.grown(overflow.count)) from None
        if self._first_needed is None:
            self._first_needed = max(_with_spare(_longest(results[-1])), self._min_entries)
        return results
