"""Calls and models whose shapes and parameters are new each time, and the memory that they hold."""

import importlib.util
import json
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from inputs import photo
from models import onnx_runtime

import anylane as al
from anylane.onnx import InferenceSession

_CALLS_PER_ROUND = 300
_MIN_SIDE, _MAX_SIDE = 150, 600


class Arguments(NamedTuple):
    crop: np.ndarray  # a view of the photo
    other: np.ndarray  # of the same size
    fraction: float  # from 0 to 1
    size: tuple[int, int]  # the height and width of another crop
    matrix: np.ndarray  # turns the crop about its centre


def _sigma(a: Arguments) -> float:
    return 0.5 + 1.5 * a.fraction


CALLS: dict[str, tuple[Callable[[Arguments], Any], Callable[[Arguments], Any]]] = {
    "resize to 224²": (lambda a: al.resize(a.crop, (224, 224)), lambda a: cv2.resize(a.crop, (224, 224))),
    "resize to a new size": (lambda a: al.resize(a.crop, a.size), lambda a: cv2.resize(a.crop, a.size[::-1])),
    "warp_affine, new angle": (
        lambda a: al.warp_affine(a.crop, a.matrix),
        lambda a: cv2.warpAffine(a.crop, a.matrix, a.crop.shape[1::-1]),
    ),
    "gaussian_blur 7, new sigma": (
        lambda a: al.gaussian_blur(a.crop, 7, sigma=_sigma(a), border="reflect101"),
        lambda a: cv2.GaussianBlur(a.crop, (7, 7), _sigma(a)),
    ),
    "add_weighted, new weights": (
        lambda a: al.add_weighted(a.crop, a.other, alpha=a.fraction, beta=1 - a.fraction),
        lambda a: cv2.addWeighted(a.crop, a.fraction, a.other, 1 - a.fraction, 0),
    ),
    "convert_color to the other": (
        lambda a: al.convert_color(a.crop, *(("rgb", "gray") if a.crop.ndim == 3 else ("gray", "rgb"))),
        lambda a: cv2.cvtColor(a.crop, cv2.COLOR_RGB2GRAY if a.crop.ndim == 3 else cv2.COLOR_GRAY2RGB),
    ),
    "flip": (lambda a: al.flip(a.crop), lambda a: cv2.flip(a.crop, 1)),
}


def _new_arguments(rng: np.random.Generator, channels: int) -> Arguments:
    height, width, *size = rng.integers(_MIN_SIDE, _MAX_SIDE + 1, 4).tolist()
    crop, other = (photo(channels)[y : y + height, x : x + width] for y, x in rng.integers(400, size=(2, 2)))
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), rng.uniform(-45, 45), 1)
    return Arguments(crop, other, rng.random(), (size[0], size[1]), matrix)


def _seconds(function: Callable[[Any], Any], arguments: list[Any]) -> float:
    start = time.perf_counter()
    for each in arguments:
        function(each)
    return time.perf_counter() - start


def calls(options: Any) -> Iterator[dict[str, Any]]:
    """Each round has arguments of its own. Tracing falls into the first, which the last column keeps in."""
    al.set_num_threads(options.threads)
    cv2.setNumThreads(options.threads)
    for kind, channels in (("RGB", 3), ("grey", 1)):
        for row in _calls_on(options, channels):
            yield row | {"row": f"{kind}: {row['row']}"}


def _calls_on(options: Any, channels: int) -> Iterator[dict[str, Any]]:
    rng, ratios, overall = np.random.default_rng(0), [], []
    for name, (ours, theirs) in CALLS.items():
        if not re.search(options.filter, name):
            continue
        with al.use(options.targets[0]):
            for each in [_new_arguments(rng, channels) for _ in range(30)]:  # This also compiles the kernels.
                assert np.abs(ours(each).astype(int) - theirs(each)).mean() < 1, name
            getattr(al, re.split("[ ,]", name)[0]).clear_programs()
            rounds = []
            for _ in range(options.rounds):
                arguments = [_new_arguments(rng, channels) for _ in range(_CALLS_PER_ROUND)]
                rounds.append([_seconds(side, arguments) / _CALLS_PER_ROUND * 1e6 for side in (ours, theirs)])
        own, peer = np.median(rounds, 0).tolist()
        ratios.append(peer / own)
        overall.append(sum(each[1] for each in rounds) / sum(each[0] for each in rounds))
        yield {"row": name, "µs": own, "OpenCV µs": peer, "ratio": ratios[-1], "with tracing": overall[-1]}
    means = {"ratio": statistics.geometric_mean(ratios), "with tracing": statistics.geometric_mean(overall)}
    yield {"row": "*geometric mean*", "µs": None, "OpenCV µs": None} | means


class Workload(NamedTuple):
    path: Path
    largest: tuple[int, ...]
    shapes: list[tuple[int, ...]]  # all different, and none larger


