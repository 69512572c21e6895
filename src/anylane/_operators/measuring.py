"""`target="auto"`: times the best CPU variant and the best OpenCL device once, and remembers the winner."""

import time
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from .. import _cache
from .._errors import Error
from .._hardware import cpu, opencl
from .._runtimes.spec import Spec
from .._runtimes.threads import get_num_threads

_Runnable = TypeVar("_Runnable", bound=Callable[..., Any])
_RUNS = 3


def _seconds(run: Callable[..., Any], arrays: list[np.ndarray]) -> float:
    """From host arrays to host arrays, so transfers count."""
    times = []
    for _ in range(1 + _RUNS):
        start = time.perf_counter()
        run(*arrays)
        times.append(time.perf_counter() - start)
    return min(times[1:])


def fastest(work: str, specs: Sequence[Spec], make: Callable[[str], _Runnable]) -> _Runnable:
    """`work` describes what `make` builds for a target, which is then called with an array for each of `specs`."""
    devices = opencl.listing().devices[:1]
    candidates = cpu.this_cpu().usable()[:1] + ["opencl"] * len(devices) or ["reference"]
    entry = f"auto/{_cache.digest(work, repr((cpu.this_cpu().llvm, devices, get_num_threads())))}"
    if (winner := (_cache.read(entry) or b"").decode()) in candidates:
        return make(winner)
    arrays = [np.ones(spec.shape, spec.dtype) for spec in specs]
    timed, failures = [], []
    for target in candidates:
        try:
            made = make(target)
            timed.append((_seconds(made, arrays), target, made))
        except Error as error:
            failures.append(error)
    if not timed:
        raise failures[0]
    _, winner, made = min(timed, key=lambda row: row[0])
    _cache.write(entry, winner.encode())
    return made
