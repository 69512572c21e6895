"""Runs CPU kernels as the Python functions that they are, with every access checked."""

import os
import traceback
from collections.abc import Callable
from typing import Any

import numpy as np

from .._runtimes.base import KernelInfo, Program
from .._runtimes.cpu.builder import CpuBuilder, Kernel
from .._runtimes.operand import Constant, Operand, Temporary
from ..cpu_variants.simd import ops

_LAYER = (ops.__file__, __file__, os.path.dirname(np.__file__))


class Interpreter(CpuBuilder):
    """Takes dense arrays, and `outs`. `call(function, *arguments)` calls each kernel, as `pdb.runcall` does."""

    def __init__(
        self, target: str, call: Callable[..., Any] = lambda function, *arguments: function(*arguments)
    ) -> None:
        super().__init__(target)
        self._call = call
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
        self._build, self.kernels = build, tuple(build.kernels)

    def run(self, arrays: list[Any], outs: list[Any] | None) -> list[Any]:
        assert outs is not None
        memory: dict[Any, np.ndarray] = dict(enumerate([*arrays, *outs]))

        def value(argument: Any) -> Any:
            if isinstance(argument, Operand):
                buffer = argument.buffer
                if buffer not in memory:
                    assert isinstance(buffer, Constant | Temporary)
                    memory[buffer] = (
                        buffer.array if isinstance(buffer, Constant) else np.zeros(-(-buffer.size // 8), np.int64)
                    )
                dtype = np.uint8 if argument.dtype == bool else argument.dtype
                return ops.Pointer(memory[buffer].reshape(-1).view(dtype), argument.offset)
            if isinstance(argument, tuple):
                return type(argument)(*map(value, argument))
            return np.float32(argument) if isinstance(argument, float | np.floating) else int(argument)

        with np.errstate(all="ignore"):
            for kernel, items, arguments in self._build._calls:
                self._build._call(
                    getattr(kernel.function, "py_func", kernel.function), 0, items, *map(value, arguments)
                )
        return outs


def faulting_line(error: BaseException) -> traceback.FrameSummary:
    """The innermost line outside the vector layer."""
    frames = traceback.extract_tb(error.__traceback__)
    return [frame for frame in frames if not frame.filename.startswith(_LAYER)][-1]
