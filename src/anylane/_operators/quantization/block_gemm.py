"""The product of float32 rows with weights that stay in 4 or 8 bits, as language models are shipped."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal

import numpy as np

from ..._base import symbolic
from ..._core import checks
from ..._core.checks import BadArgument
from ..._core.declaration import Example, ExtraExample
from ..._core.operator import Operator
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.per_backend import PerBackend
from ..._runtimes.spec import Spec
from ...cpu_variants.quantization.block_gemm import BlockWeights, block_gemm_kernel
from ..common.composite import Term, call_operator, lower_term
from ..common.example_data import random_image, random_tensor
from ..common.layout import LayoutAgnostic, ensure_layout, output_in_layout, reshape_or_copy
from ..common.strided_copy import copy
from ..elementwise.select import fill_with
from ..linalg.gemm import MAX_SIZE, gemm

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder

BLOCK_SIZES = tuple(2**power for power in range(4, 13))

_MAX_DIRECT_ROWS = 8  # More rows repay dequantising all the weights first.
_WEIGHTS_PER_NANOSECOND_AND_LANE = 2


def _on_cpu(build: CpuBuilder, planes: Operand, weights: BlockWeights, out: Operand) -> None:
    (rows, plane_count, *_), lanes = planes.shape, build.variant.lanes
    width = 8 if weights.block_bytes == 8 else 16
    name = "block_gemm_short" if width < lanes else "block_gemm"
    kernel = build.kernel(name, block_gemm_kernel(width, plane_count), (width,))
    nanoseconds = planes.size / (_WEIGHTS_PER_NANOSECOND_AND_LANE * lanes)
    build.run(kernel, out.shape[1], nanoseconds, planes, rows, weights, out, out.shape[1])


def _on_opencl(build: OpenCLBuilder, planes: Operand, weights: BlockWeights, out: Operand) -> None:
    rows, outputs = out.shape
    defines = {"PLANES": planes.shape[1], "ZERO_POINT": "float" if weights.zero_points.dtype == np.float32 else "uchar"}
    kernel = build.kernel("quantization/block_gemm.cl", "block_gemm", defines)
    build.launch(kernel, (outputs, rows, 1), 4 * math.prod(planes.shape[1:]), planes, rows, weights, out, outputs)


_multiply_directly = PerBackend(cpu=_on_cpu, opencl=_on_opencl)


class BlockQuantizedGemm(LayoutAgnostic):
    """`src @ ((weights - zero_points) * scales).T + bias`, in float32, with a scale for each block of a row of weights.

    src: `(..., K)`.
    weights: uint8 of `(N, blocks, bytes)`, as ONNX Runtime's MatMulNBits has them. A block has 16, 32 and so on up to
        4096 weights, and the last may reach past K. With `bits=4`, the earlier of two is the low half of their byte.
    scales, zero_points: `(N, blocks)`. Zero points are uint8 or float32, and by default the middle of the range.

    >>> block_quantized_gemm(np.float32([1, 2]), np.full((1, 1, 8), 0xA9, np.uint8), np.float32([[0.5]]))
    array([2.5], dtype=float32)
    """

    name = "block_quantized_gemm"

    def __init__(
        self,
        src: Spec,
        weights: Spec,
        scales: Spec,
        zero_points: Spec | None = None,
        bias: Spec | None = None,
        *,
        bits: Literal[4, 8] = 4,
    ) -> None:
        checks.dtype("src", src, "float32")
        checks.dtype("weights", weights, "uint8")
        self.bits = symbolic.pin(checks.integer("bits", bits, 4, 8))
        if self.bits not in (4, 8):
            raise BadArgument("bits", "4 or 8", str(bits))
        if weights.ndim != 3 or weights.shape[2] * 8 // self.bits not in BLOCK_SIZES:
            raise BadArgument(
                "weights", "(N, blocks, bytes), in blocks of 16, 32 and so on to 4096", f"shape {weights.shape}"
            )
        outputs, blocks, block_bytes = weights.shape
        self.block_size = block_bytes * 8 // self.bits
        if not src.ndim or -(-src.shape[-1] // self.block_size) != blocks or math.prod(src.shape[:-1]) > MAX_SIZE:
            raise BadArgument("src", f"up to 2**30 rows of {blocks} blocks, to match the weights", f"shape {src.shape}")
        checks.tensor("scales", scales, None, outputs, blocks)
        if zero_points:
            checks.dtype("zero_points", zero_points, "uint8", "float32")
            if zero_points.shape != scales.shape:
                raise BadArgument("zero_points", f"shape {scales.shape}", f"shape {zero_points.shape}")
        if bias:
            checks.tensor("bias", bias, None, outputs)
        self.output = Spec((*src.shape[:-1], outputs), "float32")

    def _dequantized(
        self, k: int, weights: np.ndarray, scales: np.ndarray, zero_points: np.ndarray | None
    ) -> np.ndarray:
        values = np.stack([weights & 15, weights >> 4], -1) if self.bits == 4 else weights
        blocks = values.reshape(*scales.shape, self.block_size).astype(np.float64)
        real = (blocks - (2 ** (self.bits - 1) if zero_points is None else zero_points[..., None])) * scales[..., None]
        return real.reshape(len(scales), scales.shape[1] * self.block_size)[:, :k]

    def reference(self, src: np.ndarray, *arrays: np.ndarray) -> np.ndarray:
        *stored, bias = arrays
        return src @ self._dequantized(src.shape[-1], *stored).T + (0 if bias is None else bias)

    def tolerance(self, src: np.ndarray, *arrays: np.ndarray) -> np.ndarray:
        *stored, bias = arrays
        magnitudes = np.abs(src) @ np.abs(self._dequantized(src.shape[-1], *stored)).T + (
            0 if bias is None else np.abs(bias)
        )
        return (src.shape[-1] + 16) * 2.0**-23 * magnitudes

    def _lower_planes(self, build: Builder, src: Operand, blocks: int, block_bytes: int) -> Operand:
        """Returns the rows as (rows, planes, blocks, bytes). For 4 bits, even and odd K are a plane each."""
        rows, k = src.shape
        if k < blocks * self.block_size:
            padded = build.temporary(Spec((rows, blocks * self.block_size), "float32"))
            fill_with(build, padded, 0)
            copy(build, padded.sliced(1, symbolic.span(k)), src)
            src = padded
        split = reshape_or_copy(build, src, (rows, blocks, block_bytes, 8 // self.bits))
        return ensure_layout(build, split.permuted((0, 3, 1, 2)))

    def _multiply_dequantized(self, build: Builder, planes: Operand, stored: BlockWeights, out: Operand) -> None:
        real = build.temporary(Spec((out.shape[1], *planes.shape[1:]), "float32"))
        zero_points, scales = (Term(each.with_axis(2)).to("float32") for each in (stored.zero_points, stored.scales))
        for plane in range(planes.shape[1]):
            values = Term(stored.data).apply("shift_right", plane * self.bits) & 2**self.bits - 1
            lower_term(build, (values.to("float32") - zero_points) * scales, real.at(1, plane))
        a, b = (each.reshaped((each.shape[0], math.prod(each.shape[1:]))) for each in (planes, real))
        call_operator(build, gemm, a, b, trans_b=True, out=out)

    def lower(
        self,
        build: Builder,
        out: Operand,
        src: Operand,
        weights: Operand,
        scales: Operand,
        zero_points: Operand | None,
        bias: Operand | None,
    ) -> None:
        rows, (outputs, blocks, block_bytes) = math.prod(out.shape[:-1]), weights.shape
        planes = self._lower_planes(build, reshape_or_copy(build, src, (rows, src.shape[-1])), blocks, block_bytes)
        middle = build.table([2 ** (self.bits - 1)], "uint8")
        zeros = ensure_layout(build, zero_points) if zero_points else middle.broadcast(scales.shape)
        dense = ensure_layout(build, weights), ensure_layout(build, scales)
        stored = BlockWeights(*dense, zeros, zero_points is not None, blocks, block_bytes)
        with output_in_layout(build, out) as result:
            multiply = _multiply_directly if rows <= _MAX_DIRECT_ROWS else self._multiply_dequantized
            multiply(build, planes, stored, result.reshaped((rows, outputs)))
            if bias:
                lower_term(build, Term(result) + bias, result)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        def example(
            kind: type[Example], src: tuple[int, ...], block_size: int, bits: int, zeros: str | None
        ) -> Example:
            shape = 19, math.ceil(src[-1] / block_size)
            weights = random_image(rng, (*shape, block_size * bits // 8), "uint8")
            zero_points = zeros and rng.uniform(0, 2**bits, shape).astype(zeros)
            arrays = random_tensor(rng, *src), weights, random_tensor(rng, *shape), zero_points
            return kind(*arrays, random_tensor(rng, 19) if zeros else None, bits=bits)

        yield example(Example, (2, 70), 32, 4, "uint8")
        yield example(Example, (3, 4, 64), 32, 4, None)
        yield example(Example, (128,), 64, 4, None)
        yield example(ExtraExample, (3, 40), 16, 4, "uint8")
        yield example(ExtraExample, (1, 96), 32, 8, "uint8")
        yield example(ExtraExample, (9, 96), 32, 8, "uint8")
        yield example(ExtraExample, (2, 64), 32, 4, "float32")


block_quantized_gemm = Operator(BlockQuantizedGemm)
