"""Finds qemu-user, and writes a stand-in for this Python that runs it there."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from .._base.errors import Error
from .._hardware import child, cpu
from . import guest_startup
from .machines import QEMU_FLAGS, Machine

_HOW_TO_INSTALL = (
    "Install qemu-user 7.2 or later: 'apt install qemu-user' on Debian and Ubuntu, 'dnf install qemu-user' on Fedora, "
    "or 'pacman -S qemu-user' on Arch"
)


class CannotEmulate(Error):
    """This computer cannot stand in for a machine."""


def find_qemu() -> str:
    if (sys.platform, cpu.architecture()) != ("linux", "x86_64"):
        here = f"this is {sys.platform} on {cpu.architecture()}"
        raise CannotEmulate(f"qemu-user needs an x86-64 Python on Linux, and {here}. Use WSL 2 or a Linux container")
    if not child.can_start():
        raise CannotEmulate("this frozen or embedded application has no Python to emulate")
    if path := shutil.which("qemu-x86_64") or shutil.which("qemu-x86_64-static"):
        return os.path.abspath(path)
    raise CannotEmulate(f"qemu-x86_64 is not on the PATH. {_HOW_TO_INSTALL}")


def unemulated_features(qemu: str, machine: Machine) -> list[str]:
    """Returns the machine's features that this qemu lacks. Raises if a run would say nothing about the machine."""
    try:
        command = [qemu, "-cpu", machine.model, sys.executable, "-V"]
        trial = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    except OSError as error:
        raise CannotEmulate(f"cannot start {qemu}: {error.strerror}") from None
    # A Python that is itself too new for the machine dies of a signal, which is a finding and not an error.
    if trial.returncode > 0 and "ISA level" not in trial.stderr and "CPU does not support" not in trial.stderr:
        reason = (trial.stderr.strip().splitlines() or [f"exit status {trial.returncode}"])[-1]
        raise CannotEmulate(f"{qemu} cannot run Python as {machine.name}: {reason}")
    refused = re.findall(r"requested feature: \S*?E[A-D]X(?:\[\d+\])?\.(\S+)", trial.stderr)
    missing = sorted(name for name in machine.features if QEMU_FLAGS[name] in refused)
    if essential := [name for name in missing if name in ("avx", "avx2", "fma")]:
        raise CannotEmulate(f"{qemu} lacks {', '.join(essential)}, which {machine.name} has. {_HOW_TO_INSTALL}")
    return missing


def _is_this_python(path: str | None) -> bool:
    """Whether a path starts this Python in this environment. Virtual environments share the file, not the folder."""
    return (
        path is not None
        and os.path.exists(path)
        and os.path.samefile(path, sys.executable)
        and os.path.samefile(os.path.dirname(path) or ".", os.path.dirname(sys.executable))
    )


def write_launcher(qemu: str, machine: Machine, folder: Path) -> Path:
    """Fills an empty folder, and returns a script in it that takes Python's arguments and runs them on the machine.

    qemu-user does not follow `exec`. So the script becomes `sys.executable`, and `python` on the PATH, in each
    process that it starts. It needs nothing from the environment, which a parent may have emptied.
    """
    launcher, startup, commands = folder / guest_startup.LAUNCHER, folder / "startup", folder / "commands"
    for each in (launcher.parent, startup, commands):
        each.mkdir()
    shutil.copyfile(guest_startup.__file__, startup / "sitecustomize.py")
    (folder / guest_startup.SIGNAL_LOG).touch()
    lines = [
        "#!/bin/sh",
        "ulimit -c 0",
        f'export PYTHONPATH={shlex.quote(str(startup))}"${{PYTHONPATH:+:$PYTHONPATH}}"',
        # Without the check, qemu does not warn of system features that no program could use.
        f'exec {shlex.join([qemu, "-cpu", f"{machine.model},check=off", sys.executable])} "$@"',
    ]
    launcher.write_bytes(os.fsencode("\n".join(lines) + "\n"))
    launcher.chmod(0o700)

    # Programs look for tools beside `sys.executable`.
    for sibling in Path(sys.executable).parent.iterdir():
        is_python = sibling.name.startswith("python") and _is_this_python(str(sibling))
        if sibling.name != launcher.name:
            (launcher.parent / sibling.name).symlink_to(launcher if is_python else sibling)
        if is_python and _is_this_python(shutil.which(sibling.name)):
            (commands / sibling.name).symlink_to(launcher)
    return launcher


def environment(folder: Path) -> dict[str, str]:
    """Returns the variables to start a launcher with. Output is unbuffered, so that a crash loses none."""
    path = os.pathsep.join([str(folder / "commands"), os.environ.get("PATH", os.defpath)])
    return os.environ | {"PATH": path, "PYTHONUNBUFFERED": "1"}
