"""int8 models beside ONNX Runtime."""

import re
import statistics
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from contest import relative_distance
from models import model_feed, onnx_runtime
from timing import interleaved

import anylane as al
from anylane.onnx import InferenceSession


def int8_models(options: Any) -> Iterator[dict[str, Any]]:
    """The models are those of tools/quantize_models.py. An error is the distance from the float32 model's result."""
    al.set_num_threads(options.threads)
    rows = []
    for path in sorted(Path(options.models, "int8").glob("*.onnx")):
        if not re.search(options.filter, path.stem):
            continue
        peer, float_path = onnx_runtime(path, options.threads), path.parents[1] / f"{path.stem.split('-')[0]}.onnx"
        feed, calls = model_feed(peer), dict[str, Callable[[], Any]]()
        for target in options.targets:
            calls[target] = partial(InferenceSession(path, target=target).run, None, feed)
            calls[f"{target} float32"] = partial(InferenceSession(float_path, target=target).run, None, feed)
        calls["ORT"] = partial(peer.run, None, feed)
        # Idle workers spin for a while, on cores that the next contender needs.
        seconds = interleaved(calls, options.rounds, 0.1, rest=0.1 * (options.threads > 1))
        best, ratios = options.targets[0], {}
        for target in options.targets:
            ratios[f"`{target}` × ORT"] = seconds["ORT"] / seconds[target]
            ratios[f"`{target}` × float32"] = seconds[f"{target} float32"] / seconds[target]
        exact = calls[f"{best} float32"]()[0]
        errors = {
            "Error, %": 100 * relative_distance(calls[best]()[0], exact),
            "ORT's": 100 * relative_distance(calls["ORT"]()[0], exact),
        }
        rows.append(ratios)
        yield {"row": path.stem, "ms": seconds[best] * 1e3, "ORT ms": seconds["ORT"] * 1e3} | ratios | errors
    if rows:
        means = {name: statistics.geometric_mean(row[name] for row in rows) for name in rows[0]}
        yield {"row": "*geometric mean*", "ms": None, "ORT ms": None} | means | dict.fromkeys(errors)
