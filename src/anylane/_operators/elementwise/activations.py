"""Activation functions."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..._base import symbolic
from ..._core import checks
from ..._core.declaration import Example, ExtraExample
from ..._core.operator import Operator
from ..._runtimes.spec import Spec
from ...cpu_variants.common import activation_kinds
from ..common.elementwise import ALL_NUMBERS, FLOATS, random_values
from ..common.expression import Expression, apply, number
from .math import ULP, Approximate, assorted_floats, erfc64, make_function_operator


class FusedActivation(NamedTuple):
    """An activation inside a layer's epilogue: one of `activation_kinds`, its two parameters, and then a clamp."""

    kind: int = activation_kinds.CLAMP
    alpha: float = 0.0
    beta: float = 0.0
    low: float = -np.inf
    high: float = np.inf

    def exact(self, x: np.ndarray) -> np.ndarray:
        activated = {
            activation_kinds.CLAMP: lambda: x,
            activation_kinds.AFFINE: lambda: x * self.alpha + self.beta,
            activation_kinds.LEAKY: lambda: np.where(x < 0, x * self.alpha, x),
            activation_kinds.HARD_SWISH: lambda: x * np.clip(x / 6 + 0.5, 0, 1),
            activation_kinds.SIGMOID: lambda: _sigmoid(x),
            activation_kinds.SWISH: lambda: x * _sigmoid(x),
            activation_kinds.GELU: lambda: np.maximum(x, -40) * erfc64(-x * 0.5**0.5) / 2,
        }[self.kind]()
        return np.minimum(np.maximum(activated, self.low), self.high)


def _sigmoid(x: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-x))


def _clamp(x: Expression, low: float, high: float) -> Expression:
    return apply("minimum", apply("maximum", x, number(low, x.dtype)), number(high, x.dtype))


class Activation(Approximate):
    """The base of the activation operators."""

    supports_gles = True
    fused: FusedActivation | None = None  # if a layer's epilogue can apply it


class _ParameterlessActivation(Activation):
    dtypes = ("float32",)

    def __init__(self, src: Spec) -> None:
        self.expression = apply(self.name, *self.operands(self.dtypes, src=src))

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        yield from super().examples(rng)
        if "float64" in cls.dtypes:
            yield ExtraExample(assorted_floats(rng).astype(np.float64))


class Relu(Activation):
    """`max(src, 0)`.

    >>> relu(np.float32([-1, 2]))
    array([0., 2.], dtype=float32)
    """

    name, ulps, fused = "relu", 0, FusedActivation(low=0.0)

    def __init__(self, src: Spec) -> None:
        (x,) = self.operands(ALL_NUMBERS, src=src)
        self.expression = apply("maximum", x, number(0, x.dtype))

    def exact(self, src: np.ndarray) -> np.ndarray:
        return np.maximum(src, 0)


