"""Runs a row, and says whether it passed."""

import json
import os
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

import anylane as al

from .places import Failed, Places, Unavailable, run
from .rows import Launch, Row
from .work import Work, integer_checksum


class Outcome(NamedTuple):
    verdict: str  # "pass", "FAIL" or "not run"
    reason: str = ""
    facts: Any = None


def _faults(row: Row, launch: Launch, facts: dict[str, Any]) -> Iterator[str]:
    expected = al.targets()[0] if row.target == "cpu" else row.target
    if (facts["target"], facts["driver"]) != (expected, row.driver):
        yield f"it ran on {facts['driver'] or facts['target']}, not {row.driver or expected}"
    if row.bundled and (facts["compiled"] or "numba" in facts["versions"]):
        yield f"it imported numba, and {facts['compiled'][:3]}"
    if not row.bundled and not row.driver and not facts["compiled"]:
        yield "it compiled nothing"
    if "no driver" in row.extras and "no OpenCL driver" not in facts["refusal"]:
        yield f"asking for OpenCL gave {facts['refusal']!r}"
    if launch.log and (log := launch.log.read_text().strip()):
        yield f"its log says: {log[:2000]}"


def outcome(row: Row, places: Places, work: Work) -> Outcome:
    try:
        launch, folder = row.launch(places, work), places.fresh(f"row-{row.name}")
        prefix, separator = ("Z:", ";") if launch.windows else ("", os.pathsep)
        variables = {
            "PYTHONPATH": separator.join(f"{prefix}{site}" for site in (work.installed, *launch.sites)),
            "PYTHONDONTWRITEBYTECODE": None,
            "ANYLANE_CACHE_DIR": f"{prefix}{folder}/cache",
            "ANYLANE_BUNDLES": f"{prefix}{work.bundle}" if row.bundled else None,
            "ANYLANE_TARGET": None,
        }
        arguments = [f"{prefix}{work.folder}", f"{prefix}{folder}/results.npz", *row.extras, *launch.extras]
        run(*launch.command, *arguments, cwd=folder, **variables | launch.variables)
    except Unavailable as why:
        return Outcome("not run", str(why))
    except Failed as failure:
        return Outcome("FAIL", str(failure))
    results = dict(np.load(folder / "results.npz"))
    facts = json.loads(str(results.pop("facts")))
    facts |= {"checksum": integer_checksum(results), "emulator": "Bochs" if "bochs" in launch.extras else None}
    faults = list(_faults(row, launch, facts))
    if wrong := work.differences(results, "resnet" in row.extras):
        faults.append(f"{len(wrong)} results are wrong: {', '.join(wrong[:20])}")
    return Outcome("FAIL" if faults else "pass", "; ".join(faults), facts)
