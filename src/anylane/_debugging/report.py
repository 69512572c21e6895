"""Formats a run as one HTML page, or as a Chrome trace.

Names may come from a model, so every one goes through `escape`, and the page allows no script.
"""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from html import escape

import numpy as np

from . import pictures
from .probing import Comparison
from .records import NodeRecord

# The size of a node's box and the space between boxes, in pixels.
_WIDTH = 190
_HEIGHT = 44
_GAP = 26
_MAX_LABEL = 24  # characters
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
    return escape(text if len(text) <= _MAX_LABEL else text[: _MAX_LABEL - 1] + "…")


def _draw_edge(source: tuple[int, int], destination: tuple[int, int]) -> str:
    """Draws a curve from the bottom of one box to the top of another, each given by its top left corner."""
    x0, y0 = source[0] + _WIDTH // 2, source[1] + _HEIGHT
    x1, y1 = destination[0] + _WIDTH // 2, destination[1]
    swing = 0.85 * _WIDTH if y1 - y0 > _GAP else 0.0  # An edge that skips rows goes around the nodes in between.
    return f'<path d="M{x0},{y0} C{x0 + swing},{y0 + _GAP} {x1 + swing},{y1 - _GAP} {x1},{y1}"/>'


def _draw_graph(records: Sequence[NodeRecord], states: Sequence[str]) -> str:
    """Draws the graph as SVG.

    Each node is one row below the lowest that feeds it, in the first free column from the leftmost that does.
    """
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
        edges += [_draw_edge(source, (x, y)) for source in sources]
        note = "input" if state == "input" else f"{record.target}, {state}, {record.seconds * 1e3:.3f} ms"
        boxes.append(
            f'<a href="#n{number}" class="{state}"><rect x="{x}" y="{y}" width="{_WIDTH}" height="{_HEIGHT}" rx="5"/>'
            f'<text x="{x + 8}" y="{y + 18}">{_label(record.name)}</text>'
            f'<text x="{x + 8}" y="{y + 35}">{escape(note)}</text></a>'
        )
    width = max(x for x, _ in taken) + _WIDTH + 2 * _GAP
    height = max(y for _, y in taken) + _HEIGHT + 4
    return f'<nav><svg width="{width}" height="{height}">{"".join(edges + boxes)}</svg></nav>'


def _figures(name: str, array: np.ndarray) -> str:
    """Returns the thumbnail and the histogram of one value."""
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


def _node_facts(record: NodeRecord, state: str, total_seconds: float) -> str:
    """Returns a line about a node's call, and a bar for its share of the time."""
    call = f"{record.operator}({', '.join(record.inputs)}) at {record.source} · {state} on {record.target}"
    kernels = ", ".join(kernel.name for kernel in record.kernels) or "none"
    return (
        f"<small>{escape(call)} · kernels: {escape(kernels)} · {record.seconds * 1e3:.3f} ms</small>"
        f'<div class="time" style="width: {100 * record.seconds / (total_seconds or 1):.1f}%"></div>'
    )


def page(
    nodes: Sequence[NodeRecord],
    values: Mapping[str, np.ndarray],
    inputs: Sequence[str],
    against: str | None,
    comparisons: Mapping[str, Comparison | None],
) -> str:
    """Returns the HTML for a run. `comparisons` has, by node, what the target `against` gave."""
    input_records = [NodeRecord(name, "", "", "", (), (name,), "input") for name in inputs]
    records = [*input_records, *nodes]
    total = sum(record.seconds for record in nodes)
    states, sections = [], []
    for number, record in enumerate(records):
        theirs, fault, lack = comparisons.get(record.name) or Comparison([], None)
        state = "differs" if fault and record.status == "done" else record.status
        parts = [f"<h2>{escape(record.name)}</h2>"]
        if record.status != "input":
            parts.append(_node_facts(record, state, total))
        not_compared = lack and f"Not compared with {against}: it does not have {lack}"
        problems = filter(None, [record.detail, fault and f"{fault.text} on {against}", not_compared])
        parts += [f'<p class="problem">{escape(problem)}</p>' for problem in problems]
        parts += [_figures(name, values[name]) for name in record.outputs if name in values]
        if fault:
            picture = pictures.difference(values[record.outputs[fault.output]], theirs[fault.output])
            caption = escape(f"difference from {against}")
            parts.append(f'<figure><img alt="difference" src="{picture}"><figcaption>{caption}</figcaption></figure>')
        states.append(state)
        sections.append(f'<section id="n{number}" class="{state}">{"".join(parts)}</section>')
    tally = ", ".join(f"{count} {state}" for state, count in Counter(states[len(inputs) :]).items())
    header = f"<header><h1>anylane run</h1><p>Nodes: {tally}. {total * 1e3:.3f} ms, unfused.</p></header>"
    return f"{_HEAD}{header}<main>{_draw_graph(records, states)}<article>{''.join(sections)}</article></main></html>"


def chrome_trace(nodes: Sequence[NodeRecord]) -> str:
    """Returns the JSON for a trace that has a track for each target, and the nodes end to end."""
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
