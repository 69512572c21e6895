"""Holds Ctrl-C back from code that would swallow it, or that it would leave broken."""

import contextlib
import signal
from collections.abc import Iterator
from types import FrameType


@contextlib.contextmanager
def defer_interrupts() -> Iterator[None]:
    """Delivers a Ctrl-C only when the block ends. A second one is delivered at once.

    An interrupted import of NumPy or numba cannot be tried again, and LLVM's finalisers ignore exceptions.
    """
    handler, pending = signal.getsignal(signal.SIGINT), list[FrameType | None]()
    if not callable(handler):
        yield
        return

    def record(number: int, frame: FrameType | None) -> None:
        if pending:
            handler(number, pending.pop())
        else:
            pending.append(frame)

    try:
        signal.signal(signal.SIGINT, record)
    except ValueError:  # only the main thread is ever interrupted
        is_installed = False
    else:
        is_installed = True
    try:
        yield
    finally:
        if is_installed:
            signal.signal(signal.SIGINT, handler)
        if pending:
            handler(signal.SIGINT, pending.pop())
