"""Moves bytes between and within pixels, to swap, split and join channels and to mirror rows.

x86 shuffles bytes quickly only within each 16 of a register. So pixels go in groups that fill a whole number of 16-byte
pieces, and each 16 bytes of a register hold a piece of a different group. No shuffle then crosses between them.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

from numpy import uint8

from ..simd.memory import make_prefetch
from ..simd.ops import Pattern, Pointer, Vector, concat, constant, entry, load_at, shuffle, store_at
from .image import Image, row_of

MAX_PIXEL_BYTES = 32
_PREFETCH_BYTES = 1024


class ChannelShuffle(NamedTuple):
    """A description of how each pixel of a result is made from the bytes of the source pixels."""

    sources: int  # up to 4
    size: int  # of a pixel of each, in bytes
    picks: tuple[int, ...]  # for each byte of the result: an index into the joined source pixels, or ~constant
    mirrored: bool = False


class Sources(NamedTuple):
    """The images that a shuffle reads. Those beyond `ChannelShuffle.sources` repeat another."""

    a: Image
    b: Image
    c: Image
    d: Image


def group_offsets(lanes: int, pieces: int, backwards: bool = False) -> Pattern:
    """Returns the offsets for `load_at` and `store_at` with which register j holds piece j of each group."""
    groups = range(lanes // 4)[::-1] if backwards else range(lanes // 4)
    return Pattern(16 * (group * pieces + piece) for piece in range(pieces) for group in groups)


def _within_groups(lanes: int, picks: list[int]) -> Pattern:
    """Returns the shuffle of whole registers that applies `picks` within every group."""
    pieces = (picks[start : start + 16] for start in range(0, len(picks), 16))
    return Pattern(
        pick // 16 * 4 * lanes + 16 * group + pick % 16
        for piece in pieces
        for group in range(lanes // 4)
        for pick in piece
    )


def make_group_shuffle(lanes: int, picks: list[int]) -> Callable[[Vector], Vector]:
    """Returns a function that applies `picks` within every group.

    If no two bytes from one piece go to the same position in their pieces, one shuffle of each piece serves all its
    uses, and the second step is only blending.
    """
    # A byte's slot is in the piece that it comes from, at the position that it goes to.
    slots = [pick // 16 * 16 + index % 16 for index, pick in enumerate(picks)]
    pick_in_slot = dict(zip(slots, picks))
    if any(pick_in_slot[slot] != pick for slot, pick in zip(slots, picks)):
        WHOLE = _within_groups(lanes, picks)
        return lambda v: shuffle(v, WHOLE)
    source_bytes = (max(picks) // 16 + 1) * 16
    FIRST = _within_groups(lanes, [pick_in_slot.get(slot, slot) for slot in range(source_bytes)])
    SECOND = _within_groups(lanes, slots)
    return lambda v: shuffle(shuffle(v, FIRST), SECOND)


def _without_constants(picks: list[int]) -> list[int]:
    """Replaces each constant with an earlier byte of its piece, which needs no other register. It is masked later."""
    return [pick if pick >= 0 else max(picks[index // 16 * 16 : index + 1]) for index, pick in enumerate(picks)]


@functools.cache
def make_row_shuffle(lanes: int, channel_shuffle: ChannelShuffle) -> Callable[..., None]:
    """Returns `move(a, b, c, d, dst, pixels)`, which shuffles one row of each source into `dst`. All are bytes."""
    SOURCES, SRC_BYTES, picks, MIRRORED = channel_shuffle
    DST_BYTES = len(picks)
    PICKS = Pattern(picks)
    group = 16 // math.gcd(
        16, SRC_BYTES, DST_BYTES
    )  # the smallest number of pixels that fill whole pieces, before and after
    if group * max(SRC_BYTES, DST_BYTES) <= 16:
        group *= 2
    PIXELS = group * lanes // 4
    order = reversed(range(group)) if MIRRORED else range(group)
    # In a group, all the pixels of one source come before those of the next.
    group_picks = [
        (pick // SRC_BYTES * group + pixel) * SRC_BYTES + pick % SRC_BYTES if pick >= 0 else pick
        for pixel in order
        for pick in picks
    ]
    mix = make_group_shuffle(lanes, _without_constants(group_picks))
    by_register = [group_picks[index % 16 + index // (4 * lanes) * 16] for index in range(PIXELS * DST_BYTES)]
    KEPT = Pattern(255 if pick >= 0 else 0 for pick in by_register)
    CONSTANT = Pattern(0 if pick >= 0 else ~pick for pick in by_register)
    READ = group_offsets(lanes, group * SRC_BYTES // 16, MIRRORED)
    WRITE = group_offsets(lanes, group * DST_BYTES // 16)
    fetch_source = make_prefetch(PIXELS * SRC_BYTES, 1)
    fetch_result = make_prefetch(PIXELS * DST_BYTES, 1)

    def read(source: Pointer, x: int) -> Vector:
        return load_at(source + x * SRC_BYTES, READ, 16)

    def read_one(a: Pointer, b: Pointer, c: Pointer, d: Pointer, x: int) -> Vector:
        return read(a, x)

    def read_four(a: Pointer, b: Pointer, c: Pointer, d: Pointer, x: int) -> Vector:
        return concat(concat(read(a, x), read(b, x)), concat(read(c, x), read(d, x)))

    read_all = read_one if SOURCES == 1 else read_four

    def move(a: Pointer, b: Pointer, c: Pointer, d: Pointer, dst: Pointer, pixels: int) -> None:
        if pixels >= PIXELS:
            for start in range(0, pixels, PIXELS):
                x = min(start, pixels - PIXELS)
                fetch_result(dst, x * DST_BYTES + _PREFETCH_BYTES)
                for k in range(SOURCES):
                    source = a if k == 0 else b if k == 1 else c if k == 2 else d
                    fetch_source(source, x * SRC_BYTES + (pixels * SRC_BYTES if MIRRORED else _PREFETCH_BYTES))
                moved = mix(read_all(a, b, c, d, pixels - PIXELS - x if MIRRORED else x))
                store_at(dst + x * DST_BYTES, WRITE, moved & constant(KEPT, uint8) | constant(CONSTANT, uint8), 16)
            return
        # A row that is shorter than a vector goes byte by byte.
        for index in range(pixels * DST_BYTES):
            x = pixels - 1 - index // DST_BYTES if MIRRORED else index // DST_BYTES
            pick = entry(PICKS, index % DST_BYTES)
            source = a if pick < SRC_BYTES else b if pick < 2 * SRC_BYTES else c if pick < 3 * SRC_BYTES else d
            dst[index] = source[x * SRC_BYTES + pick % SRC_BYTES] if pick >= 0 else -1 - pick

    return move


@functools.cache
def shuffle_kernel(lanes: int, channel_shuffle: ChannelShuffle) -> Callable[..., None]:
    """Returns the kernel for images that are described in bytes. A work item is one row."""
    move = make_row_shuffle(lanes, channel_shuffle)

    def shuffle_rows(begin: int, end: int, sources: Sources, dst: Image) -> None:
        for item in range(begin, end):
            n, y = item // dst.height, item % dst.height
            a, b, c, d = sources
            move(row_of(a, n, y), row_of(b, n, y), row_of(c, n, y), row_of(d, n, y), row_of(dst, n, y), dst.width)

    return shuffle_rows
