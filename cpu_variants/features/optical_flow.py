"""One level of Lucas-Kanade flow. A work item is one point.

Patches are sampled in int16, with 5 bits of fraction, at positions rounded to 1/1024 of a pixel. Slopes are taken only
in the patches, never over the whole image. Sums are exact, and the rest is float32 in one order.

Pixels outside either frame take no part in the match: their reflections move against the scene, and would mislead it.
Nor do the outermost rows and columns, whose slopes and pyramid values are made from those reflections.
"""

import functools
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

Real: TypeAlias = Any  # a float32

POSITION_BITS, LEVEL_BITS = 10, 5
SIDE, MIDDLE = 3 << 10, 10 << 10  # Scharr's weights, in Q15
_ROWS = 31  # whose products fit an int32
_SCALE, _SINGULAR, _SWING = float32(2.0**-20), float32(2.0**-23), float32(0.01)


class Search(NamedTuple):
    height: int  # of the window
    width: int
    iterations: int
    settled: float  # the square of a step that ends the search
    least_eigenvalue: float
    scale: float  # from the points to this level
    growth: float  # from the guesses to this level
    final: int


class Tracks(NamedTuple):
    points: Buffer
    guesses: Buffer
    moved: Buffer
    found: Buffer
    errors: Buffer


class Patches(NamedTuple):
    """Scratch, with rows of `pitch`, and three more of them than the window has."""

    pitch: int
    pixels: Buffer  # from near the edge
    before: Buffer  # with a margin of 1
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
    return -(-(width + 2) // (2 * lanes)) * 2 * lanes + 2 * lanes


def _reflected(i: int, size: int) -> int:
    if 0 <= i < size:
        return i
    period = max(2 * size - 2, 1)
    return min(i % period, period - i % period)


def _is_near(image: Image, search: Search, x: Real, y: Real) -> bool:
    return -search.width <= x < image.width and -search.height <= y < image.height


def _fixed(x: Real) -> int:
    return sum_of(nearest(splat(x, float32, 1) * (1 << POSITION_BITS)))


def _overlap(image: Image, search: Search, x: Real, y: Real) -> Overlap:
    left, top = _fixed(x) >> POSITION_BITS, _fixed(y) >> POSITION_BITS
    bottom, right = min(image.height - 1 - top, search.height), min(image.width - 1 - left, search.width)
    return Overlap(max(1 - top, 0), bottom, max(1 - left, 0), right)


def _is_on_image(image: Image, x: Real, y: Real) -> bool:
    return -0.5 <= x <= image.width - 0.5 and -0.5 <= y <= image.height - 0.5


@functools.cache
def flow_kernel(lanes: int) -> Callable[..., None]:
    VECTOR, LANE = 2 * lanes, Pattern(range(2 * lanes))

    def across(row: Pointer, fraction: int) -> Vector:
        a, b = cast(load(row, 0, VECTOR), int16) << LEVEL_BITS, cast(load(row, 1, VECTOR), int16) << LEVEL_BITS
        return a + multiply_q15(b - a, fraction)

    def sample(image: Image, x: Real, y: Real, margin: int, search: Search, patches: Patches, to: Pointer) -> None:
        height, width, px, py = search.height + 2 * margin, search.width + 2 * margin, _fixed(x), _fixed(y)
        left, top = (px >> POSITION_BITS) - margin, (py >> POSITION_BITS) - margin
        fx, fy = px << 15 - POSITION_BITS & 32767, py << 15 - POSITION_BITS & 32767
        source, stride = image.data + (top * image.stride + left), image.stride
        if min(left, top) < 0 or left + (width + VECTOR - 1 & -VECTOR) >= image.width or top + height >= image.height:
            source, stride = patches.pixels, patches.pitch
            for c in range(width + 1):
                column = image.data + _reflected(left + c, image.width)
                for r in range(height + 1):
                    source[r * stride + c] = column[_reflected(top + r, image.height) * image.stride]
        for c in range(0, width, VECTOR):
            upper = across(source + c, fx)
            for r in range(height):
                lower = across(source + ((r + 1) * stride + c), fx)
                store(to, r * patches.pitch + c, upper + multiply_q15(lower - upper, fy))
                upper = lower

    def slope(first: Pointer, step: int, aside: int) -> Vector:
        near = load(first, 2 * step, VECTOR) - load(first, 0, VECTOR)
        middle = load(first, aside + 2 * step, VECTOR) - load(first, aside, VECTOR)
        far = load(first, 2 * (aside + step), VECTOR) - load(first, 2 * aside, VECTOR)
        return multiply_q15(near + far, SIDE) + multiply_q15(middle, MIDDLE)

    def columns_of(overlap: Overlap, first: int) -> Vector:
        lane = constant(LANE, int16)
        return (lane >= overlap.left - first) & (lane < overlap.right - first)

    def differentiate(overlap: Overlap, search: Search, patches: Patches) -> None:
        """Writes the slopes, which are 0 outside the overlap."""
        for c in range(0, search.width, VECTOR):
            wanted = columns_of(overlap, c)
            for r in range(search.height):
                at, dx, dy = r * patches.pitch + c, splat(0, int16, VECTOR), splat(0, int16, VECTOR)
                if overlap.top <= r < overlap.bottom:
                    dx = where(wanted, slope(patches.before + at, 1, patches.pitch), 0)
                    dy = where(wanted, slope(patches.before + at, patches.pitch, 1), 0)
                store(patches.dx, at, dx)
                store(patches.dy, at, dy)

    def products(a: Pointer, less: Pointer, overlap: Overlap, patches: Patches) -> tuple[Real, Real]:
        """Sums the products of `a - less` with each slope, over the overlap."""
        with_x, with_y, pitch = splat(0, int64, lanes), splat(0, int64, lanes), patches.pitch
        for c in range(0, overlap.right, VECTOR):
            wanted = columns_of(overlap, c)
            for top in range(overlap.top, overlap.bottom, _ROWS):
                x, y = splat(0, int32, lanes), splat(0, int32, lanes)
                for at in range(top * pitch + c, min(top + _ROWS, overlap.bottom) * pitch, pitch):
                    v = where(wanted, load(a, at, VECTOR) - load(less, at, VECTOR), 0)
                    x = x + multiply_pairs(v, load(patches.dx, at, VECTOR))
                    y = y + multiply_pairs(v, load(patches.dy, at, VECTOR))
                with_x, with_y = with_x + cast(x, int64), with_y + cast(y, int64)
        return float32(sum_of(with_x)) * _SCALE, float32(sum_of(with_y)) * _SCALE

    def mismatch(before: Pointer, search: Search, patches: Patches) -> Real:
        total = splat(0, int32, VECTOR)
        for c in range(0, search.width, VECTOR):
            wanted = constant(LANE, int16) < search.width - c
            for at in range(c, search.height * patches.pitch, patches.pitch):
                difference = abs(load(patches.after, at, VECTOR) - load(before, at, VECTOR))
                total = total + cast(where(wanted, difference, 0), int32)
        return float32(sum_of(total)) / float32(search.height * search.width << LEVEL_BITS)

    def follow(image: Image, x: Real, y: Real, search: Search, patches: Patches) -> tuple[Real, Real, bool]:
        for at in range(0, search.height * patches.pitch, VECTOR):
            store(patches.after, at, splat(0, int16, VECTOR))
        whole = Overlap(0, search.height, 0, search.width)
        a, b = products(patches.dx, patches.after, whole, patches)
        _, c = products(patches.dy, patches.after, whole, patches)
        determinant, area = a * c - b * b, float32(2 * search.height * search.width)
        eigenvalue = (a + c - np.sqrt((a - c) * (a - c) + float32(4) * b * b)) / area
        if eigenvalue < search.least_eigenvalue or determinant < _SINGULAR:
            return x, y, False
        last_x = last_y = float32(1)
        for iteration in range(search.iterations):
            if not _is_near(image, search, x, y):
                break
            sample(image, x, y, 0, search, patches, patches.after)
            p, q = products(patches.after, patches.before + (patches.pitch + 1), _overlap(image, search, x, y), patches)
            step_x, step_y = (b * q - c * p) / determinant, (b * p - a * q) / determinant
            x, y = x + step_x, y + step_y
            if step_x * step_x + step_y * step_y <= search.settled:
                break
            if iteration and abs(step_x + last_x) < _SWING and abs(step_y + last_y) < _SWING:
                x, y = x - step_x * float32(0.5), y - step_y * float32(0.5)
                break
            last_x, last_y = step_x, step_y
        return x, y, True

    def flow(
        begin: int, end: int, before: Image, after: Image, search: Search, tracks: Tracks, patches: Patches
    ) -> None:
        half_x, half_y = float32(0.5 * (search.width - 1)), float32(0.5 * (search.height - 1))
        for i in range(begin, end):
            x, y = tracks.points[2 * i] * search.scale - half_x, tracks.points[2 * i + 1] * search.scale - half_y
            to_x, to_y = (
                tracks.guesses[2 * i] * search.growth - half_x,
                tracks.guesses[2 * i + 1] * search.growth - half_y,
            )
            found, error = _is_near(before, search, x, y), float32(0)
            if found:
                sample(before, x, y, 1, search, patches, patches.before)
                differentiate(_overlap(before, search, x, y), search, patches)
                to_x, to_y, found = follow(after, to_x, to_y, search, patches)
            found = found and _is_on_image(after, to_x + half_x, to_y + half_y)
            if found and search.final:
                sample(after, to_x, to_y, 0, search, patches, patches.after)
                error = mismatch(patches.before + (patches.pitch + 1), search, patches)
            tracks.moved[2 * i], tracks.moved[2 * i + 1] = to_x + half_x, to_y + half_y
            tracks.found[i], tracks.errors[i] = found, error

    return flow
