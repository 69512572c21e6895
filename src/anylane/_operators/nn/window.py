"""The geometry of a window that slides over the spatial axes of a network's tensor."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._core import checks
from ..._core.arguments import check_limits
from ..._core.checks import BadArgument
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ..common.strided_copy import copy
from ..elementwise.select import fill_with

MAX_STEP = 2**16  # for a stride, a dilation or a padding
MAX_SIZE, MAX_TAPS = 2**30, 2**20
SAME = ("same_upper", "same_lower")


class WindowAxis(NamedTuple):
    """Along one axis. Tap t of output i reads position `i * stride + t * dilation - before`."""

    length: int = 1
    size: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0
    outputs: int = 1

    @property
    def span(self) -> int:
        return (self.size - 1) * self.dilation + 1

    @property
    def reach(self) -> int:
        """The length with all the padding that is read."""
        return max((self.outputs - 1) * self.stride + self.span, self.before + self.length)

    def taps(self, tap: int) -> slice:
        """In the padded array."""
        return slice(tap * self.dilation, tap * self.dilation + (self.outputs - 1) * self.stride + 1, self.stride)

    def counts(self, low: int, high: int) -> np.ndarray:
        """How many taps of each output fall from `low` up to `high`."""
        starts = np.arange(self.outputs) * self.stride - self.before
        first, last = (np.clip(-((starts - edge) // self.dilation), 0, self.size) for edge in (low, high))
        return last - first


def spatial_sizes(argument: str, spec: Spec, most: int) -> tuple[int, ...]:
    if not 3 <= spec.ndim <= 2 + most or max(spec.shape) > MAX_SIZE or not all(spec.shape[2:]):
        raise BadArgument(argument, f"(N, C) and 1 to {most} spatial axes of 1 to 2**30", f"shape {spec.shape}")
    return spec.shape[2:]


def unpadded_axes(lengths: Sequence[int], sizes: Sequence[int], stride: Any, dilation: Any) -> list[WindowAxis]:
    if not 0 < math.prod(sizes) <= MAX_TAPS:
        raise BadArgument("the window", "1 to 2**20 taps", str(tuple(sizes)))
    steps = (checks.integers(*pair, 1, MAX_STEP, len(sizes)) for pair in (("stride", stride), ("dilation", dilation)))
    return list(map(WindowAxis, lengths, sizes, *steps))


def tap_index(axes: Sequence[WindowAxis], tap: Sequence[int]) -> Any:
    """An index into a padded array: what every output reads at this tap."""
    return (..., *map(WindowAxis.taps, axes, tap))


def interior_index(axes: Sequence[WindowAxis], lengths: Sequence[int]) -> Any:
    """An index that cuts the padding off."""
    return (..., *(slice(s.before, s.before + length) for s, length in zip(axes, lengths)))


def parse_padding(padding: Any, count: int, for_same: Sequence[int], least: int = 0) -> list[tuple[int, int]]:
    """Before and after each axis. `for_same` are the totals that would keep the size."""
    if isinstance(padding, str):
        odd = SAME.index(checks.choice("padding", padding, SAME))
        return [((total + odd) // 2, total - (total + odd) // 2) for total in for_same]
    amounts = checks.integers("padding", padding, least, MAX_STEP, count, 2 * count)
    return list(zip(amounts[:count], amounts[-count:]))


def window_axes(
    lengths: Sequence[int], sizes: Sequence[int], stride: Any, padding: Any, dilation: Any, ceil_mode: bool = False
) -> list[WindowAxis]:
    bare = unpadded_axes(lengths, sizes, stride, dilation)
    same = [max((s.length - 1) // s.stride * s.stride + s.span - s.length, 0) for s in bare]
    result = []
    for s, (before, after) in zip(bare, parse_padding(padding, len(bare), same)):
        room = before + s.length + after - s.span
        outputs = (-(-room // s.stride) if ceil_mode else room // s.stride) + 1
        outputs -= ceil_mode and (outputs - 1) * s.stride >= before + s.length  # it would start in the padding
        if outputs < 1:
            raise BadArgument("src", f"padded sides no less than the window's {s.span}", f"sides {tuple(lengths)}")
        result.append(s._replace(before=before, after=after, outputs=outputs))
    check_limits("the padded source", Spec([s.reach for s in result], "float32"))
    return result


def reference_windows(
    src: np.ndarray, axes: Sequence[WindowAxis], value: Any
) -> Iterator[tuple[tuple[int, ...], np.ndarray]]:
    """Each tap, and what every output reads there."""
    padded = np.pad(
        src, [(0, 0)] * 2 + [(s.before, s.reach - s.before - s.length) for s in axes], constant_values=value
    )
    for tap in itertools.product(*(range(s.size) for s in axes)):
        yield tap, padded[tap_index(axes, tap)]


def lower_windows(build: Any, src: Operand, axes: Sequence[WindowAxis], value: float) -> Operand:
    """A padded copy, seen as (N, C, *taps, *outputs)."""
    padded = build.temporary(Spec((*src.shape[:2], *(s.reach for s in axes)), src.dtype))
    fill_with(build, padded, value)
    middle = [*map(range, src.shape[:2]), *(range(s.before, s.before + s.length) for s in axes)]
    copy(build, padded.cropped(middle), src)
    pairs = list(zip(axes, padded.strides[2:]))
    seen: Operand = padded._replace(
        shape=(*src.shape[:2], *(s.size for s in axes), *(s.outputs for s in axes)),
        strides=(*padded.strides[:2], *(s.dilation * n for s, n in pairs), *(s.stride * n for s, n in pairs)),
    )
    return seen
