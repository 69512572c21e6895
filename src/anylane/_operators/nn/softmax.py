"""Layers that take one row at a time, each in a single kernel."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ..._core import checks
from ..._core.broadcasting import broadcast_shapes
from ..._core.checks import BadArgument
from ..._core.declaration import Example
from ..._core.operator import Operator
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.nn import norm as cpu
from ..common.example_data import random_tensor
from ..common.layout import LayoutAgnostic, ensure_layout, output_in_layout
from ..elementwise.math import TINY, ULP
from .norm import standardised


class _ByRow(LayoutAgnostic):
    row_axes: Sequence[int]

    def preferred_order(self, src: Operand, *others: Any) -> Sequence[int]:
        return [*(axis for axis in src.order if axis not in self.row_axes), *self.row_axes]

    def each_row(
        self, build: Any, name: str, make: Callable[[int], Any], out: Operand, src: Operand, *rest: Any
    ) -> None:
        order, length = self.preferred_order(src), math.prod(src.shape[axis] for axis in self.row_axes)
        with output_in_layout(build, out, None, order) as result:
            arguments, rows = (ensure_layout(build, src, None, order), result, length, *rest), src.size // length
            if build.hook == "on_cpu":
                lanes = 2 * build.variant.lanes
                scratch = self.scratch(build, length + lanes)
                build.run(
                    build.kernel(name, make(lanes), (lanes,)), rows, 40 + length * 12 / lanes, *arguments, *scratch
                )
                return
            if build.hook == "on_gles":
                named: dict[str, Any] = dict(zip(("src", "dst", "size"), arguments)) | self.shader_arguments()
                steps = 3 * (length // 64 + 8) * named.get("window", 1)
                build.dispatch("nn/norm.glsl", {name.upper(): 1}, (64, rows, 1), steps, (64, 1), **named)
                return
            groups = [(side, 1) for side in (*((128, 32) if length > 1024 else (32, 128)), 64, 256, 1)]
            defines = {name.upper(): 1, "T": "float"}
            file = "nn/norm.cl"
            kernel, group = build.grouped_kernel(file, name, [(rows, length)], groups, lambda _: defines)
            build.launch(kernel, (group[0], rows, 1), 64 * (length // group[0] + 1), *arguments, group=group)

    def shader_arguments(self) -> dict[str, Any]:
        return {}

    def scratch(self, build: Any, count: int) -> list[Any]:
        return []


class Softmax(_ByRow):
    """`exp(src)` divided by its sum along an axis, or with `log=True` the logarithm of that.

    >>> softmax(np.float32([1000, 1000, -np.inf]))
    array([0.5, 0.5, 0. ], dtype=float32)
    """

    supports_gles = True
    name = "softmax"

    def __init__(self, src: Spec, axis: int = -1, *, log: bool = False) -> None:
        checks.dtype("src", src, "float32")
        self.row_axes, self.log, self.output = (checks.axis("axis", axis, src.ndim),), checks.flag("log", log), src

    def _lowered(self, src: np.ndarray) -> np.ndarray:
        return src.astype(np.float64) - src.max(self.row_axes[0], keepdims=True, initial=-np.inf)

    def reference(self, src: np.ndarray) -> np.ndarray:
        lowered = self._lowered(src)
        total = np.exp(lowered).sum(self.row_axes[0], keepdims=True)
        return lowered - np.log(total) if self.log else np.exp(lowered) / total

    def tolerance(self, src: np.ndarray) -> Any:
        with np.errstate(all="ignore"):
            relative = (32 + np.nan_to_num(-self._lowered(src), posinf=0)) * ULP
            return relative if self.log else np.nan_to_num(relative * self.reference(src)) + TINY

    def shader_arguments(self) -> dict[str, Any]:
        return {"logarithm": self.log}

    def lower(self, build: Any, out: Operand, src: Operand) -> None:
        self.each_row(build, "softmax", cpu.softmax_kernel, out, src, self.log)

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        for length in (1, 7, 16, 32, 33, 4200):
            yield Example(random_tensor(rng, 2, length) * 20, log=length in (7, 33))
        yield Example(rng.choice(np.array([-np.inf, 1, 2, 300, -1e9] * 9 + [np.nan], "float32"), (3, 5, 9)), 1)


class LayerNorm(_ByRow):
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
        result = standardised(src, tuple(self.row_axes), self.epsilon)[0]
        return result * (1 if scale is None else scale) + (0 if bias is None else bias)

    def tolerance(self, src: np.ndarray, scale: Any, bias: Any) -> Any:
        error = standardised(src, tuple(self.row_axes), self.epsilon)[1]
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


class LocalResponseNorm(_ByRow):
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
        self.response = cpu.Response(size, *numbers)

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


softmax, layer_norm, local_response_norm = map(Operator, (Softmax, LayerNorm, LocalResponseNorm))
