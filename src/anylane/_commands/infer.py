"""`anylane infer`: an ONNX model on files."""

import contextlib
import json
import logging
import os
import statistics
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .._errors import Error
from . import array_files, model_inputs
from .failure import CommandFailed, printable, reason, tell

_LARGEST_LABELS = 1 << 26  # bytes
_PROFILED_RUNS = 5


class _Progress(logging.Handler):
    count = 0

    def emit(self, record: logging.LogRecord) -> None:
        if record.getMessage().startswith("compiling "):
            if not self.count:
                tell("the first run compiles kernels, and keeps them for the next")
            self.count += 1
            tell(f"{record.getMessage()} ({self.count})")


@contextlib.contextmanager
def _showing_progress() -> Iterator[None]:
    log, handler = logging.getLogger("anylane"), _Progress()
    level = log.level
    log.setLevel(logging.DEBUG)
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


def _labels(path: str) -> dict[int, str]:
    try:
        with open(path, "rb") as file:
            data = file.read(_LARGEST_LABELS + 1)
        if len(data) > _LARGEST_LABELS:
            raise ValueError("it is over 64 MiB")
        if not path.lower().endswith(".json"):
            return dict(enumerate(data.decode("utf-8-sig").splitlines()))
        names = json.loads(data)
        pairs = enumerate(names) if isinstance(names, list) else names.get("id2label", names).items()
        return {int(index): str(name[-1] if isinstance(name, list) and name else name) for index, name in pairs}
    except (OSError, ValueError, AttributeError, RecursionError) as error:
        raise CommandFailed(f"cannot read labels from {path}: {reason(error)}") from None


def _show_classes(scores: np.ndarray, top: int, labels: dict[int, str] | None) -> None:
    if labels is not None and len(labels) != len(scores):
        raise CommandFailed(f"there are {len(labels)} labels, and the model has {len(scores)} classes")
    chances = scores.astype(np.float64)
    if not (chances.min() >= 0 and abs(chances.sum() - 1) < 1e-3):  # they are logits
        with np.errstate(invalid="ignore"):
            chances = np.exp(chances - np.logaddexp.reduce(chances))
    for index in np.argsort(-scores, kind="stable")[:top].tolist():
        print(f"  {chances[index]:6.1%}  {index:>5}  {printable((labels or {}).get(index, ''))}".rstrip())


def _show(outputs: dict[str, np.ndarray], top: int, labels: dict[int, str] | None) -> None:
    """The first output that is one row of floats is taken for the scores of classes."""
    is_row = (name for name, each in outputs.items() if each.dtype.kind == "f" and 1 < each.size in each.shape[:2])
    classes = next(is_row, None)
    if labels is not None and classes is None:
        raise CommandFailed("--labels: no output of the model is one row of scores")
    for name, array in outputs.items():
        if name == classes:
            _show_classes(array.ravel(), top, labels)
        else:
            ends = f", from {array.min():.6g} to {array.max():.6g}" if array.size else ""
            print(f"  {printable(name)}: {array.dtype} of shape {array.shape}{ends}")


def _show_profile(runs: Sequence[Sequence[Any]]) -> None:
    layers = [same[0]._replace(seconds=statistics.median(each.seconds for each in same)) for same in zip(*runs)]
    total = sum(layer.seconds for layer in layers)
    print(f"\n{'ms':>9} {'share':>6}  {'result':<20} {'kernels':<36} layer")
    for layer in layers:
        shape, kernels = "x".join(map(str, layer.shape)), " ".join(dict.fromkeys(layer.kernels))
        time = f"{layer.seconds * 1e3:9.3f} {layer.seconds / total:6.1%}"
        print(f"{time}  {shape:<20} {kernels:<36} {printable(layer.name)}")
    print(f"{total * 1e3:9.3f} in all, each layer's median of {len(runs)} runs")


def infer(options: Any) -> None:
    try:
        from ..onnx import InferenceSession
    except ImportError as error:
        raise CommandFailed(str(error)) from None
    labels = _labels(options.labels) if options.labels else None
    if options.output:
        if os.path.splitext(options.output)[1].lower() not in (".npz", ".npy", ".json"):
            raise CommandFailed(f"--output: expected a .npz, .npy or .json file, got {options.output}")
        array_files.check_destination(options.output)
    with _showing_progress():
        session = InferenceSession(options.model, target=options.target)
        ports = {each.name: each for each in session.get_inputs()}
        runs, failures = model_inputs.paired(list(ports.values()), options.inputs), 0
        if options.output and len(runs) > 1:
            raise CommandFailed(f"--output holds one run, and there are {len(runs)} inputs")
        for files in runs:
            try:
                feed = {name: model_inputs.read(path, ports[name], options) for name, path in files.items()}
                outputs = dict(zip((each.name for each in session.get_outputs()), session.run(None, feed)))
            except Error as error:
                if len(runs) == 1:
                    raise
                failures += 1
                tell(f"{' '.join(files.values())}: {error}")
                continue
            if options.output:
                array_files.write_outputs(options.output, outputs)
            print(printable(" ".join(files.values())))
            _show(outputs, options.top, labels)
            if options.profile:
                _show_profile([session.profile(feed) for _ in range(_PROFILED_RUNS)])
    if failures:
        raise CommandFailed(f"{failures} of {len(runs)} inputs failed")
