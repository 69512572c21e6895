"""Pauses the garbage collector during work that makes many small objects, such as planning and compiling."""

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """The caller holds `locks.setup`, so that no two threads pause it at once."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()
