"""One pyramid level of Lucas-Kanade optical flow. A work item is one point.

Patches are sampled in int16, with 5 fraction bits, at positions rounded to 1/1024 of a pixel. Gradients are computed
only in the patches, never over the whole image. Sums are exact, and the rest is float32 in a fixed order.

Pixels outside either frame are left out of the match, because their reflections move against the scene and would
mislead it. So are the outermost rows and columns, whose gradients and pyramid values come from those reflections.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy import float32, int16, int32, int64

from ..common.image import Image
from ..simd.ops import (
    Buffer,
    Pattern,
    Pointer,
    Vector,
    cast,
    constant,
    load,
    multiply_pairs,
    multiply_q15,
    nearest,
    splat,
    store,
    sum_of,
    where,
)

Float32: TypeAlias = Any

POSITION_BITS, LEVEL_BITS = 10, 5
SCHARR_OUTER, SCHARR_CENTER = 3 << 10, 10 << 10  # Scharr's weights, in Q15.
_MAX_INT32_ROWS = 31  # The products of this many rows fit an int32.
_SCALE = float32(2.0**-20)
_SINGULAR = float32(2.0**-23)
_OSCILLATION = float32(0.01)


class SearchParams(NamedTuple):
    """How to search on one level. `height` and `width` are the window's."""

    height: int
    width: int
    iterations: int
    epsilon_squared: float  # A step whose squared length is no more than this ends the search.
    min_eigenvalue: float
    scale: float  # From the points' coordinates to this level's.
    guess_scale: float  # From the guesses' coordinates to this level's.
    is_finest: int


class Tracks(NamedTuple):
    points: Buffer
    guesses: Buffer
    moved: Buffer
    found: Buffer
    errors: Buffer


class Patches(NamedTuple):
    """Scratch patches, each with rows of `pitch` elements, and three more rows than the window."""

    pitch: int
    pixels: Buffer  # A reflected copy of the source, for a window near the edge.
    before: Buffer  # This one has a margin of 1.
    after: Buffer
    dx: Buffer
    dy: Buffer


class Overlap(NamedTuple):
    """The rows and columns of a window that lie in the image's interior."""

    top: int
    bottom: int
    left: int
    right: int


def patch_pitch(lanes: int, width: int) -> int:
    return (math.ceil((width + 2) / (2 * lanes)) + 1) * 2 * lanes


def _reflect101(i: int, size: int) -> int:
    if 0 <= i < size:
        return i
    period = max(2 * size - 2, 1)
    return min(i % period, period - i % period)


def _is_near(image: Image, search: SearchParams, x: Float32, y: Float32) -> bool:
    """Returns whether a window with this top left corner touches the image. It is False for NaN."""
    return -search.width <= x < image.width and -search.height <= y < image.height


def _to_fixed_point(x: Float32) -> int:
    return sum_of(nearest(splat(x, float32, 1) * (1 << POSITION_BITS)))


def _overlap(image: Image, search: SearchParams, x: Float32, y: Float32) -> Overlap:
    left, top = _to_fixed_point(x) >> POSITION_BITS, _to_fixed_point(y) >> POSITION_BITS
    bottom, right = min(image.height - 1 - top, search.height), min(image.width - 1 - left, search.width)
    return Overlap(max(1 - top, 0), bottom, max(1 - left, 0), right)


def _is_on_image(image: Image, x: Float32, y: Float32) -> bool:
    return -0.5 <= x <= image.width - 0.5 and -0.5 <= y <= image.height - 0.5


