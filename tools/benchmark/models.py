"""Whole networks at batch 1, beside ONNX Runtime and OpenVINO."""

import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import limits
import numpy as np
import onnx
import onnxruntime
from timing import interleaved

import anylane as al
from anylane._graphs.graph import ir_of
from anylane.onnx import InferenceSession

TOKENS = 128

# Run in a process of its own, which imports nothing but the engine.
_FIRST_RESULT = """
import time
start = time.perf_counter()
import json, sys, numpy as np
engine, path, inputs = sys.argv[1:]
if engine == "anylane":
    from anylane.onnx import InferenceSession
    session = InferenceSession(path)
else:
    import onnxruntime
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(path, options)
feed = dict(np.load(inputs))
session.run(None, feed)
seconds = time.perf_counter() - start
session.run(None, feed)
print(json.dumps([seconds, next(int(line.split()[1]) / 1024 for line in open("/proc/self/status") if "VmHWM" in line)]))
"""


def _paths(options: Any) -> Iterator[Path]:
    exported = sorted(Path(options.models).glob("*.onnx")) if options.models else []
    light = sorted((Path(onnx.__file__).parent / "backend/test/data/light").glob("*.onnx"))
    return (path for path in (*exported, *light) if re.search(options.filter, path.stem))


def onnx_runtime(path: Path | bytes, threads: int) -> Any:
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = threads, 3
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    return onnxruntime.InferenceSession(path, settings, providers=["CPUExecutionProvider"])


def operations(graph: al.Graph) -> int:
    """The floating-point operations of its convolutions and matrix products, by their definitions."""
    total = 0
    for node in ir_of(graph).nodes:
        name, result = node.declaration.name, node.outputs[0].spec
        if name == "gemm":
            total += result.size * node.declaration.k
        elif name in ("conv", "conv_transpose", "fully_connected"):
            walked, weights = node.arrays[0].spec if name == "conv_transpose" else result, node.arrays[1].spec
            total += walked.size * weights.size // walked.shape[-1 if name == "fully_connected" else 1]
    return 2 * total


def model_feed(session: Any) -> dict[str, np.ndarray]:
    rng = np.random.default_rng(0)
    tokens = {"input_ids": rng.integers(1000, 9000, (1, TOKENS))}
    return {
        each.name: rng.standard_normal(each.shape, np.float32)
        if "float" in each.type
        else tokens.get(each.name, np.ones((1, TOKENS), np.int64))
        for each in session.get_inputs()
    }


def import_openvino() -> Any:
    """None if it is not installed."""
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # so that it reports nothing
    try:
        import openvino.opset13
    except ImportError:
        return None
    return openvino


def openvino_settings() -> dict[str, Any]:
    return {
        "INFERENCE_NUM_THREADS": al.get_num_threads(),
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY",
        "ENABLE_CPU_PINNING": False,  # which would pin us too
    }


def _openvino(path: Path, feed: dict[str, np.ndarray], options: Any) -> Callable[[], Any] | None:
    if not (openvino := import_openvino()):
        return None
    model = (core := openvino.Core()).read_model(path)
    model.reshape({name: array.shape for name, array in feed.items()})
    try:
        compiled = core.compile_model(model, "CPU", openvino_settings())
    except RuntimeError:
        if options.hold_peers == "sse4":  # it cannot compile transformers for SSE
            return None
        raise
    layers = [op.get_rt_info() for op in compiled.get_runtime_model().get_ops()]
    kernels = {each["primitiveType"].astype(str) for each in layers if each["layerType"].astype(str) == "Convolution"}
    above = {"sse4": "avx", "avx2": "avx512"}.get(options.hold_peers)
    assert not (above and above in str(kernels)), f"OpenVINO was not held back: {kernels}"
    return partial(compiled.create_infer_request().infer, feed, share_inputs=True)


def models(options: Any) -> Iterator[dict[str, Any]]:
    """With --hold-peers the ratio is to OpenVINO, since ONNX Runtime cannot be held back."""
    al.set_num_threads(options.threads)
    ratios: dict[str, list[float]] = {}
    for path in _paths(options):
        peer = onnx_runtime(path, options.threads)
        feed = model_feed(peer)
        calls = {target: partial(InferenceSession(path, target=target).run, None, feed) for target in options.targets}
        expected = peer.run(None, feed)[0]
        for target, call in calls.items():
            assert np.abs(call()[0] - expected).max() <= 1e-4 * np.abs(expected).max(), (path, target)
        calls |= {"ORT": partial(peer.run, None, feed), "OpenVINO": _openvino(path, feed, options)}
        peak, calls_of_it = limits.arithmetic(operations(InferenceSession(path).graph(feed)), options.targets[0])
        # Idle workers spin for a while, on cores that the next contender needs.
        seconds = interleaved(
            {n: c for n, c in calls.items() if c} | {"peak": peak},
            options.rounds,
            0.1,
            rest=0.1 * (options.threads > 1),
        )
        row = {"model": path.stem} | {f"{name} ms": seconds[name] * 1e3 if name in seconds else None for name in calls}
        row["limit"] = f"{seconds['peak'] * calls_of_it / seconds[options.targets[0]]:.0%} F"
        against = seconds.get("OpenVINO" if options.hold_peers else "ORT")
        for target in options.targets:
            row[f"{target} ×"] = against and against / seconds[target]
            ratios.setdefault(f"{target} ×", []).extend([row[f"{target} ×"]] if against else [])
        yield row
    if ratios:
        yield (
            dict.fromkeys(row)
            | {"model": "geometric mean"}
            | {n: statistics.geometric_mean(r) for n, r in ratios.items() if r}
        )


def readiness(options: Any) -> Iterator[dict[str, Any]]:
    """From a process's start to its first result, and its peak resident memory, on one thread. Linux only."""

    def measure(engine: str, path: Path, inputs: str, cache: str, **variables: str) -> list[float]:
        environment = os.environ | {"ANYLANE_CACHE_DIR": cache, "ANYLANE_NUM_THREADS": "1"} | variables
        return json.loads(
            subprocess.check_output([sys.executable, "-c", _FIRST_RESULT, engine, path, inputs], env=environment)
        )

    for path in _paths(options):
        with tempfile.TemporaryDirectory() as folder:
            np.savez(inputs := f"{folder}/inputs.npz", **model_feed(onnx_runtime(path, 1)))
            cold, warm, peer = (measure(each, path, inputs, folder) for each in ("anylane", "anylane", "onnxruntime"))
            release = options.release and measure(
                "anylane", path, inputs, f"{folder}/empty", PYTHONPATH=options.release
            )
        times = {"Empty cache, s": cold[0], "Release wheel, s": release and release[0], "Warm cache, s": warm[0]}
        yield {"model": path.stem} | times | {"ORT, s": peer[0], "MiB": warm[1], "ORT, MiB": peer[1]}
