"""The report, as `diagnose-cpu --json` prints it: made for this machine, or read from another's file."""

import json
import os
import platform
import sys
import warnings
from collections.abc import Sequence
from importlib import metadata
from typing import Any

from .. import __version__
from .._base.errors import Error, ValidationError
from .._hardware import cores, cpu, gles, imports, opencl, optional_features
from .._runtimes.targets import current_target
from .._runtimes.threads import get_num_threads
from .._storage import bundles as _bundles, cache
from ..cpu_variants.optional_features import FEATURES
from ..cpu_variants.variants import VARIANTS

VERSION = 1
_PACKAGES = ("numpy", "numba", "llvmlite", "py-cpuinfo", "pyopencl", "PyOpenGL", "pillow")
_MAX_FILE_BYTES = 1 << 22  # bytes


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def _cache_state() -> dict[str, Any]:
    folder, sizes = cache.directory(), [e.size for e in cache.entries() if e.group.startswith(("cpu", "opencl"))]
    writable = folder is not None and os.path.isdir(folder) and os.access(folder, os.W_OK)
    return {"directory": folder, "writable": writable, "kernels": len(sizes), "bytes": sum(sizes)}


def _bundle_state(path: str, machine: cpu.Cpu, release: str) -> tuple[dict[str, Any], list[_bundles.Bundle]]:
    """Returns what a bundle has for the best variant that could run from it, and the bundle if it opened."""
    state: dict[str, Any] = {"path": path, "variant": None, "kernels": 0, "problem": None}
    try:
        bundle = _bundles.Bundle(path)
    except _bundles.Unreadable as problem:
        return state | {"problem": str(problem)}, []
    best = (machine._replace(compiler_problem=None).usable() or ["no variant"])[0]
    entries = [entry for entry in bundle.entries if entry.startswith(f"{machine.system}/{best}/")]
    if not entries:
        state["problem"] = f"it has nothing for {best} on {machine.system}"
    elif damaged := sum(bundle.code(entry) is None for entry in entries):
        state["problem"] = f"{damaged} of its kernels are damaged"
    elif bundle.release != release:
        state["problem"] = f"it is stale: anylane {bundle.release} built it, and {release} is installed"
    return state | {"variant": best if entries else None, "kernels": len(entries)}, [bundle]


def _conclusions(machine: cpu.Cpu, facts: dict[str, Any], paths: Sequence[str]) -> dict[str, Any]:
    """Returns all that follows from the facts, so that it can be worked out again for a saved report."""
    opened = [_bundle_state(path, machine, facts["versions"]["anylane"]) for path in paths]
    machine = machine._replace(bundles=lambda: [bundle for _, bundles in opened for bundle in bundles])
    problems, advice = imports.find_problems(machine, facts["versions"], facts["imports"])
    problems += [f"the bundle {state['path']}: {state['problem']}" for state, _ in opened if state["problem"]]
    supports = {name: machine.support(variant) for name, variant in VARIANTS.items()}
    return {
        "selected": (machine.usable() or ["reference"])[0],
        "problems": problems,
        "advice": advice,
        "variants": {name: {"usable": support.usable, **support._asdict()} for name, support in supports.items()},
        "optional_features": {name: optional_features.is_present(machine, each) for name, each in FEATURES.items()},
        "bundles": [state for state, _ in opened],
    }


def make_report(bundles: Sequence[str] = ()) -> dict[str, Any]:
    outcomes = {module: imports.try_import(module) for module in ("numpy", "numba")}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the report says the same
        this, (devices, no_devices) = cpu.examine(afresh=True), opencl.listing()
        shaders = gles.listing()
        facts = {
            "cpu": {"name": this.cpuinfo.name or this.llvm.name or None, "architecture": this.architecture},
            "features": {"py-cpuinfo": this.cpuinfo._asdict(), "llvm": this.llvm._asdict()},
            "compiler_problem": this.compiler_problem,
            "imports": outcomes,
            "opencl": {
                "devices": [{"target": f"opencl:{index}", **each._asdict()} for index, each in enumerate(devices)],
                "problem": no_devices,
            },
            "gles": {"device": shaders.device and shaders.device._asdict(), "problem": shaders.problem},
            "threads": {"used": None, "available": cores.available(), "installed": os.cpu_count()},
            "cache": _cache_state(),
            "versions": {"anylane": __version__, "python": platform.python_version()}
            | {package: _version(package) for package in _PACKAGES},
            "system": f"{platform.system()} {platform.release()}",
            "platform": sys.platform,
        }
        paths = [*bundles, *_bundles.named_by_environment()]
        report: dict[str, Any] = {"format": VERSION, **_conclusions(this, facts, paths), **facts}
        try:
            report["selected"] = current_target() if os.environ.get("ANYLANE_TARGET") else report["selected"]
        except Error as error:
            report["selected"] = None
            report["problems"].append(f"ANYLANE_TARGET: {error}")
        try:
            present = report["optional_features"]
            report["optional_features"] = {
                name: optional_features.is_usable(name) and present[name] for name in present
            }
        except Error as error:
            report["problems"].append(str(error))
        try:
            report["threads"]["used"] = get_num_threads()
        except Error as error:
            report["problems"].append(str(error))
    return report


def cpu_of(report: dict[str, Any]) -> cpu.Cpu:
    llvm, cpuinfo = (
        cpu.Source(source["name"], tuple(source["features"]), source["problem"])
        for source in (report["features"]["llvm"], report["features"]["py-cpuinfo"])
    )
    return cpu.Cpu(report["cpu"]["architecture"], llvm, cpuinfo, report["compiler_problem"], report["platform"], tuple)


def from_file(path: str, bundles: Sequence[str]) -> dict[str, Any]:
    """Reads a saved report. A file that is no report raises one of `MALFORMED`, here or when it is shown."""
    try:
        with open(path, "rb") as file:
            data = file.read(_MAX_FILE_BYTES + 1)
    except (OSError, ValueError) as error:
        raise ValidationError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None
    if len(data) > _MAX_FILE_BYTES:
        raise ValidationError(f"cannot read {path}: it is over 4 MiB")
    saved = json.loads(data)  # which also takes the UTF-16 that PowerShell writes
    if saved["format"] != VERSION:
        raise ValidationError(f"{path} has format {saved['format']!r}, and this anylane reads {VERSION}: upgrade it")
    facts = {key: value for key, value in saved.items() if key not in ("self_test", "checks", "scans")}
    report = facts | _conclusions(cpu_of(saved), facts, bundles)
    allowed = saved.get("optional_features", {})  # That machine's OS or its user may have switched some off.
    report["optional_features"] = {n: has and allowed.get(n, True) for n, has in report["optional_features"].items()}
    return report


MALFORMED = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError)
