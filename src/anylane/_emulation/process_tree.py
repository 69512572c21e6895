"""Makes sure that no process outlives a run."""

import contextlib
import ctypes
import signal
from collections.abc import Iterator
from typing import NoReturn

from .._base.errors import ValidationError

_PR_SET_CHILD_SUBREAPER = 36
_KILL_SECONDS = 10.0


def _exit(number: int, frame: object) -> NoReturn:
    raise SystemExit(128 + number)


def _adopt_orphans(enabled: bool) -> None:
    """Makes orphans this process's children, so that a daemon which has left its session is still found."""
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (enabled, 0, 0, 0)))


@contextlib.contextmanager
def ending_descendants() -> Iterator[None]:
    """Kills every process that descends from the block when it ends, even by Ctrl-C, SIGTERM or SIGHUP."""
    try:
        import psutil
    except ImportError:
        raise ValidationError("emulation needs the psutil package: pip install psutil") from None

    _adopt_orphans(True)
    this = psutil.Process()
    earlier = set(this.children(recursive=True))
    endings = {signal.SIGTERM, signal.SIGHUP}
    replaced = [number for number in endings if signal.getsignal(number) == signal.SIG_DFL]
    for number in replaced:
        signal.signal(number, _exit)
    try:
        yield
    finally:
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, *endings})
        try:
            # A process may start another just before it is killed.
            while left := set(this.children(recursive=True)) - earlier:
                for process in left:
                    with contextlib.suppress(psutil.Error):
                        process.kill()
                earlier.update(psutil.wait_procs(left, _KILL_SECONDS)[1])  # These cannot be killed.
        finally:
            _adopt_orphans(False)
            for number in replaced:
                signal.signal(number, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
