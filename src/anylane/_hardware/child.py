"""Asks a question in a child Python, where a crash or a hang costs nothing but the answer."""

import contextlib
import json
import os
import signal
import sys
import threading
import time
from typing import Any

_MARK = "anylane answer: "  # drivers print to stdout too
_ILLEGAL_INSTRUCTION = (-signal.SIGILL, 0xC000001D)  # as exit statuses: POSIX's and Windows'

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
    """Its message continues a sentence: "raised ...", "crashed ...", "hung ..."."""

    def __init__(self, message: str, status: int | None = 0) -> None:
        super().__init__(message)
        self.hung, self.is_illegal_instruction = status is None, status in _ILLEGAL_INSTRUCTION


def can_start() -> bool:
    """False in a frozen or embedded application, where `sys.executable` is the application itself."""
    return not getattr(sys, "frozen", False) and os.path.basename(sys.executable or "").lower().startswith("python")


def _spawned(script: str, timeout: float) -> tuple[bytes, int | None]:
    """Its output and exit status, which is None if it hung."""
    import subprocess

    if not can_start():
        raise ChildFailed("could not be tried, because this frozen or embedded application has no Python to start")
    command = [sys.executable, "-c", _PRELUDE + _WRAPPER, script, *map(str, sys.path)]
    pipe, no_window = subprocess.PIPE, getattr(subprocess, "CREATE_NO_WINDOW", 0)
    try:
        child = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True, creationflags=no_window
        )
    except OSError as error:
        raise ChildFailed(f"could not be started ({error})") from None
    try:
        return child.communicate(timeout=timeout)[0], child.returncode
    except subprocess.TimeoutExpired:
        return b"", None
    finally:
        if child.returncode is None:
            with contextlib.suppress(OSError, subprocess.TimeoutExpired):
                if sys.platform == "win32":
                    child.kill()
                else:
                    os.killpg(child.pid, signal.SIGKILL)
                child.communicate(timeout=1)


def _forked(script: str, timeout: float) -> tuple[bytes, int | None]:
    import resource
    import select

    reader, writer = os.pipe()
    if not (pid := os.fork()):
        try:
            os.setsid()
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            for number, source in enumerate([nothing := os.open(os.devnull, os.O_RDWR), writer, nothing]):
                os.dup2(source, number)
            exec(_WRAPPER, {"script": script})
        finally:
            os._exit(1)
    os.close(writer)
    output, deadline, has_ended = b"", time.monotonic() + timeout, False
    try:
        while not has_ended and select.select([reader], [], [], max(deadline - time.monotonic(), 0))[0]:
            output = output[-(1 << 20) :] + (more := os.read(reader, 1 << 16))
            has_ended = not more
            if time.monotonic() > deadline:
                break
    finally:
        os.close(reader)
        with contextlib.suppress(OSError):
            os.killpg(pid, signal.SIGKILL)
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    return output, status if has_ended else None


def _can_fork() -> bool:
    """Safely, and into a child that has yet to load what it will be asked about."""
    return sys.platform == "linux" and threading.active_count() == 1 and "numpy" not in sys.modules


def ask(script: str, timeout: float, same_cpu: bool = False) -> Any:
    """Runs `script`, and returns the JSON value that it leaves in `answer`.

    A new program escapes an emulator, and a fork does not. `same_cpu` prefers the fork.
    """
    output, status = (_forked if same_cpu and _can_fork() else _spawned)(script, timeout)
    _, found, rest = output.decode(errors="replace").rpartition(_MARK)
    if status is None and not found:
        raise ChildFailed(f"hung (no answer within {timeout:g} s)", None)
    if not found:
        how = "illegal instruction" if status in _ILLEGAL_INSTRUCTION else f"exit status {status}"
        raise ChildFailed(f"crashed ({signal.strsignal(-status) if status and status < 0 else how})", status)
    reply = json.JSONDecoder().raw_decode(rest)[0]
    if "error" in reply:
        raise ChildFailed(f"raised {reply['error']}")
    return reply["answer"]
