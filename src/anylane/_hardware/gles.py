"""Whether there is an OpenGL ES device. A driver can crash or hang as it starts, so a child process asks first."""

import functools
import importlib.util
from typing import NamedTuple

from .._base import locks
from . import child, cpu

LISTING_TIMEOUT = 10.0


class DeviceInfo(NamedTuple):
    name: str
    vendor: str
    version: str
    display: int  # its index in `egl.displays()`


class Listing(NamedTuple):
    device: DeviceInfo | None
    problem: str | None  # why there is none


def find_here() -> tuple[DeviceInfo | None, str | None]:
    """Returns the first usable device, preferring hardware, or why there is none. A broken driver may never return."""
    from . import egl

    found, remarks = [], []
    try:
        for index, display in enumerate(egl.displays()):
            try:
                with egl.Context(display) as context:
                    found.append(DeviceInfo(*context.names(), index))
            except egl.Unusable as why:
                remarks.append(str(why))
    except egl.Unusable as why:
        remarks.append(str(why))
    found.sort(key=lambda info: any(word in info.name.lower() for word in ("llvmpipe", "softpipe", "swiftshader")))
    return (found[0], None) if found else (None, "; ".join(dict.fromkeys(remarks)) or "EGL has no display")


@functools.cache
def listing() -> Listing:
    if importlib.util.find_spec("OpenGL") is None:
        return Listing(None, "PyOpenGL is not installed. Install anylane[gles]")
    script = f"from {__name__} import find_here\nanswer = find_here()"
    try:
        with locks.setup:
            row, problem = child.ask(script, LISTING_TIMEOUT) if child.can_start() else find_here()
    except child.ChildFailed as failure:
        return Listing(None, f"starting EGL {failure}. Repair the graphics driver, or use the cpu target")
    if row and "llvmpipe" in row[0] and cpu.ask_llvm().problem == cpu.NO_EXECUTABLE_MEMORY:
        return Listing(None, f"llvmpipe compiles shaders for the CPU, and {cpu.NO_EXECUTABLE_MEMORY}")
    advice = "Install your GPU's EGL and OpenGL ES drivers (on Debian: libegl1 libgles2 libgl1-mesa-dri)"
    return Listing(DeviceInfo(*row), None) if row else Listing(None, f"{problem}. {advice}, or use the cpu target")
