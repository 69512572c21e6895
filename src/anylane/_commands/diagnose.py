"""`diagnose-cpu`: what a machine has, and what anylane will run on it. Imports neither NumPy nor numba."""

import argparse
import json
import os
import signal
import sys
from collections.abc import Sequence
from typing import Any

from .. import __version__
from .._base.errors import Error, ValidationError
from .._diagnosis import report as reports, scan, self_test
from .._hardware import imports
from .._storage import bundles as _bundles
from .diagnosis_text import as_text
from .failure import run_command, tell
from .parsing import Parser, expand_wildcards

_EXITS = """Exits with 0 if all is well, 1 if the machine has a problem, 2 if the question could not be answered,
and 3 if the only finding is a scan's, which may be harmless."""


def _module(text: str) -> str:
    if not all(part.isidentifier() for part in text.split(".")):
        raise argparse.ArgumentTypeError(f"expected a name that can be imported, such as cv2, got {text!r}")
    return text


def _options(argv: Sequence[str] | None) -> argparse.Namespace:
    summary = "Says what a machine has, and what anylane will run on it."
    parser = Parser(prog="diagnose-cpu", description=summary, epilog=_EXITS)
    several: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}
    parser.add_argument("--version", action="version", version=f"diagnose-cpu (anylane) {__version__}")
    parser.add_argument("--json", action="store_true", help="print JSON instead of text")
    parser.add_argument("--self-test", action="store_true", help="check and time some operators on each target")
    parser.add_argument("--check", type=_module, metavar="MODULE", help="import each in a child process", **several)
    lacks = "list the instruction sets that the CPU lacks in a binary, a wheel, a folder or an installed package"
    parser.add_argument("--scan", metavar="WHAT", help=lacks, **several)
    parser.add_argument("--bundle", metavar="FILE", help="say whether a bundle serves the machine", **several)
    parser.add_argument("--machine", metavar="FILE", help="answer for the machine whose --json was saved in this file")
    options = parser.parse_args(argv)
    if options.machine and (options.self_test or options.check):
        parser.error("--self-test and --check run code, so they cannot answer for another --machine")
    return options


def _saved(path: str, bundles: Sequence[str]) -> dict[str, Any]:
    try:
        report = reports.from_file(path, bundles)
        as_text(report)
    except Error:
        raise
    except reports.MALFORMED as error:
        raise ValidationError(f"cannot read {path}: it is not from diagnose-cpu --json ({error!r})") from None
    return report


def _answer(options: argparse.Namespace) -> dict[str, Any]:
    report = _saved(options.machine, options.bundle) if options.machine else reports.make_report(options.bundle)
    sys.path.append(os.getcwd())
    if options.check:
        report["checks"] = {module: imports.try_import(module) for module in options.check}
        dying = (module for module, outcome in report["checks"].items() if outcome["illegal_instruction"])
        report["advice"] += dict.fromkeys(filter(None, map(imports.replacement_advice, dying)))
    if options.scan:  # after the checks, which can fork only until tqdm starts its thread
        report["scans"] = [scan.scan_path(path, reports.cpu_of(report)) for path in expand_wildcards(options.scan)]
    if options.self_test:
        if options.bundle:
            os.environ["ANYLANE_BUNDLES"] = os.pathsep.join([*options.bundle, *_bundles.named_by_environment()])
        report["self_test"] = {}
        for target, outcomes in self_test.run_self_test(report):
            report["self_test"][target] = outcomes
            if sys.stderr.isatty():
                tell(f"tested {target}")
    return report


def _status(report: dict[str, Any]) -> int:
    tested = (outcome for outcomes in report.get("self_test", {}).values() for outcome in outcomes.values())
    if report["problems"] or any(outcome["problem"] for outcome in (*tested, *report.get("checks", {}).values())):
        return 1
    found = (binary for each in report.get("scans", ()) for binary in each["binaries"])
    return 3 if any(binary["problem"] or binary["lacking"] for binary in found) else 0


def main(argv: Sequence[str] | None = None) -> int:
    def command() -> int:
        options = _options(argv)
        if sys.platform != "win32" and signal.getsignal(signal.SIGCHLD) == signal.SIG_IGN:
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # or the children's exit statuses would be discarded
        report = _answer(options)
        print(json.dumps(report, indent=2) if options.json else as_text(report))
        return _status(report)

    return run_command(command, failure_status=2)


if __name__ == "__main__":
    raise SystemExit(main())
