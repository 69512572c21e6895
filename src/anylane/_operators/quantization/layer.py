"""What the integer matrix product and convolution share: zero points, a bias, and requantisation."""

from typing import Literal, NamedTuple, get_args

import numpy as np

from ..._core import checks
from ..._core.checks import BadArgument
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec, describe
from ...cpu_variants.quantization import requantize
from ..common.elementwise import check_scalar
from ..common.layout import LayoutAgnostic, ensure_layout
from ..linalg.product import Product
from .quantize import BYTES, centered_reference, round_and_shift_reference

ResultType = Literal["int32", "float32", "uint8", "int8"]

MAX_K = 2**22


class Parameters(NamedTuple):
    """A layer's arrays after its factors. Each is a vector, with a stride of 0 if the channels share one number."""

    bias: Operand | None
    scale: Operand
    src_zero_point: Operand
    weight_zero_point: Operand
    zero_point: Operand
    has_weight_zero_point: bool  # as the weights would be in int8


def result_kind(out: Operand) -> int:
    return {"int32": requantize.SUMS, "float32": requantize.FLOATS}.get(out.dtype.name, requantize.BYTES)


def bias_kind(bias: Operand | None) -> int:
    if bias is None:
        return requantize.NO_BIAS
    return requantize.INTEGER_BIAS if bias.dtype == np.int32 else requantize.FLOAT_BIAS


def is_depthwise(product: Product, group_channels: int) -> bool:
    return group_channels == 1 and product.groups > 1 and product.src.shape[4] == 1


class IntegerLayer(LayoutAgnostic):
    """Exact sums of products of 8-bit integers. Its arrays are the two factors, and then those of `Parameters`."""

    takes_halves = False
    channel_axis: int

    def declare_factors(self, **factors: Spec) -> None:
        for name, spec in factors.items():
            checks.dtype(name, spec, *BYTES)
        self.factor_dtypes = [spec.dtype.name for spec in factors.values()]

    def declare_result(
        self, shape: tuple[int, ...], k: int, dtype: ResultType, bias: Spec | None, **parameters: Spec | float
    ) -> None:
        """Checks the bias, and then the scale and the three zero points, which come in the order of `Parameters`."""
        result = checks.element_type("dtype", dtype, get_args(ResultType))
        self.output, channels = Spec(shape, result), shape[self.channel_axis]
        if k > MAX_K:
            raise BadArgument("the weights", "at most 2**22 for one output", str(k))
        if bias:
            checks.dtype("bias", bias, *(("int32", "float32") if result == "float32" else ("int32",)))
            if bias.shape != (channels,):
                raise BadArgument("bias", f"shape ({channels},)", f"shape {bias.shape}")
        dtypes = "float32", *self.factor_dtypes, result if result in BYTES else "uint8"
        self.numbers = []
        for (name, value), own, is_per_channel in zip(parameters.items(), dtypes, (True, False, True, False)):
            self.numbers.append(None if isinstance(value, Spec) else check_scalar(name, value, own))
            if isinstance(value, Spec):
                checks.dtype(name, value, own)
                if value.size != 1 and not (is_per_channel and value.shape == (channels,)):
                    expected = f"one number, or shape ({channels},)" if is_per_channel else "one number"
                    raise BadArgument(name, expected, describe(value))
        scale, *_, zero_point = parameters.values()
        if result == "int32" and (isinstance(scale, Spec) or scale != 1):
            raise BadArgument("dtype", "float32, uint8 or int8, to go with a scale", "int32")
        if result not in BYTES and (isinstance(zero_point, Spec) or zero_point != 0):
            raise BadArgument("dtype", "uint8 or int8, to go with a zero point", result)
        self.dtypes = dtypes

    def reference_sums(self, src: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Returns the sums of products of float64 factors, which are exact."""
        raise NotImplementedError

    def per_weight(self, vector: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Returns a value for each output channel in a shape that broadcasts with the weights."""
        raise NotImplementedError

    def reference(
        self, src: np.ndarray, weights: np.ndarray, bias: np.ndarray | None, *arrays: np.ndarray
    ) -> np.ndarray:
        vectors = (np.ravel(array if number is None else number) for array, number in zip(arrays, self.numbers))
        scale, src_zero_point, weight_zero_point, zero_point = vectors
        a = centered_reference(src, src_zero_point[0]).astype(np.float64)
        b = centered_reference(weights, self.per_weight(weight_zero_point, weights)).astype(np.float64)
        per_channel = (-1,) + (1,) * (self.output.ndim - 1 - self.channel_axis)
        sums = self.reference_sums(a, b).astype(np.int64).astype(np.int32)
        if bias is not None and bias.dtype == np.int32:
            sums = sums + bias.reshape(per_channel)
        if self.output.dtype == np.int32:
            return sums
        real = sums.astype(np.float32) * scale.reshape(per_channel)
        if self.output.dtype != np.float32:
            return round_and_shift_reference(np.fmin(real, 255), zero_point[0], self.output.dtype.name)
        return real + bias.reshape(per_channel) if bias is not None and bias.dtype == np.float32 else real

    def lower_parameters(self, build: Builder, bias: Operand | None, *arrays: Operand | None) -> Parameters:
        def vector(array: Operand | None, number: float | None, dtype: str) -> Operand:
            operand: Operand = array or build.table([number], dtype)
            return operand._replace(shape=(1,), strides=(0,)) if operand.size == 1 else ensure_layout(build, operand)

        scale, src_zero_point, weight_zero_point, zero_point = map(vector, arrays, self.numbers, self.dtypes)
        symmetric = 128 if self.factor_dtypes[1] == "uint8" else 0
        has_weight_zero_point = bool(arrays[2] is not None or self.numbers[2] != symmetric)
        dense_bias = bias and ensure_layout(build, bias)
        return Parameters(dense_bias, scale, src_zero_point, weight_zero_point, zero_point, has_weight_zero_point)
