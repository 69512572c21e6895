"""The normalisation layers: by given statistics, or by statistics that they take along some axes."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..._base import symbolic
from ..._core import checks
from ..._core.broadcasting import broadcast_shapes
from ..._core.checks import BadArgument
from ..._core.declaration import Example, ExtraExample
from ..._core.operator import Operator
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.nn import norm as cpu
from ..common.composite import Term, lower_term
from ..common.elementwise import Elementwise, random_values
from ..common.example_data import random_tensor
from ..common.expression import apply
from ..common.layout import LayoutAgnostic, dominant_order, ensure_layout
from ..elementwise.math import TINY, ULP
from ..tensors.reduce import lower_mean, lower_reduction
from .rowwise import DenseRows, RowwiseLayer, cpu_lanes, dispatch_rows, launch_rows, run_rows

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.gles.builder import GlesBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder


class Affine(Elementwise):
    """`src * scale + bias`, to which a graph simplifies a batch normalisation by constants."""

    supports_gles = True
    name = "batch_norm"

    def __init__(self, src: Spec, scale: Spec, bias: Spec) -> None:
        x, factor, addend = self.operands(("float32",), src=src, scale=scale, bias=bias)
        self.expression = apply("add", apply("multiply", x, factor), addend)


class _Normalization(LayoutAgnostic):
    """A layer whose result has the shape and the layout of its source."""

    def preferred_order(self, src: Operand, *others: Operand) -> Sequence[int] | None:
        return dominant_order([src])


class _PerChannel(_Normalization):
    """A layer that takes vectors with one value for each channel of `(N, C, ...)`."""

    def declare_vectors(self, src: Spec, **vectors: Spec) -> None:
        if src.ndim < 2:
            raise BadArgument("src", "(N, C, ...)", f"shape {src.shape}")
        for name, spec in vectors.items():
            checks.tensor(name, spec, None, src.shape[1])
        self.vector_shape = (src.shape[1],) + (1,) * (src.ndim - 2)  # which broadcasts over the source
        self.output = Spec(src.shape, "float32")

    def as_terms(self, *vectors: Operand) -> list[Term]:
        return [Term(each.try_reshape(self.vector_shape) or each) for each in vectors]

    def as_float64(self, *vectors: np.ndarray) -> list[np.ndarray]:
        return [each.astype(np.float64).reshape(self.vector_shape) for each in vectors]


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
        self.declare_vectors(src, scale=scale, bias=bias, mean=mean, variance=variance)
        self.epsilon = checks.finite_number("epsilon", epsilon, 0)

    def scale_and_bias(self, *vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the one multiply and the one add that the four vectors amount to."""
        scale, bias, mean, variance = self.as_float64(*vectors)
        with np.errstate(all="ignore"):
            factor = scale / np.sqrt(variance + self.epsilon)
            return factor, bias - mean * factor

    def reference(self, src: np.ndarray, *vectors: np.ndarray) -> np.ndarray:
        factor, addend = self.scale_and_bias(*vectors)
        return src * factor + addend

    def tolerance(self, src: np.ndarray, *vectors: np.ndarray) -> np.ndarray:
        _, bias, mean, _ = self.as_float64(*vectors)
        return 8 * ULP * ((np.abs(src) + np.abs(mean)) * np.abs(self.scale_and_bias(*vectors)[0]) + np.abs(bias))

    def lower(self, build: Builder, out: Operand, src: Operand, *vectors: Operand) -> None:
        scale, bias, mean, variance = self.as_terms(*vectors)
        factor = lower_term(build, scale / (variance + self.epsilon).apply("sqrt"))
        lower_term(build, (Term(src) - mean) * factor + bias, out)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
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
        self.declare_vectors(src, mean=mean, deviation=deviation)

    def reference(self, src: np.ndarray, *vectors: np.ndarray) -> np.ndarray:
        mean, deviation = self.as_float64(*vectors)
        return (src - mean) / deviation

    def tolerance(self, *arrays: np.ndarray) -> np.ndarray:
        return 4 * ULP * np.abs(self.reference(*arrays))

    def lower(self, build: Builder, out: Operand, src: Operand, *vectors: Operand) -> None:
        mean, deviation = self.as_terms(*vectors)
        lower_term(build, (Term(src).to("float32") - mean) / deviation, out)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        yield Example(
            random_values(rng, "uint8", (1, 3, 5, 19)), random_tensor(rng, 3) + 128, random_tensor(rng, 3) + 60
        )


def _lower_moments(build: Builder, src: Operand, axes: Sequence[int]) -> tuple[Term, Term]:
    """Adds the reductions, and returns each element's distance from the mean, and the variance."""
    distance = Term(src) - lower_term(build, lower_mean(build, src, axes))
    return distance, lower_mean(build, lower_term(build, distance.apply("square")), axes)


