"""The discrete Fourier transform, along one axis and of images."""

import math
from collections.abc import Iterator

import numpy as np

from ..._base import symbolic
from ..._core import checks
from ..._core.checks import BadArgument
from ..._core.declaration import Example, ExtraExample
from ..._core.operator import Operator
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ..common.composite import Term, lower_term
from ..common.example_data import random_tensor
from ..common.layout import LayoutAgnostic
from ..elementwise.math import TINY, ULP
from .transform import Transform, lower_transform

MAX_LENGTH = 2**24


def _to_complex(values: np.ndarray) -> np.ndarray:
    return values.astype(np.float64) @ np.array([1, 1j])[: values.shape[-1]]


def _from_complex(values: np.ndarray, components: int) -> np.ndarray:
    return np.stack([values.real, values.imag][:components], -1)


def _error_bound(magnitude_sums: np.ndarray, length: int) -> np.ndarray:
    return (8 + 2 * math.log2(length)) * ULP * magnitude_sums + TINY


def _along(operand: Operand, axis: int) -> Operand:
    """Returns a view in which an axis comes just before the components."""
    last = len(operand.shape) - 1
    return operand.permuted([*(each for each in range(last) if each != axis), axis, last])


class Fft(LayoutAgnostic):
    """The discrete Fourier transform along an axis, of any length, in float32.

    src: its last axis holds the components of a number: the real and the imaginary part, or only the real. For a
        NumPy array that is `z[..., None].view(np.float32)`, whether it is float32 or complex64. The result is complex.
    length: of the transform, to which the source is cut or padded with zeros. By default the axis's own.
    inverse: whether to transform backwards, which includes dividing by the length.
    onesided: leaves out the half of a real signal's spectrum that mirrors the other. Forwards, the source is real and
        the result has `length // 2 + 1` elements. Backwards, the source is such a half, the result is real, and the
        default length is even.

    >>> fft(np.float32([[1], [2], [3], [4]]), onesided=True).round(3) + 0
    array([[10.,  0.],
           [-2.,  2.],
           [-2.,  0.]], dtype=float32)
    """

    name = "fft"

    def __init__(
        self, src: Spec, axis: int = -2, *, length: int | None = None, inverse: bool = False, onesided: bool = False
    ) -> None:
        checks.dtype("src", src, "float32")
        inverse, onesided = checks.flag("inverse", inverse), checks.flag("onesided", onesided)
        self.is_half_spectrum = inverse and onesided
        components = (1 + inverse,) if onesided else (1, 2)
        if src.ndim < 2 or src.shape[-1] not in components:
            expected = f"signals with a last axis of {' or '.join(map(str, components))} for their components"
            raise BadArgument("src", expected, f"shape {src.shape}")
        self.axis = checks.axis("axis", axis, src.ndim)
        own_length = src.shape[self.axis]
        if self.axis == src.ndim - 1 or not own_length:
            raise BadArgument("axis", f"one of {src.shape} that is neither the last nor empty", str(axis))
        if length is None:
            length = 2 * (own_length - 1) if self.is_half_spectrum else own_length
        length = symbolic.pin(checks.integer("length", length, 1, MAX_LENGTH))
        self.transform = Transform(length, inverse, 1 / length if inverse else 1.0)
        self.used = (
            min(symbolic.pin(own_length), length // 2 + 1)
            if self.is_half_spectrum
            else symbolic.minimum(own_length, length)
        )
        kept = length // 2 + 1 if onesided and not inverse else length
        shape = (*src.shape[: self.axis], kept, *src.shape[self.axis + 1 : -1], 1 if self.is_half_spectrum else 2)
        self.output = Spec(shape, "float32")

    def reference(self, src: np.ndarray) -> np.ndarray:
        backwards = np.fft.irfft if self.is_half_spectrum else np.fft.ifft
        result = (backwards if self.transform.is_inverse else np.fft.fft)(
            _to_complex(src), self.transform.length, self.axis
        )
        return _from_complex(result.take(range(self.output.shape[self.axis]), self.axis), self.output.shape[-1])

    def tolerance(self, src: np.ndarray) -> np.ndarray:
        sums = np.abs(src, dtype=np.float64).sum((self.axis, -1), keepdims=True) * (1 + self.is_half_spectrum)
        return _error_bound(sums * self.transform.scale, self.transform.length)

    def lower(self, build: Builder, out: Operand, src: Operand) -> None:
        signals = _along(src, self.axis).sliced(-2, symbolic.span(self.used))
        if self.is_half_spectrum:  # Each element but the first and the middle one also stands for its mirror image.
            frequencies = np.arange(self.used)[:, None]
            weights = np.where(2 * frequencies % self.transform.length, 2, 1).repeat(2, 1)
            signals = lower_term(build, Term(signals) * build.table(weights, "float32"))
        lower_transform(build, _along(out, self.axis), signals, self.transform)

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        yield Example(random_tensor(rng, 35, 24, 2))
        yield Example(random_tensor(rng, 2, 9, 19, 1), 1, length=35, onesided=True)
        yield Example(random_tensor(rng, 3, 11, 2), inverse=True, onesided=True)
        yield Example(random_tensor(rng, 5, 3, 2), length=1)
        yield Example(random_tensor(rng, 67, 2), inverse=True)  # a prime, whose convolution is made in two steps
        yield ExtraExample(random_tensor(rng, 5, 6000, 1), onesided=True)
        yield ExtraExample(random_tensor(rng, 2, 61 * 59, 2), inverse=True)


class Fft2(LayoutAgnostic):
    """The two-dimensional Fourier transform of an image of any size, in float32. The result is complex.

    src: `(H, W)` if it is real. Otherwise `(..., H, W, 2)` for the real and imaginary parts, or `(..., H, W, 1)`.
    inverse: whether to transform backwards, which includes dividing by `H * W`.
    real: whether to return only the real part, without an axis for the components.

    >>> spectrum = fft2(np.float32([[1, 2], [3, 4]]))
    >>> spectrum[..., 0].tolist(), fft2(spectrum, inverse=True, real=True).tolist()
    ([[10.0, -2.0], [-4.0, 0.0]], [[1.0, 2.0], [3.0, 4.0]])
    """

    name = "fft2"

    def __init__(self, src: Spec, *, inverse: bool = False, real: bool = False) -> None:
        checks.dtype("src", src, "float32")
        self.shape = (*src.shape, 1) if src.ndim == 2 else src.shape
        if src.ndim < 2 or self.shape[-1] not in (1, 2) or not all(0 < n <= MAX_LENGTH for n in self.shape[-3:-1]):
            raise BadArgument("src", "(H, W), or (..., H, W, 1 or 2), with sides of 1 to 2**24", f"shape {src.shape}")
        self.inverse, self.real = checks.flag("inverse", inverse), checks.flag("real", real)
        self.output = Spec(self.shape[:-1] if self.real else (*self.shape[:-1], 2), "float32")

    def reference(self, src: np.ndarray) -> np.ndarray:
        result = (np.fft.ifft2 if self.inverse else np.fft.fft2)(_to_complex(src.reshape(self.shape)))
        return result.real if self.real else _from_complex(result, 2)

    def tolerance(self, src: np.ndarray) -> np.ndarray:
        area = math.prod(self.shape[-3:-1])
        sums = np.abs(src.reshape(self.shape), dtype=np.float64).sum((-3, -2, -1), keepdims=True)
        bound = _error_bound(sums / (area if self.inverse else 1), area)
        return bound[..., 0] if self.real else bound

    def lower(self, build: Builder, out: Operand, src: Operand) -> None:
        last = len(self.shape) - 1
        src, out = (each if len(each.shape) > last else each.with_axis(last) for each in (src, out))
        between = build.temporary(Spec((*self.shape[:-1], 2), "float32"))
        for axis, signals, result in ((last - 2, src, between), (last - 1, between, out)):
            length = self.shape[axis]
            transform = Transform(length, self.inverse, 1 / length if self.inverse else 1.0)
            lower_transform(build, _along(result, axis), _along(signals, axis), transform)

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        yield Example(random_tensor(rng, 9, 4, 6, 2), inverse=True, real=True)
        yield Example(random_tensor(rng, 15, 32))


fft = Operator(Fft)
fft2 = Operator(Fft2)
