"""The base of the layers that end in `activation(sum * scale + bias + residual)`."""

from collections.abc import Collection
from typing import Literal

import numpy as np

from ..._base import symbolic
from ..._core import checks
from ..._core.checks import BadArgument
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.common.activation_kinds import GELU, HARD_SWISH, SIGMOID, SWISH
from ...cpu_variants.nn.epilogue import Epilogue
from ..common.layout import RESULT, LayoutAgnostic, ensure_layout
from ..elementwise.activations import FusedActivation
from ..linalg.precision import rounding_bound

ActivationName = Literal["relu", "relu6", "hard_swish", "sigmoid", "swish", "gelu"]

ACTIVATIONS = {
    "relu": FusedActivation(low=0.0),
    "relu6": FusedActivation(low=0.0, high=6.0),
    "hard_swish": FusedActivation(HARD_SWISH),
    "sigmoid": FusedActivation(SIGMOID),
    "swish": FusedActivation(SWISH),
    "gelu": FusedActivation(GELU),
}
_MIN_MAGNITUDE = 2.0**-103  # One unit of this is the least normal float32. A target may take what is less as 0.
_MAX_K = 2**30
_MAX_SLOPE = 1.5  # of any activation
_SRC, _WEIGHTS, _RESIDUAL = 0, 1, 4  # among a layer's arrays


def _magnitude(values: np.ndarray) -> np.ndarray:
    magnitude: np.ndarray = np.abs(values, dtype=np.float64)
    return magnitude + _MIN_MAGNITUDE


class Layer(LayoutAgnostic):
    """A sum of products with an epilogue. Its arrays are src, weights, bias, scale and residual.

    A subclass sets `output` and `k`, and then calls `declare_epilogue`.
    """

    supports_gles = True
    channel_axis = 1
    k: int  # the most products in one sum
    activation: FusedActivation | None = None

    def declare_epilogue(
        self, bias: Spec | None, scale: Spec | None, residual: Spec | None, activation: ActivationName | None
    ) -> None:
        channels = self.output.shape[self.channel_axis]
        if self.k > _MAX_K:
            raise BadArgument("weights", "at most 2**30 for one output", str(self.k))
        for name, spec in (("bias", bias), ("scale", scale)):
            if spec:
                checks.tensor(name, spec, None, channels)
        if residual:
            checks.tensor("residual", residual, None, *self.output.shape)
        if activation is not None:
            self.activation = ACTIVATIONS[checks.choice("activation", activation, ACTIVATIONS)]

    def reference_sums(self, src: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Returns the sums before the epilogue, in the type of the arguments."""
        raise NotImplementedError

    def error_magnitudes(self, src: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Returns what each sum's rounding error is in proportion to, given the magnitudes of the arguments."""
        return self.reference_sums(src, weights)

    def _apply_affine(
        self, sums: np.ndarray, bias: np.ndarray | None, scale: np.ndarray | None, residual: np.ndarray | None
    ) -> np.ndarray:
        per_channel = (-1,) + (1,) * (sums.ndim - 1 - self.channel_axis)
        if scale is not None:
            sums = sums * scale.reshape(per_channel)
        if bias is not None:
            sums = sums + bias.reshape(per_channel)
        return sums if residual is None else sums + residual

    def reference(self, src: np.ndarray, weights: np.ndarray, *epilogue: np.ndarray | None) -> np.ndarray:
        sums = self.reference_sums(src.astype(np.float64), weights.astype(np.float64))
        return (self.activation or FusedActivation()).exact(self._apply_affine(sums, *epilogue)).astype(np.float32)

    def tolerance(self, src: np.ndarray, weights: np.ndarray, *epilogue: np.ndarray | None) -> np.ndarray:
        factors = _magnitude(src), _magnitude(weights)
        sums = self.error_magnitudes(*factors) + _MIN_MAGNITUDE
        magnitudes = [None if each is None else _magnitude(each) for each in epilogue]
        activation_error = 2.0**-20 if self.activation and self.activation.kind else 0.0
        rounding = np.zeros(sums.shape) + rounding_bound(self.precision, *factors, self.reference_sums)
        rounding_error = _MAX_SLOPE * self._apply_affine(rounding, None, magnitudes[1], None)
        results = self._apply_affine(sums, *magnitudes) + _MIN_MAGNITUDE
        return (self.k + 16) * 2.0**-23 * results + activation_error + rounding_error

    @property
    def suits_half_units(self) -> bool:
        """Whether its precision and its shape let it use a unit for float16 or bfloat16."""
        return self.precision != "float32" and self.k > 0

    def half_positions(self, build: Builder) -> Collection[int]:
        return (RESULT, _SRC, _WEIGHTS, _RESIDUAL) if build.has_tensor_cores and self.suits_half_units else ()

    def lower_epilogue(
        self, build: Builder, bias: Operand | None, scale: Operand | None, residual: Operand | None
    ) -> Epilogue:
        """Returns the epilogue as kernels take it, with ones for a missing scale and zeros for a missing bias."""

        def dense_vector(operand: Operand | None, default: float) -> Operand:
            if operand:
                return ensure_layout(build, operand)
            return build.table(symbolic.per_call(np.full)(self.output.shape[self.channel_axis], default, np.float32))

        activation = self.activation or FusedActivation()
        return Epilogue(dense_vector(scale, 1), dense_vector(bias, 0), residual is not None, *activation)
