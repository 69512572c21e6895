"""Computes the taps and weights with which `resize` samples one axis.

Positions are exact fractions, so they are the same on every target.
"""

from typing import Literal, NamedTuple, get_args

import numpy as np

from ..._hardware import memory
from ...cpu_variants.geometry.bilinear_q15 import ONE
from .sampler_reference import cubic_weights

Sampling = Literal["center", "top_left", "align_corners"]
SAMPLINGS = get_args(Sampling)
# The sizes of the temporaries from which the tables are made.
_BYTES_PER_PIXEL = 48
_BYTES_PER_TAP = 16


class AxisTaps(NamedTuple):
    """The consecutive source pixels that each output pixel reads along one axis, and their weights."""

    first: np.ndarray  # the first tap of each output pixel, which may lie outside the source
    weights: np.ndarray  # float32, (pixels, taps)
    fractions: np.ndarray  # int16, for 8-bit bilinear

    def taps(self) -> np.ndarray:
        """Returns the index of every tap, as (pixels, taps)."""
        return self.first[:, None] + np.arange(self.weights.shape[1])


def scale_axis(src_size: int, dst_size: int, part: range, interpolation: str, sampling: str) -> AxisTaps:
    """Returns the taps of the output pixels in `part`."""
    max_taps = -(-src_size // max(dst_size, 1)) + 1 if interpolation == "area" else 4
    table_bytes = len(part) * (_BYTES_PER_PIXEL + max_taps * _BYTES_PER_TAP)
    memory.require(table_bytes, f"resizing an axis to {dst_size} pixels")
    # Pixel i samples the source at `(start + i * step) / unit`. Everything is doubled, so that halves are whole.
    if sampling == "align_corners" and (interpolation != "area" or min(src_size, dst_size) > 1):
        start = 0
        step, unit = 2 * (src_size - 1), 2 * max(dst_size - 1, 1)
    else:
        start = 0 if sampling == "top_left" else src_size - dst_size
        step, unit = 2 * src_size, 2 * dst_size
    position = start + np.arange(part.start, part.stop, dtype=np.int64) * step
    first, remainder = np.divmod(position, unit)
    t = remainder / unit
    if interpolation == "nearest":
        if sampling != "top_left":
            first = (position + unit // 2) // unit
        weights = np.ones((len(t), 1))
    elif interpolation == "bilinear":
        weights = np.stack([1 - t, t], 1)
    elif interpolation == "bicubic":
        first = first - 1
        weights = np.stack(cubic_weights(t), 1)
    else:
        first, weights = _box_weights(position + (unit - step) // 2, step, unit)
    return AxisTaps(first, weights.astype(np.float32), (remainder * ONE // unit).astype(np.int16))


def _box_weights(low: np.ndarray, width: int, unit: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the first source pixel under each box, and the share of the box that each pixel from there covers.

    A box spans `low` to `low + width`, and pixel i spans `i * unit` to `(i + 1) * unit`.
    """
    first = low // unit
    taps = int(((low + width - 1) // unit - first).max()) + 1
    edges = (first[:, None] + np.arange(taps + 1)) * unit
    return first, np.diff(np.clip(edges - low[:, None], 0, width)) / width
