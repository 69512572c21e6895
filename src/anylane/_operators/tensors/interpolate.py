"""`interpolate`: ONNX's Resize, one axis at a time."""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from ..._core import checks
from ..._core.checks import BadArgument
from ..._core.declaration import Example, ExtraExample
from ..._core.operator import Operator
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ..common.composite import Term, lower_term
from ..common.elementwise import ALL_DTYPES, NUMERIC, check_scalar, convert_reference, random_values
from ..common.example_data import random_tensor
from ..common.expression import convert
from ..common.layout import LayoutAgnostic, dominant_order
from ..common.strided_copy import copy
from .gather import lower_gather, lower_weighted_gather

_MAX_SIZE = 2**24
_RADII = {"nearest": 0, "linear": 1, "cubic": 2}
_ROUNDINGS: dict[str, Any] = {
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
_COORDINATES = (*_PIXEL_OFFSETS, "align_corners", "tf_crop_and_resize")


class _ResizedAxis(NamedTuple):
    number: int
    length: int
    size: int
    scale: float
    start: float  # of the region
    end: float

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
        top, bottom = Fraction(self.scale).limit_denominator(_MAX_SIZE).as_integer_ratio()
        margin = (self.length * top - self.size * bottom) / 2 if is_symmetric else 0
        return ((np.arange(self.size) + before) * bottom + margin - after * top) / top

    def crop_positions(self, dtype: Any) -> np.ndarray:
        start, end, last = dtype(self.start), dtype(self.end), dtype(self.length - 1)
        if self.size == 1:
            return np.full(1, (start + end) / 2 * last, np.float64)
        steps = np.arange(self.size, dtype=dtype) * (end - start) * last / dtype(self.size - 1)
        return (start * last + steps).astype(np.float64)

    def is_outside(self, positions: np.ndarray) -> np.ndarray:
        """Says which positions of a crop lie outside the source. Rounding cannot push a region within [0, 1] out."""
        if min(self.start, self.end) >= 0 and max(self.start, self.end) <= 1:
            return np.zeros(self.size, bool)
        return (positions < 0) | (positions > self.length - 1)


def _is_float32(*numbers: float) -> bool:
    return all(float(np.float32(number)) == number for number in numbers)


class Interpolate(LayoutAgnostic):
    """Resizes any axes of a tensor, exactly as ONNX's Resize does. For images, `resize` is quicker.

    shape: the result's, with every axis.
    scales: for each axis, if they are not simply the ratios of the sides. One that was rounded to float32 is applied in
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
        shape: Any,
        *,
        scales: Any = None,
        mode: str = "nearest",
        coordinates: str = "half_pixel",
        rounding: str = "round_prefer_floor",
        cubic_a: float = -0.75,
        exclude_outside: bool = False,
        antialias: bool = False,
        region: Any = None,
        outside: float = 0,
    ) -> None:
        self.reach, count = _RADII[checks.choice("mode", mode, _RADII)], src.ndim
        checks.dtype("src", src, *(NUMERIC if self.reach else ALL_DTYPES))
        self.output = Spec(checks.integers("shape", shape, 0, _MAX_SIZE, count), src.dtype)
        if max(src.shape, default=0) > _MAX_SIZE or (self.output.size and not src.size):
            raise BadArgument("src", "sides of 1 to 2**24", f"shape {src.shape}")
        self.coordinates = checks.choice("coordinates", coordinates, _COORDINATES)
        self.rounding = _ROUNDINGS[checks.choice("rounding", rounding, _ROUNDINGS)]
        self.a, self.outside = (
            checks.finite_number("cubic_a", cubic_a, -8, 8),
            check_scalar("outside", outside, src.dtype.name),
        )
        self.excludes, self.antialias = (
            checks.flag("exclude_outside", exclude_outside),
            checks.flag("antialias", antialias),
        )
        self.has_scales = scales is not None
        ratios = [new / max(old, 1) for new, old in zip(self.output.shape, src.shape)]
        given = checks.coefficients("scales", ratios if scales is None else scales, f"{count}", (count,).__eq__)
        if (np.abs(given - ratios) * src.shape > 1).any() or (self.output.size and (given <= 0).any()):
            raise BadArgument(
                "scales", f"positive ones that take {src.shape} to {self.output.shape}", checks.short_repr(scales)
            )
        ends = checks.coefficients(
            "region", [0] * count + [1] * count if region is None else region, f"{2 * count}", (2 * count,).__eq__
        )
        every = map(_ResizedAxis, range(count), src.shape, self.output.shape, given, ends[:count], ends[count:])
        changed = (axis for axis in every if axis[2:] != (axis.length, 1, 0, 1)) if self.output.size else ()
        # Shrinking first leaves less to do. The last axis costs most, so it gets the array at its smallest.
        self.axes = sorted(changed, key=lambda axis: (axis.scale, axis.number * (1 if axis.scale < 1 else -1)))

    def _taps(self, axis: _ResizedAxis) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Indices and weights as (taps, results), and which results lie beyond the source."""
        x = axis.positions(self.coordinates, self.has_scales)
        beyond = axis.is_outside(x) & (self.coordinates == "tf_crop_and_resize")
        x = np.where(beyond, 0, x)
        if not self.reach:
            if self.has_scales or self.coordinates == "tf_crop_and_resize":
                halves = np.floor(x) + 0.5
                x = np.where(np.abs(x - halves) <= _TIE_TOLERANCE, halves, x)
            return np.clip(self.rounding(x), 0, axis.length - 1).astype(np.int64)[None], np.ones((1, axis.size)), beyond
        squeeze = min(axis.scale, 1) if self.antialias else 1
        half = math.ceil(self.reach / squeeze)
        indices = np.floor(x).astype(np.int64) + np.arange(1 - half, half + 1)[:, None]
        d, a = np.abs(indices - x) * squeeze, self.a
        cubic = np.where(d <= 1, ((a + 2) * d - a - 3) * d * d + 1, a * (((d - 5) * d + 8) * d - 4))
        weights = np.where(d < self.reach, 1 - d if self.reach == 1 else cubic, 0)
        weights *= (not self.excludes) | (indices >= 0) & (indices < axis.length)
        total = weights.sum(0)
        return np.clip(indices, 0, axis.length - 1), weights / np.where(total == 0, 1, total), beyond

    def _each_axis(self) -> Iterator[tuple[int, np.ndarray, np.ndarray, np.ndarray]]:
        for axis in self.axes:
            indices, weights, beyond = self._taps(axis)
            yield axis.number, indices, weights, beyond.reshape(-1, *[1] * (self.output.ndim - 1 - axis.number))

    def _blended(self, src: np.ndarray, magnitudes: bool = False) -> np.ndarray:
        """In the type of `src`, tap by tap. In float32 that order is the definition of an integer result."""
        for axis, indices, weights, beyond in self._each_axis():
            if self.reach:
                factors = (np.abs(weights) if magnitudes else weights).astype(src.dtype).reshape(-1, *beyond.shape)
                taken: Any = sum(np.where(w == 0, 0, np.take(src, i, axis) * w) for i, w in zip(indices, factors))
            else:
                taken = np.take(src, indices[0], axis)
            src = np.where(beyond, self.outside, taken).astype(src.dtype)
        return src

    def reference(self, src: np.ndarray) -> np.ndarray:
        if not self.output.size:
            return np.empty(self.output.shape, src.dtype)
        if self.reach and src.dtype.kind != "f" and self.axes:
            return convert_reference(self._blended(src.astype(np.float32)), src.dtype)
        return self._blended(src.astype(np.float64) if self.reach else src)

    def tolerance(self, src: np.ndarray) -> Any:
        if not (self.reach and self.output.size) or src.dtype.kind != "f":
            return 0
        steps = sum(len(indices) + 2 for _, indices, _, _ in self._each_axis())
        return steps * 2.0**-23 * np.abs(self._blended(np.abs(src, dtype=np.float64), magnitudes=True))

    def preferred_order(self, src: Operand) -> Sequence[int] | None:
        return dominant_order([src])

    def lower(self, build: Any, out: Operand, src: Operand) -> None:
        converts = bool(self.reach and self.axes) and src.dtype.kind != "f"
        src = lower_term(build, Term(src).to("float32")) if converts else src
        for axis, indices, weights, beyond in self._each_axis():
            to = out if axis == self.axes[-1].number and not (converts or beyond.any()) else None
            src = (
                lower_weighted_gather(build, src, axis, indices, weights, to)
                if self.reach
                else lower_gather(build, src, build.table(indices[0]), axis, 0, to)
            )
            if beyond.any():
                src = lower_term(build, Term(src).where(Term(build.table(~beyond)), self.outside)).viewed_as(src.dtype)
        if converts:
            lower_term(build, Term(convert(Term(src).expression, out.dtype.name)), out)
        elif src != out:
            copy(build, out, src)

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        yield Example(random_tensor(rng, 2, 5, 7), (2, 10, 70))
        yield Example(random_tensor(rng, 2, 5, 19), (2, 9, 37), mode="linear", coordinates="align_corners")
        yield Example(random_tensor(rng, 20, 70), (6, 21), mode="cubic", antialias=True, exclude_outside=True)
        crop = {"coordinates": "tf_crop_and_resize", "region": (-0.2, 0.1, 0.9, 1.3), "outside": 5}
        yield from (ExtraExample(random_tensor(rng, 6, 7), (5, 19), mode=mode, **crop) for mode in _RADII)
        yield ExtraExample(random_values(rng, "uint8", (9, 40)), (13, 27), mode="cubic")


interpolate = Operator(Interpolate)
