"""Layers that normalise by given statistics, or by statistics along any axes."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..._core import checks
from ..._core.broadcasting import broadcast_shapes
from ..._core.checks import BadArgument
from ..._core.declaration import Example, ExtraExample
from ..._core.operator import Operator
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.nn import norm as cpu
from ...cpu_variants.nn.norm import layer_norm_kernel
from ..common.composite import Term, lower_term
from ..common.elementwise import Elementwise, random_values
from ..common.example_data import random_tensor
from ..common.expression import apply
from ..common.layout import LayoutAgnostic, dominant_order, ensure_layout
from ..elementwise.math import TINY, ULP
from ..tensors.reduce import mean_of, reduced
from .rowwise import RowwiseLayer


class Affine(Elementwise):
    """What a graph makes of a batch normalisation by constants."""

    supports_gles = True
    name = "batch_norm"

    def __init__(self, src: Spec, scale: Spec, bias: Spec) -> None:
        x, factor, addend = self.operands(("float32",), src=src, scale=scale, bias=bias)
        self.expression = apply("add", apply("multiply", x, factor), addend)


class _Normalization(LayoutAgnostic):
    """Its result is shaped, and lies, like its source."""

    def preferred_order(self, src: Operand, *others: Any) -> Sequence[int] | None:
        return dominant_order([src])


class _PerChannel(_Normalization):
    def channels(self, src: Spec, **vectors: Spec) -> None:
        if src.ndim < 2:
            raise BadArgument("src", "(N, C, ...)", f"shape {src.shape}")
        for name, spec in vectors.items():
            checks.tensor(name, spec, f"({src.shape[1]},)", src.shape[1])
        self.column, self.output = (src.shape[1], *[1] * (src.ndim - 2)), Spec(src.shape, "float32")

    def terms(self, *vectors: Operand) -> list[Term]:
        return [Term(each.try_reshape(self.column) or each) for each in vectors]

    def columns(self, *vectors: np.ndarray) -> list[np.ndarray]:
        return [each.astype(np.float64).reshape(self.column) for each in vectors]


class BatchNorm(_PerChannel):
    """`(src - mean) / sqrt(variance + epsilon) * scale + bias`, with one of each for every channel of `(N, C, ...)`.

    In a graph, one with constant statistics becomes part of the layer before it.

    >>> one = np.float32([1])
    >>> batch_norm(np.float32([[[3, 5]]]), 10 * one, one, 3 * one, 4 * one, epsilon=0)
    array([[[ 1., 11.]]], dtype=float32)
    """

    supports_gles = True
    name = "batch_norm"

    def __init__(
        self, src: Spec, scale: Spec, bias: Spec, mean: Spec, variance: Spec, *, epsilon: float = 1e-5
    ) -> None:
        checks.dtype("src", src, "float32")
        self.channels(src, scale=scale, bias=bias, mean=mean, variance=variance)
        self.epsilon = checks.finite_number("epsilon", epsilon, 0)

    def line(self, *vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The factor and the addend that it comes to."""
        scale, bias, mean, variance = self.columns(*vectors)
        with np.errstate(all="ignore"):
            factor = scale / np.sqrt(variance + self.epsilon)
            return factor, bias - mean * factor

    def reference(self, src: np.ndarray, *vectors: np.ndarray) -> np.ndarray:
        factor, addend = self.line(*vectors)
        return src * factor + addend

    def tolerance(self, src: np.ndarray, *vectors: np.ndarray) -> Any:
        _, bias, mean, _ = self.columns(*vectors)
        return 8 * ULP * ((np.abs(src) + np.abs(mean)) * np.abs(self.line(*vectors)[0]) + np.abs(bias))

    def lower(self, build: Any, out: Operand, src: Operand, *vectors: Operand) -> None:
        scale, bias, mean, variance = self.terms(*vectors)
        lower_term(
            build, (Term(src) - mean) * lower_term(build, scale / (variance + self.epsilon).apply("sqrt")) + bias, out
        )

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        yield Example(random_tensor(rng, 2, 3, 5, 19), *random_tensor(rng, 3, 3), random_tensor(rng, 3) + 1.5)
        yield ExtraExample(random_tensor(rng, 4, 70), *random_tensor(rng, 3, 70), random_tensor(rng, 70) + 1.5)


