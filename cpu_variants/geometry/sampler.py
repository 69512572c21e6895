"""Samples an image at a row of coordinates. The engine of `remap` and of the warps.

A row goes through in vectors of `2 * lanes` pixels, each by the first way that fits it: a smooth window, a gather from
inside the image, a copy of the constant, or a patch at the edge. A run of vectors is first located, into scratch, and
then interpolated: offsets reach the loads faster through memory than out of registers, and a plan can keep them.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..common.image import Image
from ..simd.memory import make_copy
from ..simd.ops import Pointer
from .sampler_border import CONSTANT, BorderRule, Staging, edge_locator, outside_filler, stager
from .sampler_coordinates import BLOCK, Inside, Located, locator
from .sampler_interior import TAPS, interpolator, is_fixed_point
from .sampler_shuffle import window_interpolator, window_locator


class Sampler(NamedTuple):
    src: Image
    dst: Image
    box: Inside
    border: BorderRule
    scratch: Located
    staging: Staging


@functools.cache
def shifter(SMOOTH: bool) -> Callable[[Located, int], Located]:
    SHIFT = 3 if SMOOTH else 0

    def shifted(located: Located, pixels: int) -> Located:
        offsets, fx, fy, picks = located
        return Located(offsets + (pixels >> SHIFT), fx + pixels, fy + pixels, picks + pixels)

    return shifted


@functools.cache
def sampler(lanes: int, dtype: str, CHANNELS: int, interpolation: str, SMOOTH: bool) -> Callable[..., None]:
    """`sample(sampler, n, y, x, xs, ys, count, runs, known)` makes `count` pixels from there on.

    `known` may hold this row located beforehand, in windows if `SMOOTH`. `runs` then says, for each vector, how many
    pixels from there on it covers. Otherwise `runs[0]` is -1.
    """
    VECTOR, ITEM, taps = 2 * lanes, np.dtype(dtype).itemsize, TAPS[interpolation]
    fixed_point = is_fixed_point(dtype, interpolation)
    locate, interpolate = (
        locator(lanes, taps, fixed_point, CHANNELS),
        interpolator(lanes, dtype, CHANNELS, interpolation),
    )
    locate_windows, interpolate_windows = window_locator(lanes), window_interpolator(lanes)
    locate_edge, stage = edge_locator(lanes, taps, fixed_point), stager(lanes, taps, CHANNELS, ITEM)
    fill_outside, copy, shifted = outside_filler(lanes, taps, CHANNELS, ITEM), make_copy(lanes), shifter(SMOOTH)

    def sample(
        given: Sampler, n: int, y: int, left: int, xs: Pointer, ys: Pointer, count: int, runs: Pointer, known: Located
    ) -> None:
        src, result, box, border, scratch, staging = given
        channels, image = CHANNELS or src.channels, src.data + n * src.batch_stride
        dst = result.data + (n * result.batch_stride + y * result.stride + left * channels)
        done = 0
        while done < count:
            x = max(min(done, count - VECTOR), 0)  # the last vector overlaps the one before
            at_x, at_y, to = xs + x, ys + x, dst + x * channels
            most = min((count - x) & -VECTOR, BLOCK)
            run = runs[x // VECTOR] if runs[0] >= 0 and x % VECTOR == 0 else 0
            located = shifted(known, x) if run else scratch
            if SMOOTH:
                run = run or locate_windows(at_x, at_y, most, box, src.stride, 1, scratch)
                if run:
                    interpolate_windows(image, src.stride, located, to, run)
                    done = x + run
                    continue
            run = run or locate(at_x, at_y, most, box, src.stride, channels, scratch)
            base, stride = image, src.stride
            if not run:
                done = x + (
                    fill_outside(at_x, at_y, (count - x) & -VECTOR, src, border, to) if border.mode == CONSTANT else 0
                )
                if done > x:
                    continue
                run = min(count, VECTOR)
                locate_edge(at_x, at_y, run, src, border.mode, scratch, staging)
                stage(src, image, run, border, scratch.offsets, staging)
                base, stride = staging.patch, VECTOR * taps * channels
            whole = to if run >= VECTOR else staging.result
            interpolate(base, stride, channels, located.offsets, located.fx, located.fy, whole, max(run, VECTOR))
            if run < VECTOR:
                copy(to, whole, run * channels * ITEM)
            done = x + run

    return sample