def _standardize(
    src: np.ndarray, axes: tuple[int, ...], epsilon: float, outer_epsilon: float = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Returns `(src - mean) / (sqrt(variance + epsilon) + outer_epsilon)` in float64, and the tolerance for float32."""
    if not src.size:
        return src, np.zeros(())
    values = src.astype(np.float64)
    deviation = np.sqrt(values.var(axes, keepdims=True) + epsilon) + outer_epsilon
    result = (values - values.mean(axes, keepdims=True)) / deviation
    return result, 32 * ULP * (np.abs(values).max(axes, keepdims=True) / deviation + np.abs(result))


class InstanceNorm(_PerChannel):
    """`batch_norm` by the mean and variance of each channel of each image.

    >>> instance_norm(np.float32([[[1, 5]]]), np.float32([3]), np.float32([0]), epsilon=0)
    array([[[-3.,  3.]]], dtype=float32)
    """

    name = "instance_norm"

    def __init__(self, src: Spec, scale: Spec, bias: Spec, *, epsilon: float = 1e-5) -> None:
        checks.dtype("src", src, "float32")
        self.declare_vectors(src, scale=scale, bias=bias)
        self.axes = tuple(range(2, src.ndim))
        self.epsilon = checks.finite_number("epsilon", epsilon, 0)

    def reference(self, src: np.ndarray, *vectors: np.ndarray) -> np.ndarray:
        scale, bias = self.as_float64(*vectors)
        return _standardize(src, self.axes, self.epsilon)[0] * scale + bias

    def tolerance(self, src: np.ndarray, *vectors: np.ndarray) -> np.ndarray:
        scale, bias = map(np.abs, self.as_float64(*vectors))
        return _standardize(src, self.axes, self.epsilon)[1] * scale + ULP * bias

    def on_cpu(self, build: CpuBuilder, out: Operand, src: Operand, *vectors: Operand) -> None:
        if not (src.is_dense(len(src.shape)) and out.is_dense(len(src.shape))):
            self.lower(build, out, src, *vectors)
            return
        rows = DenseRows(src, out, math.prod(src.shape[2:]))
        scale, bias = (ensure_layout(build, each) for each in vectors)
        run_rows(build, "layer_norm", cpu.layer_norm_kernel, rows, scale, bias, self.epsilon, src.shape[1])

    def lower(self, build: Builder, out: Operand, src: Operand, *vectors: Operand) -> None:
        scale, bias = self.as_terms(*vectors)
        distance, variance = _lower_moments(build, src, self.axes)
        factor = lower_term(build, scale / (variance + self.epsilon).apply("sqrt"))
        lower_term(build, distance * factor + bias, out)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        yield Example(random_tensor(rng, 2, 3, 5, 19) + 3, *random_tensor(rng, 2, 3))


class MeanVarianceNorm(_Normalization):
    """`(src - mean) / (sqrt(variance) + epsilon)`, with both taken over `axes`. None is all of them.

    >>> mean_variance_norm(np.float32([1, 5]))
    array([-1.,  1.], dtype=float32)
    """

    name = "mean_variance_norm"

    def __init__(self, src: Spec, axes: int | Sequence[int] | None = None, *, epsilon: float = 1e-9) -> None:
        checks.dtype("src", src, "float32")
        self.axes = checks.axes("axes", axes, src.ndim)
        self.epsilon = checks.finite_number("epsilon", epsilon, 0)
        self.output = src

    def reference(self, src: np.ndarray) -> np.ndarray:
        return _standardize(src, self.axes, 0, self.epsilon)[0]

    def tolerance(self, src: np.ndarray) -> np.ndarray:
        return _standardize(src, self.axes, 0, self.epsilon)[1]

    def lower(self, build: Builder, out: Operand, src: Operand) -> None:
        distance, variance = _lower_moments(build, src, self.axes)
        lower_term(build, distance / lower_term(build, variance.apply("sqrt") + self.epsilon), out)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        yield Example(random_tensor(rng, 2, 3, 5, 19) - 2, (0, 2, 3))


class LpNormalize(_Normalization):
    """Divides each vector along an axis by its norm: the sum of magnitudes for `p=1`, or the Euclidean one for `p=2`.

    A vector of zeros stays as it is.

    >>> lp_normalize(np.float32([3, -4]))
    array([ 0.6, -0.8], dtype=float32)
    """

    name = "lp_normalize"

    def __init__(self, src: Spec, axis: int = -1, *, p: int = 2) -> None:
        checks.dtype("src", src, "float32")
        self.axis = checks.axis("axis", axis, src.ndim)
        self.p = checks.integer("p", p, 1, 2)
        self.output = src

    def reference(self, src: np.ndarray) -> np.ndarray:
        length = (np.abs(src, dtype=np.float64) ** self.p).sum(self.axis, keepdims=True) ** (1 / self.p)
        return src / np.where(length == 0, 1, length)

    def tolerance(self, src: np.ndarray) -> np.ndarray:
        return 64 * ULP * np.abs(self.reference(src)) + TINY

    def lower(self, build: Builder, out: Operand, src: Operand) -> None:
        powers = lower_term(build, Term(src).apply("abs" if self.p == 1 else "square"))
        total = Term(lower_reduction(build, "sum", powers, [self.axis]))
        length = (total if self.p == 1 else total.apply("sqrt")).where(total.differs(0), 1)
        lower_term(build, Term(src) / lower_term(build, length), out)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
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
        first = checks.axis("axis", axis, src.ndim)
        self.epsilon = checks.finite_number("epsilon", epsilon, 0)
        self.row_axes = range(first, src.ndim)
        self.row_shape = (1,) * first + src.shape[first:]
        self.output = src
        for name, spec in (("scale", scale), ("bias", bias)):
            if spec:
                checks.dtype(name, spec, "float32")
                if broadcast_shapes(spec.shape, self.row_shape) != self.row_shape:
                    raise BadArgument(name, f"a shape that broadcasts to {src.shape[first:]}", str(spec.shape))

    def reference(self, src: np.ndarray, scale: np.ndarray | None, bias: np.ndarray | None) -> np.ndarray:
        result = _standardize(src, tuple(self.row_axes), self.epsilon)[0]
        return result * (1 if scale is None else scale) + (0 if bias is None else bias)

    def tolerance(self, src: np.ndarray, scale: np.ndarray | None, bias: np.ndarray | None) -> np.ndarray:
        error = _standardize(src, tuple(self.row_axes), self.epsilon)[1]
        return error * (1 if scale is None else np.abs(scale)) + (0 if bias is None else ULP * np.abs(bias))

    def _dense_row(self, build: Builder, vector: Operand | None, default: float) -> Operand:
        if vector:
            return ensure_layout(build, vector.broadcast(self.row_shape))
        return build.table(symbolic.per_call(np.full)(self.row_shape, default, "float32"))

    def on_cpu(
        self, build: CpuBuilder, out: Operand, src: Operand, scale: Operand | None, bias: Operand | None
    ) -> None:
        scale, bias = self._dense_row(build, scale, 1), self._dense_row(build, bias, 0)
        channels = 0  # The scale and the bias run along a row.
        with self.dense_rows(build, out, src) as rows:
            run_rows(build, "layer_norm", cpu.layer_norm_kernel, rows, scale, bias, self.epsilon, channels)

    def on_opencl(
        self, build: OpenCLBuilder, out: Operand, src: Operand, scale: Operand | None, bias: Operand | None
    ) -> None:
        scale, bias = self._dense_row(build, scale, 1), self._dense_row(build, bias, 0)
        with self.dense_rows(build, out, src) as rows:
            launch_rows(build, "nn/norm.cl", "layer_norm", rows, scale, bias, self.epsilon)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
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
        size = checks.integer("size", size, 1, 4096)
        self.params = cpu.LocalResponseParams(
            size=size,
            factor=checks.finite_number("alpha", alpha, 0) / size,
            beta=checks.finite_number("beta", beta, -16, 16),
            bias=checks.finite_number("bias", bias, 0),
        )
        self.row_axes = (1,)
        self.output = src

    def reference(self, src: np.ndarray) -> np.ndarray:
        size, factor, beta, bias = self.params
        padding = [(0, 0)] * src.ndim
        padding[1] = (size - 1) // 2, size // 2
        squares = np.pad(np.square(src, dtype=np.float64), padding)
        return src / (bias + factor * sum(squares[:, k : k + src.shape[1]] for k in range(size))) ** beta

    def tolerance(self, src: np.ndarray) -> np.ndarray:
        return (self.params.size + 32) * (1 + abs(self.params.beta)) * ULP * np.abs(self.reference(src))

    def on_cpu(self, build: CpuBuilder, out: Operand, src: Operand) -> None:
        with self.dense_rows(build, out, src) as rows:
            padded_row = build.scratch(rows.length + self.params.size + cpu_lanes(build), "float32")
            run_rows(build, "local_response", cpu.local_response_kernel, rows, self.params, padded_row)

    def on_opencl(self, build: OpenCLBuilder, out: Operand, src: Operand) -> None:
        with self.dense_rows(build, out, src) as rows:
            launch_rows(build, "nn/norm.cl", "local_response", rows, self.params)

    def on_gles(self, build: GlesBuilder, out: Operand, src: Operand) -> None:
        size, factor, beta, bias = self.params
        with self.dense_rows(build, out, src) as rows:
            dispatch_rows(
                build, "nn/norm.glsl", rows, reads_per_element=size, window=size, factor=factor, beta=beta, bias=bias
            )

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        yield Example(random_tensor(rng, 2, 37, 3, 2) * 30, 5, alpha=0.01)
        yield Example(random_tensor(rng, 1, 3, 5) * 30, 4, alpha=0.1, beta=0.6, bias=2)


batch_norm = Operator(BatchNorm)
normalize_planar_yuv = Operator(NormalizePlanarYuv)
instance_norm = Operator(InstanceNorm)
mean_variance_norm = Operator(MeanVarianceNorm)
lp_normalize = Operator(LpNormalize)
layer_norm = Operator(LayerNorm)
local_response_norm = Operator(LocalResponseNorm)
