"""Runs a program on one machine, and judges how it ended."""

import contextlib
import math
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from .._hardware import imports
from . import illegal_instruction, qemu as emulator
from .illegal_instruction import IllegalInstruction
from .machines import Machine
from .process_tree import ending_descendants

_POLL_SECONDS = 0.1
# After an illegal instruction a program has this long to end. One with a multiprocessing.Pool would wait for ever.
_GRACE_SECONDS = 3.0
_MAX_OUTPUT = 1 << 20  # bytes that are kept, from the end


class Outcome(NamedTuple):
    problem: str | None  # None if it passed
    status: int | None  # negative for a signal, and None if the program had to be stopped
    seconds: float
    output: str
    illegal_instruction: IllegalInstruction | None
    advice: str | None


def _wait(process: "subprocess.Popen[bytes]", folder: Path, deadline: float) -> int | None:
    while time.monotonic() < deadline:
        with contextlib.suppress(subprocess.TimeoutExpired):
            return process.wait(_POLL_SECONDS)
        if illegal_instruction.has_occurred(folder):
            deadline = min(deadline, time.monotonic() + _GRACE_SECONDS)
    return None


def _read_tail(path: Path) -> str:
    with open(path, "rb") as file:
        skipped = file.seek(max(0, path.stat().st_size - _MAX_OUTPUT))
        return (f"[{skipped} bytes are left out]\n" if skipped else "") + file.read().decode(errors="replace")


def _problem(status: int | None, fault: IllegalInstruction | None, timeout: float) -> str | None:
    if fault:
        return "illegal instruction"
    if status is None:
        return f"still running after {timeout:g} s"
    if status < 0:
        return f"killed by signal {-status} ({signal.strsignal(-status)})"
    return f"exit status {status}" if status else None


def _numpy_advice(machine: Machine, fault: IllegalInstruction | None, output: str) -> str | None:
    """Returns what to do if it was NumPy that could not run on the machine."""
    folders = Path(fault.binary).parts if fault and fault.binary else ()
    died_in_numpy = "numpy" in folders or "numpy.libs" in folders
    # NumPy or anylane may find out first, and raise.
    was_refused = "NumPy was built with baseline optimizations" in output or 'pip install "numpy<2.4"' in output
    if not died_in_numpy and not was_refused:
        return None
    try:
        version = metadata.version("numpy")
    except metadata.PackageNotFoundError:
        return None
    outcome = {"problem": "or calling it dies on this machine", "illegal_instruction": True}
    return imports.numpy_advice(machine.cpu, version, outcome)


def _library_advice(fault: IllegalInstruction | None) -> str | None:
    """Returns what to do if the program died in a library that anylane can stand in for."""
    folders = Path(fault.binary).parts if fault and fault.binary else ()
    return next(filter(None, map(imports.replacement_advice, folders)), None)


def run_program(qemu: str, machine: Machine, arguments: Sequence[str], timeout: float = math.inf) -> Outcome:
    """Runs this Python with these arguments. An illegal instruction in any of its processes is a failure."""
    with tempfile.TemporaryDirectory(prefix="anylane-matrix-") as name:
        folder, start = Path(os.path.abspath(name)), time.monotonic()
        launcher = emulator.write_launcher(qemu, machine, folder)
        with ending_descendants(), open(folder / "output", "ab") as file:
            try:
                process = subprocess.Popen(
                    [launcher, *arguments],
                    env=emulator.environment(folder),
                    stdin=subprocess.DEVNULL,
                    stdout=file,
                    stderr=file,
                )
            except OSError as error:
                remedy = "Set TMPDIR to a folder from which programs may run"
                raise emulator.CannotEmulate(f"cannot start {launcher}: {error.strerror}. {remedy}") from None
            status = _wait(process, folder, start + timeout)
            seconds = time.monotonic() - start
            fault = illegal_instruction.explain_first(folder) if illegal_instruction.has_occurred(folder) else None
        process.poll()  # This tells the object that its process is gone.
        output = _read_tail(folder / "output")
    if not fault and status == -signal.SIGILL:
        fault = IllegalInstruction()
    problem = _problem(status, fault, timeout)
    return Outcome(
        problem,
        status,
        seconds,
        output,
        fault,
        problem and (_numpy_advice(machine, fault, output) or _library_advice(fault)),
    )