class NormalizePlanarYuv(_PerChannel):
    """`(src - mean) / deviation` in float32, with one of each for every plane of `(N, C, H, W)`, in uint8 or float32.

    The planes are usually Y, U and V, but may be any.

    >>> normalize_planar_yuv(np.uint8([[[[16, 235]]]]), np.float32([16]), np.float32([219]))
    array([[[[0., 1.]]]], dtype=float32)
    """

    supports_gles = True
    name = "normalize_planar_yuv"

    def __init__(self, src: Spec, mean: Spec, deviation: Spec) -> None:
        checks.dtype("src", src, "uint8", "float32")
        self.channels(src, mean=mean, deviation=deviation)

    def reference(self, src: np.ndarray, *vectors: np.ndarray) -> np.ndarray:
        mean, deviation = self.columns(*vectors)
        return (src - mean) / deviation

    def tolerance(self, *arrays: np.ndarray) -> Any:
        return 4 * ULP * np.abs(self.reference(*arrays))

    def lower(self, build: Any, out: Operand, src: Operand, *vectors: Operand) -> None:
        mean, deviation = self.terms(*vectors)
        lower_term(build, (Term(src).to("float32") - mean) / deviation, out)

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        yield Example(
            random_values(rng, "uint8", (1, 3, 5, 19)), random_tensor(rng, 3) + 128, random_tensor(rng, 3) + 60
        )


def _moments(build: Any, src: Operand, axes: Sequence[int]) -> tuple[Term, Term]:
    """The distance from the mean, and the variance."""
    distance = Term(src) - lower_term(build, mean_of(build, src, axes))
    return distance, mean_of(build, lower_term(build, distance.apply("square")), axes)


def _standardize(src: np.ndarray, axes: tuple[int, ...], epsilon: float, outside: float = 0) -> tuple[np.ndarray, Any]:
    """In float64, and how far from that float32 may end up."""
    if not src.size:
        return src, 0
    wide = src.astype(np.float64)
    spread = np.sqrt(wide.var(axes, keepdims=True) + epsilon) + outside
    result = (wide - wide.mean(axes, keepdims=True)) / spread
    return result, 32 * ULP * (np.abs(wide).max(axes, keepdims=True) / spread + np.abs(result))


