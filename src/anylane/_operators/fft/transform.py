"""Lowers Fourier transforms of any length.

Operands are `(..., elements, components)`, with one component for real numbers and two for complex ones. A source that
is shorter than the transform is padded with zeros, and a result that is shorter is cut.

The kernels take short lengths whose prime factors are small. A long transform is split into two sets of short ones, and
one with a large prime factor becomes a convolution, by Bluestein's algorithm.
"""

from __future__ import annotations

import functools
import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..._base import symbolic
from ..._core.broadcasting import coalesce_axes, outer_layout
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.per_backend import PerBackend
from ..._runtimes.spec import Spec
from ...cpu_variants.fft import fft as cpu
from ..common.composite import Term, lower_term
from ..common.layout import ensure_layout, output_in_layout
from ..common.strided_copy import copy
from ..elementwise.select import fill_with

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder

_MAX_RADIX = 61
_MAX_KERNEL_LENGTH = 4096  # whose scratch still fits the L2 cache
_MIN_BATCH, _MIN_SPLIT_LENGTH = 4, 256  # Fewer transforms leave lanes idle, so from this length on they are split too.
_NANOSECONDS_PER_VECTOR, _NANOSECONDS_PER_PASS = 5, 1
_OPENCL_OPERATIONS_PER_TERM = 32


class Transform(NamedTuple):
    length: int
    is_inverse: bool = False
    scale: float = 1.0

    @property
    def sign(self) -> float:
        return -1.0 if self.is_inverse else 1.0


def _radices(length: int) -> list[int] | None:
    """Returns the radix of each pass, or None if a prime factor is too large."""
    radices = []
    for radix in (4, 2, *range(3, _MAX_RADIX + 1, 2)):
        while length % radix == 0:
            radices.append(radix)
            length //= radix
    return radices if length == 1 else None


def _as_pairs(values: np.ndarray) -> np.ndarray:
    return np.stack([values.real, values.imag], -1).astype(np.float32)


@functools.lru_cache(64)
def _roots_of_unity(length: int) -> np.ndarray:
    return _as_pairs(np.exp(-2j * np.pi * np.arange(length) / length))


def _transform_on_cpu(build: CpuBuilder, out: Operand, src: Operand, transform: Transform, radices: list[int]) -> None:
    lanes, length = build.variant.lanes, transform.length
    with output_in_layout(build, out, 1) as result:
        ends = ensure_layout(build, src, 1), result
        starts = coalesce_axes([each.permuted(range(len(each.shape) - 2)) for each in ends])
        batch = cpu.Batch(starts[0].size, build.table(outer_layout(starts, 0), "int64"), len(starts[0].shape))
        build.run(
            build.kernel("fft", cpu.fft_kernel(lanes), (lanes,)),
            math.ceil(batch.size / lanes),
            length * (_NANOSECONDS_PER_VECTOR + len(radices) * _NANOSECONDS_PER_PASS),
            *(cpu.Signals(each, each.strides[-2], *each.shape[-2:]) for each in ends),
            batch,
            cpu.Transform(length, build.table(_roots_of_unity(length)), transform.sign, transform.scale),
            build.table([*radices, 0], "int64"),
            build.scratch(4 * lanes * length, "float32"),
        )


def _transform_on_opencl(
    build: OpenCLBuilder, out: Operand, src: Operand, transform: Transform, radices: list[int]
) -> None:
    length, transforms, radices = transform.length, math.prod(src.shape[:-2]), radices or [1]
    roots = build.table(_roots_of_unity(length))
    between = [_complex_temporary(build, src, length) for _ in radices[1:3]]
    src, src_sign, stride = ensure_layout(build, src), transform.sign, 1
    with output_in_layout(build, out) as result:
        for index, radix in enumerate(radices):
            is_last = index == len(radices) - 1
            dst, sign, scale = (result, transform.sign, transform.scale) if is_last else (between[index % 2], 1.0, 1.0)
            build.launch(
                build.kernel("fft/fft.cl", "fft_pass", {}),
                (dst.shape[-2], transforms, 1),
                (radix + 2) * _OPENCL_OPERATIONS_PER_TERM,
                (src, *src.shape[-2:], src_sign),
                (dst, *dst.shape[-2:], sign, scale),
                (roots, length, radix, stride, transforms),
            )
            src, src_sign, stride = dst, 1.0, stride * radix


