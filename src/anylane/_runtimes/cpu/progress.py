"""Shows on a terminal that kernels are being compiled, once that has taken long enough to be noticed."""

import contextlib
import sys
import threading
import time
from collections.abc import Iterator

_DELAY_SECONDS = 1.0
_REFRESH_SECONDS = 0.2
_MAX_GAP_SECONDS = 1.0  # between two kernels that count as one wait


class _Wait:
    """Kernels that are compiled one after another. How many will follow is known only once lowering ends."""

    def __init__(self) -> None:
        self.started = self.last_active = time.monotonic()
        self.kernels = 0


_wait = _Wait()


def _is_terminal() -> bool:
    try:
        return sys.stderr.isatty()
    except (AttributeError, ValueError):  # It may be None, or closed.
        return False


def _show(wait: _Wait, name: str, finished: threading.Event) -> None:
    """Draws the bar until a kernel is finished, and then clears it for the program's own output."""
    if finished.wait(max(wait.started + _DELAY_SECONDS - time.monotonic(), 0)):
        return
    from tqdm import tqdm

    class Bar(tqdm):
        monitor_interval = 0  # Its thread would outlive the bar.

    def status() -> str:
        return f"{name}, {time.monotonic() - wait.started:.0f} s"

    layout = "anylane is compiling for the first use: kernel {n} ({desc})"
    with Bar(desc=status(), initial=wait.kernels, bar_format=layout, leave=False) as bar:
        while not finished.wait(_REFRESH_SECONDS):
            bar.set_description_str(status())


@contextlib.contextmanager
def compiling(name: str) -> Iterator[None]:
    """Surrounds the compiling of one kernel. The caller holds the setup lock."""
    global _wait
    if not _is_terminal():
        yield
        return
    if not _wait.kernels or time.monotonic() - _wait.last_active > _MAX_GAP_SECONDS:
        _wait = _Wait()
    _wait.kernels += 1
    finished = threading.Event()
    thread = threading.Thread(target=_show, args=(_wait, name, finished), name="anylane-progress", daemon=True)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join()
        _wait.last_active = time.monotonic()
