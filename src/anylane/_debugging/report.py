"""A run as one HTML page, or as a Chrome trace. Every name goes through `escape`, and the page allows no script."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

import numpy as np

from . import pictures
from .records import NodeRecord

_WIDTH, _HEIGHT, _GAP = 190, 44, 26
_HEAD = """<!doctype html><html lang="en"><meta charset="utf-8"><title>anylane run</title>
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
body { font: 15px system-ui, sans-serif; margin: 0; color: #1c2430; background: #f5f6f8 }
h1 { font-size: 20px; margin: 0 } h2 { font-size: 16px; margin: 0 0 4px; overflow-wrap: anywhere } p { margin: 4px 0 }
header { padding: 16px 24px; background: #fff; border-bottom: 1px solid #d5d9e0 }
main { display: flex; flex-wrap: wrap; gap: 24px; padding: 24px; align-items: flex-start }
nav { max-width: 100%; max-height: 90vh; overflow: auto } article { flex: 1 1 520px }
section { background: #fff; border: 1px solid #d5d9e0; border-left: 5px solid var(--mark);
  padding: 12px; margin-bottom: 12px }
section:target { outline: 2px solid #2563eb } small, figcaption { color: #566072; font-size: 13px }
figure { display: inline-block; margin: 8px 16px 0 0; vertical-align: top; max-width: 260px; overflow-wrap: anywhere }
img { width: 192px; height: 120px; object-fit: contain; image-rendering: pixelated; background: #e9ecf1 }
.done, .input { --mark: #2f8f5b } .input, .pending { --mark: #98a1b0 }
.nan, .unwritten, .failed, .differs { --mark: #d12f2f }
nav rect { fill: #fff; stroke: var(--mark); stroke-width: 2 } nav path { fill: none; stroke: #98a1b0 }
text { font-size: 13px } text + text { font-size: 11px; fill: #566072 }
.problem { color: #b01e1e; white-space: pre-wrap } .time { height: 4px; background: #2563eb }
</style>"""


def _label(text: str) -> str:
    return escape(text if len(text) <= 24 else text[:23] + "…")


def _draw_graph(records: Sequence[NodeRecord], states: Sequence[str]) -> str:
    """Each node one row below the lowest that feeds it, and as near under the leftmost as there is room."""
    positions: dict[str, tuple[int, int]] = {}
    taken: set[tuple[int, int]] = set()
    edges, boxes = [], []
    for number, (record, state) in enumerate(zip(records, states)):
        sources = [positions[name] for name in record.inputs if name in positions]
        y = max((top + _HEIGHT + _GAP for _, top in sources), default=2)
        x = min((left for left, _ in sources), default=2)
        while (x, y) in taken:
            x += _WIDTH + _GAP
        taken.add((x, y))
        positions |= dict.fromkeys(record.outputs, (x, y))
        for left, top in sources:
            swing = _WIDTH * 0.85 * (y - top > _HEIGHT + _GAP)  # around the nodes in between
            start, end = (left + _WIDTH // 2, top + _HEIGHT), (x + _WIDTH // 2, y)
            bends = f"{start[0] + swing},{start[1] + _GAP} {end[0] + swing},{end[1] - _GAP}"
            edges.append(f'<path d="M{start[0]},{start[1]} C{bends} {end[0]},{end[1]}"/>')
        note = "input" if state == "input" else f"{record.target}, {state}, {record.seconds * 1e3:.3f} ms"
        boxes.append(
            f'<a href="#n{number}" class="{state}"><rect x="{x}" y="{y}" width="{_WIDTH}" height="{_HEIGHT}" rx="5"/>'
            f'<text x="{x + 8}" y="{y + 18}">{_label(record.name)}</text>'
            f'<text x="{x + 8}" y="{y + 35}">{escape(note)}</text></a>'
        )
    width, height = max(x for x, _ in taken) + _WIDTH + 2 * _GAP, max(y for _, y in taken) + _HEIGHT + 4
    return f'<nav><svg width="{width}" height="{height}">{"".join(edges + boxes)}</svg></nav>'


def _figures(name: str, array: np.ndarray) -> str:
    caption = escape(f"{name}: {array.dtype.name} {array.shape}")
    if not array.size:
        return f"<figure><figcaption>{caption}</figcaption></figure>"
    heights, summary = pictures.histogram(array)
    bars = "".join(f"M{3 * n + 1},120v{-max(120 * height, 1):.0f}" for n, height in enumerate(heights) if height)
    return (
        f'<figure><img alt="thumbnail" src="{pictures.thumbnail(array)}"><figcaption>{caption}</figcaption></figure>'
        f'<figure><svg width="192" height="120"><path d="{bars}" stroke="#566072" stroke-width="2"/></svg>'
        f"<figcaption>{summary}</figcaption></figure>"
    )


def page(
    nodes: Sequence[NodeRecord],
    values: Mapping[str, np.ndarray],
    inputs: Sequence[str],
    against: str | None,
    others: Mapping[str, Any],
) -> str:
    """`others` has, by node, its results on the target `against` and their first difference."""
    records = [*(NodeRecord(name, "", "", "", (), (name,), "input") for name in inputs), *nodes]
    total, states, sections = sum(record.seconds for record in nodes), [], []
    for number, record in enumerate(records):
        theirs, fault = others.get(record.name) or ([], None)
        states.append("differs" if fault and record.status == "done" else record.status)
        parts = [f"<h2>{escape(record.name)}</h2>"]
        if record.status != "input":
            kernels = ", ".join(kernel.name for kernel in record.kernels) or "none"
            facts = (
                f"{record.operator}({', '.join(record.inputs)}) at {record.source} · {states[-1]} on {record.target}"
            )
            parts.append(f"<small>{escape(facts)} · kernels: {escape(kernels)} · {record.seconds * 1e3:.3f} ms</small>")
            parts.append(f'<div class="time" style="width: {100 * record.seconds / (total or 1):.1f}%"></div>')
        problems = filter(None, [record.detail, fault and f"{fault.text} on {against}"])
        parts += [f'<p class="problem">{escape(problem)}</p>' for problem in problems]
        parts += [_figures(name, values[name]) for name in record.outputs if name in values]
        if fault:
            picture = pictures.difference(values[record.outputs[fault.output]], theirs[fault.output])
            caption = escape(f"difference from {against}")
            parts.append(f'<figure><img alt="difference" src="{picture}"><figcaption>{caption}</figcaption></figure>')
        sections.append(f'<section id="n{number}" class="{states[-1]}">{"".join(parts)}</section>')
    tally = ", ".join(f"{count} {state}" for state, count in Counter(states[len(inputs) :]).items())
    header = f"<header><h1>anylane run</h1><p>Nodes: {tally}. {total * 1e3:.3f} ms, unfused.</p></header>"
    return f"{_HEAD}{header}<main>{_draw_graph(records, states)}<article>{''.join(sections)}</article></main></html>"


def chrome_trace(nodes: Sequence[NodeRecord]) -> str:
    """A track for each target, with the nodes end to end."""
    tracks = {target: n for n, target in enumerate(dict.fromkeys(record.target for record in nodes))}
    events = [{"ph": "M", "name": "thread_name", "pid": 0, "tid": n, "args": {"name": t}} for t, n in tracks.items()]
    start = 0.0
    for record in nodes:
        if record.status not in ("pending", "failed"):
            facts = {"status": record.status, "source": record.source, "kernels": [k.name for k in record.kernels]}
            when = {"ts": start, "dur": record.seconds * 1e6, "pid": 0, "tid": tracks[record.target]}
            events.append({"ph": "X", "name": record.name, "cat": record.operator, **when, "args": facts})
            start += record.seconds * 1e6
    return json.dumps({"traceEvents": events})
