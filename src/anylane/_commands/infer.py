"""`anylane infer`: an ONNX model on files."""

import contextlib
import logging
import os
import statistics
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .._base.errors import Error
from . import array_files, model_inputs
from .failure import CommandFailed, printable, tell
from .labels import match_classes, read_labels
from .outputs import Outputs
from .parsing import expand_wildcards

_LOGIT_OPERATORS = ("Gemm", "MatMul", "Conv", "Add", "GlobalAveragePool")  # a classifier's usual last layers
_RESHAPING_OPERATORS = ("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Cast")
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


def _ends_in_a_linear_layer(session: Any, output: str) -> bool:
    from ..onnx._session import model_of  # The onnx package is optional.

    for node in reversed(model_of(session).file.proto.graph.node):
        if output in node.output:
            if node.op_type not in _RESHAPING_OPERATORS:
                return node.op_type in _LOGIT_OPERATORS
            output = node.input[0]
    return False


def _as_probabilities(scores: np.ndarray, from_linear_layer: bool) -> np.ndarray:
    """Applies a softmax to logits. What a softmax or a sigmoid has already made is left as it is."""
    values = scores.astype(np.float64)
    if values.min() >= 0 and values.max() <= 1 and (not from_linear_layer or abs(values.sum() - 1) < 1e-3):
        return values
    with np.errstate(invalid="ignore"):
        probabilities: np.ndarray = np.exp(values - np.logaddexp.reduce(values))
    return probabilities


def _show_classes(scores: np.ndarray, from_linear_layer: bool, top: int, labels: dict[int, str] | None) -> None:
    names = None if labels is None else match_classes(labels, len(scores))
    probabilities = _as_probabilities(scores, from_linear_layer)
    for index in np.argsort(-scores, kind="stable")[:top].tolist():
        print(f"  {probabilities[index]:6.1%}  {index:>5}  {printable(names[index]) if names else ''}".rstrip())


def _show(session: Any, outputs: dict[str, np.ndarray], top: int, labels: dict[int, str] | None) -> None:
    """The first output that is one row of floats is taken for the scores of classes."""
    is_row = (name for name, each in outputs.items() if each.dtype.kind == "f" and 1 < each.size in each.shape[:2])
    classes = next(is_row, None)
    if labels is not None and classes is None:
        raise CommandFailed("--labels: no output of the model is one row of scores")
    for name, array in outputs.items():
        if name == classes:
            _show_classes(array.ravel(), _ends_in_a_linear_layer(session, name), top, labels)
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
    labels = read_labels(options.labels) if options.labels else None
    arguments = expand_wildcards(options.inputs)
    named_files = [options.model, options.labels, *arguments, *(each.partition("=")[2] for each in arguments)]
    destination = Outputs(options.overwrite, filter(None, named_files))
    if options.output:
        if os.path.splitext(options.output)[1].lower() not in (".npz", ".npy", ".json"):
            raise CommandFailed(f"--output: expected a .npz, .npy or .json file, got {options.output}")
        destination.claim(options.output)
    with _showing_progress():
        session = InferenceSession(options.model, target=options.target)
        ports = {each.name: each for each in session.get_inputs()}
        runs, failures = model_inputs.paired(list(ports.values()), arguments), 0
        if options.output and len(runs) > 1:
            raise CommandFailed(f"--output holds one run, and there are {len(runs)} inputs")
        reader = model_inputs.InputReader(options)
        for files in runs:
            try:
                feed = {name: reader.read(path, ports[name]) for name, path in files.items()}
                outputs = dict(zip((each.name for each in session.get_outputs()), session.run(None, feed)))
            except Error as error:
                if len(runs) == 1:
                    raise
                failures += 1
                tell(f"{' '.join(files.values())}: {error}")
                continue
            if options.output:
                array_files.write_model_outputs(destination, options.output, outputs)
            print(printable(" ".join(files.values())))
            _show(session, outputs, options.top, labels)
            if options.profile:
                _show_profile([session.profile(feed) for _ in range(_PROFILED_RUNS)])
    if failures:
        raise CommandFailed(f"{failures} of {len(runs)} inputs failed")
