"""Asks a question in a child Python, where a crash or a hang costs nothing but the answer."""

import contextlib
import json
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

_MARK = "anylane answer: "  # drivers print to stdout too
_ILLEGAL_INSTRUCTION = (-signal.SIGILL, 0xC000001D)  # as exit statuses: POSIX's and Windows'
_UNKNOWN_STATUS = 256
_MAX_OUTPUT = 1 << 20  # bytes that are kept, from the end

_WRAPPER = f"""
import json, os
scope = {{}}
try:
    exec(script, scope)
    reply = {{"answer": scope["answer"]}}
except BaseException as error:
    reply = {{"error": f"{{type(error).__name__}}: {{error}}"}}
os.write(1, ("\\n" + {_MARK!r} + json.dumps(reply)).encode())
os._exit(0)
"""
_PRELUDE = """
import sys
script, sys.path[:] = sys.argv[1], sys.argv[2:]
if sys.platform == "win32":  # where a crash would open a dialog
    import ctypes
    ctypes.windll.kernel32.SetErrorMode(3)
"""


class ChildFailed(Exception):
    """A child gave no answer. The message continues a sentence: "raised ...", "crashed ..." or "hung ..."."""

    def __init__(self, message: str, status: int | None = 0) -> None:
        super().__init__(message)
        self.hung, self.is_illegal_instruction = status is None, status in _ILLEGAL_INSTRUCTION


def can_start() -> bool:
    """Whether there is a Python to start. In a frozen or embedded application, `sys.executable` is the application."""
    return not getattr(sys, "frozen", False) and os.path.basename(sys.executable or "").lower().startswith("python")


def _command(script: str) -> list[str]:
    if not can_start():
        raise ChildFailed("could not be tried, because this frozen or embedded application has no Python to start")
    return [sys.executable, "-c", _PRELUDE + _WRAPPER, script, *map(str, sys.path)]


def _run_on_windows(script: str, timeout: float) -> tuple[bytes, int | None]:
    """Returns the child's output and its exit status, which is None if it hung."""
    import subprocess

    pipe, no_window = subprocess.PIPE, getattr(subprocess, "CREATE_NO_WINDOW", 0)
    child = subprocess.Popen(_command(script), stdin=pipe, stdout=pipe, stderr=pipe, creationflags=no_window)
    try:
        return child.communicate(timeout=timeout)[0], child.returncode
    except subprocess.TimeoutExpired:
        return b"", None
    finally:
        if child.returncode is None:
            with contextlib.suppress(OSError, subprocess.TimeoutExpired):
                child.kill()
                child.communicate(timeout=1)


def _spawn(script: str, output: int) -> int:
    import posix

    redirections: list[Any] = [(os.POSIX_SPAWN_DUP2, output, 1)]
    redirections += [(os.POSIX_SPAWN_OPEN, number, os.devnull, os.O_RDWR, 0) for number in (0, 2)]
    return posix.posix_spawn(
        sys.executable, _command(script), os.environ, file_actions=redirections, setpgroup=0, setsigdef=[signal.SIGCHLD]
    )


def _fork(script: str, output: int) -> int:
    import posix
    import resource

    if not (pid := posix.fork()):
        try:
            os.setsid()
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            os.dup2(output, 1)
            for number in (0, 2):
                os.dup2(os.open(os.devnull, os.O_RDWR), number)
            exec(_WRAPPER, {"script": script})
        finally:
            os._exit(1)
    return pid


def _run_on_posix(start: Callable[[str, int], int], script: str, timeout: float) -> tuple[bytes, int | None]:
    """Returns the child's output and its exit status, which is None if it hung.

    gevent replaces `subprocess` and parts of `os` with versions that work only in the main thread. It leaves `posix`.
    """
    import posix
    import selectors

    reader, writer = os.pipe()
    with open(reader, "rb", buffering=0) as pipe, selectors.PollSelector() as selector:
        try:
            pid = start(script, writer)
        finally:
            os.close(writer)
        output, deadline, has_ended, status = b"", time.monotonic() + timeout, False, _UNKNOWN_STATUS
        try:
            selector.register(pipe, selectors.EVENT_READ)
            while not has_ended and (left := deadline - time.monotonic()) > 0 and selector.select(left):
                output = output[-_MAX_OUTPUT:] + (more := pipe.read(1 << 16))
                has_ended = not more
        finally:
            with contextlib.suppress(OSError):
                os.killpg(pid, signal.SIGKILL)
            with contextlib.suppress(ChildProcessError):  # SIGCHLD is ignored, or the application reaps all children
                status = os.waitstatus_to_exitcode(posix.waitpid(pid, 0)[1])
    return output, status if has_ended else None


def _can_fork() -> bool:
    """Whether a fork is safe, and gives a child that has yet to import what it will be asked about."""
    return sys.platform == "linux" and threading.active_count() == 1 and "numpy" not in sys.modules


def can_ask_this_cpu() -> bool:
    """Whether a child is sure to see this process's CPU. On Linux, a new program may escape an emulator."""
    return _can_fork() if sys.platform == "linux" else can_start()


def ask(script: str, timeout: float, same_cpu: bool = False) -> Any:
    """Runs `script`, and returns the JSON value that it leaves in `answer`.

    A new program escapes an emulator, and a fork does not. `same_cpu` prefers the fork.
    """
    try:
        if sys.platform == "win32":
            output, status = _run_on_windows(script, timeout)
        else:
            output, status = _run_on_posix(_fork if same_cpu and _can_fork() else _spawn, script, timeout)
    except OSError as error:
        raise ChildFailed(f"could not be started ({error})") from None
    _, found, rest = output.decode(errors="replace").rpartition(_MARK)
    if status is None and not found:
        raise ChildFailed(f"hung (no answer within {timeout:g} s)", None)
    if not found:
        if status == _UNKNOWN_STATUS:
            raise ChildFailed("crashed", status)
        how = "illegal instruction" if status in _ILLEGAL_INSTRUCTION else f"exit status {status}"
        raise ChildFailed(f"crashed ({signal.strsignal(-status) if status and status < 0 else how})", status)
    reply = json.JSONDecoder().raw_decode(rest)[0]
    if "error" in reply:
        raise ChildFailed(f"raised {reply['error']}")
    return reply["answer"]
