"""How much memory this process may use."""

import functools
import math
import os
import sys

from .._base.errors import ResourceError
from . import cgroups

_ALWAYS_AFFORDABLE = 32 << 20  # bytes that are not worth asking about


@functools.cache
def _machine_limit() -> float:
    try:
        installed = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    except (AttributeError, OSError, ValueError):
        installed = 0
    return min(installed if installed > 0 else math.inf, cgroups.memory_limit())


def limit() -> float:
    """Returns the least of the installed memory, a container's limit and `ulimit`'s, in bytes."""
    if sys.platform == "win32":  # where allocating commits memory, and so fails at once
        return _machine_limit()
    import resource

    soft_limits = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    return min([_machine_limit(), *(each for each in soft_limits if each != resource.RLIM_INFINITY)])


def fits(size: int) -> bool:
    return size <= _ALWAYS_AFFORDABLE or size <= limit()


def require(size: int, purpose: str) -> None:
    """Raises if `size` bytes can never fit. Linux would grant them, and kill the process as it wrote to them."""
    if not fits(size):
        needed, allowed = f"{size / 2**30:.3g} GiB", f"{limit() / 2**30:.3g} GiB"
        raise ResourceError(f"out of memory for {purpose}: it takes {needed}, and this process may use {allowed}")
