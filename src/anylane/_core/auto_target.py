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
    """Something runnable that `choose_fastest` may give a spare on the CPU."""

    _make_cpu_fallback: Callable[[], Any] | None = None
    _has_warned = False
    __call__: Callable[..., Any]

    def _fall_back_to_cpu(self, error: ResourceError, arrays: Iterable[Any]) -> Any:
        """The spare. The device gets its chance again at the next call."""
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
    """From host arrays to host arrays, so transfers count."""
    times = []
    for _ in range(1 + _RUNS):
        start = time.perf_counter()
        with contextlib.suppress(ValidationError):  # the data is made up, and may overflow a list
            run(*arrays)
        times.append(time.perf_counter() - start)
    return min(times[1:])


def choose_fastest(work: str, specs: Sequence[Spec], make: Callable[[str], _Runnable]) -> _Runnable:
    """`work` describes what `make` builds for a target, which is then called with an array for each of `specs`."""
    devices = opencl.listing().devices[:1]
    host = (cpu.this_cpu().usable() or ["reference"])[0]
    candidates = [host] * (host != "reference" or not devices) + ["opencl"] * len(devices)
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
