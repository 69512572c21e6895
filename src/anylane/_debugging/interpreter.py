"""Runs CPU kernels as the Python functions that they are, with every access checked."""

import os
import traceback
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._core.declaration import Declaration
from .._runtimes.base import KernelInfo, Program
from .._runtimes.cpu.builder import CpuBuilder, Kernel
from .._runtimes.operand import Constant, Operand, Temporary
from ..cpu_variants.simd import ops
from . import plain_python, probing
from .oclgrind import Finding

_VECTOR_LAYER_PATHS = (ops.__file__, __file__, plain_python.__file__, os.path.dirname(np.__file__))


def _call_directly(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*arguments)


class Interpreter(CpuBuilder):
    """A CPU builder that compiles nothing. Its programs need dense arrays, and `outs` for their results.

    Each kernel is called through `call(function, *arguments)`, which may be `pdb.runcall`.
    """

    is_interpreted = True

    def __init__(self, target: str, call: Callable[..., Any] | None = None) -> None:
        super().__init__(target)
        self.reuses_memory = False  # A larger block would hide an overrun.
        self._call = call or _call_directly
        self._calls: list[tuple[Kernel, int, tuple[Any, ...]]] = []

    def scratch(self, count: int, dtype: Any) -> Any:
        return Operand.of_constant(Constant(np.zeros(count, dtype)))

    def run(self, kernel: Kernel, items: int, nanoseconds: float, *arguments: Any) -> None:
        self._calls.append((kernel, items, arguments))
        self.kernels.append(KernelInfo(kernel.name, self.target, kernel.tile))

    def finish(self) -> Program:
        return _Interpreted(self)


class _Interpreted(Program):
    def __init__(self, build: Interpreter) -> None:
        self._build = build
        self.kernels = tuple(build.kernels)

    def run(self, arrays: list[Any], outs: list[Any] | None) -> list[Any]:
        assert outs is not None
        memory: dict[Any, np.ndarray] = dict(enumerate([*arrays, *outs]))  # by buffer

        def resolve(argument: Any) -> Any:
            """Returns what a compiled kernel would get for an argument."""
            if isinstance(argument, Operand):
                if argument.buffer not in memory:
                    memory[argument.buffer] = _materialize(argument.buffer)
                dtype = np.uint8 if argument.dtype == bool else argument.dtype
                return ops.Pointer(memory[argument.buffer].reshape(-1).view(dtype), argument.offset)
            if isinstance(argument, tuple):
                return type(argument)(*map(resolve, argument))
            if isinstance(argument, np.float64):
                return argument
            return np.float32(argument) if isinstance(argument, float | np.floating) else int(argument)

        with np.errstate(all="ignore"):
            for kernel, items, arguments in self._build._calls:
                self._build._call(plain_python.adapt(kernel.function), 0, items, *map(resolve, arguments))
        return outs


def _materialize(buffer: object) -> np.ndarray:
    """Returns the memory for a buffer that is neither an argument nor a result."""
    if isinstance(buffer, Constant):
        return buffer.array
    assert isinstance(buffer, Temporary)
    return np.zeros(buffer.size, np.uint8)


def interpret(
    declaration: Declaration, target: str, inputs: Sequence[Any], call: Callable[..., Any] | None = None
) -> None:
    """Runs an operator's CPU kernels as plain Python, and drops the results."""
    outs = [np.zeros(spec.shape, spec.dtype) for spec in declaration.outputs]
    probing.run_into(declaration, Interpreter(target, call), inputs, outs)


def check_bounds(declaration: Declaration, target: str, inputs: Sequence[Any]) -> list[Finding]:
    """Returns the first access outside an array, if any, at the innermost line that is outside the vector layer."""
    try:
        interpret(declaration, target, inputs)
    except IndexError as error:
        frames = traceback.extract_tb(error.__traceback__)
        frame = [frame for frame in frames if not frame.filename.startswith(_VECTOR_LAYER_PATHS)][-1]
        return [Finding("out of bounds", f"out of bounds: {error}", frame.filename, frame.lineno or 0)]
    return []
