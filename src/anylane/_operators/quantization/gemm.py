"""The matrix product of quantised tensors."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..._core import checks
from ..._core.broadcasting import broadcast_shapes
from ..._core.checks import BadArgument
from ..._core.declaration import Example
from ..._core.operator import Operator
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ..linalg.gemm import MAX_BATCH, MAX_SIZE
from ..linalg.product import Product
from .example_data import random_layer
from .layer import IntegerLayer, ResultType
from .lowering import multiply_integers


class QuantizedGemm(IntegerLayer):
    """The exact matrix product `(a - a_zero_point) @ (b - b_zero_point)` of uint8 or int8.

    a, b: `(..., M, K)` and `(..., K, N)`, or with `trans_b` `(..., N, K)`. Batches broadcast.
        A constant `b` is packed once.
    bias, scale, b_zero_point, dtype: as for `quantized_conv`, with a channel for each column.

    >>> quantized_gemm(np.full((1, 64), 255, np.uint8), np.full((64, 1), 127, np.int8))
    array([[2072640]], dtype=int32)
    """

    name = "quantized_gemm"

    def __init__(
        self,
        a: Spec,
        b: Spec,
        bias: Spec | None = None,
        scale: Spec | float = 1.0,
        a_zero_point: Spec | float = 0,
        b_zero_point: Spec | float = 0,
        zero_point: Spec | float = 0,
        *,
        dtype: ResultType = "int32",
        trans_b: bool = False,
    ) -> None:
        self.declare_factors(a=a, b=b)
        for name, spec in (("a", a), ("b", b)):
            if spec.ndim < 2 or any(size > MAX_SIZE for size in spec.shape):
                raise BadArgument(name, "a matrix, or a batch of them, with sides up to 2**30", f"shape {spec.shape}")
        self.trans_b = checks.flag("trans_b", trans_b)
        n, k = b.shape[-2:] if self.trans_b else b.shape[:-3:-1]
        if k != a.shape[-1]:
            axis_name = "columns" if self.trans_b else "rows"
            raise BadArgument("b", f"{a.shape[-1]} {axis_name} to match a {a.shape}", f"shape {b.shape}")
        batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
        if batch is None or math.prod(batch) > MAX_BATCH:
            raise BadArgument("b", f"a batch that broadcasts with {a.shape[:-2]}, to at most 2**24", str(b.shape[:-2]))
        self.channel_axis = len(batch) + 1
        self.declare_result(
            (*batch, a.shape[-2], n),
            k,
            dtype,
            bias,
            scale=scale,
            a_zero_point=a_zero_point,
            b_zero_point=b_zero_point,
            zero_point=zero_point,
        )

    def reference_sums(self, src: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return src @ (weights.swapaxes(-1, -2) if self.trans_b else weights)

    def per_weight(self, vector: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return vector[:, None] if self.trans_b else vector

    def lower(self, build: Builder, out: Operand, a: Operand, b: Operand, *parameters: Any) -> None:
        a, b = (each.broadcast((*out.shape[:-2], *each.shape[-2:])) for each in (a, b))
        product = Product.of_matrices(build, a, b if self.trans_b else b.transposed())
        with product.output_matrices(build, out, False) as result:
            multiply_integers(build, product, result, self.lower_parameters(build, *parameters), 0)

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        for a, b, trans_b in (
            ((7, 70), (70, 35), False),
            ((2, 3, 5, 16), (3, 9, 16), True),
            ((2, 19, 64), (64, 64), False),
            ((1, 131), (2, 131, 3), False),
            ((3, 0), (0, 2), False),
        ):
            arrays, dtype = random_layer(rng, a, b, b[-2 if trans_b else -1], a[-1])
            yield Example(*arrays, dtype=dtype, trans_b=trans_b)
        for a_value, b_value in (
            (np.uint8(255), np.int8(127)),
            (np.uint8(255), np.int8(-128)),
            (np.int8(-128), np.uint8(255)),
        ):
            yield Example(np.full((5, 64), a_value), np.full((64, 33), b_value))


quantized_gemm = Operator(QuantizedGemm)
