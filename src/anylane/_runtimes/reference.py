"""The `reference` target: runs an operator's NumPy definition."""

import copy
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._base.errors import ResourceError
from .._hardware.float_mode import standard_float_mode
from .base import Builder, KernelInfo, Program
from .operand import Constant, Operand
from .per_backend import PerBackend, R
from .spec import empty


class ReferenceBuilder(Builder, Program):
    """Collects calls of NumPy definitions, and is also the program that makes them."""

    kernels: Any  # a list while it is being built

    def __init__(self, target: str) -> None:
        super().__init__(target)
        self._steps: list[tuple[Any, ...]] = []
        self.kernels = []

    def select(self, functions: PerBackend[..., R]) -> Callable[..., R] | None:
        return functions.reference

    def evaluate(
        self, name: str, definition: Callable[..., Any], outs: Sequence[Operand], operands: Sequence[Operand | None]
    ) -> None:
        self._steps.append((name, definition, outs, operands, tuple(slice(r.start, r.stop) for r in self.window)))
        self.kernels.append(KernelInfo(name, self.target, ()))

    def finish(self) -> Program:
        self.kernels = tuple(self.kernels)
        return self

    def timed(self, seconds: list[float]) -> Program:
        def clocked(definition: Callable[..., Any]) -> Callable[..., Any]:
            def run(*arrays: Any) -> Any:
                start, made = time.perf_counter(), definition(*arrays)
                seconds.append(time.perf_counter() - start)
                return made

            return run

        twin = copy.copy(self)
        twin._steps = [(name, clocked(definition), *rest) for name, definition, *rest in self._steps]
        return twin

    def run(self, arrays: list[Any], outs: list[Any] | None) -> list[Any]:
        values: dict[Any, Any] = dict(enumerate([*arrays, *(empty(s.shape, s.dtype) for s in self.outputs)]))

        def data(operand: Operand) -> np.ndarray:
            if not operand.size:  # Nothing has been lowered to make an empty result.
                return np.empty(operand.shape, operand.dtype)
            array = operand.buffer.array if isinstance(operand.buffer, Constant) else values[operand.buffer]
            array = np.asarray(array, operand.dtype)
            return np.asarray(array.view(np.uint8) != 0) if array.dtype == bool else array  # True may be any byte

        for name, definition, results, operands, window in self._steps:
            try:
                # NaN and infinity are data, as they are on the other targets.
                with np.errstate(all="ignore"), standard_float_mode():
                    made = definition(*(None if operand is None else data(operand) for operand in operands))
                    for result, array in zip(results, made if len(results) > 1 else [made], strict=True):
                        part = np.asarray(array)[window if result.shape == results[0].shape else ()]
                        values[result.buffer] = np.array(part, result.dtype, order="C").reshape(result.shape)
            except MemoryError:
                raise ResourceError(f"out of memory in the reference of {name}") from None
        made = [values[len(arrays) + index] for index in range(len(self.outputs))]
        for out, array in zip(outs or (), made):
            out[...] = array
        return outs or made
