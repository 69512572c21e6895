"""How every layer ends: `activation(sum * scale + bias + residual)`, on channels that lie side by side."""

from typing import NamedTuple

from ..simd.math import gelu, hard_swish, leaky_relu, sigmoid
from ..simd.ops import Buffer, Vector, maximum, minimum, muladd

NONE, LINE, LEAKY, HARD_SWISH, SIGMOID, SWISH, GELU = range(7)


class Maps(NamedTuple):
    """Channel c of pixel (y, x) of image n is at `data[n * batch_stride + y * stride + x * step + c]`."""

    data: Buffer
    batch_stride: int
    stride: int
    step: int
    height: int
    width: int


class Ending(NamedTuple):
    scale: Buffer
    bias: Buffer
    has_residual: int
    curve: int
    alpha: float
    beta: float
    low: float
    high: float


def bounded(v: Vector, ending: Ending) -> Vector:
    return minimum(ending.high, maximum(ending.low, v))


def activated(v: Vector, ending: Ending) -> Vector:
    if ending.curve == NONE:
        return bounded(v, ending)
    if ending.curve == HARD_SWISH:
        return hard_swish(v)
    if ending.curve == GELU:
        return gelu(v)
    if ending.curve == LINE:
        return bounded(muladd(v, ending.alpha, ending.beta), ending)
    if ending.curve == LEAKY:
        return leaky_relu(v, ending.alpha)
    gate = sigmoid(v)
    return gate if ending.curve == SIGMOID else gate * v
