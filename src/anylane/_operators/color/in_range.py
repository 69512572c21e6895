"""The operator `in_range`."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._base import symbolic
from ..._core import checks
from ..._core.checks import BadArgument
from ..._core.declaration import Example, ExtraExample
from ..._core.operator import Operator
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.color.in_range import ByteBounds, Interval, Intervals, byte_kernel, make_in_range
from ...cpu_variants.color.per_pixel import PixelType
from ..common.composite import Term, lower_term
from ..common.elementwise import NUMERIC, check_scalar
from ..common.example_data import image_shapes, random_image, with_special_values
from ..common.image import DTYPES, ImageShape, as_nhwc
from .per_pixel import MAX_CHANNELS, PerPixelOperator, PixelFormula, Shortcut

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder
    from ..._runtimes.opencl.builder import OpenCLBuilder

_OPERATIONS_PER_PIXEL = 30


def _bounds(argument: str, value: Any, dtype: str, channels: int) -> list[float]:
    """Returns a bound for each channel. For a float image they are rounded to its type."""
    given = value.tolist() if isinstance(value, np.ndarray) and value.size <= MAX_CHANNELS else value
    values = given if isinstance(given, list | tuple) else [given] * channels
    if len(values) != channels or not all(isinstance(each, numbers.Real) and each == each for each in values):
        raise BadArgument(argument, f"a number, or {channels} of them", checks.short_repr(value))
    return [float(check_scalar(argument, each, "float32" if dtype == "float32" else "float64")) for each in values]


def _whole_interval(low: float, high: float, dtype: str) -> Interval:
    """Returns the least and the greatest integer of a type between two bounds, or an empty interval."""
    limits = np.iinfo(dtype)
    low, high = max(low, limits.min), min(high, limits.max)
    return Interval(float(math.ceil(low)), float(math.floor(high))) if low <= high else Interval(1.0, 0.0)


@symbolic.per_call
def _intervals(low: Any, high: Any, dtype: str, channels: int) -> Intervals:
    pairs = zip(_bounds("low", low, dtype, channels), _bounds("high", high, dtype, channels))
    intervals = [Interval(*pair) if dtype.startswith("float") else _whole_interval(*pair, dtype) for pair in pairs]
    return Intervals._make((intervals * MAX_CHANNELS)[:MAX_CHANNELS])


@symbolic.per_call
def _byte_bounds(intervals: Intervals) -> ByteBounds:
    low, high = (int.from_bytes(bytes(map(int, bounds)), "little") for bounds in zip(*intervals))
    return ByteBounds(low, high, 255 if all(each.low <= each.high for each in intervals) else 0)


class InRange(PerPixelOperator):
    """Returns a uint8 mask, which is 255 where every channel lies from `low` to `high`, inclusive, and 0 elsewhere.

    src: 1 to 4 channels. The mask is `(H, W)`, or for a batch `(N, H, W, 1)`.
    low, high: a number, or one for each channel. They may be fractions, or beyond the type's range.

    >>> in_range(np.uint8([[[60, 200, 90], [60, 20, 90]]]), (50, 100, 0), (70, 255, 255))
    array([[255,   0]], dtype=uint8)
    """

    name = "in_range"

    def __init__(
        self, src: Spec, low: float | Sequence[float] | np.ndarray, high: float | Sequence[float] | np.ndarray
    ) -> None:
        source = ImageShape.of("src", src, (*NUMERIC, "float64"))
        if not 1 <= source.channels <= MAX_CHANNELS:
            raise BadArgument("src", f"1 to {MAX_CHANNELS} channels", f"shape {src.shape}")
        if source.channels > 1:
            checks.dtype("src", src, *DTYPES)
        self.intervals = _intervals(low, high, src.dtype.name, source.channels)
        function = make_in_range(source.channels)
        formula = PixelFormula(
            "in_range", function, self.intervals, "color/in_range.cl", "in_range", _OPERATIONS_PER_PIXEL
        )
        if src.dtype == np.uint8:
            formula = formula._replace(shortcut=Shortcut(byte_kernel, _byte_bounds(self.intervals)))
        self.set_formula(source, formula, PixelType("uint8", 1), ndim=2)

    def reference(self, src: np.ndarray) -> np.ndarray:
        low, high = np.array(self.intervals[: self.source.channels]).T
        images = src.reshape(self.source[1:])
        return (((images >= low) & (images <= high)).all(3) * np.uint8(255)).reshape(self.output.shape)

    def _lower_one_channel(self, build: Builder, out: Operand, src: Operand) -> None:
        """Compares in the image's own type, of which a register holds more than of floats."""
        x, (low, high) = Term(self.window_source(build, src)), self.intervals.first
        lower_term(build, 0 - ((x >= low) & (x <= high)), as_nhwc(build, out))

    def on_cpu(self, build: CpuBuilder, out: Operand, src: Operand) -> None:
        if self.source.channels == 1:
            self._lower_one_channel(build, out, src)
        else:
            super().on_cpu(build, out, src)

    def on_opencl(self, build: OpenCLBuilder, out: Operand, src: Operand) -> None:
        if self.source.channels == 1:
            self._lower_one_channel(build, out, src)
        else:
            super().on_opencl(build, out, src)

    @classmethod
    def examples(cls, rng: np.random.Generator) -> Iterator[Example]:
        for _, shape in zip(range(6), image_shapes(3, 3, 1)):
            low = (20, -5, 99.5) if shape[-1] == 3 else 70.5
            yield Example(random_image(rng, shape, "uint8"), low, 200)
        yield Example(with_special_values(rng, random_image(rng, (3, 37, 2), "float32")), (-700.1, 0), np.inf)
        for dtype, channels in (("uint8", 4), ("uint8", 2), ("uint16", 4), ("int16", 3), ("float64", 1), ("int32", 1)):
            yield ExtraExample(with_special_values(rng, random_image(rng, (3, 37, channels), dtype)), -700.1, 1e12)


in_range = Operator(InRange)
