"""Which operators there are to tune, and the search through one's candidates."""

import contextlib
import logging
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from .._base.errors import CompileError, ResourceError
from .._core.lowering import observe_lowering
from .._runtimes.base import Builder
from .._runtimes.opencl.builder import OpenCLBuilder
from .._runtimes.operand import Operand
from .trial import Step, Trial

_log = logging.getLogger("anylane")
_GAIN = 0.98  # that a candidate must show, so that noise does not unseat a default


class Effort(NamedTuple):
    candidates: int  # of each configuration, the most promising first
    rounds: int


QUICK, THOROUGH = Effort(6, 1), Effort(10_000, 3)


class Outcome(NamedTuple):
    settings: dict[str, tuple[int, ...]]  # empty, if no candidate was right
    before: float  # seconds with the defaults, which is infinite if their result is wrong
    after: float
    tried: int
    rejected: list[str]


def _step_identity(step: Step) -> str:
    layouts = [each and (*each[1:], each.constant) for each in (*step.outs, *step.operands)]
    options = getattr(step.declaration, "call_recipe", None) or getattr(step.declaration, "expression", None)
    return repr((step.declaration.name, options, layouts))


@contextlib.contextmanager
def collect_steps() -> Iterator[dict[str, Step]]:
    """Collects the distinct operators that any thread lowers for OpenCL."""
    steps: dict[str, Step] = {}

    def observe(build: Builder, declaration: Any, outs: Sequence[Operand], operands: Sequence[Operand | None]) -> None:
        if isinstance(build, OpenCLBuilder) and not build.writable:  # not a step of another operator
            examples = [build.examples.get(each.buffer) if each else None for each in operands]
            step = Step(declaration, outs, operands, examples)
            steps.setdefault(_step_identity(step), step)

    with observe_lowering(observe):
        yield steps


def search(step: Step, target: str, effort: Effort, fixed: Mapping[str, tuple[int, ...]]) -> Outcome:
    """Tunes one configuration at a time, in the order that they are met. Those in `fixed` are left as they are."""
    trial, rejected = Trial(step, target), list[str]()
    program, choices = trial.lower(settings := dict(fixed))
    before = best = trial.seconds(program, effort.rounds) if trial.is_right(program) else math.inf
    done, tried = set(fixed), 1
    while name := next((each for each in choices if each not in done), None):
        done.add(name)
        candidates, taken = choices[name]
        # If the default is wrong, any that is right will be welcome.
        for candidate in (
            each for each in candidates[: effort.candidates if best < math.inf else None] if each != taken
        ):
            tried += 1
            try:
                program, met = trial.lower(settings | {name: candidate})
                if met[name].taken != candidate:
                    continue  # the device does not allow it
                seconds = trial.seconds(program, effort.rounds)
                if seconds < best * _GAIN and not trial.is_right(program):
                    raise CompileError("its result is wrong")
            except (CompileError, ResourceError) as error:
                rejected.append(f"{name} with {list(candidate)}: {error}")
                continue
            _log.debug("%s with %s took %.1f µs", name, list(candidate), seconds * 1e6)
            if seconds < best * _GAIN:
                best, choices, settings[name] = seconds, met, candidate
    found = {name: tuple(choice.taken) for name, choice in choices.items() if best < math.inf}
    return Outcome(found, before, best, tried, rejected)
