"""The `reference` target: runs an operator's NumPy definition."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._errors import ResourceError
from .contract import Builder, KernelInfo, Program, Window
from .operand import Constant, Operand
from .spec import Spec, empty


class ReferenceBuilder(Builder, Program):
    hook = "on_reference"
    _definition: Callable[..., np.ndarray] | None = None

    def evaluate(
        self, name: str, definition: Callable[..., np.ndarray], operands: Sequence[Operand | None], window: Window
    ) -> None:
        self._definition, self._operands = definition, operands
        self._window = tuple(slice(part.start, part.stop) for part in window)
        self.kernels = (KernelInfo(name, self.target, ()),)

    def finish(self) -> Program:
        return self

    def run(self, arrays: list[Any], out: Any) -> Any:
        spec: Spec = self.specs[-1]
        if out is None:
            out = empty(spec.shape, spec.dtype)
        if self._definition is not None:
            inputs = [None if operand is None else _data(operand, arrays) for operand in self._operands]
            try:
                with np.errstate(all="ignore"):  # NaN and infinity are data, as they are on the other targets
                    out[...] = self._definition(*inputs)[self._window]
            except MemoryError:
                raise ResourceError(f"out of memory in the reference of {self.kernels[0].name}") from None
        return out


def _data(operand: Operand, arrays: list[Any]) -> np.ndarray:
    array = operand.buffer.array if isinstance(operand.buffer, Constant) else arrays[operand.buffer]
    return np.asarray(array, operand.dtype)
