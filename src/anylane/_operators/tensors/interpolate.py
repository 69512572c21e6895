"""ONNX's Resize, as a gather or a weighted gather along one axis at a time."""

import math
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from typing import Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import ArrayLike

from ..._base import symbolic
from ..._core import checks
from ..._core.checks import BadArgument
from ..._core.declaration import Example, ExtraExample
from ..._core.operator import Operator
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ..common.composite import Term, lower_term
from ..common.elementwise import ALL_DTYPES, NUMERIC, check_scalar, convert_reference, random_values
from ..common.example_data import random_tensor
from ..common.expression import convert
from ..common.layout import LayoutAgnostic, dominant_order
from ..common.strided_copy import copy
from .gather import lower_gather, lower_weighted_gather

InterpolationMode = Literal["nearest", "linear", "cubic"]
Rounding = Literal["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
Coordinates = Literal[
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "asymmetric",
    "tf_half_pixel_for_nn",
    "align_corners",
    "tf_crop_and_resize",
]

_MAX_SIZE = 2**24
_RADII = {"nearest": 0, "linear": 1, "cubic": 2}
_ROUNDINGS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}
_TIE_TOLERANCE = 1e-6  # A coordinate from a rounded scale is a tie this close to a half, as in ONNX Runtime.
# A result x comes from (x + before) / scale - after.
_PIXEL_OFFSETS = {
    "half_pixel": (0.5, 0.5),
    "half_pixel_symmetric": (0.5, 0.5),
    "pytorch_half_pixel": (0.5, 0.5),
    "asymmetric": (0.0, 0.0),
    "tf_half_pixel_for_nn": (0.5, 0.0),
}


class _ResizedAxis(NamedTuple):
    axis: int
    length: int  # in the source
    size: int  # in the result
    scale: float
    start: float  # of the region
    end: float

    @property
    def is_unchanged(self) -> bool:
        return self.size == self.length and self.scale == 1 and (self.start, self.end) == (0, 1)

    @property
    def priority(self) -> tuple[float, int]:
        """The sort key. Shrinking first leaves less to do, and the costly last axis gets the array at its smallest."""
        return self.scale, self.axis if self.scale < 1 else -self.axis

    def positions(self, coordinates: str, scale_is_given: bool) -> np.ndarray:
        """Returns the source coordinate of each result.

        ONNX stores scales and regions as float32, so 1/3 arrives slightly too large. Its runtimes also divide in
        float32, which rounds 1 / scale back to 3, whereas float64 would give 2.9999999 and pick the wrong element.
        """
        if coordinates == "align_corners":
            return np.arange(self.size) * (self.length - 1) / max(self.size - 1, 1)
        if coordinates == "tf_crop_and_resize":
            return self.crop_positions(np.float32 if _is_float32(self.start, self.end) else np.float64)
        if coordinates == "pytorch_half_pixel" and self.size == 1:
            return np.zeros(1)
        before, after = _PIXEL_OFFSETS[coordinates]
        is_symmetric = coordinates == "half_pixel_symmetric"
        is_exact = float(self.scale * 2**12).is_integer()  # Nothing was lost in storing a scale such as 1.5.
        if scale_is_given and _is_float32(self.scale) and not is_exact:
            scale, length = np.float32(self.scale), np.float32(self.length)
            x = np.arange(self.size) + before
            if is_symmetric:  # ONNX Runtime rounds this one only at the end.
                shift = length / 2 * (1 - np.float32(self.size) / (scale * length))
                return (float(shift) + x / self.scale - after).astype(np.float32).astype(np.float64)
            return (x.astype(np.float32) / scale - np.float32(after)).astype(np.float64)
        # The numerator is exact, and one division rounds it, so whole numbers and halves come out exactly.
        numerator, denominator = Fraction(self.scale).limit_denominator(_MAX_SIZE).as_integer_ratio()
        margin = (self.length * numerator - self.size * denominator) / 2 if is_symmetric else 0
        return ((np.arange(self.size) + before) * denominator + margin - after * numerator) / numerator

    def crop_positions(self, dtype: type[np.float32] | type[np.float64]) -> np.ndarray:
        start, end, last = dtype(self.start), dtype(self.end), dtype(self.length - 1)
        if self.size == 1:
            return np.full(1, (start + end) / 2 * last, np.float64)
        indices: np.ndarray = np.arange(self.size, dtype=dtype)
        steps = indices * (end - start) * last / dtype(self.size - 1)
        return (start * last + steps).astype(np.float64)

    def is_outside(self, positions: np.ndarray) -> np.ndarray:
        """Returns which positions of a crop lie outside the source. Rounding cannot push a region within [0, 1] out."""
        if min(self.start, self.end) >= 0 and max(self.start, self.end) <= 1:
            return np.zeros(self.size, bool)
        return (positions < 0) | (positions > self.length - 1)


