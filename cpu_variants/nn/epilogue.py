"""The epilogue of every layer, `activation(sum * scale + bias + residual)`, on a vector of channels."""

from typing import NamedTuple

from ..common.activation_kinds import AFFINE, CLAMP, GELU, HARD_SWISH, LEAKY, SIGMOID
from ..simd.math import gelu, hard_swish, leaky_relu, sigmoid
from ..simd.ops import Buffer, Vector, maximum, minimum, muladd


class FeatureMap(NamedTuple):
    """An NHWC tensor: element (n, y, x, c) is at `data[n * batch_stride + y * y_stride + x * x_stride + c]`."""

    data: Buffer
    batch_stride: int
    y_stride: int
    x_stride: int
    height: int
    width: int


class Epilogue(NamedTuple):
    scale: Buffer
    bias: Buffer
    has_residual: int
    activation: int
    alpha: float
    beta: float
    low: float
    high: float


def clamp(v: Vector, epilogue: Epilogue) -> Vector:
    return minimum(epilogue.high, maximum(epilogue.low, v))


def activate(v: Vector, epilogue: Epilogue) -> Vector:
    if epilogue.activation == CLAMP:
        return clamp(v, epilogue)
    if epilogue.activation == HARD_SWISH:
        return hard_swish(v)
    if epilogue.activation == GELU:
        return gelu(v)
    if epilogue.activation == AFFINE:
        return clamp(muladd(v, epilogue.alpha, epilogue.beta), epilogue)
    if epilogue.activation == LEAKY:
        return leaky_relu(v, epilogue.alpha)
    gate = sigmoid(v)
    return gate if epilogue.activation == SIGMOID else gate * v