_transform = PerBackend(cpu=_transform_on_cpu, opencl=_transform_on_opencl)


def _complex_temporary(build: Builder, like: Operand, *sizes: int) -> Operand:
    return build.temporary(Spec((*like.shape[:-2], *sizes, 2), "float32"))


def _corner(signals: Operand, like: Operand) -> Operand:
    """Returns as many elements and components of some signals as `like` has."""
    return signals.sliced(-2, symbolic.span(like.shape[-2])).sliced(-1, range(like.shape[-1]))


def _as_complex(build: Builder, src: Operand, length: int) -> Operand:
    """Returns dense complex signals of this length."""
    if src.shape[-2:] == (length, 2):
        return ensure_layout(build, src)
    padded = _complex_temporary(build, src, length)
    fill_with(build, padded, 0)
    copy(build, _corner(padded, src), src)
    return padded


def _multiply(build: Builder, signals: Operand, factors: np.ndarray) -> Operand:
    """Adds a complex multiplication of each signal by constant factors."""
    real, imaginary = (build.table(_as_pairs(each)) for each in (factors.real * (1 + 1j), factors.imag * (-1 + 1j)))
    swapped = build.temporary(signals.spec)
    copy(build, swapped, signals.reversed(-1))
    return lower_term(build, Term(signals) * real + Term(swapped) * imaginary, build.temporary(signals.spec))


def _lower_in_two_steps(build: Builder, out: Operand, src: Operand, transform: Transform, rows: int) -> None:
    """Takes each signal as a matrix, transforms its columns, applies twiddle factors, and transforms its rows."""
    length, axes = transform.length, len(src.shape)
    columns = length // rows
    transposed = (*range(axes - 2), axes - 1, axes - 2, axes)
    matrices = _as_complex(build, src, length).reshaped((*src.shape[:-2], rows, columns, 2))
    partial = _complex_temporary(build, src, rows, columns)
    lower_transform(
        build, partial.permuted(transposed), matrices.permuted(transposed), Transform(rows, transform.is_inverse)
    )
    twiddles = np.exp(-2j * np.pi * transform.sign / length * np.outer(np.arange(rows), np.arange(columns)))
    result = _complex_temporary(build, src, columns, rows)
    lower_transform(
        build, result.permuted(transposed), _multiply(build, partial, twiddles), transform._replace(length=columns)
    )
    copy(build, out, _corner(result.reshaped((*src.shape[:-2], length, 2)), out))


def _lower_as_convolution(build: Builder, out: Operand, src: Operand, transform: Transform) -> None:
    """Multiplies by a chirp, convolves with its conjugate by transforms of a power of two, and multiplies again."""
    length = transform.length
    padded_length = 1 << (2 * length - 2).bit_length()
    chirp = np.exp(-1j * np.pi * transform.sign / length * (np.arange(length, dtype=np.int64) ** 2 % (2 * length)))
    taps = np.concatenate([chirp, np.zeros(padded_length - 2 * length + 1), chirp[:0:-1]]).conj()
    spectrum, convolved = _complex_temporary(build, src, padded_length), _complex_temporary(build, src, length)
    lower_transform(build, spectrum, _multiply(build, _as_complex(build, src, length), chirp), Transform(padded_length))
    inverse = Transform(padded_length, is_inverse=True, scale=transform.scale / padded_length)
    lower_transform(build, convolved, _multiply(build, spectrum, np.fft.fft(taps)), inverse)
    copy(build, out, _corner(_multiply(build, convolved, chirp), out))


def lower_transform(build: Builder, out: Operand, src: Operand, transform: Transform) -> None:
    """Adds the transforms of some signals, none of which is empty or longer than the transform."""
    transform = symbolic.pin(transform)
    length, radices = transform.length, _radices(transform.length)
    if radices is None:
        _lower_as_convolution(build, out, src, transform)
    elif length > _MAX_KERNEL_LENGTH or (length >= _MIN_SPLIT_LENGTH and math.prod(src.shape[:-2]) < _MIN_BATCH):
        rows = next(divisor for divisor in range(math.isqrt(length), 0, -1) if length % divisor == 0)
        _lower_in_two_steps(build, out, src, transform, rows)
    else:
        _transform(build, out, src, transform, radices)
