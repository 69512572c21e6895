"""A sample of operators on each usable target, in child processes, against the reference."""

import time
from collections.abc import Iterator, Sequence
from typing import Any

from .._hardware import child

TIMEOUT = 600.0  # an Atom compiles slowly
OPERATORS = ("remap", "resize", "gaussian_blur", "convert_color", "add", "gemm", "conv")
_GLES_OPERATORS = ("remap", "resize", "add", "gemm", "conv")


def _arguments(name: str) -> tuple[Any, ...]:
    import numpy as np

    rng = np.random.default_rng(0)
    image = rng.integers(0, 256, (240, 320, 3), np.uint8)
    rows, columns = np.indices((240, 320), np.float32)
    matrix = rng.random((128, 144), np.float32)
    return {
        "remap": (image, columns * 1.02 - 3, rows + columns / 16),
        "resize": (image, (360, 480)),
        "gaussian_blur": (image, 5),
        "convert_color": (image, "rgb", "gray"),
        "add": (image, image[::-1]),
        "gemm": (matrix, matrix.T),
        "conv": (matrix.reshape(1, 32, 24, 24), matrix[:32].reshape(16, 32, 3, 3)),
    }[name]


def outcome(target: str, name: str) -> dict[str, Any]:
    """Checks and times one operator on one target. This runs in the child process."""
    import anylane.testing

    operator, arguments, times = getattr(anylane, name), _arguments(name), []
    try:
        anylane.testing.check(operator, *arguments, targets=[target])
    except (AssertionError, anylane.Error) as error:
        return {"seconds": None, "problem": str(error)}
    for _ in range(4):
        start = time.perf_counter()
        operator(*arguments, target=target)
        times.append(time.perf_counter() - start)
    return {"seconds": min(times), "problem": None}


def _run_in_child(target: str, names: Sequence[str]) -> dict[str, Any]:
    script = f"from {__name__} import outcome\nanswer = {{name: outcome({target!r}, name) for name in {names!r}}}"
    try:
        return dict(child.ask(script, TIMEOUT, same_cpu=True))
    except child.ChildFailed as failure:
        if len(names) == 1 or failure.hung:
            return {name: {"seconds": None, "problem": f"it {failure}"} for name in names}
        return {name: _run_in_child(target, [name])[name] for name in names}  # to find which it was


def run_self_test(report: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    variants = [name for name, state in report["variants"].items() if state["usable"]]
    for target in (*variants, *(device["target"] for device in report["opencl"]["devices"])):
        yield target, _run_in_child(target, OPERATORS)
    if report["gles"]["device"]:
        yield "gles", _run_in_child("gles", _GLES_OPERATORS)
    yield "reference", _run_in_child("reference", OPERATORS)
