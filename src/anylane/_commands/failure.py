"""How a command reports to its user."""

import io
import os
import signal
import sys
from collections.abc import Callable

from .._base.errors import Error

_SIGPIPE = 13  # which Windows' signal module lacks


class CommandFailed(Error):
    """Its message is the one line that the user sees."""


def printable(text: str) -> str:
    """As one line with no control characters: file names and recordings may contain anything."""
    return "".join(c if c.isprintable() else " " for c in text)


def tell(message: str) -> None:
    print("anylane:", printable(message), file=sys.stderr)


def reason(error: BaseException) -> str:
    return getattr(error, "strerror", None) or str(error) or type(error).__name__


def run_command(command: Callable[[], int], failure_status: int) -> int:
    """Runs a command and returns its exit status. An expected failure becomes one line, and never a traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for names that the console's encoding lacks
    try:
        try:
            return command()
        finally:
            if sys.stdout:
                sys.stdout.flush()
    except (Error, MemoryError) as error:
        tell(str(error) or "out of memory")
        return failure_status
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes once more as it exits
        return 128 + _SIGPIPE
