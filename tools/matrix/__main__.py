"""The portability matrix: `python -m tools.matrix` builds the wheel and a bundle once, and runs them on each row."""

import argparse
import sys
import time
from pathlib import Path

import platformdirs

sys.path.append(str(Path(__file__).resolve().parents[2] / "tests"))  # for its models

from . import table
from .judging import outcome
from .places import ROOT, Failed, Places, Unavailable
from .rows import ROWS
from .work import Work


def main() -> int:
    names = [row.name for row in ROWS]
    parser = argparse.ArgumentParser(prog="python -m tools.matrix", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"by default, all: {' '.join(names)}")
    parser.add_argument("--quick", action="store_true", help="only the rows that CI runs")
    kept = platformdirs.user_cache_path("anylane-matrix")
    parser.add_argument("--folder", type=Path, default=kept, help="for what it installs (default: %(default)s)")
    parser.add_argument("--write", action="store_true", help="put the table in docs/portability.md")
    options = parser.parse_args()
    if unknown := set(options.rows) - set(names):
        parser.error(f"there is no row {min(unknown)!r}")
    rows = [row for row in ROWS if row.name in (options.rows or names) and (row.quick or not options.quick)]

    places, outcomes = Places(options.folder), {}
    try:
        work = Work(places, ["linux", "windows"][: 1 + any(row.name == "windows-bundle" for row in rows)])
        print(f"The bundle has {work.bundle.stat().st_size / 1e6:.1f} MB, for {len(work.calls)} calls.", flush=True)
    except (Failed, Unavailable) as failure:
        sys.exit(f"The wheel or the bundle could not be built:\n{failure}")
    for row in rows:
        start = time.monotonic()
        outcomes[row.name] = result = outcome(row, places, work)
        print(f"{row.name:<16}{result.verdict:<8}{time.monotonic() - start:5.0f} s  {result.reason}", flush=True)
    print(f"\n{table.as_markdown(outcomes)}")
    if options.write:
        table.write(ROOT / "docs" / "portability.md", outcomes)
    return int(any(result.verdict != "pass" for result in outcomes.values()))


if __name__ == "__main__":
    raise SystemExit(main())
