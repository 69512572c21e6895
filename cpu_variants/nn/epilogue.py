"""How every layer ends: `activation(sum * scale + bias + residual)`, on channels that lie side by side."""

from typing import NamedTuple

from ..simd.math import gelu, hard_swish, leaky_relu, sigmoid
from ..simd.ops import Buffer, Vector, maximum, minimum, muladd

NONE, LINE, LEAKY, HARD_SWISH, SIGMOID, SWISH, GELU = range(7)


class FeatureMap(NamedTuple):
    """Channel c of pixel (y, x) of image n is at `data[n * batch_stride + y * stride + x * step + c]`."""

    data: Buffer
    batch_stride: int
    stride: int
    step: int
    height: int
    width: int


class Epilogue(NamedTuple):
    scale: Buffer
    bias: Buffer
    has_residual: int
    curve: int
    alpha: float
    beta: float
    low: float
    high: float


def clamp(v: Vector, ending: Epilogue) -> Vector:
    return minimum(ending.high, maximum(ending.low, v))


def activate(v: Vector, ending: Epilogue) -> Vector:
    if ending.curve == NONE:
        return clamp(v, ending)
    if ending.curve == HARD_SWISH:
        return hard_swish(v)
    if ending.curve == GELU:
        return gelu(v)
    if ending.curve == LINE:
        return clamp(muladd(v, ending.alpha, ending.beta), ending)
    if ending.curve == LEAKY:
        return leaky_relu(v, ending.alpha)
    gate = sigmoid(v)
    return gate if ending.curve == SIGMOID else gate * v