class _AxisTaps(NamedTuple):
    axis: int
    indices: np.ndarray  # (taps, results)
    weights: np.ndarray
    is_outside: np.ndarray  # which results lie beyond the source, shaped to broadcast over the later axes


def _is_float32(*numbers: float) -> bool:
    return all(float(np.float32(number)) == number for number in numbers)


class _Filter(NamedTuple):
    """How the source is sampled at a coordinate."""

    radius: int
    coordinates: str
    rounding: str
    cubic_a: float
    exclude_outside: bool
    antialias: bool
    has_scales: bool

    def nearest_taps(self, axis: _ResizedAxis, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self.has_scales or self.coordinates == "tf_crop_and_resize":
            halves = np.floor(x) + 0.5
            x = np.where(np.abs(x - halves) <= _TIE_TOLERANCE, halves, x)
        indices = np.clip(_ROUNDINGS[self.rounding](x), 0, axis.length - 1).astype(np.int64)
        return indices[None], np.ones((1, axis.size))

    def filter_taps(self, axis: _ResizedAxis, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        filter_scale = min(axis.scale, 1) if self.antialias else 1
        support = math.ceil(self.radius / filter_scale)
        indices = np.floor(x).astype(np.int64) + np.arange(1 - support, support + 1)[:, None]
        d = np.abs(indices - x) * filter_scale
        if self.radius == 1:
            weights = 1 - d
        else:
            a = self.cubic_a
            weights = np.where(d <= 1, ((a + 2) * d - a - 3) * d * d + 1, a * (((d - 5) * d + 8) * d - 4))
        weights = np.where(d < self.radius, weights, 0)
        if self.exclude_outside:
            weights *= (indices >= 0) & (indices < axis.length)
        total = weights.sum(0)
        return np.clip(indices, 0, axis.length - 1), weights / np.where(total == 0, 1, total)


@symbolic.per_call
def _axis_taps(sampling: _Filter, axis: _ResizedAxis, ndim: int) -> _AxisTaps:
    x = axis.positions(sampling.coordinates, sampling.has_scales)
    is_outside = axis.is_outside(x) & (sampling.coordinates == "tf_crop_and_resize")
    x = np.where(is_outside, 0, x)
    indices, weights = sampling.filter_taps(axis, x) if sampling.radius else sampling.nearest_taps(axis, x)
    return _AxisTaps(axis.axis, indices, weights, is_outside.reshape(-1, *[1] * (ndim - 1 - axis.axis)))


@symbolic.per_call
def _check_scales(old: tuple[int, ...], new: tuple[int, ...], scales: ArrayLike | None) -> tuple[float, ...]:
    ratios = [size / max(length, 1) for size, length in zip(new, old)]
    if scales is None:
        return tuple(ratios)
    factors = checks.coefficients("scales", scales, f"{len(old)}", lambda shape: shape == (len(old),))
    if (np.abs(factors - ratios) * old > 1).any() or (all(new) and (factors <= 0).any()):
        raise BadArgument("scales", f"positive ones that take {old} to {new}", checks.short_repr(scales))
    return tuple(factors.tolist())


@symbolic.per_call
def _check_region(region: ArrayLike | None, ndim: int) -> tuple[float, ...]:
    if region is None:
        return (0.0,) * ndim + (1.0,) * ndim
    return tuple(checks.coefficients("region", region, f"{2 * ndim}", lambda shape: shape == (2 * ndim,)).tolist())


class Interpolate(LayoutAgnostic):
    """Resizes any axes of a tensor, exactly as ONNX's Resize does. For images, `resize` is quicker.

    shape: the result's, with every axis.
    scales: for each axis, if they are not simply the ratios of the sizes. One that was rounded to float32 is applied in
        float32, as ONNX Runtime does. Any other, such as `1.5` or `1 / 3`, is applied exactly, as the ratios are.
    mode: "nearest", "linear" or "cubic". Integers are rounded and saturated.
    coordinates, rounding, cubic_a, exclude_outside, antialias: Resize's coordinate_transformation_mode, nearest_mode,
        cubic_coeff_a, exclude_outside and antialias.
    region, outside: for "tf_crop_and_resize", every axis's start and then its end, and the value beyond the source.

    >>> interpolate(np.float32([0, 12]), (4,), mode="linear")
    array([ 0.,  3.,  9., 12.], dtype=float32)
    """

    name = "interpolate"

    def __init__(
        self,
        src: Spec,
        shape: int | Sequence[int],
        *,
        scales: ArrayLike | None = None,
        mode: InterpolationMode = "nearest",
        coordinates: Coordinates = "half_pixel",
        rounding: Rounding = "round_prefer_floor",
        cubic_a: float = -0.75,
        exclude_outside: bool = False,
        antialias: bool = False,
        region: ArrayLike | None = None,
        outside: float = 0,
    ) -> None:
        self.radius = _RADII[checks.choice("mode", mode, _RADII)]
        checks.dtype("src", src, *(NUMERIC if self.radius else ALL_DTYPES))
        self.output = Spec(checks.integers("shape", shape, 0, _MAX_SIZE, src.ndim), src.dtype)
        if any(size > _MAX_SIZE for size in src.shape) or (self.output.size and not src.size):
            raise BadArgument("src", "sides of 1 to 2**24", f"shape {src.shape}")
        self.filter = _Filter(
            radius=self.radius,
            coordinates=checks.choice("coordinates", coordinates, get_args(Coordinates)),
            rounding=checks.choice("rounding", rounding, _ROUNDINGS),
            cubic_a=checks.finite_number("cubic_a", cubic_a, -8, 8),
            exclude_outside=checks.flag("exclude_outside", exclude_outside),
            antialias=checks.flag("antialias", antialias),
            has_scales=scales is not None,
        )
        self.outside = check_scalar("outside", outside, src.dtype.name)
        factors = _check_scales(src.shape, self.output.shape, scales)
        if scales is not None and not symbolic.is_symbolic(scales):
            factors = symbolic.hint(factors)  # They are the ones that were given, whatever the sizes.
        bounds = _check_region(region, src.ndim)
        starts, ends = bounds[: src.ndim], bounds[src.ndim :]
        axes = map(_ResizedAxis, range(src.ndim), src.shape, self.output.shape, factors, starts, ends)
        changed = [axis for axis in axes if not axis.is_unchanged] if self.output.size else []
        self.axes = sorted(changed, key=lambda axis: axis.priority)

    def _all_taps(self) -> Iterator[_AxisTaps]:
        return (_axis_taps(self.filter, axis, self.output.ndim) for axis in self.axes)

    def _resample(self, src: np.ndarray, absolute_weights: bool = False) -> np.ndarray:
        """Resamples in the type of `src`, tap by tap. In float32, that order defines an integer result."""
        for axis, indices, weights, is_outside in self._all_taps():
            if self.radius:
                weights = np.abs(weights) if absolute_weights else weights
                factors = weights.astype(src.dtype).reshape(-1, *is_outside.shape)
                values = sum(np.where(w == 0, 0, np.take(src, i, axis) * w) for i, w in zip(indices, factors))
            else:
                values = np.take(src, indices[0], axis)
            src = np.where(is_outside, self.outside, values).astype(src.dtype)
        return src

    @property
    def _filters_integers(self) -> bool:
        return bool(self.radius and self.axes) and self.output.dtype.kind != "f"

    def reference(self, src: np.ndarray) -> np.ndarray:
        if not self.output.size:
            return np.empty(self.output.shape, src.dtype)
        if self._filters_integers:
            return convert_reference(self._resample(src.astype(np.float32)), src.dtype)
        return self._resample(src.astype(np.float64) if self.radius else src)

    def tolerance(self, src: np.ndarray) -> np.ndarray | float:
        if not (self.radius and self.output.size) or src.dtype.kind != "f":
            return 0
        roundings = sum(len(taps.indices) + 2 for taps in self._all_taps())
        return roundings * 2.0**-23 * np.abs(self._resample(np.abs(src, dtype=np.float64), absolute_weights=True))

    def preferred_order(self, src: Operand) -> Sequence[int] | None:
        return dominant_order([src])

    def lower(self, build: Builder, out: Operand, src: Operand) -> None:
        if self._filters_integers:
            src = lower_term(build, Term(src).to("float32"))
        for resized, (_, indices, weights, is_outside) in zip(self.axes, self._all_taps()):
            has_outside = self.filter.coordinates == "tf_crop_and_resize" and bool(is_outside.any())
            is_last_step = resized is self.axes[-1] and not (self._filters_integers or has_outside)
            dst = out if is_last_step else None
            if self.radius:
                src = lower_weighted_gather(build, src, resized.axis, indices, weights, dst)
            else:
                src = lower_gather(build, src, build.table(indices).reshaped([resized.size]), resized.axis, out=dst)
            if has_outside:
                is_inside = build.table(symbolic.per_call(np.invert)(is_outside))
                src = lower_term(build, Term(src).where(Term(is_inside), self.outside)).viewed_as(src.dtype)
        if self._filters_integers:
            lower_term(build, Term(convert(Term(src).expression, out.dtype.name)), out)
        elif src != out:
            copy(build, out, src)

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        yield Example(random_tensor(rng, 2, 5, 7), (2, 10, 70))
        yield Example(random_tensor(rng, 2, 5, 19), (2, 9, 37), mode="linear", coordinates="align_corners")
        yield Example(random_tensor(rng, 20, 70), (6, 21), mode="cubic", antialias=True, exclude_outside=True)
        crop = {"coordinates": "tf_crop_and_resize", "region": (-0.2, 0.1, 0.9, 1.3), "outside": 5}
        for mode in _RADII:
            yield ExtraExample(random_tensor(rng, 6, 7), (5, 19), mode=mode, **crop)
        yield ExtraExample(random_values(rng, "uint8", (9, 40)), (13, 27), mode="cubic")


interpolate = Operator(Interpolate)