def _workloads(pattern: str) -> Iterator[tuple[str, Workload]]:
    """MiniLM comes from the model hub, and PP-OCR from the package rapidocr, which need not be able to run."""
    rng = np.random.default_rng(0)

    def distinct(*axes: Any) -> list[tuple[int, ...]]:
        grid = np.stack(np.meshgrid(*axes), -1).reshape(-1, len(axes))
        return [tuple(each) for each in rng.permutation(grid).tolist()]

    if re.search(pattern, "MiniLM"):
        from huggingface_hub import hf_hub_download

        path = Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
        yield "MiniLM", Workload(path, (1, 128), distinct([1], range(5, 128)))
    for name, part, largest, shapes in (
        ("PP-OCR detector", "det", (1, 3, 992, 992), distinct([1], [3], *[range(320, 961, 32)] * 2)),
        ("PP-OCR recogniser", "rec", (6, 3, 48, 800), distinct(range(1, 7), [3], [48], range(100, 800))),
    ):
        if re.search(pattern, name):
            if not (package := importlib.util.find_spec("rapidocr")):
                raise SystemExit("PP-OCR's models are missing: pip install --no-deps rapidocr")
            folder = Path(next(iter(package.submodule_search_locations or ())))
            yield name, Workload(max(folder.glob(f"models/*_{part}_*.onnx")), largest, shapes)


def _feed(session: Any, shape: tuple[int, ...]) -> dict[str, np.ndarray]:
    rng = np.random.default_rng(0)
    if len(shape) > 2:
        return {each.name: rng.uniform(-1, 1, shape).astype(np.float32) for each in session.get_inputs()}
    tokens = {"input_ids": rng.integers(1000, 9000, shape), "attention_mask": np.ones(shape, np.int64)}
    return {each.name: tokens.get(each.name, np.zeros(shape, np.int64)) for each in session.get_inputs()}


def models(options: Any) -> Iterator[dict[str, Any]]:
    """A new session runs one shape, and then 80 others, with the kernels compiled. The two sides take turns."""
    al.set_num_threads(options.threads)
    for name, (path, largest, shapes) in _workloads(options.filter):
        earlier = InferenceSession(path, target=options.targets[0])
        for shape in shapes[-3:]:
            earlier.run(None, _feed(earlier, shape))
        sessions = InferenceSession(path, target=options.targets[0]), onnx_runtime(path, options.threads)
        times = []
        for shape in (largest, *shapes[:80]):
            feed, results = _feed(earlier, shape), []
            for session in sessions:
                time.sleep(0.1 * (options.threads > 1))  # Idle workers spin for a while.
                start = time.perf_counter()
                results.append(session.run(None, feed)[0])
                times.append(time.perf_counter() - start)
            assert np.abs(results[0] - results[1]).max() <= 2e-3 * max(np.abs(results[1]).max(), 1), (name, shape)
        first, *later = np.reshape(times, (-1, 2))
        own, peer = np.sum(later, 0).tolist()
        row = {"row": name, "ms": own / len(later) * 1e3, "ORT ms": peer / len(later) * 1e3, "ratio": peer / own}
        yield row | {
            "first run, s": float(first[0]),
            "ORT's": float(first[1]),
            "with it": float((peer + first[1]) / (own + first[0])),
        }


# It runs in a process of its own, and prints the resident MiB after the first shape and after the others.
_RESIDENT = """
import json, sys, numpy as np
engine, path, shapes = sys.argv[1], sys.argv[2], json.load(sys.stdin)
if engine == "anylane":
    import anylane.onnx
    anylane.set_num_threads(1)
    session = anylane.onnx.InferenceSession(path)
else:
    import onnxruntime
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
for some in (shapes[:1], shapes[1:]):
    for shape in some:
        ones = np.ones(shape, "float32" if len(shape) > 2 else "int64")
        session.run(None, {each.name: ones for each in session.get_inputs()})
    print(next(int(line.split()[1]) / 1024 for line in open("/proc/self/status") if "VmRSS" in line))
"""
_RESIDENT_AFTER_CALLS = """
import numpy as np, anylane as al
image = np.zeros((800, 800, 3), np.uint8)
for heights in (range(790, 800), range(690, 790)):
    for height in heights:
        for width in range(700, 800):
            al.gaussian_blur(al.resize(image[:height, :width], (width, height)), 5, sigma=1 + width / 999)
    print(next(int(line.split()[1]) / 1024 for line in open("/proc/self/status") if "VmRSS" in line))
"""


def _resident(script: str, *arguments: Any, shapes: Any = None) -> list[float]:
    command = [sys.executable, "-c", script, *arguments]
    return [float(each) for each in subprocess.check_output(command, input=json.dumps(shapes), text=True).split()]


def memory(options: Any) -> Iterator[dict[str, Any]]:
    """Resident memory after the largest shape, and after many more, with the kernels cached. Linux only."""
    for name, (path, largest, shapes) in _workloads(options.filter):
        _resident(_RESIDENT, "anylane", path, shapes=[largest, *shapes[:10]])  # It compiles what is missing.
        own, peer = (_resident(_RESIDENT, each, path, shapes=[largest, *shapes[:100]]) for each in ("anylane", "ort"))
        yield {"row": f"{name}, 100 more shapes", "MiB at first": own[0], "MiB after": own[1], "ORT after": peer[1]}
    if re.search(options.filter, "resize"):
        own = [_resident(_RESIDENT_AFTER_CALLS) for _ in range(2)][1]
        name = "`resize` and `gaussian_blur`, 10,000 more shapes"
        yield {"row": name, "MiB at first": own[0], "MiB after": own[1], "ORT after": None}
