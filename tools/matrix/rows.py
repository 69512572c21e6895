"""The machines, and how to stand in for each."""

import dataclasses
import functools
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import anylane as al
from anylane._emulation.machines import MACHINES

from .places import HERE, Places, oldest_python, requirements, run
from .work import Work

NEWEST_PYTHON = "3.15"
_CROSS_PYTHON = "3.11"
_ISO_C23 = """
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
unsigned long long __isoc23_strtoull(const char *text, char **end, int base) { return strtoull(text, end, base); }
int __isoc23_sscanf(const char *text, const char *format, ...)
{
    va_list rest;
    va_start(rest, format);
    int count = vsscanf(text, format, rest);
    va_end(rest);
    return count;
}
"""


@dataclasses.dataclass
class Launch:
    command: list[Any]
    sites: list[Path]
    variables: dict[str, Any] = dataclasses.field(default_factory=dict)
    extras: Sequence[str] = ()
    windows: bool = False
    log: Path | None = None  # which must stay empty
    qemu_model: str | None = None


class Row(NamedTuple):
    name: str
    machine: str
    target: str  # that must be the one to run; "cpu" is the host's best
    launch: Callable[[Places, Work], Launch]
    bundled: bool = True  # if so, nothing may be compiled, and numba may not be imported
    extras: Sequence[str] = ()
    driver: str | None = None
    quick: bool = False


def _names(*left_out: str) -> list[str]:
    """Without markers, which pip would judge by the host."""
    return [f"{each.name}{each.specifier}" for each in requirements() if each.name not in left_out]


def _script(*python: Any) -> list[Any]:
    return [*python, "-S", HERE / "on_row.py"]  # -S: it sees only the row's own packages


def _host(places: Places, work: Work | None = None) -> Launch:
    no_driver = places.fresh("no-driver")
    return Launch(_script(sys.executable), [places.site("host", _names())], {"OCL_ICD_VENDORS": no_driver})


def qemu_model(cpu: str) -> str:
    return MACHINES[cpu].model if cpu in MACHINES else cpu


def _emulated(cpu: str, places: Places, work: Work) -> Launch:
    """`cpu` is a machine of `anylane matrix`, or else a model of qemu's."""
    places.apt("qemu-user")
    launch = _host(places)
    if cpu in MACHINES:
        launch.command = [places.bare_python(), "-m", "anylane", "matrix", "--machines", cpu, HERE / "on_row.py"]
    else:
        launch.command[:0] = ["qemu-x86_64", "-cpu", cpu]
    launch.qemu_model = qemu_model(cpu)
    if cpu in ("bonnell", "core2", "qemu64"):
        launch.sites.insert(0, old := places.site("old-numpy", ["numpy<2.4"]))
        run(sys.executable, "-S", "-c", "import numpy", PYTHONPATH=old)  # which makes its bytecode at full speed
    # NumPy's OpenBLAS may go by the CPU's name, and a choice that was made for the host does not hold here.
    launch.variables["OPENBLAS_CORETYPE"] = "Nehalem" if cpu == "haswell-no-fma" else None
    return launch


def _avx512(places: Places, work: Work) -> Launch:
    launch = _host(places)
    if "avx512" not in al.targets():
        places.apt("gcc", "libc6-dev")
        (source := places.fresh("shim") / "shim.c").write_text(_ISO_C23)  # the wheel wants a newer C library
        run("gcc", "-shared", "-fPIC", source, "-o", source.with_suffix(".so"))
        launch.sites.append(places.site("bochs", ["bochscpu-python"]))
        launch.variables["LD_PRELOAD"], launch.extras = source.with_suffix(".so"), ["bochs"]
    return launch


def _foreign_site(places: Places, name: str, wanted: Sequence[str], platforms: Sequence[str]) -> Path:
    options = [f"--python-version={_CROSS_PYTHON}", *(f"--platform={each}" for each in platforms)]
    return places.site(name, wanted, sys.executable, *options)


def _aarch64(cpu: str, places: Places, work: Work) -> Launch:
    places.apt("qemu-user", "libc6-arm64-cross", "libstdc++6-arm64-cross", "libgcc-s1-arm64-cross")
    platforms = [f"manylinux{tag}_aarch64" for tag in ("_2_28", "_2_27", "_2_26", "2014")]
    python = places.python(_CROSS_PYTHON, "linux-aarch64") / "bin" / "python"
    command = _script("qemu-aarch64", "-cpu", cpu, "-L", "/usr/aarch64-linux-gnu", python)
    return Launch(command, [_foreign_site(places, "aarch64", _names("iced-x86", "psutil", "pyopencl"), platforms)])


def _windows(places: Places, work: Work) -> Launch:
    places.apt("wine", "wine64")
    python = places.python(_CROSS_PYTHON, "win-64")
    variables = {
        "WINEPREFIX": places.folder / "wine",
        "WINEDEBUG": "-all",
        "WINEDLLOVERRIDES": "ucrtbase=n,b;mscoree,mshtml=",
        "WINEPATH": f"Z:{python};Z:{python}/Library/bin",
    }
    site = _foreign_site(places, "windows", _names("psutil"), ["win_amd64"])
    return Launch(_script("wine", python / "python.exe"), [site], variables, windows=True)


