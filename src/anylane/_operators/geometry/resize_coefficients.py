"""Defines the taps and weights with which `resize` samples one axis.

Positions are exact fractions, so they are the same on every target.
"""

import math
from fractions import Fraction
from typing import Any, Literal, get_args

import numpy as np

from ..._base import symbolic
from ..._hardware import memory
from ...cpu_variants.common.image import real_type
from ...cpu_variants.geometry.bilinear_q15 import ONE
from ...cpu_variants.geometry.lanczos import lanczos_weights
from ...cpu_variants.geometry.resize_tables import EXACT, Axis, falls_short, first_tap
from ...cpu_variants.geometry.sampler_interior import TAPS
from .sampler_reference import cubic_weights

Sampling = Literal["center", "top_left", "align_corners", "opencv"]
SAMPLINGS = get_args(Sampling)
# Bounds on an axis's tables, with the temporaries from which they are made.
_BYTES_PER_PIXEL = 48
_BYTES_PER_TAP = 16
_MAX_RATIO_TERM = 2**24


@symbolic.per_call
def factor_as_ratio(factor: float) -> tuple[int, int]:
    """Returns the source pixels and the output pixels that correspond at a scale factor."""
    smaller, larger = Fraction(min(factor, 1 / factor)).limit_denominator(_MAX_RATIO_TERM).as_integer_ratio()
    return (larger, smaller) if factor < 1 else (smaller, larger)


def scale_axis(
    src_size: int, dst_size: int, ratio: tuple[int, int], part: range, interpolation: str, sampling: str
) -> Axis:
    """Returns where the output pixels in `part` sample the source, if so many of its pixels make so many of theirs.

    With OpenCV's sampling, "area" has only two taps, and "area_inside" is the true mean.
    """
    # Pixel i samples the source at `(start + i * step) / unit`. Everything is doubled, so that halves are whole.
    is_area = interpolation.startswith("area")
    from_corner = sampling == "top_left" or (sampling, interpolation) == ("opencv", "nearest")
    if sampling == "align_corners" and (not is_area or (src_size > 1 and dst_size > 1)):
        start = 0
        step, unit = 2 * (src_size - 1), 2 * symbolic.maximum(dst_size - 1, 1)
    else:
        start = 0 if from_corner else ratio[0] - ratio[1]
        step, unit = 2 * ratio[0], 2 * ratio[1]
    # The start then moves from that position to the first tap's.
    if is_area:
        start += (unit - step) // 2
    elif interpolation == "nearest":
        start += 0 if from_corner else unit // 2
    else:
        start -= (TAPS[interpolation] - 1) // 2 * unit
    is_rounded = sampling == "opencv" and interpolation in ("nearest", "area")
    taps = TAPS.get(interpolation) or (2 if is_rounded else max_advance(start, step, unit, step - 1) + 1)
    pixels = symbolic.length(part)
    if not memory.fits(table_bytes := pixels * (_BYTES_PER_PIXEL + taps * _BYTES_PER_TAP)):
        memory.require(table_bytes, f"resizing an axis to {pixels} pixels")
    return Axis(start + part.start * step, step, unit, pixels, taps, src_size, part.start if is_rounded else EXACT)


@symbolic.per_call
def max_advance(start: int, stride: int, unit: int, distance: int) -> int:
    """Returns the most source pixels by which `distance` leads on from any of the positions `start + i * stride`."""
    period = math.gcd(stride, unit)
    max_remainder = unit - period + start % period
    return (max_remainder + distance) // unit


def tap_extent(axis: Axis) -> tuple[int, int]:
    """Returns the lowest tap, and the index after the highest."""
    find = first_tap if axis.rounded_from == EXACT else symbolic.per_call(first_tap)
    return find(axis, 0), find(axis, axis.pixels - 1) + axis.taps


def _positions(axis: Axis) -> np.ndarray:
    return axis.start + np.arange(axis.pixels, dtype=np.int64) * axis.step


def _falling_short(axis: Axis) -> np.ndarray:
    is_short = axis.rounded_from != EXACT and falls_short(axis, np.arange(axis.pixels, dtype=np.int64))
    return np.broadcast_to(is_short, axis.pixels)


def tap_indices(axis: Axis) -> np.ndarray:
    """Returns the index of every tap, as (pixels, taps). Some may lie outside the source."""
    return (_positions(axis) // axis.unit - _falling_short(axis))[:, None] + np.arange(axis.taps)


def tap_fractions(axis: Axis) -> np.ndarray:
    """Returns the weight of each pixel's second tap as int16, for 8-bit bilinear."""
    remainder = _positions(axis) % axis.unit
    if axis.rounded_from == EXACT:
        return (remainder * ONE // axis.unit).astype(np.int16)
    beyond = np.where(_falling_short(axis), 0, np.maximum(remainder + axis.step - axis.unit, 0))
    return (beyond * ONE // axis.step).astype(np.int16)


def tap_weights(axis: Axis, interpolation: str) -> np.ndarray:
    """Returns the weight of every tap as float32, as (pixels, taps)."""
    remainder = _positions(axis) % axis.unit
    if interpolation == "nearest":
        return np.ones((axis.pixels, 1), np.float32)
    if interpolation.startswith("area"):  # Each weight is the share of a box that the tap covers.
        widths = np.where(_falling_short(axis), 1, axis.step)
        if interpolation == "area_inside":
            widths = np.minimum(widths, axis.source_size * axis.unit - _positions(axis))
        edges = np.column_stack([np.arange(axis.taps) * axis.unit - remainder[:, None], widths])
        return (np.diff(np.clip(edges, 0, widths[:, None])) / widths[:, None]).astype(np.float32)
    t = remainder / axis.unit
    if interpolation == "lanczos":
        return np.where(t[:, None] == 0, np.arange(8) == 3, np.stack(lanczos_weights(t), 1)).astype(np.float32)
    return np.stack(cubic_weights(t) if interpolation == "bicubic" else [1 - t, t], 1).astype(np.float32)


def weighted_sum(images: np.ndarray, indices: np.ndarray, weights: np.ndarray, start: float = 0.0) -> np.ndarray:
    """Filters along axis 1, adding in the order of the taps. A NaN of weight 0 does not spread."""
    real = np.dtype(real_type(images.dtype.name)).type
    total: Any = real(start)
    for index, weight in zip(indices.T, weights.T[..., None, None]):
        total = total + np.where(weight == 0, real(0), images[:, index].astype(real)) * weight
    return total
