"""The geometry of a window that slides over the spatial axes of an (N, C, ...) tensor."""

import itertools
import math
from collections.abc import Iterator, Sequence
from types import EllipsisType
from typing import Literal, NamedTuple, get_args

import numpy as np

from ..._base import symbolic
from ..._core import checks
from ..._core.arguments import check_limits
from ..._core.checks import BadArgument
from ..._runtimes.base import Builder
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ..common.strided_copy import copy
from ..elementwise.select import fill_with

MAX_STEP = 2**16  # for a stride, a dilation or a padding
MAX_SIZE = 2**30
MAX_TAPS = 2**20

PerAxis = int | Sequence[int]  # one number for all the spatial axes, or one for each
SamePadding = Literal["same_upper", "same_lower"]
Padding = PerAxis | SamePadding


class WindowAxis(NamedTuple):
    """A window along one axis. Tap t of output i reads position `i * stride + t * dilation - before`."""

    length: int = 1  # of the source
    size: int = 1  # the number of taps
    stride: int = 1
    dilation: int = 1
    before: int = 0  # padding
    after: int = 0
    outputs: int = 1

    @property
    def span(self) -> int:
        """The number of positions from the first tap to the last."""
        return (self.size - 1) * self.dilation + 1

    @property
    def padded_length(self) -> int:
        """The length of the source with all the padding that is read."""
        return symbolic.maximum((self.outputs - 1) * self.stride + self.span, self.before + self.length)

    def tap_slice(self, tap: int) -> slice:
        """Returns the positions in the padded source that the outputs read at one tap."""
        first = tap * self.dilation
        return slice(first, first + (self.outputs - 1) * self.stride + 1, self.stride)

    def count_taps(self, low: int, high: int) -> np.ndarray:
        """Returns how many taps of each output fall from position `low` up to `high`."""
        starts = np.arange(self.outputs) * self.stride - self.before
        first, last = (np.clip(-((starts - edge) // self.dilation), 0, self.size) for edge in (low, high))
        return last - first


def as_2d(axes: Sequence[WindowAxis]) -> tuple[WindowAxis, WindowAxis]:
    """Returns the y and x axes of a window of one or two axes."""
    return axes[0] if len(axes) == 2 else WindowAxis(), axes[-1]


def spatial_sizes(argument: str, spec: Spec, max_axes: int) -> tuple[int, ...]:
    """Checks that a tensor is (N, C, ...), and returns the sizes after those two."""
    if not 3 <= spec.ndim <= 2 + max_axes or any(size > MAX_SIZE for size in spec.shape) or not all(spec.shape[2:]):
        raise BadArgument(argument, f"(N, C) and 1 to {max_axes} spatial axes of 1 to 2**30", f"shape {spec.shape}")
    return spec.shape[2:]


def unpadded_axes(lengths: Sequence[int], sizes: Sequence[int], stride: PerAxis, dilation: PerAxis) -> list[WindowAxis]:
    """Checks a window's options, and returns its axes without their padding and their outputs."""
    if not 0 < math.prod(sizes) <= MAX_TAPS:
        raise BadArgument("the window", "1 to 2**20 taps", str(tuple(sizes)))
    strides = checks.integers("stride", stride, 1, MAX_STEP, len(sizes))
    dilations = checks.integers("dilation", dilation, 1, MAX_STEP, len(sizes))
    return list(map(WindowAxis, lengths, sizes, strides, dilations))


def parse_padding(padding: Padding, same_totals: Sequence[int]) -> list[tuple[int, int]]:
    """Returns the padding before and after each axis. `same_totals` is how much on each would keep its size."""
    if isinstance(padding, str):
        odd_before = int(checks.choice("padding", padding, get_args(SamePadding)) == "same_lower")
        befores = [(total + odd_before) // 2 for total in same_totals]
        return [(before, total - before) for before, total in zip(befores, same_totals)]
    count = len(same_totals)
    amounts = checks.integers("padding", padding, 0, MAX_STEP, count, 2 * count)
    return list(zip(amounts[:count], amounts[-count:]))


def window_axes(
    lengths: Sequence[int],
    sizes: Sequence[int],
    stride: PerAxis,
    padding: Padding,
    dilation: PerAxis,
    ceil_mode: bool = False,
) -> list[WindowAxis]:
    """Checks a window's options, and returns its axes."""
    unpadded = unpadded_axes(lengths, sizes, stride, dilation)
    same_totals = [symbolic.maximum((a.length - 1) // a.stride * a.stride + a.span - a.length, 0) for a in unpadded]
    axes = []
    for axis, (before, after) in zip(unpadded, parse_padding(padding, same_totals)):
        last_start = before + axis.length + after - axis.span
        outputs = last_start // axis.stride + 1
        if ceil_mode:
            outputs = math.ceil(last_start / axis.stride) + 1
            if (outputs - 1) * axis.stride >= before + axis.length:  # The last window would start in the padding.
                outputs -= 1
        if outputs < 1:
            raise BadArgument("src", f"padded sides no less than the window's {axis.span}", f"sides {tuple(lengths)}")
        axes.append(axis._replace(before=before, after=after, outputs=outputs))
    check_limits("the padded source", Spec([axis.padded_length for axis in axes], "float32"))
    return axes


def tap_index(axes: Sequence[WindowAxis], tap: Sequence[int]) -> tuple[EllipsisType | slice, ...]:
    """Returns the index into a padded array of what the outputs read at one tap."""
    return (..., *map(WindowAxis.tap_slice, axes, tap))


def interior_index(axes: Sequence[WindowAxis], lengths: Sequence[int]) -> tuple[EllipsisType | slice, ...]:
    """Returns the index into a padded array that cuts its padding off."""
    return (..., *(slice(axis.before, axis.before + length) for axis, length in zip(axes, lengths)))


def reference_windows(
    src: np.ndarray, axes: Sequence[WindowAxis], pad_value: float
) -> Iterator[tuple[tuple[int, ...], np.ndarray]]:
    """Yields each tap, and what the outputs read there."""
    widths = [(axis.before, axis.padded_length - axis.before - axis.length) for axis in axes]
    padded = np.pad(src, [(0, 0), (0, 0), *widths], constant_values=pad_value)
    for tap in itertools.product(*(range(axis.size) for axis in axes)):
        yield tap, padded[tap_index(axes, tap)]


def lower_windows(build: Builder, src: Operand, axes: Sequence[WindowAxis], pad_value: float) -> Operand:
    """Adds a padded copy of `src`, and returns a view of it as (N, C, *taps, *outputs)."""
    batch, channels = src.shape[:2]
    padded = build.temporary(Spec((batch, channels, *(axis.padded_length for axis in axes)), src.dtype))
    fill_with(build, padded, pad_value)
    interior = [symbolic.span(axis.before, axis.before + axis.length) for axis in axes]
    copy(build, padded.cropped([symbolic.span(batch), symbolic.span(channels), *interior]), src)
    tap_strides = [axis.dilation * stride for axis, stride in zip(axes, padded.strides[2:])]
    output_strides = [axis.stride * stride for axis, stride in zip(axes, padded.strides[2:])]
    return padded._replace(
        shape=(batch, channels, *(axis.size for axis in axes), *(axis.outputs for axis in axes)),
        strides=(*padded.strides[:2], *tap_strides, *output_strides),
    )
