"""Samples an image at a row of coordinates, for `remap` and the warps.

A row goes through in vectors of `2 * lanes` pixels, each by the first way that fits it: byte shuffles of small windows,
a gather from the image's interior, a copy of the constant, or a patch at the border. A run of vectors is first located,
into scratch, and then interpolated: offsets reach the loads faster through memory than out of registers, and a plan
can keep them.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..common.border import CONSTANT
from ..common.image import Image
from ..simd.memory import make_copy
from ..simd.ops import Pointer
from .sampler_border import BorderRule, Staging, border_at, make_fill_outside, make_locate_border, make_stage_patch
from .sampler_coordinates import BLOCK, Interior, Locations, make_locate
from .sampler_interior import TAPS, is_fixed_point, make_interpolate
from .sampler_shuffle import make_interpolate_windows, make_locate_windows


class Sampler(NamedTuple):
    """The images, the border and the scratch that sampling needs."""

    src: Image
    dst: Image
    interior: Interior
    border: BorderRule
    scratch: Locations
    staging: Staging
    may_fit_windows: int  # 0 if rows are known to slope too steeply for `sampler_shuffle`


@functools.cache
def make_advance(WINDOWED: bool) -> Callable[[Locations, int], Locations]:
    """Returns a function that moves `Locations` on by some pixels. Windows have one offset for eight pixels."""
    SHIFT = 3 if WINDOWED else 0

    def advance(locations: Locations, pixels: int) -> Locations:
        offsets, fx, fy, masks = locations
        return Locations(offsets + (pixels >> SHIFT), fx + pixels, fy + pixels, masks + pixels)

    return advance


@functools.cache
def make_sample(lanes: int, dtype: str, CHANNELS: int, interpolation: str, WINDOWED: bool) -> Callable[..., None]:
    """Returns `sample(sampler, n, y, left, xs, ys, count, runs, prepared_row)`, which makes `count` pixels of a row.

    `prepared_row` may hold the row's locations, computed beforehand, and as windows if `WINDOWED`. `runs` then says,
    for each vector, how many pixels from there on they cover. Otherwise `runs[0]` is -1.
    """
    VECTOR = 2 * lanes
    ITEM_BYTES = np.dtype(dtype).itemsize
    taps = TAPS[interpolation]
    fixed_point = is_fixed_point(dtype, interpolation)
    locate = make_locate(lanes, taps, fixed_point, CHANNELS)
    interpolate = make_interpolate(lanes, dtype, CHANNELS, interpolation)
    locate_windows = make_locate_windows(lanes)
    interpolate_windows = make_interpolate_windows(lanes)
    locate_border = make_locate_border(lanes, taps, fixed_point)
    stage = make_stage_patch(lanes, taps, CHANNELS, ITEM_BYTES)
    fill_outside = make_fill_outside(lanes, taps, CHANNELS, ITEM_BYTES)
    copy = make_copy(lanes)
    advance = make_advance(WINDOWED)

    def sample(
        sampler: Sampler,
        n: int,
        y: int,
        left: int,
        xs: Pointer,
        ys: Pointer,
        count: int,
        runs: Pointer,
        prepared_row: Locations,
    ) -> None:
        src, result, interior, rule, scratch, staging, may_fit_windows = sampler
        channels, image = CHANNELS or src.channels, src.data + n * src.batch_stride
        dst = result.data + (n * result.batch_stride + y * result.stride + left * channels)
        done = 0
        while done < count:
            x = max(min(done, count - VECTOR), 0)  # The last vector overlaps the one before.
            at_x, at_y, to = xs + x, ys + x, dst + x * channels
            max_run = min((count - x) & -VECTOR, BLOCK)
            run = runs[x // VECTOR] if runs[0] >= 0 and x % VECTOR == 0 else 0
            locations = advance(prepared_row, x) if run else scratch
            if WINDOWED and may_fit_windows:
                run = run or locate_windows(at_x, at_y, max_run, interior, src.stride, 1, scratch)
                if run:
                    interpolate_windows(image, src.stride, locations, to, run)
                    done = x + run
                    continue
            run = run or locate(at_x, at_y, max_run, interior, src.stride, channels, scratch)
            base, stride = image, src.stride
            if not run:  # This vector needs the border, or the row is shorter than a vector.
                border = border_at(rule, n, y, left + x)
                done = x + (
                    fill_outside(at_x, at_y, (count - x) & -VECTOR, src, border, to) if border.mode == CONSTANT else 0
                )
                if done > x:
                    continue
                run = min(count, VECTOR)
                locate_border(at_x, at_y, run, src, border.mode, scratch, staging)
                stage(src, image, run, border, scratch.offsets, staging)
                base, stride = staging.patch, VECTOR * taps * channels
            whole = to if run >= VECTOR else staging.result
            interpolate(base, stride, channels, locations.offsets, locations.fx, locations.fy, whole, max(run, VECTOR))
            if run < VECTOR:
                copy(to, whole, run * channels * ITEM_BYTES)
            done = x + run

    return sample
