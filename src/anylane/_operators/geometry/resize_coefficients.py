"""Where `resize` samples one axis, and with what weights. Positions are exact fractions, the same on every target."""

from typing import Literal, NamedTuple, get_args

import numpy as np

from ..._hardware import memory
from ...cpu_variants.geometry.bilinear_q15 import ONE
from .sampler_reference import cubic_weights

Sampling = Literal["center", "top_left", "align_corners"]
SAMPLINGS = get_args(Sampling)
_BYTES_PER_PIXEL, _BYTES_PER_TAP = 48, 16  # of the temporaries from which the tables are made


class AxisTaps(NamedTuple):
    first: np.ndarray  # the first tap of each output pixel, which may lie outside the source
    weights: np.ndarray  # float32, (pixels, taps)
    fractions: np.ndarray  # int16, for 8-bit bilinear

    def taps(self) -> np.ndarray:
        return self.first[:, None] + np.arange(self.weights.shape[1])


def scale_axis(src_size: int, dst_size: int, part: range, interpolation: str, sampling: str) -> AxisTaps:
    """For the output pixels in `part`. Pixel i samples the source at `(start + i * step) / unit`."""
    taps = -(-src_size // max(dst_size, 1)) + 1 if interpolation == "area" else 4
    memory.require(len(part) * (_BYTES_PER_PIXEL + taps * _BYTES_PER_TAP), f"resizing an axis to {dst_size} pixels")
    if sampling == "align_corners" and (interpolation != "area" or min(src_size, dst_size) > 1):
        start, step, unit = 0, 2 * (src_size - 1), 2 * max(dst_size - 1, 1)
    else:
        start, step, unit = 0 if sampling == "top_left" else src_size - dst_size, 2 * src_size, 2 * dst_size
    position = start + np.arange(part.start, part.stop, dtype=np.int64) * step
    first, rest = np.divmod(position, unit)
    t = rest / unit
    if interpolation == "nearest":
        first, weights = first if sampling == "top_left" else (position + unit // 2) // unit, np.ones((len(t), 1))
    elif interpolation == "bilinear":
        weights = np.stack([1 - t, t], 1)
    elif interpolation == "bicubic":
        first, weights = first - 1, np.stack(cubic_weights(t), 1)
    else:
        first, weights = _box_weights(position + (unit - step) // 2, step, unit)
    return AxisTaps(first, weights.astype(np.float32), (rest * ONE // unit).astype(np.int16))


def _box_weights(low: np.ndarray, width: int, unit: int) -> tuple[np.ndarray, np.ndarray]:
    """The share of each box that each pixel covers. Pixel i spans `i * unit` to `(i + 1) * unit`."""
    first = low // unit
    taps = int(((low + width - 1) // unit - first).max()) + 1
    edges = (first[:, None] + np.arange(taps + 1)) * unit
    return first, np.diff(np.clip(edges - low[:, None], 0, width)) / width
