"""The kernels' record of an image, and helpers that load and store its interleaved pixels as vectors.

A pixel takes 1 or 2 lanes if it has that many channels, and 4 otherwise. Three channels leave a spare lane. More than
four go through in groups of four, the last group overlapping the one before. Kernels are specialised for 1 to 4
channels; `MANY_CHANNELS` stands for any higher count, which is then a run-time value.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..simd.ops import (
    Buffer,
    Pattern,
    Pointer,
    Vector,
    cast,
    concat,
    gather,
    nearest,
    saturate,
    shuffle,
    store,
    store_strided,
)

MANY_CHANNELS = 0


class Image(NamedTuple):
    """A batch of images with dense rows. Strides count elements."""

    data: Buffer
    batch_stride: int
    stride: int
    height: int
    width: int
    channels: int


def row_of(image: Image, n: int, y: int) -> Pointer:
    """Returns a pointer to row y of image n."""
    return image.data + (n * image.batch_stride + y * image.stride)


def band_rows(band: int, bands: int, height: int) -> tuple[int, int]:
    """Returns the first row of one of several equal bands, and the first row of the next."""
    return band * height // bands, (band + 1) * height // bands


def real_type(dtype: str) -> str:
    """Returns the floating-point type in which an image of this type is filtered."""
    return "float64" if dtype == "float64" else "float32"


def channel_class(channels: int) -> int:
    """Returns the channel count that a kernel is specialised for."""
    return channels if channels <= 4 else MANY_CHANNELS


def pixel_lanes(channels: int) -> int:
    """Returns the number of lanes that one pixel takes in a vector."""
    return channels if channels in (1, 2) else 4


def pixel_broadcast_pattern(channels: int, pixels: int) -> Pattern:
    """Returns the shuffle that repeats one value for each pixel over that pixel's lanes."""
    return Pattern(lane // pixel_lanes(channels) for lane in range(pixels * pixel_lanes(channels)))


def group_start(first: int, channels: int) -> int:
    """Returns the first channel of a group of four, moved back from `first` if it would pass the last channel."""
    return max(min(first, channels - 4), 0)


@functools.cache
def make_tap_load(channels: int, pixels: int, taps: int) -> tuple[Callable[..., Vector], list[Pattern]]:
    """Returns `read(row, offsets, channels)`, which loads `taps` neighbours for each pixel, and a shuffle for each tap.

    Shuffle k picks neighbour k out of what was loaded. With three channels, `read` touches one element past the last
    neighbour.
    """
    LANES = pixel_lanes(channels)
    RUN = taps * LANES

    def read_run(row: Pointer, offsets: Pointer, channels: int) -> Vector:
        return gather(row, offsets, pixels, RUN)

    if LANES < 4 or taps == 1:
        return read_run, [
            Pattern(pixel * RUN + tap * LANES + lane for pixel in range(pixels) for lane in range(LANES))
            for tap in range(taps)
        ]
    HALF = taps // 2
    read_half, _ = make_tap_load(channels, pixels, HALF)

    def read_halves(row: Pointer, offsets: Pointer, channels: int) -> Vector:
        return concat(read_half(row, offsets, channels), read_half(row + HALF * channels, offsets, channels))

    return read_halves, [Pattern(range(tap * pixels * 4, (tap + 1) * pixels * 4)) for tap in range(taps)]


@functools.cache
def make_pixel_store(channels: int, pixels: int) -> Callable[[Pointer, int, Vector], None]:
    """Returns `write(dst, channels, v)`, which stores exactly the pixels' own elements."""
    LANES = pixel_lanes(channels)
    USED = Pattern(lane for lane in range(pixels * LANES) if lane % LANES < channels)

    def write_groups(dst: Pointer, channels: int, v: Vector) -> None:
        store_strided(dst, channels, v, 4)

    def write_pixels(dst: Pointer, channels: int, v: Vector) -> None:
        store(dst, 0, shuffle(v, USED))

    return write_groups if channels == MANY_CHANNELS else write_pixels


@functools.cache
def make_round(dtype: str) -> Callable[[Vector], Vector]:
    """Returns a conversion from `real_type` to an image's type. It rounds to nearest, ties to even, and saturates."""
    ELEMENT = np.dtype(dtype).type

    def keep(v: Vector) -> Vector:
        return cast(v, ELEMENT)

    def to_integer(v: Vector) -> Vector:
        return saturate(nearest(v), ELEMENT)

    return keep if np.dtype(dtype).kind == "f" else to_integer
