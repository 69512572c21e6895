"""`target="auto"`: times the best CPU variant and the best OpenCL device once, and remembers the winner.

If that is the device, and it later fails, the work is done on the CPU.
"""

import contextlib
import functools
import logging
import time
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from .._base.errors import Error, ResourceError, ValidationError
from .._base.pickling import LazyPickle
from .._hardware import cpu, opencl
from .._runtimes.spec import Spec
from .._runtimes.threads import get_num_threads
from .._storage import cache
from .arguments import device_arrays

_RUNS = 3
_log = logging.getLogger("anylane")


class CpuFallback(LazyPickle):
    """A plan or a graph that, under `target="auto"`, runs again on the CPU if the GPU runs out of resources."""

    _make_cpu_fallback: Callable[[], Any] | None = None
    _has_warned = False
    __call__: Callable[..., Any]

    def _fall_back_to_cpu(self, error: ResourceError, arrays: Iterable[Any]) -> Any:
        """Returns the CPU's version for this one call, or raises `error` if there is none to use."""
        if self._make_cpu_fallback is None or device_arrays(("an array", array) for array in arrays):
            raise error
        if not self._has_warned:
            self._has_warned = True
            _warn(error)
        return self._make_cpu_fallback()


_Runnable = TypeVar("_Runnable", bound=CpuFallback)


def _warn(error: ResourceError) -> None:
    warnings.warn(f"target 'auto' is running on the CPU instead, because {error}", RuntimeWarning, stacklevel=4)


def _time_runs(run: Callable[..., Any], arrays: list[np.ndarray]) -> float:
    """Returns the best time from host arrays to host arrays, so that transfers count."""
    times = []
    for _ in range(1 + _RUNS):
        start = time.perf_counter()
        with contextlib.suppress(ValidationError):  # the data is made up, and may overflow a list
            run(*arrays)
        times.append(time.perf_counter() - start)
    return min(times[1:])


def choose_fastest(work: str, specs: Sequence[Spec], make: Callable[[str], _Runnable]) -> _Runnable:
    """Returns `make(target)` for the fastest target, timed on an array for each of `specs`.

    `work` describes what `make` builds, and keys the cached choice.
    """
    devices = opencl.listing().devices[:1]
    host = (cpu.this_cpu().usable() or ["reference"])[0]
    candidates = ["opencl"] if devices else []
    if host != "reference" or not devices:
        candidates.insert(0, host)
    entry = f"auto/{cache.digest(work, repr((cpu.this_cpu().llvm, devices, get_num_threads())))}"
    if (winner := (cache.read(entry) or b"").decode()) not in candidates:
        winner, made = _time_candidates(candidates, specs, make)
        cache.write(entry, winner.encode())
    else:
        try:
            made = make(winner)
        except ResourceError as error:
            if winner == host:
                raise
            _warn(error)
            return make(host)
    if winner != host:
        made._make_cpu_fallback = functools.cache(lambda: make(host))
    return made


def _time_candidates(
    candidates: Sequence[str], specs: Sequence[Spec], make: Callable[[str], _Runnable]
) -> tuple[str, _Runnable]:
    arrays = [np.ones(spec.shape, spec.dtype) for spec in specs]
    timed, failures = [], []
    for target in candidates:
        try:
            made = make(target)
            timed.append((_time_runs(made, arrays), target, made))
        except Error as error:
            failures.append(error)
    if not timed:
        raise failures[0]
    _log.debug("auto timed %s", {target: seconds for seconds, target, _ in timed})
    return min(timed, key=lambda row: row[0])[1:]
