"""`anylane tune`: searches for the quickest OpenCL settings, and saves them."""

import argparse
import math
import os
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from tqdm import tqdm

from .._base.errors import ValidationError
from .._core.operator import Operator
from .._runtimes.devices import device_of
from .._runtimes.opencl import tuning
from .._runtimes.targets import resolve, use
from .._tuning.search import QUICK, THOROUGH, Outcome, collect_steps, search
from .._tuning.trial import Step
from . import literals, model_runs, subjects
from .failure import CommandFailed, printable, reason
from .outputs import Outputs


def _array(text: str, rng: np.random.Generator) -> np.ndarray:
    """Returns the array that SHAPE or SHAPE:TYPE stands for."""
    shape, _, dtype = text.partition(":")
    if not re.fullmatch(r"uint8|int8|uint16|int16|int32|float32|", dtype):
        raise CommandFailed(f"--input: expected a type such as uint8 or float32 after the colon, got {text!r}")
    array = model_runs.input_array(shape, dtype or "float32")
    return array if shape.lower().endswith(".npy") else rng.integers(1, 100, array.shape, np.uint8).astype(array.dtype)


def _call(operator: Operator, inputs: dict[str, list[str]], used: set[str]) -> None:
    """Calls an operator with its arguments from --input: arrays as shapes, and the others as in `anylane run`."""
    given = {name: inputs[name] for name in operator.schema.roles if name in inputs}
    used.update(given)
    if not given:
        first = next(iter(operator.schema.roles))
        raise CommandFailed(
            f"{operator.__name__} is tuned for certain sizes: give --input {first}=1080x1920:uint8 and so on"
        )
    rng = np.random.default_rng(0)
    operator.clear_programs()  # so that each call is lowered, and observed
    for turn in range(max(map(len, given.values()))):
        texts = {name: values[min(turn, len(values) - 1)] for name, values in given.items()}
        try:
            operator(
                **{
                    n: _array(text, rng) if operator.schema.roles[n] else literals.parse(text)
                    for n, text in texts.items()
                }
            )
        except (TypeError, argparse.ArgumentTypeError) as error:
            raise CommandFailed(f"--input: {error}") from None


def _steps(options: Any, target: str) -> list[Step]:
    inputs, used = subjects.group_assignments(options.input or []), set[str]()
    with use(target), collect_steps() as steps:
        for subject in options.subjects:
            for operator in subjects.visit(subject, inputs, used):
                _call(operator, inputs, used)
    subjects.require_all_used(inputs, used)
    if not steps:
        raise CommandFailed(
            "there is nothing to tune: name an operator, a model, a graph, or a function that makes calls"
        )
    return list(steps.values())


def _lines(step: Step, outcome: Outcome) -> Iterator[str]:
    def shown(seconds: float) -> str:
        return f"{seconds * 1e6:.1f} µs" if seconds < math.inf else "wrong"

    shape = "×".join(map(str, step.outs[0].shape))
    yield f"{step.declaration.name} {shape}: {shown(outcome.before)} -> {shown(outcome.after)}, {outcome.tried} tried"
    yield from (f"  rejected {each.splitlines()[0][:200]}" for each in outcome.rejected)


def tune(options: Any) -> None:
    if not (target := resolve(options.target)).startswith("opencl"):
        raise CommandFailed(f"--target: expected opencl or opencl:N, got {options.target!r}")
    if not (file := os.path.abspath(options.output) if options.output else tuning.path()):
        raise CommandFailed("there is no home folder for the tuning file: give --output, or set ANYLANE_TUNING")
    device, found, failed = device_of(target), dict[str, tuple[int, ...]](), 0
    outputs = Outputs(overwrite=True, inputs=subjects.files_read(options.subjects, options.input or []))

    def save() -> None:
        content = tuning.merge(file, device.identity, found)  # which raises for any file but a tuning file
        with outputs.open(file) as stream:
            stream.write(content)

    try:
        tuning.read(file)
        steps = _steps(options, target)
        os.makedirs(os.path.dirname(file), exist_ok=True)
        save()  # so that a bad path costs no searching
        for step in tqdm(steps, unit="operator", disable=None, leave=False):
            try:
                outcome = search(step, target, THOROUGH if options.thorough else QUICK, found)
            except ValidationError as error:  # noise makes bad indices
                tqdm.write(printable(f"{step.declaration.name} was left as it is: {error}"))
                continue
            found |= outcome.settings
            failed += outcome.after == math.inf
            save()  # at once, so that Ctrl-C loses little
            tqdm.write(printable("\n".join(_lines(step, outcome))))
    except OSError as error:
        raise CommandFailed(f"cannot write {file}: {reason(error)}") from None
    print(printable(f"Wrote {len(found)} settings for {device.name} to {file}."))
    if failed:
        raise CommandFailed(f"{failed} operator(s) gave a wrong result with every setting: the driver may be at fault")