class Clip(Activation):
    """`min(max(src, low), high)`.

    >>> clip(np.float32([-1, 2, 7]), 0, 6)
    array([0., 2., 6.], dtype=float32)
    """

    name, ulps = "clip", 0

    def __init__(self, src: Spec, low: Spec | float, high: Spec | float) -> None:
        x, *bounds = self.operands(ALL_NUMBERS, src=src, low=low, high=high)
        self.expression = apply("minimum", apply("maximum", x, bounds[0]), bounds[1])
        if all(bound.primitive == "number" and bound.value == bound.value for bound in bounds):
            self.fused = FusedActivation(
                low=symbolic.to_float(bounds[0].value), high=symbolic.to_float(bounds[1].value)
            )

    def exact(self, src: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        return np.minimum(np.maximum(src, low), high)

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        yield from (
            Example(assorted_floats(rng), 0, 6),
            ExtraExample(random_values(rng, "int8"), random_values(rng, "int8"), 9),
        )


class LeakyRelu(Activation):
    """`src`, times `slope` where it is negative. With an array of slopes, this is PReLU.

    >>> leaky_relu(np.float32([-4, 2]), 0.25)
    array([-1.,  2.], dtype=float32)
    """

    name, ulps = "leaky_relu", 1

    def __init__(self, src: Spec, slope: Spec | float) -> None:
        x, factor = self.operands(("float32",), src=src, slope=slope)
        self.expression = apply("leaky_relu", x, factor)
        self.fused = FusedActivation(activation_kinds.LEAKY, factor.value) if factor.primitive == "number" else None

    def exact(self, src: np.ndarray, slope: np.ndarray) -> np.ndarray:
        return np.where(src < 0, src * slope, src)

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        yield from (
            Example(assorted_floats(rng), 0.1),
            ExtraExample(random_values(rng, "float32"), random_values(rng, "float32", (3, 1))),
        )


class Elu(Activation):
    """`scale * src`, or where that is negative `scale * alpha * (exp(src) - 1)`.

    SELU has `alpha=1.6732632` and `scale=1.050701`.

    >>> elu(np.float32([-100, 2]), alpha=0.5)
    array([-0.5,  2. ], dtype=float32)
    """

    name, ulps = "elu", 6

    def __init__(self, src: Spec, *, alpha: float = 1.0, scale: float = 1.0) -> None:
        self.alpha, self.scale = checks.float32("alpha", alpha), checks.float32("scale", scale)
        unscaled = apply("elu", *self.operands(("float32",), src=src), number(self.alpha, "float32"))
        self.expression = apply("multiply", unscaled, number(self.scale, "float32"))

    def exact(self, src: np.ndarray) -> np.ndarray:
        return np.where(src < 0, self.alpha * np.expm1(src), src) * self.scale

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        yield Example(assorted_floats(rng), alpha=1.7, scale=1.05)


class HardSigmoid(Activation):
    """`alpha * src + beta`, clipped to 0 and 1.

    >>> hard_sigmoid(np.float32([-3, 0, 3]))
    array([0. , 0.5, 1. ], dtype=float32)
    """

    name, floor = "hard_sigmoid", ULP

    def __init__(self, src: Spec, *, alpha: float = 0.2, beta: float = 0.5) -> None:
        alpha, beta = checks.float32("alpha", alpha), checks.float32("beta", beta)
        self.fused = FusedActivation(activation_kinds.AFFINE, alpha, beta, low=0.0, high=1.0)
        self.exact = self.fused.exact
        scaled = apply("multiply", *self.operands(("float32",), src=src), number(alpha, "float32"))
        self.expression = _clamp(apply("add", scaled, number(beta, "float32")), 0, 1)


class Gelu(Activation):
    """`src` times the normal distribution up to it, or with `approximate=True` the usual formula in tanh.

    >>> gelu(np.float32([-1, 1])).round(3)
    array([-0.159,  0.841], dtype=float32)
    """

    name, floor = "gelu", 4 * ULP

    def __init__(self, src: Spec, *, approximate: bool = False) -> None:
        self.fused = None if checks.flag("approximate", approximate) else FusedActivation(activation_kinds.GELU)
        self.expression = apply("gelu" if self.fused else "gelu_tanh", *self.operands(("float32",), src=src))

    def exact(self, x: np.ndarray) -> np.ndarray:
        return self.fused.exact(x) if self.fused else x * _sigmoid((8 / np.pi) ** 0.5 * (x + 0.044715 * x**3))

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        yield from (Example(assorted_floats(rng), approximate=flag) for flag in (False, True))


def _make_fusable(name: str, meaning: str, kind: int, **members: Any) -> Operator:
    return make_function_operator(
        name, meaning, FusedActivation(kind).exact, _ParameterlessActivation, fused=FusedActivation(kind), **members
    )


relu, clip, leaky_relu, elu, hard_sigmoid, gelu = map(Operator, (Relu, Clip, LeakyRelu, Elu, HardSigmoid, Gelu))
sigmoid = _make_fusable("sigmoid", "`1 / (1 + exp(-src))`.", activation_kinds.SIGMOID, ulps=8, dtypes=FLOATS)
swish = _make_fusable(
    "swish", "`src * sigmoid(src)`, also called SiLU.", activation_kinds.SWISH, ulps=8, floor=2.0**-110
)
hard_swish = _make_fusable(
    "hard_swish", "`src * clip(src / 6 + 0.5, 0, 1)`.", activation_kinds.HARD_SWISH, floor=4 * ULP
)
tanh = make_function_operator(
    "tanh", "The hyperbolic tangent.", np.tanh, _ParameterlessActivation, ulps=6, dtypes=FLOATS
)
softplus = make_function_operator(
    "softplus", "`log(1 + exp(src))`.", lambda x: np.logaddexp(0, x), _ParameterlessActivation, ulps=8
)
