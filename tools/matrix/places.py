"""Installs what rows need: system packages, Pythons from conda-forge, and folders of wheels."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
_TIMEOUT = 3600


class Failed(Exception):
    """A command did."""


class Unavailable(Exception):
    """The row cannot be set up here."""


def run(*command: Any, cwd: Any = None, **variables: Any) -> str:
    """A variable of None is removed."""
    environment = {name: str(value) for name, value in (os.environ | variables).items() if value is not None}
    try:
        # Wine needs pipes for all three.
        done = subprocess.run(
            list(map(str, command)), cwd=cwd, env=environment, input=b"", capture_output=True, timeout=_TIMEOUT
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Failed(str(error)) from None
    output = (done.stdout + done.stderr).decode(errors="replace")
    if done.returncode:
        raise Failed(f"{output[-3000:]}\nexit status {done.returncode}")
    return output


def _needed(*command: Any, **variables: Any) -> None:
    try:
        run(*command, **variables)
    except Failed as failure:
        raise Unavailable(f"{Path(command[0]).name} failed: {failure}") from None


def requirements() -> list[Requirement]:
    """anylane's on this platform, with those of its `onnx` extra."""
    text = (ROOT / "pyproject.toml").read_text()
    lists = re.findall(r"(?ms)^(?:dependencies|onnx) = \[(.*?)\]$", text)
    found = [Requirement(each) for listed in lists for each in re.findall(r'"([^"]+)"', listed)]
    return [each for each in found if not each.marker or each.marker.evaluate()]


def oldest_python() -> str:
    return re.findall(r'requires-python = ">=(.*)"', (ROOT / "pyproject.toml").read_text())[0]


class Places:
    """All under one folder, where they are kept for the next run."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()

    def fresh(self, name: str) -> Path:
        shutil.rmtree(path := self.folder / "runs" / name, ignore_errors=True)
        path.mkdir(parents=True)
        return path

    def _once(self, name: str, *command: Any, **variables: Any) -> Path:
        """The command gets the path as its last argument."""
        path, mark = self.folder / name, self.folder / f"{name}.done"
        if not mark.exists() or mark.read_text() != repr(command):
            shutil.rmtree(path, ignore_errors=True)
            _needed(*command, path, **variables)
            mark.write_text(repr(command))
        return path

    def apt(self, *packages: str) -> None:
        try:
            run("dpkg", "-s", *packages)
        except Failed:
            sudo = ["sudo", "-n"] * bool(os.geteuid())
            _needed(*sudo, "apt-get", "update", "-qq")
            install = ["apt-get", "install", "-y", "-qq", "--no-install-recommends", *packages]
            _needed(*sudo, "env", "DEBIAN_FRONTEND=noninteractive", *install)

    def pip(self, *arguments: Any) -> None:
        _needed(sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", *arguments)

    def site(self, name: str, wanted: Sequence[Any], python: Any = sys.executable, *options: str) -> Path:
        """A folder of wheels, which that Python's pip installs."""
        pip = [python, "-m", "pip", "install", "--quiet", "--no-compile", "--only-binary=:all:"]
        return self._once(f"site-{name}", *pip, *options, *map(str, wanted), "--target")

    def bare_python(self) -> Path:
        """This Python, with no packages."""
        return self._once("bare", sys.executable, "-m", "venv", "--without-pip") / "bin" / "python"

    def python(self, version: str, platform: str = "linux-64") -> Path:
        if not shutil.which("micromamba"):
            raise Unavailable("it needs micromamba, to fetch another Python")
        create = ["micromamba", "create", "--quiet", "--yes", "--override-channels", "-c", "conda-forge"]
        packages = [f"python={version}", *["pip"] * (platform == "linux-64")]
        return self._once(f"python-{version}-{platform}", *create, "--platform", platform, *packages, "-p")
