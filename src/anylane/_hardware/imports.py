"""Whether packages can be imported here, and if not, what to do."""

import os
import re
from collections.abc import Mapping
from typing import Any

from . import child
from .cpu import NO_EXECUTABLE_MEMORY, Cpu

TIMEOUT = 120.0
_X86_64_V2 = ("ssse3", "sse4.1", "sse4.2", "popcnt")
_ANOTHER_CPU = "in a virtual machine, choose a CPU type that has them, such as 'host'"


def try_import(module: str) -> dict[str, Any]:
    """Imports a module in a child process. The result's `problem` continues a sentence that starts "importing it"."""
    try:
        child.ask(f"import importlib\nimportlib.import_module({module!r})\nanswer = None", TIMEOUT, same_cpu=True)
    except child.ChildFailed as failure:
        return {"problem": str(failure), "illegal_instruction": failure.is_illegal_instruction}
    return {"problem": None, "illegal_instruction": False}


def missing_for_numpy(cpu: Cpu) -> list[str]:
    """Lists what NumPy's own wheels have needed since 2.4, and this CPU does not have."""
    return [feature for feature in _X86_64_V2 if cpu.architecture == "x86_64" and cpu.has(feature) is False]


def misleads_openblas(cpu: Cpu) -> bool:
    return bool(cpu.has("avx2")) and cpu.has("fma") is False


def numpy_advice(cpu: Cpu, version: str | None, outcome: Mapping[str, Any]) -> str | None:
    if version is None and outcome["problem"]:
        return f"importing NumPy {outcome['problem']}. Run: pip install numpy"
    lacking = missing_for_numpy(cpu)
    is_new = tuple(map(int, re.findall(r"\d{1,9}", version or "")[:2])) >= (2, 4)
    if is_new and lacking:
        needs = f"NumPy {version} needs {', '.join(lacking)}, which this CPU lacks"
        return f'{needs}. Run: pip install "numpy<2.4", or {_ANOTHER_CPU}'
    if not outcome["problem"]:
        return None
    if outcome["illegal_instruction"] and misleads_openblas(cpu):
        advice = "Its OpenBLAS goes by the CPU's name, and this one lacks FMA. Set OPENBLAS_CORETYPE=Nehalem"
    elif outcome["illegal_instruction"] and (core := os.environ.get("OPENBLAS_CORETYPE")):
        advice = f"OPENBLAS_CORETYPE={core} can make its OpenBLAS use instructions that this CPU lacks. Unset that"
    elif outcome["illegal_instruction"]:
        advice = f'It uses instructions that this CPU lacks. Run: pip install "numpy<2.4", or {_ANOTHER_CPU}'
    else:
        advice = "Run: pip install --force-reinstall numpy"
    return f"importing NumPy {outcome['problem']}. {advice}"


def find_problems(
    cpu: Cpu, versions: Mapping[str, str | None], outcomes: Mapping[str, Mapping[str, Any]]
) -> tuple[list[str], list[str]]:
    """Returns the problems, which stop anylane, and the advice."""
    if numpy := numpy_advice(cpu, versions.get("numpy"), outcomes["numpy"]):
        return [numpy], []  # numba imports NumPy, so its own state is unknown
    if cpu.llvm.problem == NO_EXECUTABLE_MEMORY:
        return [], [f"{NO_EXECUTABLE_MEMORY}. So operators run on the slow reference target, unless that is lifted"]
    if cpu.compiler_problem:
        without = "kernels come only from bundles" if cpu.usable() else "operators run on the slow reference target"
        return [], [f"{cpu.compiler_problem}, so {without}. Run: pip install numba, which needs a 64-bit Python"]
    if problem := outcomes["numba"]["problem"]:
        remedy = "Run: pip install --upgrade numba, or set ANYLANE_TARGET=reference"
        return [f"importing numba {problem}, so no kernel can be compiled. {remedy}"], []
    return [], []


def replacement_advice(package: str) -> str | None:
    """Returns how to do without a package that dies, given its name or that of the folder with its libraries."""
    name = "cv2" if package.startswith("opencv_") else package.partition(".")[0]
    if name not in ("cv2", "onnxruntime"):
        return None
    return f"anylane can stand in for {name}: run the program with 'anylane accelerate --no-fallback'"