def _opencl(package: str, driver: str, places: Places, work: Work, **variables: Any) -> Launch:
    places.apt(package, "binutils")
    launch, vendors = _host(places), places.fresh(driver)
    (vendors / "only.icd").symlink_to(f"/etc/OpenCL/vendors/{driver}.icd")
    launch.variables = {"OCL_ICD_VENDORS": vendors, "ANYLANE_TARGET": "opencl", **variables}
    return launch


def _oclgrind(places: Places, work: Work) -> Launch:
    places.apt("oclgrind")
    launch = _host(places)
    launch.log = places.fresh("oclgrind-log") / "log"
    launch.command[:0] = ["oclgrind", "--data-races", "--uninitialized", "--log", launch.log]
    launch.variables |= {"ANYLANE_TARGET": "opencl", "PYOPENCL_NO_CACHE": 1}
    return launch


def _without_numba(places: Places, work: Work) -> Launch:
    launch, links = _host(places), places.fresh("without-numba")
    for package in launch.sites[0].iterdir():
        if not package.name.startswith(("numba", "llvmlite")):
            (links / package.name).symlink_to(package)
    launch.sites = [links]
    return launch


def _frozen(places: Places, work: Work) -> Launch:
    launch, folder = _host(places), places.fresh("application")
    path = os.pathsep.join(map(str, [work.installed, *launch.sites, places.site("pyinstaller", ["pyinstaller"])]))
    options = ["--onefile", "--exclude-module", "numba", "--add-data", f"{work.bundle}:.", HERE / "on_row.py"]
    run(sys.executable, "-S", "-m", "PyInstaller", *options, cwd=folder, PYTHONPATH=path)
    return Launch([folder / "dist" / "on_row"], [], launch.variables | {"ANYLANE_BUNDLES": None, "PYTHONPATH": None})


def _versions(oldest: bool, places: Places, work: Work) -> Launch:
    version, wanted = oldest_python() if oldest else NEWEST_PYTHON, _names()
    python = places.python(version) / "bin" / "python"
    site = places.site(f"python-{version}", [each.replace(">=", "==") for each in wanted] if oldest else wanted, python)
    return Launch(_script(python), [site], _host(places).variables)


def _qemu(name: str, cpu: str, machine: str, target: str, **options: Any) -> Row:
    return Row(name, f"{machine} (qemu `{qemu_model(cpu)}`)", target, functools.partial(_emulated, cpu), **options)


_RESNET = ["resnet"]
_oldest, _newest = functools.partial(_versions, True), functools.partial(_versions, False)
_pocl = functools.partial(_opencl, "pocl-opencl-icd", "pocl")
_rusticl = functools.partial(_opencl, "mesa-opencl-icd", "rusticl", LP_CL=1, RUSTICL_ENABLE="llvmpipe")

ROWS = [
    Row("no-driver", "The host, with no OpenCL driver", "cpu", _host, extras=["resnet", "no driver"], quick=True),
    _qemu("atom", "bonnell", "Bonnell Atom", "sse2", extras=["resnet", "demo"], quick=True),
    _qemu("conroe", "core2", "Core 2", "sse2"),
    _qemu("qemu64", "qemu64", "A generic VM CPU", "sse2"),
    _qemu("westmere", "silvermont", "Silvermont's instruction set", "sse4"),
    _qemu("denverton", "goldmont", "Goldmont", "sse4", quick=True),
    _qemu("snowridge", "Snowridge", "Tremont", "sse4"),
    _qemu("sandybridge", "sandybridge", "AVX without AVX2", "sse4"),
    _qemu("haswell-fma", "haswell-no-fma", "FMA masked by a hypervisor", "sse4"),
    _qemu("haswell-xsave", "Haswell,-xsave", "AVX off in the OS", "sse4"),
    _qemu("haswell", "haswell", "Haswell", "avx2"),
    Row("avx512", "AVX-512", "avx512", _avx512),
    Row("aarch64", "Cortex-A53 (qemu)", "neon", functools.partial(_aarch64, "cortex-a53"), extras=_RESNET),
    Row(
        "dotprod",
        "Cortex-A76 (qemu), with dotprod",
        "neon",
        functools.partial(_aarch64, "cortex-a76"),
        extras=("dotprod",),
    ),
    Row("i8mm", "Arm with i8mm (qemu)", "neon", functools.partial(_aarch64, "max,sve=off"), extras=("i8mm",)),
    Row("windows", "Windows (Wine)", "cpu", _windows, bundled=False, extras=_RESNET),
    Row("windows-bundle", "Windows (Wine), with the bundle built on Linux", "cpu", _windows, extras=_RESNET),
    Row("pocl", "PoCL", "opencl", _pocl, bundled=False, extras=_RESNET, driver="Portable Computing Language"),
    Row("rusticl", "rusticl on llvmpipe", "opencl", _rusticl, bundled=False, driver="rusticl", extras=["no float64"]),
    Row("oclgrind", "Oclgrind, which must find no fault", "opencl", _oclgrind, bundled=False, driver="Oclgrind"),
    Row("no-numba", "No numba or llvmlite", "reference", _without_numba, quick=True),
    Row("pyinstaller", "A PyInstaller application without numba", "cpu", _frozen, extras=_RESNET),
    Row("oldest", "The oldest versions allowed", "cpu", _oldest, bundled=False, extras=_RESNET),
    Row("oldest-bundle", "The oldest versions allowed", "cpu", _oldest, extras=_RESNET),
    Row("newest", "The newest versions", "cpu", _newest, bundled=False, extras=_RESNET),
    Row("newest-bundle", "The newest versions", "cpu", _newest, extras=_RESNET),
]