class InstanceNorm(_PerChannel):
    """`batch_norm` by the mean and variance of each channel of each image.

    >>> instance_norm(np.float32([[[1, 5]]]), np.float32([3]), np.float32([0]), epsilon=0)
    array([[[-3.,  3.]]], dtype=float32)
    """

    name = "instance_norm"

    def __init__(self, src: Spec, scale: Spec, bias: Spec, *, epsilon: float = 1e-5) -> None:
        checks.dtype("src", src, "float32")
        self.channels(src, scale=scale, bias=bias)
        self.axes, self.epsilon = tuple(range(2, src.ndim)), checks.finite_number("epsilon", epsilon, 0)

    def reference(self, src: np.ndarray, *vectors: np.ndarray) -> np.ndarray:
        scale, bias = self.columns(*vectors)
        return _standardize(src, self.axes, self.epsilon)[0] * scale + bias

    def tolerance(self, src: np.ndarray, *vectors: np.ndarray) -> Any:
        scale, bias = map(np.abs, self.columns(*vectors))
        return _standardize(src, self.axes, self.epsilon)[1] * scale + ULP * bias

    def lower(self, build: Any, out: Operand, src: Operand, *vectors: Operand) -> None:
        if build.hook == "on_cpu" and src.is_dense(len(src.shape)) and out.is_dense(len(src.shape)):
            lanes, length = 2 * build.variant.lanes, math.prod(src.shape[2:])
            build.run(
                build.kernel("layer_norm", layer_norm_kernel(lanes), (lanes,)),
                *(src.size // length, 40 + length * 12 / lanes),
                *(src, out, length, *(ensure_layout(build, each) for each in vectors), self.epsilon, src.shape[1]),
            )
            return
        (scale, bias), (distance, variance) = self.terms(*vectors), _moments(build, src, self.axes)
        lower_term(build, distance * lower_term(build, scale / (variance + self.epsilon).apply("sqrt")) + bias, out)

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        yield Example(random_tensor(rng, 2, 3, 5, 19) + 3, *random_tensor(rng, 2, 3))


class MeanVarianceNorm(_Normalization):
    """`(src - mean) / (sqrt(variance) + epsilon)`, with both taken over `axes`. None is all of them.

    >>> mean_variance_norm(np.float32([1, 5]))
    array([-1.,  1.], dtype=float32)
    """

    name = "mean_variance_norm"

    def __init__(self, src: Spec, axes: Any = None, *, epsilon: float = 1e-9) -> None:
        checks.dtype("src", src, "float32")
        self.axes, self.epsilon = checks.axes("axes", axes, src.ndim), checks.finite_number("epsilon", epsilon, 0)
        self.output = src

    def reference(self, src: np.ndarray) -> np.ndarray:
        return _standardize(src, self.axes, 0, self.epsilon)[0]

    def tolerance(self, src: np.ndarray) -> Any:
        return _standardize(src, self.axes, 0, self.epsilon)[1]

    def lower(self, build: Any, out: Operand, src: Operand) -> None:
        distance, variance = _moments(build, src, self.axes)
        lower_term(build, distance / lower_term(build, variance.apply("sqrt") + self.epsilon), out)

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        yield Example(random_tensor(rng, 2, 3, 5, 19) - 2, (0, 2, 3))


class LpNormalize(_Normalization):
    """Divides each line along an axis by its length: the sum of its magnitudes for `p=1`, or the usual one for `p=2`.

    A line of zeros stays so.

    >>> lp_normalize(np.float32([3, -4]))
    array([ 0.6, -0.8], dtype=float32)
    """

    name = "lp_normalize"

    def __init__(self, src: Spec, axis: int = -1, *, p: int = 2) -> None:
        checks.dtype("src", src, "float32")
        self.axis, self.p, self.output = checks.axis("axis", axis, src.ndim), checks.integer("p", p, 1, 2), src

    def reference(self, src: np.ndarray) -> np.ndarray:
        length = (np.abs(src, dtype=np.float64) ** self.p).sum(self.axis, keepdims=True) ** (1 / self.p)
        return src / np.where(length == 0, 1, length)

    def tolerance(self, src: np.ndarray) -> Any:
        return 64 * ULP * np.abs(self.reference(src)) + TINY

    def lower(self, build: Any, out: Operand, src: Operand) -> None:
        sizes = lower_term(build, Term(src).apply("abs" if self.p == 1 else "square"))
        total = Term(reduced(build, "sum", sizes, [self.axis]))
        length = (total if self.p == 1 else total.apply("sqrt")).where(total.differs(0), 1)
        lower_term(build, Term(src) / lower_term(build, length), out)

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        yield Example(random_tensor(rng, 3, 70) * np.array([[1], [0], [9]], "float32"))
        yield ExtraExample(random_tensor(rng, 2, 5, 19), 1, p=1)


class LayerNorm(RowwiseLayer):
    """`(src - mean) / sqrt(variance + epsilon) * scale + bias`, with both statistics taken from `axis` onwards.

    scale, bias: anything that broadcasts to those axes.

    >>> layer_norm(np.float32([[1, 5]]), np.float32([3, 1]), epsilon=0)
    array([[-3.,  1.]], dtype=float32)
    """

    name = "layer_norm"

    def __init__(
        self, src: Spec, scale: Spec | None = None, bias: Spec | None = None, *, axis: int = -1, epsilon: float = 1e-5
    ) -> None:
        checks.dtype("src", src, "float32")
        first, self.epsilon = checks.axis("axis", axis, src.ndim), checks.finite_number("epsilon", epsilon, 0)
        self.row_axes, self.row, self.output = range(first, src.ndim), (1,) * first + src.shape[first:], src
        for name, spec in (("scale", scale), ("bias", bias)):
            if spec:
                checks.dtype(name, spec, "float32")
                if broadcast_shapes(spec.shape, self.row) != self.row:
                    raise BadArgument(name, f"a shape that broadcasts to {src.shape[first:]}", str(spec.shape))

    def reference(self, src: np.ndarray, scale: Any, bias: Any) -> np.ndarray:
        result = _standardize(src, tuple(self.row_axes), self.epsilon)[0]
        return result * (1 if scale is None else scale) + (0 if bias is None else bias)

    def tolerance(self, src: np.ndarray, scale: Any, bias: Any) -> Any:
        error = _standardize(src, tuple(self.row_axes), self.epsilon)[1]
        return error * (1 if scale is None else np.abs(scale)) + (0 if bias is None else ULP * np.abs(bias))

    def lower(self, build: Any, out: Operand, src: Operand, scale: Operand | None, bias: Operand | None) -> None:
        vectors = [
            ensure_layout(build, given.broadcast(self.row))
            if given
            else build.table(np.full(self.row, value, "float32"))
            for given, value in ((scale, 1), (bias, 0))
        ]
        channels = [0] * (build.hook == "on_cpu")
        self.each_row(build, "layer_norm", cpu.layer_norm_kernel, out, src, *vectors, self.epsilon, *channels)

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        for length in (3, 32, 70, 4200):
            yield Example(random_tensor(rng, 2, length) + 5, *random_tensor(rng, 2, length))
        yield Example(random_tensor(rng, 2, 5, 9), random_tensor(rng, 5, 1), axis=1)


class LocalResponseNorm(RowwiseLayer):
    """Divides each element of `(N, C, ...)` by `(bias + alpha * mean) ** beta`.

    The mean is of the squares in the `size` channels around it.

    >>> local_response_norm(np.float32([[3, 4]]), 3, alpha=3, beta=0.5, bias=0).round(3)
    array([[0.6, 0.8]], dtype=float32)
    """

    supports_gles = True
    name = "local_response_norm"

    def __init__(self, src: Spec, size: int, *, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0) -> None:
        checks.dtype("src", src, "float32")
        if src.ndim < 2:
            raise BadArgument("src", "(N, C, ...)", f"shape {src.shape}")
        size, self.row_axes, self.output = checks.integer("size", size, 1, 4096), (1,), src
        numbers = (
            checks.finite_number("alpha", alpha, 0) / size,
            checks.finite_number("beta", beta, -16, 16),
            checks.finite_number("bias", bias, 0),
        )
        self.response = cpu.LocalResponseParams(size, *numbers)

    def reference(self, src: np.ndarray) -> np.ndarray:
        size, factor, beta, bias = self.response
        squares = np.pad(
            np.square(src, dtype=np.float64), [(0, 0), ((size - 1) // 2, size // 2)] + [(0, 0)] * (src.ndim - 2)
        )
        return src / (bias + factor * sum(squares[:, k : k + src.shape[1]] for k in range(size))) ** beta

    def tolerance(self, src: np.ndarray) -> Any:
        return (self.response.size + 32) * (1 + abs(self.response.beta)) * ULP * np.abs(self.reference(src))

    def scratch(self, build: Any, count: int) -> list[Any]:
        return [build.scratch(count + self.response.size, "float32")]

    def shader_arguments(self) -> dict[str, Any]:
        return dict(zip(("window", "factor", "beta", "bias"), self.response))

    def lower(self, build: Any, out: Operand, src: Operand) -> None:
        self.each_row(build, "local_response", cpu.local_response_kernel, out, src, self.response)

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        yield Example(random_tensor(rng, 2, 37, 3, 2) * 30, 5, alpha=0.01)
        yield Example(random_tensor(rng, 1, 3, 5) * 30, 4, alpha=0.1, beta=0.6, bias=2)


batch_norm, instance_norm, normalize_planar_yuv = map(Operator, (BatchNorm, InstanceNorm, NormalizePlanarYuv))
mean_variance_norm, lp_normalize = Operator(MeanVarianceNorm), Operator(LpNormalize)


layer_norm, local_response_norm = Operator(LayerNorm), Operator(LocalResponseNorm)
