"""`diagnose-cpu`: what this machine has, and what anylane will run on it. Imports neither NumPy nor numba."""

import argparse
import contextlib
import json
import os
import platform
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from importlib import metadata
from typing import Any

from .. import __version__, _cache
from .._errors import Error
from .._hardware import cores, cpu, opencl
from .._runtimes.targets import current_target
from .._runtimes.threads import get_num_threads
from ..cpu_variants.variants import VARIANTS

FORMAT_VERSION = 1
_PACKAGES = ("numpy", "numba", "llvmlite", "py-cpuinfo", "pyopencl", "pillow")


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def _cache_state() -> dict[str, Any]:
    folder, sizes = _cache.directory(), []
    for kind in ("cpu", "opencl") if folder else ():
        for parent, _, names in os.walk(f"{folder}/{kind}"):
            for name in names:
                with contextlib.suppress(OSError):  # another process may be replacing it
                    sizes.append(os.path.getsize(os.path.join(parent, name)))
    writable = folder is not None and os.path.isdir(folder) and os.access(folder, os.W_OK)
    return {"directory": folder, "writable": writable, "kernels": len(sizes), "bytes": sum(sizes)}


def diagnose() -> dict[str, Any]:
    problems: list[str] = []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the report says the same
        this = cpu.examine(afresh=True)
        selected = threads = None
        try:
            selected = current_target()
        except Error as error:
            problems.append(f"ANYLANE_TARGET: {error}")
        try:
            threads = get_num_threads()
        except Error as error:
            problems.append(str(error))
    supports = {name: this.support(variant) for name, variant in VARIANTS.items()}
    devices, no_devices = opencl.listing()
    return {
        "format": FORMAT_VERSION,
        "selected": selected,
        "problems": problems,
        "cpu": {"name": this.cpuinfo.name or this.llvm.name or None, "architecture": this.architecture},
        "features": {"py-cpuinfo": this.cpuinfo._asdict(), "llvm": this.llvm._asdict()},
        "variants": {name: {"usable": support.usable, **support._asdict()} for name, support in supports.items()},
        "opencl": {
            "devices": [{"target": f"opencl:{index}", **device._asdict()} for index, device in enumerate(devices)],
            "problem": no_devices,
        },
        "threads": {"used": threads, "available": cores.available(), "installed": os.cpu_count()},
        "cache": _cache_state(),
        "versions": {
            "anylane": __version__,
            "python": platform.python_version(),
            **{p: _version(p) for p in _PACKAGES},
        },
        "system": f"{platform.system()} {platform.release()}",
    }


def _sections(report: dict[str, Any]) -> Iterator[tuple[str, list[str]]]:
    yield "Selected", [report["selected"] or "none", *report["problems"]]
    yield "CPU", [f"{report['cpu']['name'] or 'unknown'} ({report['cpu']['architecture']}, {report['system']})"]
    yield "Variants", [f"{name:<7} {state['reason'] or 'usable'}" for name, state in report["variants"].items()]
    yield (
        "Features",
        [
            f"{name}: {source['problem'] or ' '.join(source['features']) or 'none listed'}"
            for name, source in report["features"].items()
        ],
    )
    device = "{target}: {name} ({kind}, {compute_units} units; {platform}, driver {driver})"
    yield "OpenCL", [device.format(**each) for each in report["opencl"]["devices"]] or [report["opencl"]["problem"]]
    yield "Threads", ["{used} (this process may use {available} of {installed} cores)".format(**report["threads"])]
    cache = report["cache"]
    state = f"{cache['kernels']} kernels, {cache['bytes'] / 1e6:.1f} MB" + (
        "" if cache["writable"] else "; not writable"
    )
    yield "Cache", [f"{cache['directory']} ({state})" if cache["directory"] else "none: set ANYLANE_CACHE_DIR"]
    yield "Versions", [", ".join(f"{name} {version or 'missing'}" for name, version in report["versions"].items())]


def as_text(report: dict[str, Any]) -> str:
    return "\n".join(
        textwrap.fill(
            line,
            110,
            initial_indent=f"{'' if index else title:<10}",
            subsequent_indent=" " * 12,
            break_long_words=False,
            break_on_hyphens=False,
        )
        for title, lines in _sections(report)
        for index, line in enumerate(lines)
    )


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="diagnose-cpu",
        description="Says what this machine has, and what anylane will run on it.",
        epilog="Exits with 1 if ANYLANE_TARGET or ANYLANE_NUM_THREADS asks for something impossible.",
    )
    parser.add_argument("--json", action="store_true", help="print JSON instead of text")
    options, report = parser.parse_args(argv), diagnose()
    print(json.dumps(report, indent=2) if options.json else as_text(report))
    return 1 if report["problems"] else 0


if __name__ == "__main__":
    raise SystemExit(main())
