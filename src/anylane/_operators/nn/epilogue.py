"""What convolutions and fully connected layers share: how they end, and how their work is described."""

from typing import Any

import numpy as np

from ..._core import checks
from ..._core.checks import BadArgument
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.nn import epilogue
from ..common.layout import LayoutAgnostic, ensure_layout
from ..elementwise.activations import Finish

ACTIVATIONS = {
    "relu": Finish(low=0.0),
    "relu6": Finish(low=0.0, high=6.0),
    "hard_swish": Finish(epilogue.HARD_SWISH),
    "sigmoid": Finish(epilogue.SIGMOID),
    "swish": Finish(epilogue.SWISH),
    "gelu": Finish(epilogue.GELU),
}


class Layer(LayoutAgnostic):
    """Its arrays are src, weights, bias, scale and residual. A subclass sets `output` and `depth`, then calls `end`."""

    supports_gles = True
    channel_axis = 1
    depth: int  # the most products in one sum

    def end(self, bias: Spec | None, scale: Spec | None, residual: Spec | None, activation: Any) -> None:
        channels = self.output.shape[self.channel_axis]
        if self.depth > 2**30:
            raise BadArgument("weights", "at most 2**30 for one output", str(self.depth))
        for name, spec in (("bias", bias), ("scale", scale)):
            if spec:
                checks.tensor(name, spec, f"({channels},)", channels)
        if residual:
            checks.tensor("residual", residual, str(self.output.shape), *self.output.shape)
        self.activation = (
            None if activation is None else ACTIVATIONS[checks.choice("activation", activation, ACTIVATIONS)]
        )

    def sums(self, src: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """In the type of its arguments."""
        raise NotImplementedError

    def _ended(self, sums: np.ndarray, bias: Any, scale: Any, residual: Any) -> np.ndarray:
        per_channel = (-1,) + (1,) * (sums.ndim - 1 - self.channel_axis)
        sums = sums if scale is None else sums * scale.reshape(per_channel)
        sums = sums if bias is None else sums + bias.reshape(per_channel)
        return sums if residual is None else sums + residual

    def reference(self, src: np.ndarray, weights: np.ndarray, *ending: Any) -> np.ndarray:
        linear = self._ended(self.sums(src.astype(np.float64), weights.astype(np.float64)), *ending)
        return (self.activation or Finish()).exact(linear).astype(np.float32)

    def magnitudes(self, src: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """What rounding errors are in proportion to."""
        return self.sums(src, weights)

    def tolerance(self, *arrays: Any) -> Any:
        src, weights, *ending = (None if each is None else np.abs(each, dtype=np.float64) for each in arrays)
        size = self._ended(self.magnitudes(src, weights), *ending)  # type: ignore[arg-type]
        return (self.depth + 16) * 2.0**-23 * size + 2.0**-20 * bool(self.activation and self.activation.curve)

    def ending(
        self, build: Any, bias: Operand | None, scale: Operand | None, residual: Operand | None
    ) -> epilogue.Epilogue:
        def given_or(operand: Operand | None, value: float) -> Operand:
            absent = np.full(self.output.shape[self.channel_axis], value, np.float32)
            return ensure_layout(build, operand) if operand else build.table(absent)

        return epilogue.Epilogue(
            given_or(scale, 1), given_or(bias, 0), residual is not None, *(self.activation or Finish())
        )
