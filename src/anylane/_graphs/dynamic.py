"""Runs a graph whose sizes change: it is built and optimised once with symbolic sizes, and bound to each new shape."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

from .._base import symbolic
from .._core.lowering import BoundedCache, is_lowering_observed, planning
from .._core.specializations import Specializations
from .._runtimes.threads import get_num_threads
from .executable import Executable
from .optimized import OptimizedGraph

MAX_SHAPES = 32  # whose programs are kept
_RUNS_BEFORE_TILING = 8  # After this many runs of one shape, planning its tiles of images will be repaid.

Sizes = Sequence[int]  # of all the axes of all the inputs


class _Entry:
    def __init__(self, executable: Executable, runs_left: int) -> None:
        self.executable, self.runs_left = executable, runs_left  # until it is planned for its own shape, if positive


class DynamicGraph:
    """The executables of one graph, for all the shapes of its inputs.

    There are two levels of trace. `optimize` is traced once, unless a guard of its own fails. Lowering continues that
    trace, once for each class of sizes that needs other kernels.
    """

    def __init__(self, name: str, optimize: Callable[[Sizes], OptimizedGraph], open_positions: set[int]) -> None:
        """`optimize` builds the graph for some sizes, of which those at `open_positions` are expected to change."""
        self._name, self._optimize, self._open_positions = name, optimize, open_positions
        self._recent = BoundedCache[_Entry](MAX_SHAPES)
        self._specializations: dict[int, Specializations] = {}  # by the number of threads
        self._optimized: list[tuple[symbolic.Trace, OptimizedGraph]] = []

    def executable(self, sizes: Sizes) -> Executable:
        """Returns the executable for these sizes. Unless something must be lowered for them, it takes no lock."""
        key = (threads := get_num_threads(), *sizes)
        entry = self._recent.get(key)
        if entry is None:
            specializations = self._specializations.get(threads)
            bound = (specializations and specializations.bind(sizes)) or self._lower(threads, sizes)
            entry = self._recent.add(key, _Entry(*bound))
        elif entry.runs_left > 0:
            entry.runs_left -= 1
            if not entry.runs_left:
                entry.executable = self.for_real_sizes(sizes)
        return entry.executable

    def for_real_sizes(self, sizes: Sizes) -> Executable:
        """Plans the graph for one shape alone."""
        with planning(self._name):
            return self._optimize(sizes).lower()

    def _lower(self, threads: int, sizes: Sizes) -> tuple[Executable, int]:
        def lower_as_is() -> tuple[Executable, int]:
            return self.for_real_sizes(sizes), 0

        if is_lowering_observed():
            return lower_as_is()
        with planning(self._name):
            if threads not in self._specializations:
                every = set(range(len(sizes)))
                self._specializations[threads] = Specializations(self._name, sizes, every, self._open_positions)
            specializations = self._specializations[threads]
            if bound := specializations.bind(sizes):  # Another thread has just lowered it.
                return bound
            for start, optimized in self._optimized if specializations.has_room else ():
                if trace := start.replayed(sizes):
                    # Whatever goes wrong here does so again below, where it is dealt with.
                    with contextlib.suppress(Exception, symbolic.Untraceable), trace.recording():
                        return specializations.add(trace, _lower_traced(optimized))
            return specializations.specialize(sizes, functools.partial(self._trace, sizes), lower_as_is)

    def _trace(self, sizes: Sizes, symbols: list[Any]) -> tuple[Executable, int]:
        optimized = self._optimize(symbols)
        start = symbolic.current_trace().replayed(sizes)
        result = _lower_traced(optimized)
        if start and not symbolic.current_trace().has_raised:
            self._optimized.append((start, optimized))
        return result


def _lower_traced(optimized: OptimizedGraph) -> tuple[Executable, int]:
    return optimized.lower(), _RUNS_BEFORE_TILING if optimized.could_tile_images else 0