@functools.cache
def flow_kernel(lanes: int) -> Callable[..., None]:
    VECTOR = 2 * lanes
    LANE = Pattern(range(2 * lanes))

    def interpolate_x(row: Pointer, fraction: int) -> Vector:
        a, b = cast(load(row, 0, VECTOR), int16) << LEVEL_BITS, cast(load(row, 1, VECTOR), int16) << LEVEL_BITS
        return a + multiply_q15(b - a, fraction)

    def sample(
        image: Image, x: Float32, y: Float32, margin: int, search: SearchParams, patches: Patches, dst: Pointer
    ) -> None:
        """Interpolates the window whose top left corner is `(x, y)`, with a margin, into `dst`."""
        height = search.height + 2 * margin
        width = search.width + 2 * margin
        px = _to_fixed_point(x)
        py = _to_fixed_point(y)
        left, top = (px >> POSITION_BITS) - margin, (py >> POSITION_BITS) - margin
        fx, fy = px << 15 - POSITION_BITS & 32767, py << 15 - POSITION_BITS & 32767
        source, stride = image.data + (top * image.stride + left), image.stride
        if min(left, top) < 0 or left + (width + VECTOR - 1 & -VECTOR) >= image.width or top + height >= image.height:
            source, stride = patches.pixels, patches.pitch
            for c in range(width + 1):
                column = image.data + _reflect101(left + c, image.width)
                for r in range(height + 1):
                    source[r * stride + c] = column[_reflect101(top + r, image.height) * image.stride]
        for c in range(0, width, VECTOR):
            upper = interpolate_x(source + c, fx)
            for r in range(height):
                lower = interpolate_x(source + ((r + 1) * stride + c), fx)
                store(dst, r * patches.pitch + c, upper + multiply_q15(lower - upper, fy))
                upper = lower

    def gradient(first: Pointer, step: int, cross_step: int) -> Vector:
        """Applies Scharr's kernel along `step` to the 3×3 windows that start at `first`."""
        near = load(first, 2 * step, VECTOR) - load(first, 0, VECTOR)
        middle = load(first, cross_step + 2 * step, VECTOR) - load(first, cross_step, VECTOR)
        far = load(first, 2 * (cross_step + step), VECTOR) - load(first, 2 * cross_step, VECTOR)
        return multiply_q15(near + far, SCHARR_OUTER) + multiply_q15(middle, SCHARR_CENTER)

    def column_mask(overlap: Overlap, first: int) -> Vector:
        lane = constant(LANE, int16)
        return (lane >= overlap.left - first) & (lane < overlap.right - first)

    def differentiate(overlap: Overlap, search: SearchParams, patches: Patches) -> None:
        """Writes the gradients, which are 0 outside the overlap."""
        for c in range(0, search.width, VECTOR):
            mask = column_mask(overlap, c)
            for r in range(search.height):
                offset, dx, dy = r * patches.pitch + c, splat(0, int16, VECTOR), splat(0, int16, VECTOR)
                if overlap.top <= r < overlap.bottom:
                    dx = where(mask, gradient(patches.before + offset, 1, patches.pitch), 0)
                    dy = where(mask, gradient(patches.before + offset, patches.pitch, 1), 0)
                store(patches.dx, offset, dx)
                store(patches.dy, offset, dy)

    def gradient_products(a: Pointer, b: Pointer, overlap: Overlap, patches: Patches) -> tuple[Float32, Float32]:
        """Sums the products of `a - b` with each gradient, over the overlap."""
        sum_x, sum_y, pitch = splat(0, int64, lanes), splat(0, int64, lanes), patches.pitch
        for c in range(0, overlap.right, VECTOR):
            mask = column_mask(overlap, c)
            for top in range(overlap.top, overlap.bottom, _MAX_INT32_ROWS):
                x, y = splat(0, int32, lanes), splat(0, int32, lanes)
                for offset in range(top * pitch + c, min(top + _MAX_INT32_ROWS, overlap.bottom) * pitch, pitch):
                    v = where(mask, load(a, offset, VECTOR) - load(b, offset, VECTOR), 0)
                    x = x + multiply_pairs(v, load(patches.dx, offset, VECTOR))
                    y = y + multiply_pairs(v, load(patches.dy, offset, VECTOR))
                sum_x, sum_y = sum_x + cast(x, int64), sum_y + cast(y, int64)
        return float32(sum_of(sum_x)) * _SCALE, float32(sum_of(sum_y)) * _SCALE

    def mean_error(before: Pointer, search: SearchParams, patches: Patches) -> Float32:
        total = splat(0, int32, VECTOR)
        for c in range(0, search.width, VECTOR):
            mask = constant(LANE, int16) < search.width - c
            for offset in range(c, search.height * patches.pitch, patches.pitch):
                difference = abs(load(patches.after, offset, VECTOR) - load(before, offset, VECTOR))
                total = total + cast(where(mask, difference, 0), int32)
        return float32(sum_of(total)) / float32(search.height * search.width << LEVEL_BITS)

    def track(
        image: Image, x: Float32, y: Float32, search: SearchParams, patches: Patches
    ) -> tuple[Float32, Float32, bool]:
        """Iterates from the guess `(x, y)`. Returns the window's new corner, and whether it had enough texture."""
        # With `after` as zeros, `gradient_products` gives the structure tensor.
        for offset in range(0, search.height * patches.pitch, VECTOR):
            store(patches.after, offset, splat(0, int16, VECTOR))
        whole = Overlap(0, search.height, 0, search.width)
        a, b = gradient_products(patches.dx, patches.after, whole, patches)
        _, c = gradient_products(patches.dy, patches.after, whole, patches)
        determinant = a * c - b * b
        area = float32(2 * search.height * search.width)
        eigenvalue = (a + c - np.sqrt((a - c) * (a - c) + float32(4) * b * b)) / area
        if eigenvalue < search.min_eigenvalue or determinant < _SINGULAR:
            return x, y, False
        last_x = last_y = float32(1)
        for iteration in range(search.iterations):
            if not _is_near(image, search, x, y):
                break
            sample(image, x, y, 0, search, patches, patches.after)
            p, q = gradient_products(
                patches.after, patches.before + (patches.pitch + 1), _overlap(image, search, x, y), patches
            )
            step_x, step_y = (b * q - c * p) / determinant, (b * p - a * q) / determinant
            x, y = x + step_x, y + step_y
            if step_x * step_x + step_y * step_y <= search.epsilon_squared:
                break
            if iteration and abs(step_x + last_x) < _OSCILLATION and abs(step_y + last_y) < _OSCILLATION:
                x, y = x - step_x * float32(0.5), y - step_y * float32(0.5)
                break
            last_x, last_y = step_x, step_y
        return x, y, True

    def flow(
        begin: int, end: int, before: Image, after: Image, search: SearchParams, tracks: Tracks, patches: Patches
    ) -> None:
        half_x, half_y = float32(0.5 * (search.width - 1)), float32(0.5 * (search.height - 1))
        for i in range(begin, end):
            x = tracks.points[2 * i] * search.scale - half_x
            y = tracks.points[2 * i + 1] * search.scale - half_y
            new_x = tracks.guesses[2 * i] * search.guess_scale - half_x
            new_y = tracks.guesses[2 * i + 1] * search.guess_scale - half_y
            found = _is_near(before, search, x, y)
            error = float32(0)
            if found:
                sample(before, x, y, 1, search, patches, patches.before)
                differentiate(_overlap(before, search, x, y), search, patches)
                new_x, new_y, found = track(after, new_x, new_y, search, patches)
            found = found and _is_on_image(after, new_x + half_x, new_y + half_y)
            if found and search.is_finest:
                sample(after, new_x, new_y, 0, search, patches, patches.after)
                error = mean_error(patches.before + (patches.pitch + 1), search, patches)
            tracks.moved[2 * i], tracks.moved[2 * i + 1] = new_x + half_x, new_y + half_y
            tracks.found[i], tracks.errors[i] = found, error

    return flow
