"""Raises an error where importing NumPy would kill the process with an illegal instruction.

Whatever leads to the first import of NumPy calls `require_usable_numpy` before it. `import anylane` itself needs no
NumPy, so that `diagnose-cpu` works on such a machine.
"""

import os
import sys

from .._base.errors import Error


class UnusableNumPy(Error, ImportError):
    """The installed NumPy cannot run on this CPU."""


def steer_openblas() -> None:
    """NumPy's OpenBLAS goes by the CPU's name, and dies where a hypervisor hides FMA. It reads this as it loads."""
    from . import cpu, imports

    if cpu.architecture() != "x86_64":
        return
    if imports.misleads_openblas(cpu.Cpu("x86_64", cpu.ask_llvm(), cpu.Source(problem="it was not needed"))):
        os.environ.setdefault("OPENBLAS_CORETYPE", "Nehalem")


def require_usable_numpy() -> None:
    if "numpy" in sys.modules:
        return
    from . import child, cpu, imports

    if cpu.architecture() != "x86_64":
        return
    llvm = cpu.ask_llvm()
    machine = cpu.this_cpu() if llvm.problem else cpu.Cpu("x86_64", llvm, cpu.Source(problem="it was not needed"))
    if not (imports.missing_for_numpy(machine) or imports.misleads_openblas(machine)):
        return
    steer_openblas()

    from importlib import metadata

    # A NumPy that was built for this machine works whatever its version, so it is tried in a child where possible.
    outcome = {"problem": None, "illegal_instruction": False}
    if child.can_ask_this_cpu() and not (outcome := imports.try_import("numpy"))["problem"]:
        return
    try:
        version = metadata.version("numpy")
    except metadata.PackageNotFoundError:
        version = None
    if advice := imports.numpy_advice(machine, version, outcome):
        raise UnusableNumPy(advice, name="numpy")
