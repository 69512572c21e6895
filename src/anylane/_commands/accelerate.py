"""`anylane accelerate`: runs a program with anylane in place of cv2 and onnxruntime."""

import argparse
import os
import runpy
import signal
import subprocess
import sys
import tempfile

from .._accelerate import children
from .._accelerate.switch import accelerate as switch_on
from .failure import CommandFailed
from .parsing import python_arguments


def accelerate(options: argparse.Namespace) -> int:
    """The program replaces this process, so its arguments, streams, signals and exit status are simply its own."""
    command, environment = [sys.executable, *python_arguments(*options.program)], dict(os.environ)
    children.pass_on(not options.no_fallback, environment)
    if options.report:
        environment[children.REPORT_FOLDER] = tempfile.mkdtemp(prefix="anylane-report-")
    if sys.platform == "win32":  # There exec would leave the program running after the command had returned.
        signal.signal(signal.SIGINT, lambda *_: None)  # The console tells the program itself.
        return subprocess.run(command, env=environment, check=False).returncode
    os.execve(sys.executable, command, environment)


def run_here(program: list[str]) -> None:
    """Runs a program in this process, accelerated, so that its work can be watched."""
    first, *rest = python_arguments(*program)
    module = (first[2:] or rest.pop(0)) if first.startswith("-m") else None
    switch_on()
    sys.argv[:] = [module or first, *rest]
    sys.path.insert(0, os.getcwd() if module else os.path.dirname(os.path.abspath(first)))
    try:
        if module:
            runpy.run_module(module, run_name="__main__", alter_sys=True)
        else:
            runpy.run_path(first, run_name="__main__")
    except SystemExit as end:
        if end.code:
            raise CommandFailed(f"{module or first} exited with {end.code}") from None
    except Exception as error:
        raise CommandFailed(f"{module or first} raised {type(error).__name__}: {error}") from None
