"""The machines that can be emulated: those with names, and any that `diagnose-cpu --json` has described."""

import os
from typing import NamedTuple

from .._base.errors import Error, ValidationError
from .._base.suggestions import did_you_mean
from .._diagnosis import report as reports
from .._hardware.cpu import Cpu, Source


class Machine(NamedTuple):
    name: str
    model: str  # qemu's -cpu option
    features: frozenset[str]  # those of QEMU_FLAGS that it has

    @property
    def cpu(self) -> Cpu:
        return Cpu("x86_64", Source(self.name, tuple(self.features)), Source(problem="it was not asked"))


_SAME_SPELLING = """ssse3 sse4.1 sse4.2 sse4a popcnt cx16 movbe aes adx rdseed fsgsbase xsave avx avx2 fma f16c bmi2
    fma4 xop gfni vaes vpclmulqdq avx512f"""
# The features that a saved machine is given or denied, from LLVM's spelling to qemu's.
QEMU_FLAGS = {name: name for name in _SAME_SPELLING.split()}
QEMU_FLAGS |= {"sse3": "pni", "pclmul": "pclmulqdq", "rdrnd": "rdrand", "bmi": "bmi1", "lzcnt": "abm", "sha": "sha-ni"}

_CORE2 = frozenset({"sse3", "ssse3"})
_WESTMERE = _CORE2 | {"sse4.1", "sse4.2", "popcnt", "cx16", "aes", "pclmul"}
_SILVERMONT = _WESTMERE | {"movbe", "rdrnd"}
_HASWELL = _SILVERMONT | {"fsgsbase", "xsave", "avx", "avx2", "fma", "f16c", "bmi", "bmi2", "lzcnt"}

MACHINES = {
    machine.name: machine
    for machine in (
        Machine("bonnell", "n270,+lm,+syscall", _CORE2 | {"movbe"}),
        Machine("core2", "Conroe", _CORE2),
        Machine("silvermont", "Westmere,+movbe,+rdrand", _SILVERMONT),
        Machine("goldmont", "Denverton", _SILVERMONT | {"fsgsbase", "xsave", "rdseed", "sha"}),
        Machine("sandybridge", "SandyBridge", _WESTMERE | {"xsave", "avx"}),
        Machine("haswell", "Haswell", _HASWELL),
        Machine("haswell-no-fma", "Haswell,-fma", _HASWELL - {"fma"}),
    )
}


def _saved_machine(path: str) -> Machine:
    try:
        cpu = reports.cpu_of(reports.from_file(path, ()))
    except Error:
        raise
    except reports.MALFORMED as error:
        raise ValidationError(f"cannot read {path}: it is not from diagnose-cpu --json ({error!r})") from None
    if cpu.architecture != "x86_64":
        raise ValidationError(f"cannot emulate {path}: it is {cpu.architecture}, and only x86_64 is emulated")
    if cpu.has("sse2") is not True:
        raise ValidationError(f"cannot emulate {path}: it does not list its CPU's features")
    features = frozenset(filter(cpu.has, QEMU_FLAGS))
    # The nearest named machine gives the family and model numbers, by which some libraries choose their code.
    nearest = min(MACHINES.values(), key=lambda machine: len(machine.features ^ features))
    changes = [f"{'+' if name in features else '-'}{QEMU_FLAGS[name]}" for name in sorted(features ^ nearest.features)]
    return Machine(path, ",".join([nearest.model, *changes]), features)


def find_machines(text: str) -> list[Machine]:
    """Returns the machines in a comma-separated list of names, files and "all". A lone file's name may have commas."""
    machines: list[Machine] = []
    for name in [text] if os.path.isfile(text) else map(str.strip, text.split(",")):
        if name == "all":
            machines += MACHINES.values()
        elif name in MACHINES:
            machines.append(MACHINES[name])
        elif os.path.exists(name) or name.endswith(".json"):
            machines.append(_saved_machine(name))
        else:
            expected = f"expected {', '.join(MACHINES)}, all, or a file from diagnose-cpu --json"
            raise ValidationError(f"there is no machine {name!r}: {did_you_mean(name, list(MACHINES)) or expected}")
    return machines
