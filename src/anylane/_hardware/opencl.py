"""Which OpenCL devices there are. A driver can crash or hang while it lists them, so a child process asks first."""

import functools
import re
import sys
from typing import Any, NamedTuple

from .._base import locks
from . import child

LISTING_TIMEOUT = 10.0

_POCL = "Portable Computing Language"
_ADVICE = "Install your GPU vendor's OpenCL driver, or PoCL (pip install 'pyopencl[pocl]'), or use the cpu target"


class DeviceInfo(NamedTuple):
    name: str
    kind: str  # "GPU", "accelerator" or "CPU"
    platform: str
    version: str
    driver: str
    compute_units: int
    memory: int
    work_group_limit: int
    position: tuple[int, int]  # of its platform, and within that


class Listing(NamedTuple):
    devices: tuple[DeviceInfo, ...]  # best first
    problem: str | None  # why there are none


def why_unusable(device: Any) -> str | None:
    """Returns why anylane cannot use a pyopencl device, or None if it can."""
    import shutil

    if not device.available or not device.compiler_available:
        return "it is offline or has no compiler"
    if not device.endian_little:
        return "it is big-endian"
    if device.version.startswith(("OpenCL 1.0", "OpenCL 1.1")):
        return "it is older than OpenCL 1.2"
    if device.profile != "FULL_PROFILE" and "cles_khr_int64" not in device.extensions:
        return "it has the embedded profile, without 64-bit integers"
    if device.platform.name == _POCL and sys.platform == "linux" and not shutil.which("ld"):
        return "PoCL aborts without the system linker, ld: install binutils"
    if device.platform.name == _POCL and re.search(r"x86_64\S*-generic$", device.version.strip()):
        return "this PoCL is older than the CPU, and builds nothing for it: install a newer one"
    return None


def describe_device(device: Any, position: tuple[int, int] = (-1, -1)) -> DeviceInfo:
    from pyopencl import device_type

    kinds = {device_type.GPU: "GPU", device_type.CPU: "CPU"}
    kind = next((name for flag, name in kinds.items() if device.type & flag), "accelerator")
    names = (device.name.strip(), kind, device.platform.name, device.version.strip(), device.driver_version)
    return DeviceInfo(*names, device.max_compute_units, device.global_mem_size, device.max_work_group_size, position)


def enumerate_here() -> tuple[list[DeviceInfo], list[str]]:
    """Returns the usable devices, and a remark for each other one. A broken driver may never return from this."""
    import pyopencl as cl

    devices, remarks = [], []
    try:
        platforms = cl.get_platforms()
    except cl.Error:
        platforms = []
    for platform_index, platform in enumerate(platforms):
        try:
            if not platform.get_devices():
                hint = " (it needs a writable home folder, or POCL_CACHE_DIR)" if platform.name == _POCL else ""
                remarks.append(f"{platform.name} lists no device{hint}")
            for index, device in enumerate(platform.get_devices()):
                if why := why_unusable(device):
                    remarks.append(f"{device.name.strip()} cannot be used: {why}")
                    continue
                devices.append(describe_device(device, (platform_index, index)))
        except cl.Error as error:
            remarks.append(f"{platform.name} lists no device ({error})")
    return devices, remarks


def _preference(device: DeviceInfo) -> tuple[int, int]:
    """Returns a sort key that puts GPUs first, by memory, and CPUs last."""
    return ("GPU", "accelerator", "CPU").index(device.kind), -device.memory if device.kind == "GPU" else 0


@functools.cache
def listing() -> Listing:
    script = f"from {__name__} import enumerate_here\nanswer = enumerate_here()"
    try:
        with locks.setup:
            rows, remarks = child.ask(script, LISTING_TIMEOUT) if child.can_start() else enumerate_here()
    except (child.ChildFailed, ImportError) as failure:
        advice = "Install pyopencl" if "pyopencl" in str(failure) else "Repair or remove the OpenCL driver"
        return Listing((), f"listing OpenCL devices {failure}. {advice}, or use the cpu target")
    devices = [DeviceInfo._make([*row[:-1], tuple(row[-1])]) for row in rows]
    devices.sort(key=_preference)
    problem = None if devices else f"{'; '.join(remarks) or 'no OpenCL driver is installed'}. {_ADVICE}"
    return Listing(tuple(devices), problem)
