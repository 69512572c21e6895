"""Runs one node's OpenCL kernels in a child process under Oclgrind, and reads its findings."""

import contextlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from .._base.errors import ResourceError, TargetUnavailable
from .._core.declaration import Declaration
from .._hardware import child

_CHILD = """
import pickle, sys
sys.path[:] = sys.argv[2:]
from anylane._core.lowering import input_positions, lower
with open(sys.argv[1], "rb") as file:
    declaration, inputs = pickle.load(file)
arrays = [array for array in inputs if array is not None]
lower(declaration, "opencl", input_positions(inputs), arrays, None).run(arrays, None)
"""

_KINDS = {
    "Invalid write": "invalid write",
    "Invalid read": "invalid read",
    "data race": "race",
    "ninitialized": "uninitialised",
}


class Finding(NamedTuple):
    """`kind` is "invalid read", "invalid write", "race", "uninitialised", "out of bounds" or "error"."""

    kind: str
    message: str
    file: str  # "<source>" for OpenCL that was given as text
    line: int
    work_item: tuple[int, ...] | None = None  # the first that was at fault
    times: int = 1

    def __str__(self) -> str:
        item = "" if self.work_item is None else f", work-item {self.work_item}"
        return f"{self.file}:{self.line}: {self.message}{item}" + f" ({self.times} times)" * (self.times > 1)


@contextlib.contextmanager
def _command(declaration: Declaration, inputs: Sequence[Any]) -> Iterator[tuple[str, list[str], dict[str, str]]]:
    """Oclgrind, the command for it to run, and its environment."""
    import cloudpickle  # which also carries a declaration that lives in a script or a notebook

    program = shutil.which("oclgrind")
    if program is None or not child.can_start():
        raise TargetUnavailable("Oclgrind cannot be started: it needs a plain Python, and the oclgrind package")
    with tempfile.TemporaryDirectory(prefix="anylane-") as folder:
        with open(job := os.path.join(folder, "job"), "wb") as file:
            cloudpickle.dump((declaration, list(inputs)), file)
        command = [sys.executable, "-c", _CHILD, job, *map(str, sys.path)]
        yield program, command, os.environ | {"PYOPENCL_NO_CACHE": "1", "ANYLANE_CACHE_DIR": folder}


def _source_file(name: str) -> str:
    """Restores a file's path. The compiler cuts off whichever folders it shares with the working directory."""
    if os.path.isfile(name):
        return name
    paths = (str(folder / name) for folder in Path.cwd().parents)
    return "<source>" if name == "input.cl" else next(filter(os.path.isfile, paths), name)


def parse(log: str) -> list[Finding]:
    """One finding for each kind on each line. A report starts with a line that is not indented."""
    firsts: dict[tuple[Any, ...], Finding] = {}
    counts: Counter[tuple[Any, ...]] = Counter()
    for report in re.findall(r"(?m)^\S.*(?:\n\t.*)+|^OCLGRIND FATAL.*\n.*", log):
        message = re.sub(r" (at|to) \w+ memory address 0x\w+", "", report.splitlines()[0])
        kind = next((kind for words, kind in _KINDS.items() if words in message), "error")
        place, item = (
            re.search(r"At line (\d+)(?: \(column \d+\))? of (.*):", report),
            re.search(r"Global\(([\d,]+)\)", report),
        )
        file, line = (_source_file(place[2]), int(place[1])) if place else ("<source>", 0)
        work_item = tuple(map(int, item[1].split(","))) if item else None
        firsts.setdefault(
            (kind, file, line), Finding(kind, report if kind == "error" else message, file, line, work_item)
        )
        counts[kind, file, line] += 1
    return [finding._replace(times=counts[key]) for key, finding in firsts.items()]


def check(declaration: Declaration, inputs: Sequence[Any]) -> list[Finding]:
    """Oclgrind exits with 0 whatever it finds. The kernel's own printing passes through."""
    with _command(declaration, inputs) as (program, command, environment):
        log = os.path.join(environment["ANYLANE_CACHE_DIR"], "log")
        flags = ["--data-races", "--uninitialized", "--log", log]
        sys.stdout.flush()
        result = subprocess.run([program, *flags, *command], env=environment, stderr=subprocess.PIPE, errors="replace")
        if result.returncode or "OCLGRIND FATAL" in result.stderr:
            raise ResourceError(f"the kernel did not run under Oclgrind:\n{result.stderr[-2000:]}")
        with open(log, encoding="utf-8", errors="replace") as file:
            return parse(file.read())


def step(
    declaration: Declaration, inputs: Sequence[Any], work_item: Sequence[int], commands: Iterable[str] | None
) -> str:
    """Oclgrind's own debugger, on one work-item. Without `commands` it is the user's to drive, through stdin."""
    select = "workitem " + " ".join(str(int(index)) for index in work_item)
    with _command(declaration, inputs) as (program, command, environment):
        output = None if commands is None else subprocess.PIPE
        options: dict[str, Any] = {
            "stdin": subprocess.PIPE,
            "stdout": output,
            "stderr": subprocess.STDOUT,
            "text": True,
        }
        sys.stdout.flush()
        with subprocess.Popen([program, "--interactive", *command], env=environment, **options) as process:
            if commands is not None:
                return str(process.communicate("\n".join([select, *commands, "quit", ""]))[0])
            assert process.stdin is not None
            with contextlib.suppress(BrokenPipeError):
                print(select, file=process.stdin, flush=True)
                for line in sys.stdin:
                    print(line.rstrip("\n"), file=process.stdin, flush=True)
                    if line.strip() in ("q", "quit") or process.poll() is not None:
                        break
                process.stdin.close()
    return ""
