"""Moves bytes between and within pixels: channels are swapped, split and joined, and rows mirrored.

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

MAX_PIXEL_BYTES = 32  # bytes in a pixel


class ChannelShuffle(NamedTuple):
    sources: int  # up to 4
    size: int  # of a pixel of each, in bytes
    picks: tuple[int, ...]  # for each byte of the result: one of the sources' pixels laid end to end, or ~constant
    mirrored: bool = False


class Sources(NamedTuple):
    """Those beyond `ChannelShuffle.sources` repeat another."""

    a: Image
    b: Image
    c: Image
    d: Image


def group_offsets(lanes: int, pieces: int, backwards: bool = False) -> Pattern:
    """For `load_at` and `store_at`: register j gets piece j of each group."""
    groups = range(lanes // 4)[:: -1 if backwards else 1]
    return Pattern(16 * (group * pieces + piece) for piece in range(pieces) for group in groups)


def _within_groups(lanes: int, picks: list[int]) -> Pattern:
    """A shuffle of whole registers that does `picks` in every group."""
    pieces = (picks[start : start + 16] for start in range(0, len(picks), 16))
    return Pattern(
        pick // 16 * 4 * lanes + 16 * group + pick % 16
        for piece in pieces
        for group in range(lanes // 4)
        for pick in piece
    )


def make_group_shuffle(lanes: int, picks: list[int]) -> Callable[[Vector], Vector]:
    """Does `picks` in every group. If one shuffle of each piece serves all its uses, the rest is only blending."""
    shuffled: dict[int, int] = {}
    slots = [pick & -16 | at % 16 for at, pick in enumerate(picks)]
    if any(shuffled.setdefault(slot, pick) != pick for slot, pick in zip(slots, picks)):
        WHOLE = _within_groups(lanes, picks)
        return lambda v: shuffle(v, WHOLE)
    FIRST = _within_groups(lanes, [shuffled.get(slot, slot) for slot in range((max(picks) | 15) + 1)])
    SECOND = _within_groups(lanes, slots)
    return lambda v: shuffle(shuffle(v, FIRST), SECOND)


@functools.cache
def make_row_shuffle(lanes: int, channel_shuffle: ChannelShuffle) -> Callable[..., None]:
    """`move(a, b, c, d, dst, pixels)`, on rows of bytes."""
    SOURCES, SIZE, picks, MIRRORED = channel_shuffle
    RESULT, PICKS = len(picks), Pattern(picks)
    group = 16 // math.gcd(16, SIZE, RESULT)
    group *= 2 if group * max(SIZE, RESULT) <= 16 else 1
    PIXELS, order = group * lanes // 4, range(group)[:: -1 if MIRRORED else 1]
    chosen = [
        (pick // SIZE * group + pixel) * SIZE + pick % SIZE if pick >= 0 else pick for pixel in order for pick in picks
    ]
    # A constant's place takes its neighbour's byte, which needs no other register, and is then overwritten.
    mix = make_group_shuffle(
        lanes, [pick if pick >= 0 else max(chosen[at & -16 :][:16][at % 16 :: -1]) for at, pick in enumerate(chosen)]
    )
    by_register = [chosen[at % 16 + at // (4 * lanes) * 16] for at in range(PIXELS * RESULT)]
    KEPT, CONSTANT = Pattern(255 * (pick >= 0) for pick in by_register), Pattern(max(~pick, 0) for pick in by_register)
    READ, WRITE = group_offsets(lanes, group * SIZE // 16, MIRRORED), group_offsets(lanes, group * RESULT // 16)
    fetch_source, fetch_result, AHEAD = make_prefetch(PIXELS * SIZE, 1), make_prefetch(PIXELS * RESULT, 1), 1024

    def read(source: Pointer, x: int) -> Vector:
        return load_at(source + x * SIZE, READ, 16)

    def read_one(a: Pointer, b: Pointer, c: Pointer, d: Pointer, x: int) -> Vector:
        return read(a, x)

    def read_four(a: Pointer, b: Pointer, c: Pointer, d: Pointer, x: int) -> Vector:
        return concat(concat(read(a, x), read(b, x)), concat(read(c, x), read(d, x)))

    read_all = read_one if SOURCES == 1 else read_four

    def move(a: Pointer, b: Pointer, c: Pointer, d: Pointer, dst: Pointer, pixels: int) -> None:
        if pixels >= PIXELS:
            for start in range(0, pixels, PIXELS):
                x = min(start, pixels - PIXELS)
                fetch_result(dst, x * RESULT + AHEAD)
                for k in range(SOURCES):
                    source = a if k == 0 else b if k == 1 else c if k == 2 else d
                    fetch_source(source, x * SIZE + (pixels * SIZE if MIRRORED else AHEAD))
                moved = mix(read_all(a, b, c, d, pixels - PIXELS - x if MIRRORED else x))
                store_at(dst + x * RESULT, WRITE, moved & constant(KEPT, uint8) | constant(CONSTANT, uint8), 16)
            return
        for at in range(pixels * RESULT):
            x, pick = pixels - 1 - at // RESULT if MIRRORED else at // RESULT, entry(PICKS, at % RESULT)
            source = a if pick < SIZE else b if pick < 2 * SIZE else c if pick < 3 * SIZE else d
            dst[at] = source[x * SIZE + pick % SIZE] if pick >= 0 else -1 - pick

    return move


@functools.cache
def shuffle_kernel(lanes: int, channel_shuffle: ChannelShuffle) -> Callable[..., None]:
    """Images are described in bytes. A work item is one row."""
    move = make_row_shuffle(lanes, channel_shuffle)

    def shuffle_rows(begin: int, end: int, sources: Sources, dst: Image) -> None:
        for item in range(begin, end):
            n, y = item // dst.height, item % dst.height
            a, b, c, d = sources
            move(row_of(a, n, y), row_of(b, n, y), row_of(c, n, y), row_of(d, n, y), row_of(dst, n, y), dst.width)

    return shuffle_rows
