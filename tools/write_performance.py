"""Puts what `tools/benchmark --json` saved into the tables of docs/performance.md, and draws its plot with matplotlib.

Each file gives the columns for its targets and threads. A table that no file has rows for is left as it is.
"""

import argparse
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import geometric_mean
from typing import Any

DOCS = Path(__file__).parents[1] / "docs"
MERGED = ("peers", "models", "pipelines")
IMAGE_GROUPS = ("remap", "resize", "antialiased", "element-wise", "vision", "pixels", "regions", "features", "textures")
PLOTTED = (*IMAGE_GROUPS[:-1], "gemm", "layers")  # The textures' peer is scikit-image, which is far slower.
GROUPS = (*IMAGE_GROUPS, "gemm", "layers", "detection", "models", "pipelines")
MEAN = "geometric mean"
LOSS = 0.895  # which is shown as 0.90

Table = dict[str, dict[str, Any]]  # by row, and then by column


def _columns(suite: str, row: dict[str, Any], options: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """A run against peers at their best also gives the time and the share of the limit, of its first target."""
    threads, first = f", {options['threads']} threads" * (options["threads"] > 1), options["targets"][0]
    if not options["hold_peers"]:
        ours = row.get("ms", row.get(f"{first} ms"))
        yield from ((f"ms{threads}", ours), (f"Limit{threads}", row.get("limit")))
        yield from ((f"{name.title()}{threads}", row[name]) for name in ("unfused", "memory") if name in row)
    for target in options["targets"]:
        yield f"`{target}`{threads}", row.get(target, row.get(f"{target} ×"))
    if suite == "models" and not options["hold_peers"] and row["OpenVINO ms"]:
        yield f"To OpenVINO{threads}", row["OpenVINO ms"] / row[f"{first} ms"]


def _variation(suite: str, report: Any) -> str:
    """Returns the end of a table's name, for a suite that has one for each kind of run."""
    threads = report["options"]["threads"]
    if threads > 1:
        return f", {threads} threads"
    return ", AMX" if suite == "int8-models" and report["machine"]["amx"] else ""


def tables(reports: Sequence[Any]) -> dict[str, Table]:
    found: dict[str, Table] = {}
    for report in reports:
        for suite in (key for key, value in report.items() if isinstance(value, list)):
            for row in report[suite]:
                (_, first), *cells = row.items()
                name = str(first)
                table = next(each for each in GROUPS if each in name.split(":")[0]) if suite == "peers" else suite
                table += "" if suite in MERGED else _variation(suite, report)
                cells = _columns(suite, row, report["options"]) if suite in MERGED else cells
                if not (suite in MERGED and name.endswith(MEAN)):
                    found.setdefault(table, {}).setdefault(name.removeprefix(f"{table}: "), {}).update(cells)
    for group in set(GROUPS[:-1]) & set(found):
        found[group] = dict(_with_means(found[group]))
    if set(PLOTTED) <= set(found):
        found["summary"] = {group: _summary(found[group]) for group in PLOTTED}
    return found


def _summary(table: Table) -> dict[str, Any]:
    """Returns each column's mean over a group's rows, and how many of them lose."""
    rows = [row for name, row in table.items() if MEAN not in name]
    ratios = {c: [row[c] for row in rows if row.get(c)] for row in rows for c in row if c.startswith("`")}
    cells = {c: f"{geometric_mean(v):.2f} ({sum(each < LOSS for each in v)})" for c, v in ratios.items() if v}
    return {"Rows": str(len(rows))} | cells


def _with_means(table: Table) -> Iterator[tuple[str, dict[str, Any]]]:
    """After each set of rows whose names start alike. A later file may have measured some of them again."""
    sets: dict[str, Table] = {}
    for name, row in table.items():
        sets.setdefault("".join(name.rpartition(": ")[:2]), {})[name] = row
    for start, rows in sets.items():
        ratios = {c for row in rows.values() for c, value in row.items() if value and c.startswith(("`", "To "))}
        yield from rows.items()
        yield f"*{start}{MEAN}*", {c: geometric_mean(row[c] for row in rows.values() if row.get(c)) for c in ratios}


def _cell(column: str, value: Any) -> str:
    if not isinstance(value, float):
        return value or ""
    text = f"{value:.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"
    return f"**{text}**" if column.startswith("`") and value < LOSS else text


def markdown(table: Table) -> str:
    names = dict.fromkeys(name for row in table.values() for name in row)
    columns = [name for name in names if any(row.get(name) for row in table.values())]
    lines = [["", *columns], ["---", *["---:"] * len(columns)]]
    lines += [[name, *(_cell(each, row.get(each)) for each in columns)] for name, row in table.items()]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def plot(found: dict[str, Table], path: Path) -> None:
    from matplotlib.figure import Figure

    columns = dict.fromkeys(c for group in PLOTTED for row in found[group].values() for c in row if c.startswith("`"))
    axes = Figure((9, 7), layout="constrained").subplots()
    for number, column in enumerate(columns):
        points = [
            (row[column], place + 0.7 * (number + 0.5) / len(columns) - 0.35)
            for place, group in enumerate(PLOTTED)
            for name, row in found[group].items()
            if row.get(column) and MEAN not in name
        ]
        axes.scatter(*zip(*points), s=12, alpha=0.7, label=column.replace("`", ""))
    axes.axvline(1, color="black", linewidth=1)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_xlabel("The peer's time over anylane's, for each row. Left of the line is a loss")
    axes.set_yticks(range(len(PLOTTED)), PLOTTED)
    axes.invert_yaxis()
    axes.figure.legend(loc="outside upper center", ncols=len(columns))
    axes.figure.savefig(path, dpi=90)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE.json")
    found = tables([json.loads(file.read_text("utf-8")) for file in parser.parse_args().files])
    text = (DOCS / "performance.md").read_text("utf-8")
    for name, table in found.items():
        text = re.sub(rf"(?m)(?<=^<!-- {name} -->\n)(\|.*\n)*", lambda _, table=table: markdown(table), text)
    (DOCS / "performance.md").write_text(text, "utf-8")
    if set(PLOTTED) <= set(found):
        plot(found, DOCS / "pictures" / "speed.png")
