"""The report of `diagnose-cpu`, for reading."""

import textwrap
from collections.abc import Iterator
from typing import Any

from .failure import printable

_CAVEAT = (
    "This may be harmless: code behind a run-time check of the CPU never runs here, and a count of a few is often data "
    "that was taken for code. A set that is used throughout a file with no such check is the likely cause of a crash."
)


def _machine(report: dict[str, Any]) -> Iterator[tuple[str, list[str]]]:
    yield "Selected", [report["selected"] or "none"]
    yield "Problems", report["problems"]
    yield "Advice", report["advice"]
    yield "CPU", [f"{report['cpu']['name'] or 'unknown'} ({report['cpu']['architecture']}, {report['system']})"]
    yield "Variants", [f"{name:<7} {state['reason'] or 'usable'}" for name, state in report["variants"].items()]
    yield "Optional", [" ".join(name for name, is_used in report["optional_features"].items() if is_used) or "none"]
    sources = report["features"].items()
    yield "Features", [f"{name}: {s['problem'] or ' '.join(s['features']) or 'none listed'}" for name, s in sources]
    device = "{target}: {name} ({kind}, {compute_units} units; {platform}, driver {driver})"
    yield "OpenCL", [device.format(**each) for each in report["opencl"]["devices"]] or [report["opencl"]["problem"]]
    shaders = report["gles"]
    yield "OpenGL ES", [shaders["problem"] or "gles: {name} ({vendor}; {version})".format(**shaders["device"])]
    yield "Threads", ["{used} (this process may use {available} of {installed} cores)".format(**report["threads"])]
    cache = report["cache"]
    state = f"{cache['kernels']} kernels, {cache['bytes'] / 1e6:.1f} MB"
    if not cache["writable"]:
        state += "; not writable"
    yield "Cache", [f"{cache['directory']} ({state})" if cache["directory"] else "none: set ANYLANE_CACHE_DIR"]
    yield (
        "Bundles",
        [f"{b['path']}: " + (b["problem"] or f"{b['kernels']} kernels for {b['variant']}") for b in report["bundles"]],
    )
    yield "Versions", [", ".join(f"{name} {version or 'missing'}" for name, version in report["versions"].items())]


def _self_test(targets: dict[str, dict[str, Any]]) -> Iterator[str]:
    widths = {name: max(len(name), 7) for outcomes in targets.values() for name in outcomes}
    if targets:
        yield " ".join([f"{'ms':<9}", *(name.rjust(width) for name, width in widths.items())])
    for target, outcomes in targets.items():
        texts = {n: "FAILED" if each["problem"] else f"{each['seconds'] * 1e3:.2f}" for n, each in outcomes.items()}
        cells = (texts.get(name, "-") for name in widths)
        yield " ".join([f"{target:<9}", *map(str.rjust, cells, widths.values())])
    failures = [f"{n} on {t}: {o['problem']}" for t, each in targets.items() for n, o in each.items() if o["problem"]]
    yield from failures
    if targets and not failures:
        yield "Every result agrees with the reference."


def _checks(outcomes: dict[str, dict[str, Any]]) -> Iterator[str]:
    for module, outcome in outcomes.items():
        if outcome["illegal_instruction"]:
            yield f"{module}: DIES OF AN ILLEGAL INSTRUCTION. It, or what it imports, needs a newer CPU: see --scan"
        else:
            yield f"{module}: importing it {outcome['problem']}" if outcome["problem"] else f"{module}: imports"


def _scans(scans: list[dict[str, Any]]) -> Iterator[str]:
    for scan in scans:
        notable = [binary for binary in scan["binaries"] if binary["problem"] or binary["lacking"]]
        count = len(scan["binaries"])
        verdict = f"{len(notable)} of {count} binaries need a look" if notable else "nothing that this CPU lacks"
        yield f"{scan['path']}: {verdict if count else 'no native code'}"
        for binary in notable:
            check = (
                "It asks the CPU what it has" if binary["asks_the_cpu"] else "It has no cpuid instruction of its own"
            )
            yield f"{binary['name']}: " + (binary["problem"] or f"uses sets that this CPU lacks. {check}.")
            for name, use in sorted(binary["lacking"].items(), key=lambda pair: -pair[1]["instructions"]):
                yield f"  {name:<16} {use['instructions']:>8}, first at {use['address']:#x}: {use['first']}"
    if any(binary["lacking"] for scan in scans for binary in scan["binaries"]):
        yield _CAVEAT


def as_text(report: dict[str, Any]) -> str:
    sections = [
        *_machine(report),
        ("Self-test", list(_self_test(report.get("self_test", {})))),
        ("Check", list(_checks(report.get("checks", {})))),
        ("Scan", list(_scans(report.get("scans", [])))),
    ]
    return "\n".join(
        textwrap.fill(
            printable(line),
            110,
            initial_indent=f"{'' if index else title:<10}",
            subsequent_indent=" " * 12,
            break_long_words=False,
            break_on_hyphens=False,
        )
        for title, lines in sections
        for index, line in enumerate(lines)
    )
