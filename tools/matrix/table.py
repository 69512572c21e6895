"""The table in the docs."""

import re
from collections.abc import Mapping
from pathlib import Path

from .judging import Outcome
from .rows import ROWS, Row

_EXTRAS = {"resnet": "ResNet-18", "demo": "the demo"}


def _line(row: Row, outcome: Outcome) -> str:
    facts, cells = outcome.facts, [row.machine, "", "", "", "", ""]
    if facts:
        source = "" if row.target == "reference" else "bundle" if row.bundled else "compiled there"
        versions = ", ".join(f"{name} {version}" for name, version in facts["versions"].items())
        extras = ", ".join(_EXTRAS[name] for name in row.extras if name in _EXTRAS)
        machine = row.machine + (f" ({facts['emulator']})" if facts["emulator"] else "")
        cells = [machine, f"`{facts['target']}`", source, versions, extras, f"`{facts['checksum']}`"]
    return f"| {' | '.join(cells)} | {outcome.verdict if outcome.verdict == 'pass' else f'**{outcome.verdict}**'} |"


def as_markdown(outcomes: Mapping[str, Outcome]) -> str:
    """Every row is there, whether or not it ran."""
    head = ["| Machine | Target | Kernels | Versions | Also ran | Integers | Result |", "| --- " * 7 + "|"]
    return "\n".join([*head, *(_line(row, outcomes.get(row.name, Outcome("not run"))) for row in ROWS)])


def write(page: Path, outcomes: Mapping[str, Outcome]) -> None:
    """In place of the page's table."""
    text = re.sub(r"(?m)^\| Machine \|.*(\n\|.*)*", lambda _: as_markdown(outcomes), page.read_text("utf-8"))
    page.write_text(text, "utf-8")
