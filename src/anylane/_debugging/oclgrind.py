"""Runs one node's OpenCL kernels in a child process under Oclgrind, and reads its findings."""

import contextlib
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from .._base.errors import ResourceError, TargetUnavailable
from .._core.declaration import Declaration
from .._hardware import child
from .child_job import child_job
from .image_checks import READ_MARK, WRITE_MARK

# The words in Oclgrind's messages that identify each kind of finding.
_KINDS = {
    "Invalid write": "invalid write",
    "Invalid read": "invalid read",
    "data race": "race",
    "ninitialized": "uninitialised",
}
_HAS_IMAGES = "has images"  # The child leaves a file of this name beside its log.
_IMAGE_FAULTS = {READ_MARK: "Invalid read outside an image", WRITE_MARK: "Invalid write outside an image"}


class Finding(NamedTuple):
    """A fault that a checker found on one line of a kernel.

    `kind` is "invalid read", "invalid write", "race", "uninitialised", "out of bounds" or "error".
    """

    kind: str
    message: str
    file: str  # "<source>" for OpenCL that was given as text
    line: int
    work_item: tuple[int, ...] | None = None  # the first that was at fault
    times: int = 1

    def __str__(self) -> str:
        text = f"{self.file}:{self.line}: {self.message}"
        if self.work_item is not None:
            text += f", work-item {self.work_item}"
        if self.times > 1:
            text += f" ({self.times} times)"
        return text


def _run_node(declaration: Declaration, inputs: Sequence[Any], checks_images: bool) -> None:
    from .users_launches import WatchingBuilder

    build = WatchingBuilder("opencl", checks_images)
    build.lower(declaration, inputs).run([array for array in inputs if array is not None], None)
    if build.has_images:
        Path(os.environ["ANYLANE_CACHE_DIR"], _HAS_IMAGES).touch()


@contextlib.contextmanager
def _prepare_job(
    declaration: Declaration, inputs: Sequence[Any], checks_images: bool = False
) -> Iterator[tuple[str, list[str], dict[str, str]]]:
    """Writes a node to a temporary folder, and yields Oclgrind's path, the command for it, and the environment."""
    program = shutil.which("oclgrind")
    if program is None or not child.can_start():
        raise TargetUnavailable("Oclgrind cannot be started: it needs a plain Python, and the oclgrind package")
    with child_job(_run_node, declaration, list(inputs), checks_images) as (command, folder):
        yield program, command, os.environ | {"PYOPENCL_NO_CACHE": "1", "ANYLANE_CACHE_DIR": folder}


def _source_file(name: str) -> str:
    """Restores a file's path. The compiler cuts off whichever folders it shares with the working directory."""
    if os.path.isfile(name):
        return name
    if name == "input.cl":
        return "<source>"
    candidates = (str(folder / name) for folder in Path.cwd().parents)
    return next(filter(os.path.isfile, candidates), name)


def _parse_report(report: str) -> Finding:
    message = re.sub(r" (at|to) \w+ memory address 0x\w+", "", report.splitlines()[0])
    if address := re.search(r"global memory address (0x\w+)", report.splitlines()[0]):
        message = _IMAGE_FAULTS.get(int(address[1], 16), message)
    kind = next((kind for words, kind in _KINDS.items() if words in message), "error")
    location = re.search(r"At line (\d+)(?: \(column \d+\))? of (.*):", report)
    file, line = (_source_file(location[2]), int(location[1])) if location else ("<source>", 0)
    global_id = re.search(r"Global\(([\d,]+)\)", report)
    work_item = tuple(map(int, global_id[1].split(","))) if global_id else None
    return Finding(kind, report if kind == "error" else message, file, line, work_item)


def parse(log: str) -> list[Finding]:
    """Returns one finding for each kind of fault on each source line of Oclgrind's log."""
    findings: dict[tuple[str, str, int], Finding] = {}
    # A report starts with a line that is not indented.
    for report in re.findall(r"(?m)^\S.*(?:\n\t.*)+|^OCLGRIND FATAL.*\n.*", log):
        finding = _parse_report(report)
        key = finding.kind, finding.file, finding.line
        first = findings.get(key)
        findings[key] = finding if first is None else first._replace(times=first.times + 1)
    return list(findings.values())


def _run(
    declaration: Declaration, inputs: Sequence[Any], flags: Sequence[str], checks_images: bool, **options: Any
) -> tuple[list[Finding], bool]:
    """Returns the findings of one run, and whether its kernels may take images.

    Oclgrind exits with 0 whatever it finds, so any other status means that the kernel did not run.
    """
    with _prepare_job(declaration, inputs, checks_images) as (program, command, environment):
        log = Path(environment["ANYLANE_CACHE_DIR"], "log")
        sys.stdout.flush()
        command = [program, *flags, "--log", str(log), *command]
        result = subprocess.run(command, env=environment, stderr=subprocess.PIPE, errors="replace", **options)
        if result.returncode or "OCLGRIND FATAL" in result.stderr:
            raise ResourceError(f"the kernel did not run under Oclgrind:\n{result.stderr[-2000:]}")
        return parse(log.read_text("utf-8", "replace")), log.with_name(_HAS_IMAGES).exists()


def invalid_accesses(declaration: Declaration, inputs: Sequence[Any], seconds: float | None = None) -> list[Finding]:
    """Returns a node's invalid reads and writes, of images too. After `seconds` it raises `TimeoutExpired`."""
    findings, _ = _run(declaration, inputs, [], checks_images=True, timeout=seconds, stdout=subprocess.DEVNULL)
    return [finding for finding in findings if finding.kind.startswith("invalid")]


def check(declaration: Declaration, inputs: Sequence[Any]) -> list[Finding]:
    """Runs a node under Oclgrind, and returns the findings in its log. What the kernel prints passes through."""
    findings, has_images = _run(declaration, inputs, ["--data-races", "--uninitialized"], checks_images=False)
    if not has_images:
        return findings
    # The checks of images need a run of their own, since Oclgrind takes an image's size for an uninitialised value.
    return invalid_accesses(declaration, inputs) + [each for each in findings if not each.kind.startswith("invalid")]


def step(
    declaration: Declaration, inputs: Sequence[Any], work_item: Sequence[int], commands: Iterable[str] | None
) -> str:
    """Opens Oclgrind's own debugger on one work-item, and returns what `commands` printed.

    Without `commands`, the user drives it through stdin.
    """
    select = "workitem " + " ".join(str(int(index)) for index in work_item)
    with _prepare_job(declaration, inputs) as (program, command, environment):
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
