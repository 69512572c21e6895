"""`anylane matrix`: runs a program as each of several machines, and reports on each."""

import argparse
import json
import linecache
import os
import sysconfig
from collections.abc import Iterator, Sequence
from typing import Any

from .._emulation.illegal_instruction import Call, IllegalInstruction
from .._emulation.machines import Machine, find_machines
from .._emulation.qemu import find_qemu, unemulated_features
from .._emulation.supervisor import Outcome, run_program
from .failure import printable
from .parsing import python_arguments

JSON_FORMAT = 1
_DEFAULT_MACHINES = "bonnell,goldmont,haswell"  # one for each of sse2, sse4 and avx2


def _notable_calls(stack: Sequence[Call]) -> list[Call]:
    """Returns the innermost call, and if that is in a library, the innermost in the user's own code too."""
    libraries = (sysconfig.get_path("stdlib") + os.sep, "<")
    own = [call for call in stack if not call.file.startswith(libraries) and "-packages/" not in call.file]
    return list(dict.fromkeys([*stack[-1:], *own[-1:]]))


def _describe_fault(fault: IllegalInstruction, unemulated: Sequence[str]) -> Iterator[tuple[str, str]]:
    if fault.binary:
        yield "Binary", fault.binary + (f", in {fault.symbol}" if fault.symbol else "")
    else:
        yield "Binary", "none: the code was generated at run time" if fault.instruction else "not known"
    if fault.instruction:
        yield "Instruction", fault.instruction
        needs = ", ".join(fault.features) or "no feature: it is a deliberate trap, or is not code"
        is_qemus_fault = any(("avx512f" if "avx512" in name else name) in unemulated for name in fault.features)
        yield "Needs", needs + (", which the machine has and qemu lacks" if is_qemus_fault else "")
    for title, call in zip(("Python", "Called from"), _notable_calls(fault.stack)):
        source = linecache.getline(call.file, call.line).strip()
        yield title, f"{call.file}:{call.line}, in {call.function}" + (f": {source}" if source else "")


def _print_row(machine: Machine, outcome: Outcome, unemulated: Sequence[str], width: int) -> None:
    verdict = "FAIL" if outcome.problem else "pass"
    print(f"{printable(machine.name):<{width}}  {verdict}  {outcome.seconds:6.1f} s  {outcome.problem or ''}".rstrip())
    details = list(_describe_fault(outcome.illegal_instruction, unemulated)) if outcome.illegal_instruction else []
    if outcome.advice:
        details.append(("Advice", outcome.advice))
    if unemulated and os.path.isfile(machine.name):
        details.append(("Not emulated", ", ".join(unemulated)))
    for title, text in details:
        print(f"    {title:<13}{printable(text)}")
    print(end="", flush=True)


def _as_json(machine: Machine, outcome: Outcome, unemulated: Sequence[str]) -> dict[str, Any]:
    row = {"name": machine.name, "qemu_cpu": machine.model, "not_emulated": unemulated, "passed": not outcome.problem}
    row |= outcome._asdict()
    if fault := outcome.illegal_instruction:
        row["illegal_instruction"] = fault._asdict() | {"stack": [call._asdict() for call in fault.stack]}
    return row


def matrix(options: argparse.Namespace) -> int:
    program = python_arguments(*options.program)
    machines = dict.fromkeys(each for text in options.machines or [_DEFAULT_MACHINES] for each in find_machines(text))
    qemu = find_qemu()
    unemulated = {machine: unemulated_features(qemu, machine) for machine in machines}

    outcomes, width = {}, max(len(machine.name) for machine in machines)
    for machine in machines:
        outcomes[machine] = run_program(qemu, machine, program, options.timeout)
        if not options.json:
            _print_row(machine, outcomes[machine], unemulated[machine], width)
    passed = not any(outcome.problem for outcome in outcomes.values())
    if options.json:
        rows = [_as_json(machine, outcome, unemulated[machine]) for machine, outcome in outcomes.items()]
        print(json.dumps({"format": JSON_FORMAT, "program": program, "passed": passed, "machines": rows}, indent=2))
    else:
        for machine, outcome in outcomes.items():
            if outcome.output and (outcome.problem or options.verbose):
                print(f"\n--- Output on {printable(machine.name)} ---\n{outcome.output.rstrip()}")
    return 0 if passed else 1
