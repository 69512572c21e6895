"""Speech and language models beside ONNX Runtime, on the files that tools/export_sequence_models.py wrote."""

import itertools
import json
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import onnx
from models import onnx_runtime
from sequence_programs import PROGRAMS, gpt2_steps, kokoro_feed, relative_error
from timing import interleaved

import anylane as al
from anylane.onnx import InferenceSession

_CACHE_LENGTHS = (16, 128, 512)
_TIMED_TOKENS = 8

# Run in a process of its own, which imports nothing but the engine.
_PEAK_MEMORY = """
import importlib, json, sys
from sequence_programs import PROGRAMS
engine, name, path, threads = sys.argv[1:]
library = importlib.import_module(engine)
options = library.SessionOptions()
options.intra_op_num_threads, options.log_severity_level = int(threads), 3
PROGRAMS[name].run(library.InferenceSession(path, options))
print(json.dumps(next(int(line.split()[1]) / 1024 for line in open("/proc/self/status") if "VmHWM" in line)))
"""


def _paths(options: Any) -> dict[str, Path]:
    paths = {name: Path(options.models or ".") / f"{name}.onnx" for name in PROGRAMS if re.search(options.filter, name)}
    if missing := [str(path) for path in paths.values() if not path.exists()]:
        raise SystemExit(f"{missing[0]} is missing: give --models the folder of tools/export_sequence_models.py")
    return paths


def _peak_memory(engine: str, name: str, path: Path, threads: int) -> float:
    command = [sys.executable, "-c", _PEAK_MEMORY, engine, name, str(path.resolve()), str(threads)]
    return float(json.loads(subprocess.check_output(command, cwd=Path(__file__).parent)))


def _check_kokoro(path: Path, target: str) -> None:
    """Compares the spectrogram in the middle of the model, and the sound that follows from ONNX Runtime's."""
    model, feed = onnx.load(path), kokoro_feed(12)
    (stft,) = [node for node in model.graph.node if node.op_type == "STFT"]
    model.graph.output.append(onnx.helper.make_empty_tensor_value_info(name := stft.output[0]))
    sound, spectrogram = onnx_runtime(model.SerializeToString(), 1).run(None, feed)
    assert relative_error(InferenceSession(model, target=target).run([name], feed)[0], spectrogram) < 5e-3
    model.graph.node.remove(stft)
    model.graph.input.append(onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, spectrogram.shape))
    assert relative_error(InferenceSession(model, target=target).run(None, feed | {name: spectrogram})[0], sound) < 1e-3


def sequences(options: Any) -> Iterator[dict[str, Any]]:
    """Each model as its program calls it, and the peak resident memory of a process that does. Linux only."""
    al.set_num_threads(options.threads)
    ratios = []
    for name, path in _paths(options).items():
        program = PROGRAMS[name]
        if name == "kokoro":
            _check_kokoro(path, options.targets[0])
        sessions = {"anylane": InferenceSession(path, target=options.targets[0])}
        sessions["ORT"] = onnx_runtime(path, options.threads)
        calls = {engine: partial(program.run, session) for engine, session in sessions.items()}
        error = max(map(program.error, calls["anylane"](), calls["ORT"]()))
        assert error <= program.bound, (name, error)
        seconds = interleaved(calls, options.rounds, 0.1, rest=0.1 * (options.threads > 1))
        del sessions, calls
        ratios.append(seconds["ORT"] / seconds["anylane"])
        ours, theirs = (_peak_memory(each, name, path, options.threads) for each in ("anylane.onnx", "onnxruntime"))
        row = {"model": name} | {f"{engine} ms": each * 1e3 for engine, each in seconds.items()}
        yield (row := row | {"×": ratios[-1], "MiB": ours, "ORT, MiB": theirs})
    if ratios:
        yield dict.fromkeys(row) | {"model": "geometric mean", "×": statistics.geometric_mean(ratios)}


def _time_tokens(steps: Iterator[Any]) -> float:
    seconds = []
    for _ in range(_TIMED_TOKENS):
        start = time.perf_counter()
        next(steps)
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


def tokens(options: Any) -> Iterator[dict[str, Any]]:
    """GPT-2's time for a token, as its cache grows."""
    al.set_num_threads(options.threads)
    path = Path(options.models or ".") / "gpt2.onnx"
    sessions = {
        "anylane": InferenceSession(path, target=options.targets[0]),
        "ORT": onnx_runtime(path, options.threads),
    }
    for length in _CACHE_LENGTHS:
        row: dict[str, Any] = {"cached tokens": length}
        for engine, session in sessions.items():
            steps = itertools.islice(gpt2_steps(session, length), 2, None)
            next(steps)
            row[f"{engine} ms"] = _time_tokens(steps) * 1e3
        yield row | {"×": row["ORT ms"] / row["anylane ms"]}
