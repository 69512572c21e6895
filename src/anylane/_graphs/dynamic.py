"""Runs a graph whose sizes change: it is built and optimised once with symbolic sizes, and bound to each new shape."""

import contextlib
import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Generic, Protocol, TypeVar

from .._base import symbolic
from .._core.lowering import BoundedCache, is_lowering_observed, planning
from .._core.specializations import Specializations
from .._runtimes.devices import is_recording
from .._runtimes.threads import get_num_threads

MAX_SHAPES = 32  # whose programs are kept
_RUNS_BEFORE_TILING = 8  # After this many runs of one shape, planning its tiles of images will be repaid.

_Plan = TypeVar("_Plan", covariant=True)
Leaves = Sequence[Any]  # the sizes of all the axes of all the inputs, and then anything else that a plan depends on


class Optimized(Protocol[_Plan]):
    """An `OptimizedGraph`, or something that holds one."""

    @property
    def could_tile_images(self) -> bool: ...

    def lower(self) -> _Plan: ...


class _Entry:
    def __init__(self, plan: Any, runs_left: int) -> None:
        self.plan, self.runs_left = plan, runs_left  # until it is planned for its own shape, if positive


class DynamicGraph(Generic[_Plan]):
    """The plans of one graph, for all the shapes of its inputs.

    There are two levels of trace. `optimize` is traced once, unless a guard of its own fails. Lowering continues that
    trace, once for each class of sizes that needs other kernels.
    """

    def __init__(self, name: str, optimize: Callable[[Leaves], Optimized[_Plan]], is_open: Sequence[bool]) -> None:
        """`is_open` says of each size whether to expect it to change. Other leaves become symbols once they have."""
        self._name, self._optimize, self._is_open = name, optimize, is_open
        self._recent = BoundedCache[_Entry](MAX_SHAPES)
        self._specializations: dict[int, Specializations] = {}  # by the number of threads
        self._optimized: list[tuple[symbolic.Trace, Optimized[_Plan]]] = []

    def plan(self, leaves: Leaves, key: Hashable) -> _Plan:
        """Returns the plan for these leaves, which `key` identifies. It takes a lock only if it has to lower."""
        key = (threads := get_num_threads(), key)
        entry = self._recent.get(key)
        if entry is None:
            specializations = self._specializations.get(threads)
            if bound := specializations and specializations.bind(leaves):
                entry = self._recent.add(key, _Entry(*bound))
            else:
                with planning(self._name):  # Another thread may have planned it meanwhile.
                    entry = self._recent.get(key) or self._recent.add(key, _Entry(*self._lower(threads, leaves)))
        elif entry.runs_left > 0:
            entry.runs_left -= 1
            if not entry.runs_left:
                entry.plan = self.for_real_sizes(leaves)
        return entry.plan

    def for_real_sizes(self, leaves: Leaves) -> _Plan:
        """Plans the graph for one shape alone."""
        with planning(self._name):
            return self._optimize(leaves).lower()

    def _lower(self, threads: int, leaves: Leaves) -> tuple[_Plan, int]:
        def lower_as_is() -> tuple[_Plan, int]:
            return self.for_real_sizes(leaves), 0

        if is_lowering_observed():
            as_is = lower_as_is()
            # A bundle also needs the kernels of a trace, which runs some nodes that real sizes fold.
            if is_recording() and any(self._is_open):
                self._specialize(threads, leaves, lambda: as_is)
            return as_is
        return self._specialize(threads, leaves, lower_as_is)

    def _specialize(
        self, threads: int, leaves: Leaves, lower_as_is: Callable[[], tuple[_Plan, int]]
    ) -> tuple[_Plan, int]:
        if threads not in self._specializations:
            sizes = set(range(len(self._is_open)))
            varying = {position for position in sizes if self._is_open[position]}
            self._specializations[threads] = Specializations(self._name, leaves, sizes, varying)
        specializations = self._specializations[threads]
        if bound := specializations.bind(leaves):  # Another thread has just traced it.
            return bound
        for start, optimized in self._optimized if specializations.has_room else ():
            if trace := start.replayed(leaves):
                # Whatever goes wrong here does so again below, where it is dealt with.
                with contextlib.suppress(Exception, symbolic.Untraceable), trace.recording():
                    return specializations.add(trace, _lower_traced(optimized))
        return specializations.specialize(leaves, functools.partial(self._trace, leaves), lower_as_is)

    def _trace(self, leaves: Leaves, symbols: list[Any]) -> tuple[_Plan, int]:
        optimized = self._optimize(symbols)
        start = symbolic.current_trace().replayed(leaves)
        result = _lower_traced(optimized)
        if start and not symbolic.current_trace().has_raised:
            self._optimized.append((start, optimized))
        return result


def _lower_traced(optimized: Optimized[_Plan]) -> tuple[_Plan, int]:
    return optimized.lower(), _RUNS_BEFORE_TILING if optimized.could_tile_images else 0
