"""One operator, taken out of its program, so that its candidates can be checked and timed."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._core.declaration import Declaration
from .._core.lowering import input_positions, lower, lower_into, missing_backend
from .._hardware import cpu
from .._runtimes.base import Program
from .._runtimes.devices import device_of, to_device
from .._runtimes.gpu.tensor import tensor_buffer, tensor_device
from .._runtimes.opencl.builder import OpenCLBuilder
from .._runtimes.operand import Constant, Operand
from .._runtimes.spec import Spec

_TOLERANCE = 1e-4  # of the largest result, for floats. Integers must be equal
_POISON = 0xA5
_LAUNCH_SECONDS = 1.5e-6  # between two kernels, which their events leave out
_ROUND_SECONDS, _RUNS_PER_ROUND = 0.02, 15  # A round ends at whichever comes first.


class Step(NamedTuple):
    """An operator with the operands that it had in a program."""

    declaration: Declaration
    outs: Sequence[Operand]
    operands: Sequence[Operand | None]
    examples: Sequence[Any]  # for each operand, the array that it was lowered for, if that is known


def _allocate_for(operand: Operand) -> np.ndarray:
    """Returns flat memory that can hold a strided operand."""
    extent = operand.offset + sum(max(stride, 0) * (size - 1) for size, stride in zip(operand.shape, operand.strides))
    return np.empty(max(extent + 1, 1), operand.dtype)


def _view_as_operand(memory: np.ndarray, operand: Operand) -> np.ndarray:
    strides = [stride * memory.itemsize for stride in operand.strides]
    return np.lib.stride_tricks.as_strided(memory.reshape(-1)[operand.offset :], operand.shape, strides)


def _make_input(operand: Operand, example: Any, rng: np.random.Generator) -> np.ndarray:
    if isinstance(operand.buffer, Constant):
        return operand.buffer.array
    if example is not None and np.any(values := np.ascontiguousarray(example, operand.dtype).reshape(-1)):
        return values
    memory = _allocate_for(operand)
    if operand.dtype.kind == "f":
        memory[...] = rng.random(memory.size, np.float32) * 2 - 1
    else:  # a wider integer may be an index
        memory[...] = rng.integers(0, 256 if memory.itemsize < 4 and memory.dtype != bool else 2, memory.size, np.uint8)
    return memory


def _results_agree(got: np.ndarray, expected: np.ndarray) -> bool:
    if np.array_equal(got, expected) or got.dtype.kind != "f":
        return np.array_equal(got, expected)
    allowed = _TOLERANCE * np.abs(expected).max(where=np.isfinite(expected), initial=0)
    with np.errstate(all="ignore"):
        near = np.abs(got - expected) <= allowed
    return bool(near.all() or (near | (got == expected) | np.isnan(got) & np.isnan(expected)).all())


class Trial:
    """Checks and times one operator's settings against the host's result.

    Its inputs are the real ones, or else noise.
    """

    def __init__(self, step: Step, target: str) -> None:
        self._step, self._target, rng = step, target, np.random.default_rng(0)
        memories = [each and _make_input(each, example, rng) for each, example in zip(step.operands, step.examples)]
        pairs = [(memory, each) for memory, each in zip(memories, step.operands) if each and memory is not None]
        self._inputs = [to_device(memory.reshape(-1), target) for memory, each in pairs if not each.constant]
        self._poison = [np.full(_allocate_for(out).nbytes, _POISON, np.uint8).view(out.dtype) for out in step.outs]
        self._outs = [to_device(each, target) for each in self._poison]

        trusted_targets = [
            each for each in (*cpu.this_cpu().usable()[:1], "reference") if not missing_backend(step.declaration, each)
        ]
        arrays = [np.array(_view_as_operand(*pair), order="C") for pair in pairs]
        trusted_target = trusted_targets[0] if trusted_targets else target
        self._expected = lower(step.declaration, trusted_target, input_positions(step.operands), arrays, None).run(
            arrays, None
        )

    def lower(self, settings: Mapping[str, tuple[int, ...]]) -> tuple[Program, Mapping[str, Any]]:
        """Returns the program for exactly these settings, and the choices that lowering it met."""
        build = OpenCLBuilder(self._target, device_of(self._target))
        build.settings, inputs = settings, iter(self._inputs)

        def rebind(operand: Operand, declare: Any, tensor: Any) -> Operand:
            return operand._replace(buffer=declare(Spec(tensor.shape, tensor.dtype), tensor).buffer)

        operands = [o if not o or o.constant else rebind(o, build.argument, next(inputs)) for o in self._step.operands]
        outs = [rebind(out, build.result, tensor) for out, tensor in zip(self._step.outs, self._outs)]
        lower_into(build, self._step.declaration, outs, operands)
        return build.finish(), build.choices

    def is_right(self, program: Program) -> bool:
        for tensor, poison in zip(self._outs, self._poison):
            tensor_device(tensor).copy(tensor_buffer(tensor), poison, poison.nbytes)
        results = program.run(list(self._inputs), self._outs)
        return all(
            _results_agree(_view_as_operand(result.numpy(), out), expected)
            for result, out, expected in zip(results, self._step.outs, self._expected)
        )

    def seconds(self, program: Program, rounds: int) -> float:
        """Returns the best time of several runs, by the device's own clock. Long runs are repeated less."""
        least, spent, runs = math.inf, 0.0, 0
        while runs < 2 or (runs < _RUNS_PER_ROUND * rounds and spent < _ROUND_SECONDS * rounds):
            times: list[float] = []
            program.timed(times).run(list(self._inputs), self._outs)
            least = min(least, sum(times) + _LAUNCH_SECONDS * (len(times) - 1))
            spent += sum(times)
            runs += 1
        return least
