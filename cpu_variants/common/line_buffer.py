"""Slides a neighbourhood down an image. The engine of every local operator.

A work item is one output row of one strip of columns. The source rows that it needs are kept as a ring of lines, in
which the border is written out and the elements are already of the type to compute in. So the next item fetches only
one new row, and the computing never meets an edge. Lines have room to spare: a vector may run past their end.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..simd.ops import Buffer, Pointer, Vector, load, load_first, store
from .image import Image


class Frame(NamedTuple):
    """Where the lines come from."""

    rows: Buffer  # the source row of each line, or -1 for the constant
    outside: Buffer  # likewise for the columns beyond the image: `before` on its left, then those on its right
    before: int
    constant: Buffer  # the border value, repeated for a line
    left: int  # the source column at which the first output's neighbourhood starts
    depth: int  # the neighbourhood's rows
    breadth: int  # and its columns
    step: int  # source pixels from one output to the next
    height: int  # of the output
    width: int
    strip: int
    pitch: int
    lines: Buffer  # scratch


class Ring(NamedTuple):
    data: Pointer
    pitch: int
    depth: int
    top: int


class Spot(NamedTuple):
    """What a work item makes: `pixels` from `x` on, in row `y` of image `n`."""

    n: int
    y: int
    x: int
    pixels: int
    channels: int
    length: int  # of a line, in elements
    fresh: bool  # whether all the lines are new
    ahead: Pointer  # the source row that the next item will fetch


Compute = Callable[[Ring, Spot, Any], None]


def line_offset(ring: Ring, k: int) -> int:
    slot = ring.top + k
    return (slot - ring.depth * (slot >= ring.depth)) * ring.pitch


def line(ring: Ring, k: int) -> Pointer:
    """The `k`th from the top."""
    return ring.data + line_offset(ring, k)


def destination(dst: Image, spot: Spot) -> Pointer:
    return dst.data + (spot.n * dst.batch_stride + spot.y * dst.stride + spot.x * dst.channels)


@functools.cache
def _filler(VECTOR: int, enter: Callable[[Vector], Vector]) -> Callable[..., None]:
    def fill(to: Pointer, src: Image, image: Pointer, y: int, left: int, pixels: int, frame: Frame) -> None:
        channels, row = src.channels, image + y * src.stride
        low = min(max(-left, 0), pixels) if y >= 0 else 0
        high = min(max(src.width - left, low), pixels) if y >= 0 else pixels
        source = row + (left + low) * channels if y >= 0 else frame.constant
        inside, count = to + low * channels, (high - low) * channels
        if count >= VECTOR:
            for x in range(-low * channels & VECTOR - 1, count - VECTOR, VECTOR):  # so that the stores are aligned
                store(inside, x, enter(load(source, x, VECTOR)))
            store(inside, 0, enter(load(source, 0, VECTOR)))
            store(inside, count - VECTOR, enter(load(source, count - VECTOR, VECTOR)))
        elif count:
            store(inside, 0, enter(load_first(source, 0, count, VECTOR)))
        for k in range(pixels - (high - low)):
            at = k if k < low else k + high - low
            column = frame.outside[frame.before + left + at - (src.width if k >= low else 0)]
            pixel = row + column * channels if column >= 0 else frame.constant
            for c in range(channels):
                store(to, at * channels + c, enter(load(pixel, c, 1)))

    return fill


@functools.cache
def sliding(vector: int, enter: Callable[[Vector], Vector], compute: Compute) -> Callable[..., None]:
    """A kernel that calls `compute(ring, spot, work)` for each item. `enter` converts `vector` elements at a time."""
    fill = _filler(vector, enter)

    def slide(begin: int, end: int, src: Image, frame: Frame, work: Any) -> None:
        strips = (frame.width + frame.strip - 1) // frame.strip
        while begin < end:
            n, x = begin // frame.height // strips, begin // frame.height % strips * frame.strip
            first = begin % frame.height
            last, pixels = min(first + end - begin, frame.height), min(frame.width - x, frame.strip)
            image, left = src.data + n * src.batch_stride, frame.left + x * frame.step
            span, top = (pixels - 1) * frame.step + frame.breadth, 0
            for y in range(first, last):
                ring, rows = Ring(frame.lines, frame.pitch, frame.depth, top), frame.rows + y * frame.step
                for k in range(0 if y == first else frame.depth - frame.step, frame.depth):
                    fill(line(ring, k), src, image, rows[k], left, span, frame)
                ahead = image + (rows[frame.depth] * src.stride + left * src.channels)
                compute(ring, Spot(n, y, x, pixels, src.channels, span * src.channels, y == first, ahead), work)
                top += frame.step - frame.depth * (top + frame.step >= frame.depth)
            begin += last - first

    return slide


def elements_per_step(lanes: int, dtype: str, registers: int = 4) -> int:
    return 4 * lanes * registers // np.dtype(dtype).itemsize
