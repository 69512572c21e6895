"""What this machine offers the tests, and child processes."""

import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from anylane.cpu_variants.variants import VARIANTS

import anylane as al
from anylane._hardware.cpu import architecture

ROOT = Path(__file__).parents[2]
NATIVE = [name for name, variant in VARIANTS.items() if variant.architecture == architecture()]
TARGETS = [*NATIVE, "opencl", "reference"]
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
x86_only = pytest.mark.skipif(architecture() != "x86_64", reason="needs an x86-64 host")


def require(condition, what):
    """CI installs everything, so there a missing thing is a failure."""
    if not condition:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def require_program(name):
    require(shutil.which(name), name)
    return shutil.which(name)


def require_target(name):
    if name in ("opencl", "gles"):
        require(name in al.targets(), f"a device for {name}")
    elif name not in al.targets():
        pytest.skip(f"this CPU cannot run {name}")


def environment(first_on_path=(), **changes):
    """A value of None removes a variable."""
    path = [*map(str, first_on_path), str(ROOT / "tests"), *filter(None, [os.environ.get("PYTHONPATH")])]
    merged = os.environ | {"PYTHONPATH": os.pathsep.join(path)} | changes
    return {name: str(value) for name, value in merged.items() if value is not None}


def start_python(script, *args, prefix=(), cwd=None, **env):
    command = [*prefix, sys.executable, "-c", textwrap.dedent(script), *map(str, args)]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, env=environment(**env), cwd=cwd, stdout=pipe, stderr=pipe, encoding="utf-8")


def finish(process, status=0):
    try:
        stdout, stderr = process.communicate(timeout=900)
    finally:
        process.kill()
    assert process.returncode == status, stdout + stderr
    return subprocess.CompletedProcess(process.args, status, stdout, stderr)


def python(script, *args, status=0, **options):
    return finish(start_python(script, *args, **options), status)
