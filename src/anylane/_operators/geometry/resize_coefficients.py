"""Defines the taps and weights with which `resize` samples one axis.

Positions are exact fractions, so they are the same on every target.
"""

import math
from typing import Literal, get_args

import numpy as np

from ..._base import symbolic
from ..._hardware import memory
from ...cpu_variants.geometry.bilinear_q15 import ONE
from ...cpu_variants.geometry.resize_tables import Axis, first_tap
from ...cpu_variants.geometry.sampler_interior import TAPS
from .sampler_reference import cubic_weights

Sampling = Literal["center", "top_left", "align_corners"]
SAMPLINGS = get_args(Sampling)
# Bounds on an axis's tables, with the temporaries from which they are made.
_BYTES_PER_PIXEL = 48
_BYTES_PER_TAP = 16


def scale_axis(src_size: int, dst_size: int, part: range, interpolation: str, sampling: str) -> Axis:
    """Returns where the output pixels in `part` sample the source."""
    # Pixel i samples the source at `(start + i * step) / unit`. Everything is doubled, so that halves are whole.
    if sampling == "align_corners" and (interpolation != "area" or (src_size > 1 and dst_size > 1)):
        start = 0
        step, unit = 2 * (src_size - 1), 2 * symbolic.maximum(dst_size - 1, 1)
    else:
        start = 0 if sampling == "top_left" else src_size - dst_size
        step, unit = 2 * src_size, 2 * dst_size
    # The start then moves from that position to the first tap's.
    if interpolation == "nearest" and sampling != "top_left":
        start += unit // 2
    elif interpolation == "bicubic":
        start -= unit
    elif interpolation == "area":
        start += (unit - step) // 2
    taps = TAPS.get(interpolation) or max_advance(start, step, unit, step - 1) + 1
    pixels = symbolic.length(part)
    if not memory.fits(table_bytes := pixels * (_BYTES_PER_PIXEL + taps * _BYTES_PER_TAP)):
        memory.require(table_bytes, f"resizing an axis to {pixels} pixels")
    return Axis(start + part.start * step, step, unit, pixels, taps, src_size)


@symbolic.per_call
def max_advance(start: int, stride: int, unit: int, distance: int) -> int:
    """Returns the most source pixels by which `distance` leads on from any of the positions `start + i * stride`."""
    period = math.gcd(stride, unit)
    max_remainder = unit - period + start % period
    return (max_remainder + distance) // unit


def tap_extent(axis: Axis) -> tuple[int, int]:
    """Returns the lowest tap, and the index after the highest."""
    return first_tap(axis, 0), first_tap(axis, axis.pixels - 1) + axis.taps


def _positions(axis: Axis) -> np.ndarray:
    return axis.start + np.arange(axis.pixels, dtype=np.int64) * axis.step


def tap_indices(axis: Axis) -> np.ndarray:
    """Returns the index of every tap, as (pixels, taps). Some may lie outside the source."""
    return (_positions(axis) // axis.unit)[:, None] + np.arange(axis.taps)


def tap_fractions(axis: Axis) -> np.ndarray:
    """Returns the weight of each pixel's second tap as int16, for 8-bit bilinear."""
    return (_positions(axis) % axis.unit * ONE // axis.unit).astype(np.int16)


def tap_weights(axis: Axis, interpolation: str) -> np.ndarray:
    """Returns the weight of every tap as float32, as (pixels, taps)."""
    remainder = _positions(axis) % axis.unit
    if interpolation == "nearest":
        return np.ones((axis.pixels, 1), np.float32)
    if interpolation == "area":  # Each weight is the share of a box, `step` wide, that the tap covers.
        edges = np.arange(axis.taps + 1) * axis.unit - remainder[:, None]
        return (np.diff(np.clip(edges, 0, axis.step)) / axis.step).astype(np.float32)
    t = remainder / axis.unit
    return np.stack(cubic_weights(t) if interpolation == "bicubic" else [1 - t, t], 1).astype(np.float32)
