"""Asks a question in a child Python, where a crash or a hang costs nothing but the answer."""

import contextlib
import json
import os
import signal
import sys
from typing import Any

_MARK = "anylane answer: "  # drivers print to stdout too

_WRAPPER = """
import sys
sys.path[:] = sys.argv[2:]
import json, os
scope = {}
try:
    exec(sys.argv[1], scope)
    reply = {"answer": scope["answer"]}
except BaseException as error:
    reply = {"error": f"{type(error).__name__}: {error}"}
print("\\n" + %r + json.dumps(reply), flush=True)
os._exit(0)
"""


class ChildFailed(Exception):
    """Its message continues a sentence: "raised ...", "crashed ...", "hung ..."."""


def can_start() -> bool:
    """False in a frozen or embedded application, where `sys.executable` is the application itself."""
    return not getattr(sys, "frozen", False) and os.path.basename(sys.executable or "").lower().startswith("python")


def ask(script: str, timeout: float) -> Any:
    """Runs `script`, and returns the JSON value that it leaves in `answer`."""
    import subprocess

    command = [sys.executable, "-c", _WRAPPER % _MARK, script, *map(str, sys.path)]
    pipe, no_window = subprocess.PIPE, getattr(subprocess, "CREATE_NO_WINDOW", 0)
    try:
        child = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True, creationflags=no_window
        )
    except OSError as error:
        raise ChildFailed(f"could not be started ({error})") from None
    try:
        output = child.communicate(timeout=timeout)[0]
    except subprocess.TimeoutExpired:
        raise ChildFailed(f"hung (no answer within {timeout:g} s)") from None
    finally:
        if child.returncode is None:
            with contextlib.suppress(OSError, subprocess.TimeoutExpired):
                if sys.platform == "win32":
                    child.kill()
                else:
                    os.killpg(child.pid, signal.SIGKILL)
                child.communicate(timeout=1)
    _, found, rest = output.decode(errors="replace").rpartition(_MARK)
    if not found:
        code = child.returncode
        raise ChildFailed(f"crashed ({signal.strsignal(-code) if code < 0 else f'exit status {code}'})")
    reply = json.JSONDecoder().raw_decode(rest)[0]
    if "error" in reply:
        raise ChildFailed(f"raised {reply['error']}")
    return reply["answer"]
